//! Draws the pane: a heading, the conversation, and below it a request or the prompt box.

use canopy_wire::QueueHold;
use canopy_wire::choices::DEFAULT_MODE;
use canopy_wire::{ContextLevel, Row};
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};

use super::queue::Queue;
use super::{Older, Pane};
use crate::conversation::view::{spinner, unusual_mode};
use crate::dashboard::machines::{Listed, Machines};
use crate::dashboard::paint::{self, Hint};
use crate::dashboard::{Clock, sidebar};
use crate::render::{accounts, changes, cost, listing, tasks};
use crate::text::{Line, Tone, count};
use crate::tty::Frame;

const MOST_RUNNING: usize = 8;
/// The fewest rows that the conversation keeps, however many the composer or a request needs.
const FEWEST_ROWS: u16 = 3;

impl Pane {
    pub fn draw(
        &mut self,
        listed: &Listed,
        machines: &Machines,
        has_focus: bool,
        clock: Clock,
        screen: &mut ratatui::Frame,
        area: Rect,
    ) {
        let width = usize::from(area.width);
        let head_rows = if area.height < 20 { 2 } else { 3 };
        let room = area.height.saturating_sub(head_rows + FEWEST_ROWS + 1).max(1);
        let mut input_area = paint::blank(Rect { height: room, ..area });
        self.draw_input_area(has_focus, clock, &mut input_area);
        input_area.fit();
        input_area.cursor = input_area.cursor.filter(|_| has_focus);
        let parts = [Length(head_rows), Fill(1), Length(1), Length(input_area.rows.len() as u16)];
        let [head, middle, divider, foot] = Layout::vertical(parts).areas(area);

        let asked = self.state.dialog.as_ref().map(|dialog| dialog.request_id().to_owned());
        if asked.is_some() && asked != self.revealed {
            // Scroll to the request's details, so that nobody answers without having seen them.
            self.scrollback.scroll(isize::MIN);
        }
        self.revealed = asked;
        self.history_area = middle;
        self.scrollback.append(self.state.transcript.take_finished());
        let rows = self.scrollback.view(self.tail(&listed.row, clock), width, middle.height.into());

        paint::lines(screen, head, &self.heading(listed, machines, clock, width));
        paint::lines(screen, middle, &rows);
        paint::lines(screen, divider, &[self.divider(has_focus, width, middle.height.into())]);
        paint::frame(screen, foot, &input_area);
    }

    pub fn keys(&self) -> Vec<Hint> {
        let state = &self.state;
        let back = ("esc", "sessions");
        let session = &state.session_state.snapshot;
        match (&state.dialog, &self.queue) {
            (Some(dialog), _) if dialog.is_writing() => vec![("enter", "send"), ("esc", "back")],
            (Some(dialog), _) => match dialog.is_multi_select() {
                None => vec![
                    if dialog.has_allow_shortcut() {
                        ("y", "allow")
                    } else {
                        ("↑↓ enter", "choose")
                    },
                    ("n", "deny"),
                    back,
                    ("pgup", "scroll"),
                    ("^C", "cancel the turn"),
                ],
                Some(false) => vec![("1-9", "answer"), ("^X", "decline"), back],
                Some(true) => vec![("space", "tick"), ("enter", "answer"), ("^X", "decline"), back],
            },
            (None, Queue::Choosing(_)) => {
                vec![("enter", "edit"), ("s", "steer"), ("x", "withdraw"), ("esc", "back")]
            }
            (None, Queue::Editing(_)) => vec![("enter", "save"), ("esc", "keep as it was")],
            _ if state.completion.is_shown(&state.editor, session) => {
                vec![("tab", "complete"), ("↑↓", "choose"), ("esc", "close")]
            }
            _ => {
                let is_working = state.session_state.is_working();
                let keys = [
                    Some(("enter", if is_working { "queue" } else { "send" })),
                    Some(back),
                    (!session.queue.is_empty() && state.editor.text().is_empty())
                        .then_some(("↑", "edit queue")),
                    is_working.then_some(("^C", "cancel")),
                    Some(("^J", "new line")),
                    Some(("⇧tab", "mode")),
                    Some(("pgup", "scroll")),
                ];
                keys.into_iter().flatten().collect()
            }
        }
    }

