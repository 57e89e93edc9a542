//! Lending the conversation to the agent's own terminal interface, and having it back.

use canopy_journal::record::Process;
use canopy_wire::event::{Activity, Event, Severity};
use canopy_wire::{ErrorCode, Millis, Refusal};
use serde::{Deserialize, Serialize};

use super::{AfterStop, ImportState, Phase, Session, Step};

pub(super) const IN_TERMINAL: &str =
    "the conversation is open in the agent's own terminal interface";
const TERMINAL_LEFT: &str = "its terminal interface has exited";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Terminal {
    pub process: Process,
    pub state: Activity,
    /// When someone was last known to be using the terminal.
    pub used: Millis,
}

impl Session {
    /// The terminal interface that has the conversation. canopy runs no agent until it has exited.
    pub fn terminal(&self) -> Option<&Terminal> {
        self.life.terminal.as_ref().filter(|_| self.life.run.is_none())
    }

    /// Whether a prompt is ready to run, and only an idle terminal interface is blocking it.
    pub fn is_wanted_back(&self) -> bool {
        self.prompts.runnable() && self.terminal().is_some_and(|it| it.state == Activity::Idle)
    }

    pub(super) fn works_in_terminal(&self) -> bool {
        self.terminal().is_some_and(|it| matches!(it.state, Activity::Working | Activity::Asking))
    }

    /// Refuses a cancel while the terminal interface is working. canopy has no turn or prompt to cancel then,
    /// and must not report success.
    pub(super) fn check_idle_cancel(&self) -> Result<(), Refusal> {
        match self.works_in_terminal() {
            true => Err(ErrorCode::LiveElsewhere.because(
                "this turn runs in the agent's own terminal interface; interrupt it there, or end the interface with `canopy stop`",
            )),
            false => Ok(()),
        }
    }

    /// Checks that `process` can be given the conversation. Returns false if `process` already has it.
    pub(super) fn check_hand_off(&self, process: &Process) -> Result<bool, Refusal> {
        match &self.life.terminal {
            Some(terminal) if terminal.process == *process => Ok(false),
            Some(Terminal { process: Process { pid, .. }, .. }) => {
                Err(ErrorCode::LiveElsewhere.because(format!(
                    "this conversation is open in another terminal (pid {pid}); exit there, or branch it with `canopy fork {}`",
                    self.origin.key
                )))
            }
            None if self.is_busy() => Err(ErrorCode::Busy.because(
                "this session has work under way, which a hand-off would end; `canopy wait` for it, or `canopy stop` it",
            )),
            None => Ok(true),
        }
    }

    pub(super) fn hand_off(&mut self, process: Process, step: &mut Step) {
        self.life.terminal =
            Some(Terminal { process, state: Activity::Idle, used: step.record.at });
        self.unread = false;
        self.launching_on(&self.route().clone());
        self.stop(IN_TERMINAL.into(), AfterStop::HandOff, step);
    }

    pub(super) fn terminal_moved(
        &mut self,
        state: Activity,
        conversation: String,
        step: &mut Step,
    ) {
        let Some(terminal) = &mut self.life.terminal else { return };
        self.clock.active = step.record.at;
        if std::mem::replace(&mut terminal.state, state) != state {
            step.events.push(Event::Terminal { state });
        }
        if state == Activity::Working {
            terminal.used = step.record.at;
        }
        if conversation != self.conversation {
            if self.remembered {
                step.notice(Severity::Info, "the terminal went on to another conversation");
            }
            (self.conversation, self.remembered) = (conversation, false);
            self.past = ImportState::default();
        }
    }

    pub(super) fn take_back(&mut self, relaunch: bool, step: &mut Step) {
        let (reason, then) = match self.phase().clone() {
            _ if self.terminal().is_none() => return,
            Phase::Stopping { reason, then, .. } => (reason, then),
            _ if relaunch || self.prompts.runnable() => (TERMINAL_LEFT.into(), AfterStop::Relaunch),
            _ => (TERMINAL_LEFT.into(), AfterStop::Rest),
        };
        step.events.push(Event::Terminal { state: Activity::Closed });
        step.notice(Severity::Info, "the conversation is back from the terminal");
        self.clock.needed = step.record.at;
        // Reset the phase first, so that `stop` does not announce an exit. No agent has exited.
        self.life.phase = Phase::Due;
        self.life.stop(reason, then, step);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fold::rig::Rig;
    use crate::fold::{Decision, RecapState};
    use canopy_wire::choices::Route;

    fn lend(rig: &mut Rig) {
        let process = Process { pid: 9, started: 9, boot: "b".into() };
        rig.propose(Decision::HandOff { process }).unwrap();
    }

    #[test]
    fn what_only_the_terminal_can_do_is_refused() {
        let mut rig = Rig::ready();
        lend(&mut rig);
        rig.exit(0);
        assert_eq!(rig.session.recap_state(), RecapState::Impossible(IN_TERMINAL));
        rig.propose(Decision::Cancel).unwrap();
        let (state, conversation) = (Activity::Working, "first".into());
        rig.propose(Decision::InTerminal { state, conversation }).unwrap();
        assert_eq!(rig.propose(Decision::Cancel).unwrap_err().code, ErrorCode::LiveElsewhere);
        rig.send("next");
        rig.propose(Decision::Cancel).unwrap();
        assert_eq!(rig.session.queue_depth(), 0);
    }

    #[test]
    fn the_terminal_keeps_the_account_that_it_started_on() {
        let (mut rig, work) = (Rig::ready(), Route::Account("work".into()));
        rig.propose(Decision::Stop { reason: "stopped".into() }).unwrap();
        rig.exit(0);
        rig.propose(Decision::Switch { route: work.clone() }).unwrap();
        lend(&mut rig);
        assert!(*rig.session.launched_route() == work && !rig.session.is_switching());
        rig.propose(Decision::Switch { route: Route::Default }).unwrap();
        assert!(rig.session.row().switching && !rig.session.switch_is_due());
        rig.propose(Decision::TakeBack { relaunch: true }).unwrap();
        assert!(rig.session.launched_route().is_default() && !rig.session.is_switching());
    }
}
