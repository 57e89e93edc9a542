//! Fills a gap in the journal from the agent's own transcript, after the agent kept working while no holder recorded
//! it.

use canopy_wire::event::{Ending, Event, Severity, StopReason};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Session, Step};
use crate::imported::ImportedTurn;

const REPAIRED: &str =
    "the agent went on while nothing recorded it; what follows is from its own transcript";

/// How much of the latest agent process's output the journal has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Recorded {
    /// The id, in the agent's own transcript, of the last message that the journal has.
    pub last_message: Option<Uuid>,
    /// Whether the agent ended without being told to stop, so that the journal may lack its last output.
    may_have_gap: bool,
    /// Whether a repair has begun, and clients have been told.
    is_repaired: bool,
}

impl Session {
    /// The id, in the agent's own transcript, of the last message that the journal has.
    pub fn last_recorded_message(&self) -> Option<Uuid> {
        self.recorded.last_message
    }

    /// Whether the agent has gone, and its transcript may show work that the journal lacks.
    pub fn may_have_gap(&self) -> bool {
        self.recorded.may_have_gap
    }

    pub(super) fn note_possible_gap(&mut self) {
        self.recorded.may_have_gap |= self.phase().listens();
    }

    /// Warns that the history may be incomplete after a reboot. An agent on an SSH host outlives the reboot, and its
    /// transcript cannot be read from this machine.
    pub(super) fn warn_of_remote_work(&self, step: &mut Step) {
        if let Some(host) = self.origin.host.as_ref().filter(|_| self.prompts.in_flight()) {
            let message = format!(
                "the agent may have finished this turn on {host}; what it did there is not in this history"
            );
            step.notice(Severity::Warning, message);
        }
    }

    /// Adds missed work to the open turn. If the turn has been closed since, the work gets a turn of its own.
    pub(super) fn repair(&mut self, missed: ImportedTurn, step: &mut Step) {
        let ImportedTurn { updates, notices, ending, through, .. } = missed;
        self.recorded.last_message = Some(through);
        self.prompts.presume_begun(step);
        if !updates.is_empty() {
            if !std::mem::replace(&mut self.recorded.is_repaired, true) {
                // Retract the text that was partly streamed, because the transcript has that message in full.
                let unfinished =
                    self.engine.unfinished_text().filter(|_| self.prompts.turn.is_some());
                step.events.extend(
                    unfinished.map(|(message_id, keep)| Event::Retracted { message_id, keep }),
                );
                step.notice(Severity::Warning, REPAIRED);
            }
            self.prompts.began_unprompted(step);
            self.remembered = true;
        }
        updates.into_iter().for_each(|update| self.show(update, step));
        notices.into_iter().for_each(|notice| step.notice(Severity::Info, notice));
        // Don't end the turn as interrupted while the agent still counts as running. The record of the agent's exit
        // will do that, and gives the reason.
        let is_final =
            |it: &Ending| it.stop_reason != StopReason::Interrupted || !self.phase().is_held();
        if let Some(ending) = ending.filter(is_final) {
            self.close_open_tools(step);
            self.prompts.end(ending, step);
        }
    }
}