    fn heading(
        &self,
        listed: &Listed,
        machines: &Machines,
        clock: Clock,
        width: usize,
    ) -> [Line; 2] {
        let row = &listed.row;
        let status = self.state.session_state.status.as_ref();
        let branch = status.map(|status| &status.branch).or(row.worktree_branch.as_ref());
        // Show a worktree's project and not its long path, which would push the branch out of
        // sight.
        let project = row.worktree_branch.as_ref().map(|_| row.project.clone());
        let folder =
            machines.place(listed, &project.unwrap_or_else(|| listing::from_home(&row.cwd)));
        let facts = [branch, Some(&row.agent), row.account_id.as_ref(), row.provider_id.as_ref()];
        let facts = facts.into_iter().flatten().filter(|fact| !fact.is_empty());
        let place = facts.fold(folder, |line, fact| format!("{line} · {fact}"));
        let has_limit = row.budget_usd.is_some() || row.uncounted;
        let spent = has_limit.then(|| cost::in_full(row));
        let state = sidebar::mark(row, clock).then(&sidebar::state(row));
        [
            Line::new(Tone::Strong, &row.title).spread(&state, width),
            Line::new(Tone::Dim, place)
                .spread(&Line::new(Tone::Dim, spent.unwrap_or_default()), width),
        ]
    }

    /// The lines that go below the finished ones.
    fn tail(&self, row: &Row, clock: Clock) -> Vec<Line> {
        let transcript = &self.state.transcript;
        let mut lines = transcript.open_lines();
        let last = match &self.state.dialog {
            Some(dialog) => dialog.details().to_vec(),
            None => {
                lines.extend(transcript.running().take(MOST_RUNNING));
                let remark = |line: Line| Line::marked(Tone::Dim, "• ").then(&line);
                changes::merge_remarks(row)
                    .map(remark)
                    .chain(self.status_line(row, clock))
                    .collect()
            }
        };
        let is_blank = self.scrollback.is_empty() && lines.is_empty();
        if is_blank && last.is_empty() && self.state.session_state.live && self.older == Older::None
        {
            return vec![Line::new(Tone::Dim, "Nothing has been said yet.")];
        }
        if !is_blank && !last.is_empty() {
            lines.push(Line::default());
        }
        lines.extend(last);
        lines
    }

    /// Says what the agent is doing, or what holds it up and which key helps.
    fn status_line(&self, row: &Row, clock: Clock) -> Option<Line> {
        let (state, session) = (&self.state, &self.state.session_state.snapshot);
        let held = |what: &str, remedy: &str| {
            Line::marked(Tone::Warning, "• ")
                .and(Tone::Plain, what)
                .and(Tone::Dim, format!(" · {remedy}"))
        };
        let busy =
            |what: &str| Line::new(Tone::Good, spinner(clock.wall)).and(Tone::Dim, what).clipped();
        Some(match row.limit_resets_at {
            _ if self.cursor.is_none() => return None,
            _ if row.parked => held("The agent is parked", "Ctrl-R restarts it"),
            _ if state.cancelling => busy("Cancelling"),
            _ if row.stalled => held("The agent has gone silent", "Ctrl-C cancels the turn"),
            _ if row.waiting.is_some() => held(
                &format!("Waiting: {}", listing::wait_remark(row, clock.wall.as_secs())?),
                "Ctrl-C cancels",
            ),
            _ if row.retrying => busy("The model's service failed; trying again"),
            _ if session.turn_running => {
                busy(state.transcript.step().as_deref().unwrap_or("Working"))
            }
            _ if state.session_state.is_working() => busy("Starting"),
            Some(time) => held(
                &format!("The limit resets {}", accounts::when(time, clock.wall.as_secs())),
                if row.continues_at_reset {
                    "it continues then; Ctrl-R calls that off"
                } else {
                    "Ctrl-R has it continue then"
                },
            ),
            None if session.queue_held == Some(QueueHold::Draft) => {
                held("Held: someone may be typing in Claude's terminal", "Ctrl-R sends it anyway")
            }
            None if session.queue_held == Some(QueueHold::Dialog) => {
                held("Held: a dialog is open in Claude's terminal", "press c in the list to see it")
            }
            None if row.retry_at.is_some() && row.continues_at_reset => {
                held("The model's service is down, so it tries again soon", "Ctrl-R calls that off")
            }
            None if row.retry_at.is_some() => {
                held("The model's service failed", "Ctrl-R keeps trying until it is back")
            }
            None if session.queue_paused && !session.queue.is_empty() => {
                held("The queue is paused", "Ctrl-R runs it")
            }
            None => return None,
        })
    }

