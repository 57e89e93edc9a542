//! Claude's status file, which says what no hook does: whether a dialog is open, and that Claude has gone idle
//! without running the hook that was due.

use canopy_journal::terminal::{Command, Quiet, Status};
use canopy_wire::event::{Ending, ErrorKind, StopReason};

use super::ClaudeTerminal;
use super::replies::reply_chunk;
use super::turns::CommandResult;
use crate::engine::Signal;

const NO_HOOKS: &str = "Claude is running none of canopy's hooks, so its prompts, replies and requests show only in its terminal; its turns are added here once it exits. `disableAllHooks`, --bare or a new release of Claude can cause this";
const NO_STATUS: &str = "Claude keeps no status file, so canopy cannot tell when it shows a dialog; a prompt from elsewhere is held until someone sends it anyway";
const NOT_TAKEN: &str = "Claude did not take the prompt that was typed; look at its terminal with `canopy claude SESSION`";

impl ClaudeTerminal {
    pub(super) fn status_changed(&mut self, status: Status, out: &mut Vec<Signal>) {
        let before = std::mem::replace(&mut self.run.status, status.clone());
        // The first status comes once the input box is up. The SessionStart hook runs before that.
        if before.is_unknown() && !status.is_unknown() {
            out.push(Signal::Ready);
        }
        if !self.run.has_run_a_hook && !status.is_unknown() {
            out.push(Signal::Resumed(status.session_id.clone()));
        }
        if matches!(&*status.name_source, "auto" | "user") && status.name != before.name {
            out.push(Signal::Title(status.name.clone()));
        }
        if before.has_dialog() && !status.has_dialog() {
            self.dialogs_closed(status.status_updated_at, out);
        }
        if let Some(sent) = &mut self.run.sent_prompt {
            sent.has_worked |= status.is_busy();
        }
        if status.status == "idle" {
            // An idle Claude has no tasks. Clear them here, because no hook runs when a person stops a task from
            // Claude's own list.
            self.claude.set_tasks(&[]);
        }
        if !status.is_busy() && !status.has_dialog() {
            self.end_stopped_turn(None, out);
            self.claude.run.background.thinking = self.has_work_to_come();
        }
        // The SessionStart hook runs before Claude does any work. If Claude has finished some work and no hook has run,
        // its hooks are off.
        if before.is_busy() && !status.is_busy() && !self.run.has_run_a_hook {
            self.warn_once(NO_HOOKS.into(), out);
        }
    }

    /// Settles whatever is still waiting for a hook, now that none has run for a while.
    pub(super) fn fell_quiet(&mut self, quiet: Quiet, out: &mut Vec<Signal>) {
        let status = self.run.status.clone();
        if quiet == Quiet::Long && status.is_unknown() {
            // Claude is asking something before it starts, such as whether to trust the folder. Counting it as
            // ready makes a queued prompt show why it is held.
            out.push(Signal::Ready);
            if self.run.has_run_a_hook {
                self.warn_once(NO_STATUS.into(), out);
            }
        }
        self.settle_sent_prompt(quiet, out);
        let is_idle = !status.is_unknown() && !status.is_busy() && !status.has_dialog();
        if is_idle {
            self.run.typed_ahead.clear();
            self.end_turn_without_hook(out);
        } else if self.run.cancel.is_some() {
            self.send(&Command::Escape);
        } else if status.has_dialog() && self.run.asks.is_empty() && !self.run.may_have_run_command
        {
            self.dialog_opened_without_hook(status.status_updated_at, out);
        }
        // Work with no turn, such as `/compact`, must keep the session from counting as idle.
        self.claude.run.background.thinking =
            self.has_work_to_come() || (status.is_busy() && self.run.turn.is_none());
    }

    fn settle_sent_prompt(&mut self, quiet: Quiet, out: &mut Vec<Signal>) {
        let (Some(sent), status) = (self.run.sent_prompt.clone(), &self.run.status) else {
            return;
        };
        if status.is_busy() || (status.has_dialog() && sent.command.is_none()) {
            return;
        }
        let ending = if self.run.cancel.take().is_some() {
            Ending::plain(StopReason::Cancelled)
        } else if let Some(CommandResult::Unknown(message)) = &sent.result {
            Ending::error(ErrorKind::Execution, message)
        } else if sent.command.is_some() {
            Ending::plain(StopReason::EndTurn)
        } else if sent.has_worked {
            self.warn_of_missing("UserPromptSubmit", out);
            Ending::plain(StopReason::EndTurn)
        } else if quiet == Quiet::Long {
            Ending::error(ErrorKind::Execution, NOT_TAKEN)
        } else {
            return;
        };
        self.begin_sent_prompt(out);
        if let Some(CommandResult::Printed(output)) = &sent.result {
            out.extend(reply_chunk(format!("command-{}", sent.ticket), output.trim()));
        }
        out.push(Signal::Ended(ending));
    }

    fn end_turn_without_hook(&mut self, out: &mut Vec<Signal>) {
        if self.run.cancel.is_some() {
            self.end_turn(Ending::plain(StopReason::Cancelled), out);
        } else if self.run.turn.is_some() {
            self.warn_of_missing("Stop", out);
            self.end_turn(Ending::plain(StopReason::EndTurn), out);
        }
    }

    pub(super) fn warn_of_missing(&mut self, hook: &str, out: &mut Vec<Signal>) {
        if self.run.has_run_a_hook {
            let warning = format!(
                "Claude did not run its {hook} hook, so turns may be late or incomplete here; its terminal has all of them"
            );
            self.warn_once(warning, out);
        }
    }
}
