//! The recap: a short summary of the work so far, for a user who asks or who returns to an unread turn.

use std::sync::Arc;
use std::time::Duration;

use canopy_wire::Millis;
use canopy_wire::event::{Event, Severity, StopReason};
use serde::{Deserialize, Serialize};

use crate::engine::SideQuery;
use crate::fold::{Session, Step};

const RECAP_CHARS: usize = 4000;

/// How far a conversation has come: prompts begun, turns ended and tools ended, added up.
type ConversationProgress = u64;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::fold) struct Recap {
    /// Whether someone asked for a recap. If so, they are told if it fails.
    pub is_awaited: bool,
    /// When a client last attached, detached or sent a prompt.
    seen: Millis,
    /// How long the user had been away, if they came back to a turn that ended unseen.
    absence: Option<Millis>,
    /// How far the conversation had come when the last recap was requested.
    covers: ConversationProgress,
    latest: Option<Result<Arc<str>, Arc<str>>>,
}

/// Whether a recap can be requested, or is already available.
#[derive(Clone, Debug, PartialEq)]
pub enum RecapState {
    Possible,
    /// A recap was requested, and is on its way.
    Awaited,
    /// The latest recap, which is still current because nothing has happened since.
    Current(Arc<str>),
    Impossible(&'static str),
}

impl Recap {
    pub(super) fn prompted(&mut self, at: Millis) {
        self.seen = at;
        self.absence = None;
    }

    pub(super) fn asked(&mut self, covers: ConversationProgress) {
        self.covers = covers;
        self.absence = None;
        self.latest = None;
    }

    pub(super) fn end(&mut self, reply: Result<String, String>, step: &mut Step) {
        let brief = |text: String| text.trim().chars().take(RECAP_CHARS).collect::<String>();
        let reply = reply.map(brief).map_err(brief);
        match &reply {
            Ok(text) => step.events.push(Event::Recap { text: text.clone() }),
            Err(why) if self.is_awaited => {
                step.notice(Severity::Warning, format!("there is no recap: {why}"))
            }
            Err(_) => {}
        }
        self.is_awaited = false;
        self.latest = Some(reply.map(Into::into).map_err(Into::into));
    }
}

impl Session {
    pub fn recap_state(&self) -> RecapState {
        let recap = &self.side_queries.recap;
        match &recap.latest {
            _ if self.terminal.options.is_some() || self.life.lent_to.is_some() => {
                RecapState::Impossible(
                    "the session runs in Claude's own interface, which has /recap",
                )
            }
            _ if !self.profile().takes_side_queries => RecapState::Impossible(
                "this agent cannot answer a question without adding it to the conversation",
            ),
            _ if recap.is_awaited => RecapState::Awaited,
            Some(Ok(text)) if recap.covers == self.progress() => RecapState::Current(text.clone()),
            _ if !self.remembered && self.prompts.turn.is_none() => {
                RecapState::Impossible("the conversation has had no turn yet")
            }
            _ => RecapState::Possible,
        }
    }

    /// The latest recap, or why there is none. `None` while one is awaited.
    pub fn outcome_of_recap(&self) -> Option<Result<Arc<str>, Arc<str>>> {
        self.side_queries.recap.latest.clone().filter(|_| !self.side_queries.recap.is_awaited)
    }

    /// Whether to ask for a recap before the idle agent is stopped. Whoever comes back to the unseen
    /// turn should find one, and only a running agent can give it.
    pub fn needs_recap_before_stop(&self) -> bool {
        self.unread
            && self.last_stop_reason == Some(StopReason::EndTurn)
            && self.side_queries.recap.covers != self.progress()
            && self.recap_state() == RecapState::Possible
    }

    pub fn is_writing_recap(&self) -> bool {
        self.side_queries.is_open(SideQuery::Recap)
    }

    pub(in crate::fold) fn want_recap(&mut self) {
        self.side_queries.recap.is_awaited = true;
        self.life.wake();
    }

    /// Records that a client arrived or left. Call this before `unread` is cleared, because it reads that
    /// flag.
    pub(in crate::fold) fn note_presence(&mut self, arrived: bool, at: Millis) {
        let is_answered = self.side_queries.is_open(SideQuery::Recap);
        let recap = &mut self.side_queries.recap;
        let absence = at.saturating_sub(std::mem::replace(&mut recap.seen, at));
        recap.absence = (arrived && self.unread && !is_answered).then_some(absence);
    }

    pub(super) fn is_recap_due(&self, after: Option<Duration>) -> bool {
        let Recap { is_awaited, absence, .. } = self.side_queries.recap;
        let was_long =
            absence.zip(after).is_some_and(|(it, after)| Duration::from_millis(it) >= after);
        is_awaited || (was_long && self.watched && self.recap_state() == RecapState::Possible)
    }

    pub(super) fn progress(&self) -> ConversationProgress {
        self.prompts.message_count() as u64 + self.tools_ended
    }
}
