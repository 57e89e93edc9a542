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
use crate::engine::claude::notices::quote;
use crate::engine::claude::turns::failure;
use crate::engine::loose::{items, text};

/// How long Claude may go on after Escape before it is pressed again. In Vim mode, the first only leaves insert mode.
const ESCAPE_REPEAT: Millis = 1500;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Turn {
    /// Claude's id for the prompt that began the turn.
    pub prompt_id: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct TypedPrompt {
    pub ticket: Seq,
    /// The prompt's first word, if it is a slash command. Claude runs most of those without any hook.
    pub command: Option<String>,
    has_marker: bool,
    /// Whether Claude's status has been busy since the prompt was typed.
    pub has_worked: bool,
}

/// A cancel that Claude has yet to obey.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct PendingCancel {
    /// When the first hook ran after the latest Escape.
    ignored_since: Option<Millis>,
}

impl ClaudeTerminal {
    pub(super) fn prompt_typed(&mut self, ticket: Seq, content: &[Content]) {
        let text = text_of(content);
        let command =
            text.split_whitespace().next().filter(|word| word.starts_with('/')).map(Into::into);
        let has_marker = self.needs_marker();
        self.run.typed_prompt =
            Some(TypedPrompt { ticket, command, has_marker, has_worked: false });
        // Typing the prompt stashes any draft. Claude does not restore one that is a `!` command, so it may stay stashed.
        self.run.may_have_stash = std::mem::take(&mut self.run.may_have_draft);
    }

    /// Whether the next prompt needs more than Ctrl-S to be sure of an empty input box that is not in shell mode.
    pub(super) fn needs_marker(&self) -> bool {
        self.run.may_have_draft || self.run.may_have_stash
    }

    /// Begins the turn of the prompt that canopy typed, if there is one. Returns whether there was.
    pub(super) fn begin_typed_prompt(&mut self, out: &mut Vec<Signal>) -> bool {
        let Some(TypedPrompt { ticket, has_marker, .. }) = self.run.typed_prompt.take() else {
            return false;
        };
        // If a person has typed since, the key would delete one of their characters and not the marker.
        if has_marker && !self.run.may_have_draft {
            self.send(&Command::Type(keys::REMOVE_MARKER.into()));
        }
        out.push(Signal::Began(Some(ticket)));
        true
    }

    pub(super) fn prompt_submitted(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        let (prompt, id) = (hook.field("prompt"), hook.prompt_id());
        if hook.field("source") == "system" || prompt.starts_with("<task-notification>") {
            if self.run.turn.is_none() {
                out.push(Signal::Began(None));
                self.name_turn(id, out);
            }
            return;
        }
        let command = self.run.typed_prompt.as_ref().and_then(|typed| typed.command.as_deref());
        if command.is_some_and(|command| !prompt.trim_start().starts_with(command)) {
            // The command that canopy typed ran no hook, and this prompt is a person's.
            self.begin_typed_prompt(out);
            out.push(Signal::Ended(Ending::plain(StopReason::EndTurn)));
        }
        self.run.may_have_draft &= self.run.typed_prompt.is_some();
        self.begin_typed_ahead(id, out);
        // A prompt that waits in Claude's queue has the id of the turn that it was submitted in.
        let latest_id =
            self.run.turn.as_ref().map_or(&self.run.ended_prompt_id, |it| &it.prompt_id);
        if self.run.typed_prompt.is_none() && !id.is_empty() && id == latest_id {
            return self.run.typed_ahead.push_back(prompt.into());
        }
        // The hook that ends an interrupted turn may run late.
        self.end_turn(Ending::plain(StopReason::Cancelled), out);
        if !self.begin_typed_prompt(out) {
            out.push(Signal::Prompted(prompt.into()));
        }
        self.name_turn(id, out);
    }

    /// Makes sure that a turn is open, because `hook` shows that the main conversation is at work.
    pub(super) fn note_work(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        if !hook.subagent().is_empty() {
            return;
        }
        self.begin_typed_ahead(hook.prompt_id(), out);
        if self.run.turn.is_none() {
            // With the same id, the last turn goes on, as when one of the user's own Stop hooks demands more.
            let is_new = hook.prompt_id() != self.run.ended_prompt_id;
            if !(is_new && self.begin_typed_prompt(out)) {
                out.push(Signal::Began(None));
            }
        }
        self.name_turn(hook.prompt_id(), out);
    }

    /// Begins the turn of the next prompt in Claude's own queue, if `prompt_id` is new. No hook runs when Claude
    /// takes such a prompt, so the first sign of its turn is the id in whichever hook runs next.
    fn begin_typed_ahead(&mut self, prompt_id: &str, out: &mut Vec<Signal>) {
        if self.run.turn.is_none()
            && prompt_id != self.run.ended_prompt_id
            && let Some(prompt) = self.run.typed_ahead.pop_front()
        {
            out.push(Signal::Prompted(prompt));
            self.name_turn(prompt_id, out);
        }
    }

    fn name_turn(&mut self, prompt_id: &str, out: &mut Vec<Signal>) {
        if self.run.turn.as_ref().is_none_or(|turn| turn.prompt_id != prompt_id) {
            self.run.turn = Some(Turn { prompt_id: prompt_id.into() });
            out.extend(Uuid::try_parse(prompt_id).ok().map(Signal::PromptStored));
            self.show_messages(out);
        }
    }

    pub(super) fn stopped(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        self.note_work(hook, out);
        self.finish_reply(hook, out);
        let (run, tasks) = (&mut self.claude.run, items(&hook.input["background_tasks"]));
        let subagents = tasks.iter().filter(|task| task["type"] == "subagent");
        run.subagents = subagents.map(|task| text(&task["id"]).into()).collect();
        run.task_descriptions = tasks.iter().map(|task| quote(&task["description"])).collect();
        run.background.tasks = tasks.len();
        run.background.timers = items(&hook.input["session_crons"]).len();
        out.push(Signal::Remembered);
        self.run.replies.shown_until = hook.at;
        self.end_turn(Ending::plain(StopReason::EndTurn), out);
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
        let (id, run) = (hook.prompt_id(), &self.run);
        let goes_on = run.turn.as_ref().is_some_and(|turn| turn.prompt_id == id);
        !id.is_empty() && id == run.ended_prompt_id && !goes_on
    }

    pub(super) fn end_turn(&mut self, ending: Ending, out: &mut Vec<Signal>) {
        let Some(Turn { prompt_id }) = self.run.turn.take() else { return };
        self.run.replies.forget_latest();
        self.abandon_calls(out);
        (self.run.ended_prompt_id, self.run.cancel) = (prompt_id, None);
        self.claude.run.background.thinking = self.has_work_to_come();
        out.push(Signal::Ended(ending));
    }

    /// Whether Claude will begin another turn by itself.
    pub(super) fn has_work_to_come(&self) -> bool {
        !self.claude.run.subagents.is_empty() || !self.run.typed_ahead.is_empty()
    }

    /// Whether there is a turn that Escape would interrupt.
    pub(super) fn is_in_turn(&self) -> bool {
        self.run.turn.is_some() || self.run.typed_prompt.is_some()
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
