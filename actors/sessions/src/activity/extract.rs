//! Extracts activity events from a session's new events. Everything in this module blocks.

use canopy_journal::event_cache::{self, Damaged};
use canopy_session::fold::Span;
use canopy_wire::event::{AgentState, Ending, Event, Request, RequestKind, StopReason};
use canopy_wire::stop::StopCause;
use canopy_wire::verbs::TurnState;
use canopy_wire::{
    ActivityEvent, ActivityKind as Kind, ActivityReason as Reason, Millis, Seq, json,
};
use memchr::memmem;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::reply::{self, cut};
use crate::events::history::View;

/// Only lines that contain one of these markers are parsed, which skips nearly every line.
const MARKERS: [&str; 5] = [
    r#""event":"turn_"#,
    r#""event":"request""#,
    r#""event":"agent""#,
    r#""event":"queue_held""#,
    r#""event":"merge_failed""#,
];

/// How far a session's events have been read, and the session's state at that point.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct ReadPosition {
    pub through: Seq,
    pub open: bool,
    /// Whether an agent that canopy started is running. A turn that ends without one is imported history and
    /// is not reported.
    pub running: bool,
    /// The cursor just before the latest turn.
    pub turn: Seq,
}

/// One session's new activity events, and the read position that follows them.
pub struct Batch {
    pub key: Uuid,
    pub activities: Vec<ActivityEvent>,
    pub position: ReadPosition,
}

/// Extracts the activity events that follow `position`, leaving out any that are older than `oldest`.
pub fn extract(view: &View, mut position: ReadPosition, oldest: Millis) -> Result<Batch, Damaged> {
    let View { session, history } = view;
    let key = session.origin().key;
    let mut activities = Vec::new();
    let markers = MARKERS.map(memmem::Finder::new);
    let has_marker = |bytes: &[u8]| markers.iter().any(|it| it.find(bytes).is_some());
    let mut offset = history.offset_after(position.through.max(history.after))?;
    while offset < history.length {
        let lines = history.chunk(offset..history.length)?;
        offset += lines.len() as u64;
        for line in event_cache::lines(if has_marker(&lines) { &lines } else { &[] }) {
            let Some(line) = Some(line?).filter(|line| has_marker(line.payload)) else { continue };
            let events = reply::events_of(&line)?;
            for (index, event) in events.iter().enumerate() {
                let found = position.advance(event, &events[index..], line.seq);
                for mut activity in found.into_iter().flatten().filter(|_| line.at >= oldest) {
                    if matches!(activity.event, Kind::TurnDone | Kind::TurnInterrupted) {
                        reply::fill_in(&mut activity, history, Span(position.turn, line.seq))?;
                    }
                    let is_done = activity.event == Kind::TurnDone;
                    activities.push(ActivityEvent {
                        key: Some(key),
                        session_id: Some(session.conversation().into()),
                        title: Some(session.title()),
                        at: line.at as f64 / 1000.0,
                        state: activity.state.or(is_done.then(|| session.turn_state())),
                        ..activity
                    });
                }
            }
        }
    }
    Ok(Batch {
        key,
        activities,
        position: ReadPosition { through: session.head().max(position.through), ..position },
    })
}

