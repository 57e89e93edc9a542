//! Turns the daemon's data into lines for people to read.

pub mod accounts;
pub mod changes;
pub mod cost;
mod diff;
pub mod digest;
pub mod jobs;
pub mod listing;
pub mod machines;
mod markdown;
pub mod request;
pub mod stored;
mod table;
pub mod tasks;
mod tool;
mod transcript;
pub mod undo;
pub mod usage;

use canopy_wire::event::{AgentState, Event, Severity};
use canopy_wire::stop::StopCause;

use crate::text::{Line, Tone, count};

pub use table::table;
pub use transcript::{Prompts, Transcript};

/// The remark to show for an event about the session itself, such as a notice or the agent's exit.
/// Returns `None` for an event of the conversation.
pub fn remark(event: &Event) -> Option<(Tone, String)> {
    match event {
        Event::Notice { severity: Severity::Info, message } => Some((Tone::Dim, message.clone())),
        Event::Notice { severity: Severity::Warning, message } => {
            Some((Tone::Warning, message.clone()))
        }
        Event::Notice { severity: Severity::Error, message } => Some((Tone::Bad, message.clone())),
        Event::Agent { state: AgentState::Stopped, reason: Some(why) }
            if StopCause::of(Some(why)) == Some(StopCause::User) =>
        {
            Some((Tone::Dim, "the session was stopped".into()))
        }
        Event::Agent { state, reason } => {
            let (tone, prefix) = match state {
                AgentState::Started => return None,
                AgentState::Exited => (Tone::Warning, ""),
                AgentState::Backoff => (Tone::Dim, ""),
                AgentState::Parked => (Tone::Bad, "parked: "),
                AgentState::Stopped => (Tone::Dim, "stopped: "),
            };
            Some((tone, format!("{prefix}{}", reason.as_deref().unwrap_or("the agent is gone"))))
        }
        _ => None,
    }
}

/// Keeps the first lines, and replaces the others with their count.
fn abridge(mut lines: impl Iterator<Item = Line>, most: usize) -> Vec<Line> {
    let mut kept: Vec<Line> = lines.by_ref().take(most).collect();
    let next = lines.next();
    match lines.count() {
        0 => kept.extend(next),
        more => kept.push(Line::new(Tone::Dim, format!("  … {}", count(more + 1, "more line")))),
    }
    kept
}
