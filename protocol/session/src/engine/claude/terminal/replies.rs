//! The text of Claude's replies. Claude runs a hook for each batch of lines and waits for none of them, so they
//! can arrive out of order, or after the end of the turn.

use std::collections::BTreeMap;

use canopy_wire::acp::{Chunk, Content, Meta, Update};
use serde::{Deserialize, Serialize};

use super::ClaudeTerminal;
use super::hooks::Hook;
use crate::engine::Signal;
use crate::engine::loose::count;

/// The message that Claude is displaying.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct ShownReply {
    message_id: String,
    /// The index of the next batch of lines.
    next: u64,
    /// The batches that have overtaken an earlier one, by index.
    early: BTreeMap<u64, String>,
    /// What clients have been shown of the message.
    text: String,
}

impl ShownReply {
    fn show(&mut self, text: String, out: &mut Vec<Signal>) {
        if !text.is_empty() {
            self.text.push_str(&text);
            let (content, message_id) = (Content::text(text), Some(self.message_id.clone()));
            let chunk = Chunk { content, message_id, meta: Meta::default() };
            out.push(Signal::Update(Update::AgentMessageChunk(chunk)));
        }
    }

    /// Notes that whatever text comes next is not part of what has been shown.
    pub fn forget_text(&mut self) {
        self.text.clear();
    }
}

impl ClaudeTerminal {
    pub(super) fn text_displayed(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        self.run.has_displayed = true;
        if !hook.subagent().is_empty() || self.is_of_ended_turn(hook) {
            return;
        }
        self.note_work(hook, out);
        if self.run.reply.message_id != hook.field("message_id") {
            self.end_reply(out);
            self.run.reply.message_id = hook.field("message_id").into();
        }
        let reply = &mut self.run.reply;
        reply.early.insert(count(&hook.input["index"]), hook.field("delta").into());
        while let Some(text) = reply.early.remove(&reply.next) {
            reply.next += 1;
            reply.show(text, out);
        }
    }

    /// Shows whatever is missing of the turn's last message, which the `Stop` hook has whole.
    pub(super) fn finish_reply(&mut self, stop: &Hook, out: &mut Vec<Signal>) {
        let whole = stop.field("last_assistant_message").trim();
        self.run.has_replied |= !whole.is_empty();
        let shown = self.run.reply.text.trim_start();
        let missing = match whole.strip_prefix(shown) {
            _ if shown.starts_with(whole) => "",
            Some(rest) if !shown.is_empty() || !self.run.reply.early.is_empty() => rest,
            Some(_) | None => {
                self.end_reply(out);
                self.run.reply.message_id = format!("stop-{}", stop.at);
                whole
            }
        };
        self.run.reply.early.clear();
        self.run.reply.show(missing.into(), out);
    }

    /// Shows the batches that are still waiting for an earlier one, and forgets the message.
    pub(super) fn end_reply(&mut self, out: &mut Vec<Signal>) {
        let mut reply = std::mem::take(&mut self.run.reply);
        std::mem::take(&mut reply.early).into_values().for_each(|text| reply.show(text, out));
    }
}
