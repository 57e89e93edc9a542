//! Draws the area below the scrollback: work in progress, then a dialog or the editor.

use std::time::{Duration, Instant};

use canopy_wire::choices::{BYPASS_MODE, DEFAULT_MODE};
use canopy_wire::{QueueHold, QueuedPrompt, WaitCause};

use super::state::State;
use crate::render::{listing, tasks};
use crate::text::{Line, Tone, short_key};
use crate::time;
use crate::tty::Frame;

const SPINNER: [&str; 10] = ["⠋ ", "⠙ ", "⠹ ", "⠸ ", "⠼ ", "⠴ ", "⠦ ", "⠧ ", "⠇ ", "⠏ "];
/// How many running tools or waiting prompts are listed.
const MOST_LISTED: usize = 5;

pub(super) fn draw(state: &State, now: Instant, frame: &mut Frame) {
    state.transcript.open_lines().iter().for_each(|line| frame.push(line));
    if let Some(dialog) = &state.dialog {
        if !dialog.takes_keys(now) && !state.editor.text().is_empty() {
            state.editor.draw("", frame);
        }
        dialog.draw(now, frame);
        if (state.outage.is_some() || state.cancelling)
            && let Some(line) = status(state, now)
        {
            frame.push(&line);
        }
        return;
    }
    list(state.transcript.running(), frame);
    frame.push(&Line::default());
    status(state, now).iter().for_each(|line| frame.push(line));
    if state.tracker.is_some() {
        return;
    }
    let session = &state.session_state.snapshot;
    list(
        session.queue.iter().map(|it| {
            Line::new(Tone::Dim, format!("  {}: ", queue_label(it)))
                .and(Tone::Dim, excerpt(&it.text))
        }),
        frame,
    );
    state.editor.draw("", frame);
    if state.completion.is_shown(&state.editor, session) {
        state.completion.draw(&state.editor, session, frame);
    } else {
        frame.push(&footer(state).clipped());
    }
}

fn list(mut lines: impl Iterator<Item = Line>, frame: &mut Frame) {
    lines.by_ref().take(MOST_LISTED).for_each(|line| frame.push(&line.clipped()));
    if let more @ 1.. = lines.count() {
        frame.push(&Line::new(Tone::Dim, format!("  … {more} more")));
    }
}

/// Says when a queued prompt is to run, if it has a time.
pub(crate) fn queue_label(prompt: &QueuedPrompt) -> String {
    prompt
        .at
        .map_or("queued".into(), |at| time::describe(at, jiff::Timestamp::now().as_second() as u64))
}

/// The start of a prompt, for a one-row preview. It is long enough to fill any row, and saves
/// laying out a huge prompt.
pub(crate) fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(1000)]
}

pub(crate) fn spinner(elapsed: Duration) -> &'static str {
    SPINNER[(elapsed.as_millis() / 100) as usize % SPINNER.len()]
}

fn status(state: &State, now: Instant) -> Option<Line> {
    let session = &state.session_state.snapshot;
    let elapsed = state.working_since.map(|since| now.saturating_duration_since(since));
    let (doing, hint) = match (state.outage, elapsed) {
        (Some(outage), _) => (outage, "the agent works on without the daemon".into()),
        _ if state.cancelling => ("Cancelling", "Ctrl-C again leaves at once".into()),
        (None, Some(elapsed)) => {
            let doing = match (session.turn_running, &state.tracker) {
                _ if session.waits_for == Some(WaitCause::Budget) => {
                    "Waiting, because today's budget is used up"
                }
                _ if session.waits_for.is_some() => "Waiting for another session to finish",
                (false, _) => "Starting",
                (true, Some(tracker)) if !tracker.is_running() => "Waiting for the turn ahead",
                (true, _) => "Working",
            };
            let time = match elapsed.as_secs() {
                seconds @ ..60 => format!("{seconds}s"),
                seconds => format!("{}m {}s", seconds / 60, seconds % 60),
            };
            (doing, format!("{time} · Esc interrupts · Ctrl-C cancels · Ctrl-D detaches"))
        }
        (None, None) if session.queue.is_empty() => return None,
        (None, None) if session.queue_held == Some(QueueHold::Draft) => (
            "Held: someone may be typing in Claude's terminal",
            "`/queue steer` sends it anyway".into(),
        ),
        (None, None) if session.queue_held == Some(QueueHold::Dialog) => (
            "Held: a dialog is open in Claude's terminal",
            "`canopy claude SESSION` shows it".into(),
        ),
        (None, None) if !session.queue_paused => {
            ("Waiting until its time", "`/queue steer` sends it now".into())
        }
        (None, None) => {
            ("The queue is paused", "send a prompt, or `/queue resume` or `/queue clear`".into())
        }
    };
    let mark = elapsed.map_or("• ", spinner);
    Some(
        Line::new(Tone::Accent, mark)
            .and(Tone::Plain, doing)
            .and(Tone::Dim, format!(" · {hint}"))
            .clipped(),
    )
}

fn footer(state: &State) -> Line {
    let session_state = &state.session_state;
    let session = &session_state.snapshot;
    let mut line = Line::new(Tone::Dim, format!("  {}", short_key(state.key)));
    if let Some(mode) = session.mode.as_deref().filter(|mode| *mode != DEFAULT_MODE) {
        line = line.and(Tone::Dim, " · ").then(&unusual_mode(mode));
    }
    let facts = [
        (!session.tasks.is_empty()).then(|| tasks::hint(&session.tasks)),
        session.model.clone(),
        session.effort.as_ref().map(|effort| format!("{effort} effort")),
        session_state.context.map(|percent| format!("{percent}% context")),
        session_state.cost.as_ref().map(|cost| match cost.currency.as_str() {
            "USD" => format!("${:.2}", cost.amount),
            currency => format!("{:.2} {currency}", cost.amount),
        }),
        Some(listing::folder(&session.cwd)).filter(|folder| !folder.is_empty()),
        session_state.context.is_none().then(|| "/help lists the keys".into()),
    ];
    facts.into_iter().flatten().fold(line, |line, fact| line.and(Tone::Dim, format!(" · {fact}")))
}

pub(crate) fn unusual_mode(mode: &str) -> Line {
    Line::new(if mode == BYPASS_MODE { Tone::Bad } else { Tone::Warning }, mode)
}
