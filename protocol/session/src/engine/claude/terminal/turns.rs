//! Where a turn in Claude's interface begins, and how it ends.

use canopy_journal::terminal::Command;
use canopy_wire::acp::{Content, text_of};
use canopy_wire::event::{Ending, ErrorKind, StopReason};
use canopy_wire::{Millis, Seq};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::hooks::Hook;
use super::{ClaudeTerminal, keys};
use crate::engine::Signal;
use crate::engine::claude::transcript::without_paste_tags;
use crate::engine::claude::turns::failure;
use crate::engine::loose::items;

/// How long Claude may go on after Escape before it is pressed again. In Vim mode, the first only leaves insert mode.
const ESCAPE_REPEAT: Millis = 1500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Turn {
    /// Claude's id for the prompt that began the turn.
    pub prompt_id: String,
    /// Whether the `Stop` hook has run. The turn may still go on, if one of the user's own hooks demands more.
    has_stopped: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct SentPrompt {
    pub ticket: Seq,
    /// The prompt's first word, if it is a slash command. Claude runs most of those without any hook.
    pub command: Option<String>,
    has_marker: bool,
    /// Whether Claude's status has been busy since the prompt was sent.
    pub has_worked: bool,
    pub result: Option<CommandResult>,
}

/// What came of a slash command that did not go to the model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) enum CommandResult {
    Printed(String),
    /// Claude has no such command, and said so in these words.
    Unknown(String),
}

/// A prompt that a person submitted during a turn, and that waits in Claude's own queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct TypedAhead {
    pub text: String,
    pub at: Millis,
}

/// A cancel that Claude has yet to obey.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PendingCancel {
    /// When the first hook ran after the latest Escape.
    ignored_since: Option<Millis>,
}

impl ClaudeTerminal {
    pub(super) fn prompt_sent(&mut self, ticket: Seq, content: &[Content]) {
        let text = text_of(content);
        let command =
            text.split_whitespace().next().filter(|word| word.starts_with('/')).map(Into::into);
        let has_marker = self.run.input_box.needs_marker();
        self.run.sent_prompt =
            Some(SentPrompt { ticket, command, has_marker, has_worked: false, result: None });
        self.run.input_box.prompt_sent();
    }

    /// Begins the turn of the prompt that canopy sent, if there is one. Returns whether there was.
    pub(super) fn begin_sent_prompt(&mut self, out: &mut Vec<Signal>) -> bool {
        let Some(SentPrompt { ticket, has_marker, .. }) = self.run.sent_prompt.take() else {
            return false;
        };
        // Delete the marker with Backspace, unless a person has typed since. The key would then delete one of their
        // characters instead.
        if has_marker && !self.run.input_box.may_have_draft {
            self.send(&Command::Type(keys::REMOVE_MARKER.into()));
        }
        out.push(Signal::Began(Some(ticket)));
        true
    }

    pub(super) fn prompt_submitted(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        let prompt = &*without_paste_tags(hook.field("prompt"));
        let id = hook.prompt_id();
        if hook.field("source") == "system" || prompt.starts_with("<task-notification>") {
            if self.run.turn.is_none() {
                out.push(Signal::Began(None));
                self.open_turn(id, out);
            }
            return;
        }
        let command = self.run.sent_prompt.as_ref().and_then(|sent| sent.command.as_deref());
        if command.is_some_and(|command| !prompt.trim_start().starts_with(command)) {
            // The command that canopy sent ran no hook, and this prompt is a person's.
            self.begin_sent_prompt(out);
            out.push(Signal::Ended(Ending::plain(StopReason::EndTurn)));
        }
        if self.run.sent_prompt.is_none() {
            self.run.input_box.person_prompted();
        }
        // A new id means that Claude has taken the next prompt from its own queue. A slash command is the exception: it
        // runs this hook only when it is taken, so the new id is its own.
        if !prompt.starts_with('/') {
            self.begin_typed_ahead(id, out);
        }
        // A prompt that waits in Claude's queue has the id of the turn that it was submitted in.
        let latest_id =
            self.run.turn.as_ref().map_or(&self.run.ended_prompt_id, |it| &it.prompt_id);
        let is_queued = !id.is_empty() && (id == latest_id || id == self.run.shell_prompt_id);
        if self.run.sent_prompt.is_none() && is_queued {
            return self.run.typed_ahead.push_back(TypedAhead { text: prompt.into(), at: hook.at });
        }
        // If a turn is still open, it was interrupted, and the hook that says so has not run yet.
        self.end_turn(Ending::plain(StopReason::Cancelled), out);
        if !self.begin_sent_prompt(out) {
            out.push(Signal::Prompted(prompt.into()));
        }
        self.open_turn(id, out);
    }

    /// Makes sure that a turn is open, because `hook` shows that the main conversation is at work.
    pub(super) fn note_work(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        if !hook.subagent().is_empty() {
            return;
        }
        self.begin_typed_ahead(hook.prompt_id(), out);
        if self.run.turn.is_none() {
            // A hook with the id of the last turn continues that turn's work, and does not begin canopy's prompt. This
            // happens when a user's Stop hook demands more while subagents work.
            let is_new = hook.prompt_id() != self.run.ended_prompt_id;
            if !(is_new && self.begin_sent_prompt(out)) {
                out.push(Signal::Began(None));
            }
        }
        self.open_turn(hook.prompt_id(), out);
    }