    /// The rule between the history and the input area. Its label says what is out of sight.
    fn divider(&self, has_focus: bool, width: usize, rows_above: usize) -> Line {
        let overflows = |details: &[Line]| {
            details.iter().map(|it| it.width() / width + 1).sum::<usize>() > rows_above
        };
        let label = match (&self.state.dialog, self.scrollback.below()) {
            (_, below @ 1..) => format!(" ↓ {} · End ", count(below, "more row")),
            (Some(_), _) if !has_focus => " Enter to answer ".into(),
            (Some(dialog), _) if overflows(dialog.details()) => {
                " ↑ PgUp shows the rest of this request ".into()
            }
            _ => String::new(),
        };
        let tone = match self.state.dialog {
            Some(_) => Tone::Warning,
            None if has_focus => Tone::Accent,
            None => Tone::Dim,
        };
        let line = Line::new(tone, format!("──{label}"));
        let rest = "─".repeat(width.saturating_sub(line.width()));
        line.and(tone, rest)
    }

    /// Draws the choices of an open request, or else the queue and the prompt box.
    fn draw_input_area(&self, has_focus: bool, clock: Clock, frame: &mut Frame) {
        let (state, session) = (&self.state, &self.state.session_state.snapshot);
        if let Some(dialog) = &state.dialog {
            let is_active = has_focus && dialog.takes_keys(clock.now);
            if has_focus && !is_active && !state.editor.text().is_empty() {
                state.editor.draw("", frame);
            }
            dialog.draw_choices(is_active, frame);
            return;
        }
        self.queue.draw(state, frame);
        if !matches!(self.queue, Queue::Choosing(_)) {
            let hint = if has_focus {
                "Ask anything; / for commands, @ for files"
            } else {
                "Enter to write"
            };
            state.editor.draw(hint, frame);
        }
        if has_focus && state.completion.is_shown(&state.editor, session) {
            state.completion.draw(&state.editor, session, frame);
        } else {
            frame.push(&self.settings().spread(&self.spending(), frame.width()));
        }
    }

    fn settings(&self) -> Line {
        let session = &self.state.session_state.snapshot;
        let facts = [
            session.mode.as_deref().filter(|mode| *mode != DEFAULT_MODE).map(unusual_mode),
            (!session.tasks.is_empty()).then(|| Line::new(Tone::Dim, tasks::hint(&session.tasks))),
            session.model.as_ref().map(|model| Line::new(Tone::Dim, model)),
            session.effort.as_ref().map(|effort| Line::new(Tone::Dim, format!("{effort} effort"))),
        ];
        Line::dotted(facts.into_iter().flatten()).indented(2)
    }

    fn spending(&self) -> Line {
        let Some(status) = &self.state.session_state.status else { return Line::default() };
        let tone = match status.context_level {
            ContextLevel::Ok | ContextLevel::Unknown => Tone::Dim,
            ContextLevel::Warn => Tone::Warning,
            ContextLevel::Compact | ContextLevel::Blocked => Tone::Bad,
        };
        let mut facts = Vec::new();
        if status.context_pct > 0 {
            facts.push(Line::new(tone, format!("{}% context", status.context_pct)));
        }
        if status.cost_usd >= 0.005 {
            facts.push(Line::new(Tone::Dim, format!("${:.2}", status.cost_usd)));
        }
        Line::dotted(facts)
    }
}