impl ReadPosition {
    /// Advances the position past `event`, and returns the activity events that result. `rest`
    /// holds the events of the same record, starting with `event`.
    fn advance(&mut self, event: &Event, rest: &[Event], seq: Seq) -> [Option<ActivityEvent>; 2] {
        match event {
            Event::TurnStarted { .. } => self.turn = seq - 1,
            Event::TurnEnded { reply_id, ending } if self.running && !ending.imported => {
                return [
                    Some(ActivityEvent { reply_id: reply_id.clone(), ..turn_ended(ending, rest) }),
                    None,
                ];
            }
            Event::Request(request) if self.running || request.kind == RequestKind::Budget => {
                return [Some(asked(request)), None];
            }
            Event::QueueHeld { hold } => {
                let message = Some(hold.description().into());
                return [Some(ActivityEvent { message, ..plain(Kind::QueueHeld) }), None];
            }
            Event::MergeFailed { message } => {
                let message = Some(cut(message).0);
                return [Some(ActivityEvent { message, ..plain(Kind::MergeFailed) }), None];
            }
            Event::Agent { state, reason } => {
                let was_open = std::mem::replace(&mut self.open, *state != AgentState::Stopped);
                self.running = *state == AgentState::Started;
                let message = reason.clone();
                let closing = match state {
                    AgentState::Parked => {
                        Some(ActivityEvent { message, ..plain(Kind::SessionParked) })
                    }
                    AgentState::Stopped if was_open => {
                        let reason = Some(why_stopped(reason.as_deref()).unwrap_or(Reason::Other));
                        Some(ActivityEvent { reason, message, ..plain(Kind::SessionClosed) })
                    }
                    _ => None,
                };
                let opening = (self.open && !was_open).then(|| plain(Kind::SessionOpened));
                return [opening, closing];
            }
            _ => {}
        }
        [None, None]
    }
}

fn plain(event: Kind) -> ActivityEvent {
    ActivityEvent { event, ..ActivityEvent::default() }
}

fn turn_ended(ending: &Ending, rest: &[Event]) -> ActivityEvent {
    let message = ending.message.as_deref().map(|message| cut(message).0);
    if ending.stop_reason == StopReason::Interrupted {
        // An exit in the same record means a crash. An agent that was told to stop exits in a later record
        // than the one that ends its turn.
        let died =
            rest.iter().any(|it| matches!(it, Event::Agent { state: AgentState::Exited, .. }));
        let reason = match why_stopped(message.as_deref()) {
            _ if died => Reason::Crashed,
            Some(Reason::DaemonRestart) => Reason::DaemonRestart,
            _ => Reason::Stopped,
        };
        return ActivityEvent { reason: Some(reason), message, ..plain(Kind::TurnInterrupted) };
    }
    let error_kind = match ending.stop_reason {
        StopReason::Error => {
            Some(json::to_value(&ending.error_kind).as_str().unwrap_or("other").into())
        }
        StopReason::MaxTurnRequests => Some("max_turns".into()),
        _ => None,
    };
    ActivityEvent {
        stop_reason: Some(ending.stop_reason),
        is_error: Some(error_kind.is_some()),
        error_kind,
        message,
        ..plain(Kind::TurnDone)
    }
}

pub fn asked(request: &Request) -> ActivityEvent {
    let input = |field| request.tool_call.raw_input.as_ref()?.get(field)?.as_str();
    let about = |field| input(field).or(request.tool_call.title.as_deref()).unwrap_or_default();
    let (event, state, (text, text_truncated)) = match request.kind {
        RequestKind::Question => {
            let questions: Vec<_> = request.choices.iter().map(|it| &*it.question).collect();
            (Kind::Asking, TurnState::Asking, cut(&questions.join("\n")))
        }
        RequestKind::Permission | RequestKind::Budget => {
            (Kind::Permission, TurnState::Permission, cut(about("command")))
        }
        RequestKind::Plan => (Kind::Permission, TurnState::Permission, cut(about("plan"))),
    };
    ActivityEvent {
        state: Some(state),
        request_id: Some(request.request_id.clone()),
        tool_name: Some(cut(&request.tool_name).0),
        text: Some(text),
        text_truncated,
        ..plain(event)
    }
}

fn why_stopped(reason: Option<&str>) -> Option<Reason> {
    Some(match StopCause::of(reason)? {
        StopCause::User | StopCause::Removed | StopCause::BudgetNotRaised => Reason::Stopped,
        StopCause::Reaped => Reason::Reaped,
        StopCause::Rebooted | StopCause::ShutDown => Reason::DaemonRestart,
        StopCause::Copied => Reason::Other,
    })
}