    /// Begins the turn of the next prompt in Claude's own queue, if `prompt_id` is new. No hook runs when Claude
    /// takes such a prompt, so the first sign of its turn is the id in the transcript or in whichever hook runs next.
    pub(super) fn begin_typed_ahead(&mut self, prompt_id: &str, out: &mut Vec<Signal>) {
        let run = &self.run;
        let is_new = prompt_id != run.ended_prompt_id
            && prompt_id != run.shell_prompt_id
            && run.turn.as_ref().is_none_or(|turn| turn.prompt_id != prompt_id);
        if is_new && let Some(prompt) = self.run.typed_ahead.front().cloned() {
            // Claude's "send now" cuts the running turn short, and runs no hook for that.
            self.end_turn(Ending::plain(StopReason::Cancelled), out);
            self.run.typed_ahead.pop_front();
            out.push(Signal::Prompted(prompt.text));
            self.open_turn(prompt_id, out);
        }
    }

    /// Opens the turn that Claude knows by `prompt_id`, unless it is the open turn already.
    fn open_turn(&mut self, prompt_id: &str, out: &mut Vec<Signal>) {
        if self.run.turn.as_ref().is_none_or(|turn| turn.prompt_id != prompt_id) {
            self.run.turn = Some(Turn { prompt_id: prompt_id.into(), has_stopped: false });
            out.extend(Uuid::try_parse(prompt_id).ok().map(Signal::PromptStored));
            self.show_messages(out);
        }
    }

    pub(super) fn stopped(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        self.note_work(hook, out);
        self.finish_reply(hook, out);
        self.claude.set_tasks(items(&hook.input["background_tasks"]));
        self.claude.set_timers(items(&hook.input["session_crons"]));
        out.push(Signal::Remembered);
        self.run.replies.shown_until = hook.at;
        if let Some(turn) = &mut self.run.turn {
            turn.has_stopped = true;
        }
        // Usually the turn ends once the status is no longer busy. But the status stays busy while subagents work, so
        // end the turn now in that case too.
        if !self.run.status.is_busy() || !self.claude.run.subagents.is_empty() {
            self.end_stopped_turn(None, out);
        }
    }

    /// Ends the turn if its `Stop` hook has run, unless it is the turn of `running_id`.
    pub(super) fn end_stopped_turn(&mut self, running_id: Option<&str>, out: &mut Vec<Signal>) {
        let is_over = |turn: &Turn| turn.has_stopped && running_id != Some(&turn.prompt_id);
        if self.run.turn.as_ref().is_some_and(is_over) {
            let was_cancelled = self.run.cancel.is_some();
            let reason = if was_cancelled { StopReason::Cancelled } else { StopReason::EndTurn };
            self.end_turn(Ending::plain(reason), out);
        }
    }

    /// Fails the prompt that one of the user's own hooks has blocked. Claude puts its text back in the input box.
    pub(super) fn prompt_blocked(&mut self, reason: &str, out: &mut Vec<Signal>) {
        self.run.input_box.may_have_draft = true;
        // A prompt that was blocked during a turn never joined Claude's queue, and that turn goes on.
        if self.run.typed_ahead.pop_back().is_none() {
            let message = format!("a UserPromptSubmit hook blocked the prompt: {reason}");
            self.end_turn(Ending::error(ErrorKind::Execution, &message), out);
        }
    }

    pub(super) fn failed(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        if hook.subagent().is_empty() && !self.is_of_ended_turn(hook) {
            self.note_work(hook, out);
            let kind = failure(hook.field("error")).unwrap_or(ErrorKind::Other);
            self.run.replies.shown_until = hook.at;
            self.end_turn(Ending::error(kind, hook.field("last_assistant_message")), out);
        }
    }

    pub(super) fn interrupted(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        if hook.subagent().is_empty() && !self.is_of_ended_turn(hook) {
            self.begin_typed_ahead(hook.prompt_id(), out);
            self.run.replies.shown_until = hook.at;
            self.end_turn(Ending::plain(StopReason::Cancelled), out);
        }
    }

    /// Whether `hook` belongs to a turn that has ended. Claude does not wait for every hook, so some run late.
    pub(super) fn is_of_ended_turn(&self, hook: &Hook) -> bool {
        let id = hook.prompt_id();
        let run = &self.run;
        let goes_on = run.turn.as_ref().is_some_and(|turn| turn.prompt_id == id);
        !id.is_empty() && id == run.ended_prompt_id && !goes_on
    }

    pub(super) fn end_turn(&mut self, ending: Ending, out: &mut Vec<Signal>) {
        let Some(Turn { prompt_id, .. }) = self.run.turn.take() else { return };
        self.run.replies.forget_latest();
        self.abandon_calls(out);
        self.run.ended_prompt_id = prompt_id;
        self.run.cancel = None;
        self.claude.run.background.thinking = self.has_work_to_come();
        out.push(Signal::Ended(ending));
    }

    /// Whether Claude will begin another turn by itself.
    pub(super) fn has_work_to_come(&self) -> bool {
        !self.claude.run.subagents.is_empty() || !self.run.typed_ahead.is_empty()
    }

    /// Whether there is a turn that Escape would interrupt.
    pub(super) fn is_in_turn(&self) -> bool {
        self.run.turn.is_some() || self.run.sent_prompt.is_some()
    }

    pub(super) fn cancel_sent(&mut self) {
        if self.is_in_turn() {
            self.run.cancel = Some(PendingCancel::default());
        } else {
            self.deny_all();
        }
    }

    pub(super) fn repeat_ignored_cancel(&mut self, now: Millis) {
        let Some(cancel) = &mut self.run.cancel else { return };
        if now >= *cancel.ignored_since.get_or_insert(now) + ESCAPE_REPEAT {
            cancel.ignored_since = None;
            self.send(&Command::Escape);
        }
    }
}
