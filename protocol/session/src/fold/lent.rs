//! Conversations that were lent to a Claude in the user's own terminal. canopy no longer lends conversations, but old
//! journals have these records, and a Claude that was lent one may still be running.

use canopy_journal::record::Process;
use canopy_wire::event::Severity;

use super::terminal::EXITED;
use super::{AfterStop, Phase, Session, Step};

pub(super) const LENT: &str = "the conversation is open in the agent's own terminal interface";

impl Session {
    /// The Claude that the conversation is lent to. canopy runs no agent until it has exited.
    pub fn lent_to(&self) -> Option<&Process> {
        self.life.lent_to.as_ref().filter(|_| self.life.run.is_none())
    }

    pub(super) fn lend(&mut self, process: Process, step: &mut Step) {
        self.life.lent_to = Some(process);
        self.unread = false;
        self.past.resume_at = None;
        self.launching_on(&self.route().clone());
        self.stop(LENT.into(), AfterStop::Lend, step);
    }

    pub(super) fn follow_lent(&mut self, conversation: String, step: &mut Step) {
        if self.life.lent_to.is_some() {
            self.clock.active = step.record.at;
            self.switch_conversation(conversation, step);
        }
    }

    pub(super) fn take_back(&mut self, relaunch: bool, step: &mut Step) {
        let (reason, then) = match self.phase().clone() {
            _ if self.lent_to().is_none() => return,
            Phase::Stopping { reason, then, .. } => (reason, then),
            _ if relaunch || self.prompts.runnable() => (EXITED.into(), AfterStop::Relaunch),
            _ => (EXITED.into(), AfterStop::Rest),
        };
        step.notice(Severity::Info, "the conversation is back from the terminal");
        self.clock.needed = step.record.at;
        // Reset the phase first, so that `stop` does not announce an exit. No agent has exited.
        self.life.phase = Phase::Due;
        self.life.stop(reason, then, step);
    }
}
