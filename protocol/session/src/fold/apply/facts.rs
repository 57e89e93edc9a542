//! Folds facts: what the journal's writer observed, such as the agent's start or exit, or a reboot.

use canopy_journal::record::{Fact, Process};
use canopy_wire::event::{Ending, Severity};
use canopy_wire::limits::AGENT_LINE;
use canopy_wire::stop::StopCause;

use crate::fold::lifecycle::AgentEnd;
use crate::fold::{AfterStop, Session, Step};

const DAMAGED: &str = "the session's stored history is damaged here";

impl Session {
    pub(super) fn apply_fact(&mut self, fact: Fact, step: &mut Step) {
        match fact {
            Fact::Jump { rebooted, copied } => {
                self.skipped.push(self.head + 1..step.record.seq);
                if copied {
                    self.copied_at = Some(step.record.seq);
                    // The original session continues by itself when its usage limit resets, so the copy must
                    // not.
                    self.cancel_auto_continue();
                }
                if rebooted || copied {
                    let reason = if copied {
                        StopCause::Copied.reason()
                    } else {
                        StopCause::Rebooted.reason()
                    };
                    if !copied {
                        self.note_possible_gap();
                        self.warn_of_remote_work(step);
                    }
                    self.end_suspended_turn(Ending::interrupted(reason), step);
                    self.count_unreported_cost(step);
                    self.abandon_work(reason, step);
                    self.unread |= self.next_prompt_at().is_some();
                    self.prompts.pause_unless_empty();
                    self.interrupt_merge();
                    self.setup.confirm_all(step);
                    self.life.rebooted(reason, step);
                    self.watched = false;
                }
            }
            Fact::Spawned { agent, holder_pid, holder_started } => {
                let holder =
                    Process { pid: holder_pid, started: holder_started, boot: agent.boot.clone() };
                self.life.spawned(agent, holder, step);
                self.clock.heard = step.record.at;
            }
            Fact::Adopted { holder } => self.life.adopted(holder),
            Fact::Linked { ssh } => self.life.linked(ssh, step),
            Fact::LinkLost { cause } => self.life.link_lost(cause, step),
            Fact::SpawnFailed { error } => self.agent_ended(AgentEnd::NeverStarted(error), step),
            Fact::Overlong { head } => {
                self.engine.skipped(&head);
                let limit = AGENT_LINE >> 20;
                step.notice(
                    Severity::Warning,
                    format!("the agent wrote a line of over {limit} MiB, which was skipped"),
                );
            }
            Fact::Terminating => {
                if self.phase().listens() {
                    self.stop(StopCause::ShutDown.reason().into(), AfterStop::Rest, step);
                }
                self.life.holder_told();
            }
            Fact::Exited { code, signal } => {
                // Don't record the exit of a terminal interface here. Its transcript may have turns for which no hook
                // ran, and those must still be imported.
                if !self.terminal.is_launched {
                    self.past.left = step.record.at;
                }
                self.agent_ended(AgentEnd::Exited { code, signal }, step)
            }
            Fact::Children { children } => {
                if let Some(run) = &mut self.life.run {
                    run.children = children;
                }
            }
            // The session had stopped when it was sealed, and the record of its stop may be among those that are
            // missing before the seal. Stop the session here.
            Fact::Sealed { open: false, .. } if step.record.seq != self.head + 1 => {
                self.abandon_work(DAMAGED, step);
                self.prompts.pause_unless_empty();
                self.life.rebooted(DAMAGED, step);
            }
            Fact::Void | Fact::Sealed { .. } | Fact::Unknown => {}
        }
    }
}
