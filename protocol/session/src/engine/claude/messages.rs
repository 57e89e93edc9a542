//! The text and thinking that Claude writes, and the text that it takes back.

use canopy_wire::acp::{Chunk, Content, Meta, Update};
use canopy_wire::names::shorten_name;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{Claude, PROFILE, count, items, owned, text, turns};
use crate::engine::{Signal, ticket_of};

/// Claude takes back only its latest messages, so older ones need not be remembered.
const MESSAGES_KEPT: usize = 16;

/// The message that is being streamed as deltas. Claude sends each of its blocks again once it is complete.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Streaming {
    message_id: Option<String>,
    block_had_deltas: bool,
    /// How many characters of text have arrived.
    chars: usize,
    /// For each block of text, its index and the number of characters before it.
    text_blocks: Vec<(u64, usize)>,
}

impl Streaming {
    fn count_text(&mut self, index: u64, text: &str) {
        if self.text_blocks.last().is_none_or(|(last, _)| *last < index) {
            self.text_blocks.push((index, self.chars));
        }
        self.chars += text.chars().count();
    }

    pub fn unfinished_text(&self) -> Option<(String, usize)> {
        let (_, before) = self.text_blocks.last().filter(|_| self.block_had_deltas)?;
        Some((self.message_id.clone()?, *before))
    }

    /// Takes back the text of the block `index` and of those after it.
    fn abandon_from(self, index: u64) -> Option<Signal> {
        let (_, keep) = self.text_blocks.into_iter().find(|(block, _)| *block >= index)?;
        Some(Signal::TextRetracted { message_id: self.message_id?, keep })
    }
}

/// Converts a block of a message, or of a tool's result, into `Content`.
pub(super) fn content_of(block: &Value) -> Option<Content> {
    match text(&block["type"]) {
        "text" => owned(&block["text"]).map(Content::text),
        "image" => {
            let source = &block["source"];
            Some(Content::Image {
                data: owned(&source["data"])?,
                mime_type: owned(&source["media_type"])?,
            })
        }
        _ => None,
    }
}

pub(super) fn meta_of(line: &Value) -> Meta {
    Meta { parent_tool_call_id: owned(&line["parent_tool_use_id"]) }
}

/// Signals the id that the line's message has in the transcript, which is the line's own `uuid`.
fn stored(line: &Value) -> Option<Signal> {
    Uuid::try_parse(text(&line["uuid"])).ok().map(Signal::Stored)
}

/// Converts a text or thinking block, or a delta of one, into an update.
pub(super) fn chunk_of(block: &Value, message_id: Option<String>, meta: Meta) -> Option<Signal> {
    let (field, wrap): (_, fn(Chunk) -> Update) = match text(&block["type"]) {
        "text" | "text_delta" => ("text", Update::AgentMessageChunk),
        "thinking" | "thinking_delta" => ("thinking", Update::AgentThoughtChunk),
        _ => return None,
    };
    Some(Signal::Update(wrap(Chunk {
        content: Content::text(owned(&block[field])?),
        message_id,
        meta,
    })))
}

/// Detects that the user chose a model, an effort or a title with a slash command. Only the command's output
/// reports this.
fn choice_by_command(line: &Value) -> Option<Signal> {
    let run = &line["local_command_run"];
    let value = text(&run["args"]).trim();
    let said = text(&line["message"]["content"][0]["text"]);
    match text(&run["command"]) {
        "model" if !value.is_empty() && said.starts_with("Set model") => {
            Some(Signal::ModelChosen(value.into()))
        }
        "rename" => {
            let title = said.strip_prefix("Session renamed to: ")?.trim();
            Some(Signal::Renamed(shorten_name(title)))
        }
        "effort" if said.starts_with("Set effort") => {
            let known = PROFILE.efforts.iter().find(|effort| effort.eq_ignore_ascii_case(value));
            known.map(|effort| Signal::Effort(effort.to_string()))
        }
        _ => None,
    }
}

impl Claude {
    pub(super) fn stream_event(&mut self, line: &Value, out: &mut Vec<Signal>) {
        // Ignore a subagent's deltas and use its complete messages, so that streams cannot interleave.
        if !meta_of(line).is_empty() {
            return;
        }
        let event = &line["event"];
        match text(&event["type"]) {
            "message_start" => {
                self.note_activity(out);
                self.meter.message_started(&event["message"]["usage"]);
                out.push(super::side_queries::cached(&event["message"]["usage"]));
                let message_id = owned(&event["message"]["id"]);
                self.run.streaming = Some(Streaming { message_id, ..Streaming::default() });
            }
            "content_block_delta" => {
                let streaming = self.run.streaming.get_or_insert_default();
                if let Some(text) = event["delta"]["text"].as_str() {
                    streaming.count_text(count(&event["index"]), text);
                }
                let chunk =
                    chunk_of(&event["delta"], streaming.message_id.clone(), Meta::default());
                streaming.block_had_deltas |= chunk.is_some();
                out.extend(chunk);
            }
            "message_delta" => self.meter.message_grew(&event["usage"]),
            "message_stop" if line["abandoned_blocks"].is_object() && !self.run.cancelled => {
                let first = count(&line["abandoned_blocks"]["from_block_index"]);
                out.extend(self.run.streaming.take().and_then(|it| it.abandon_from(first)));
                out.push(Signal::Retrying);
            }
            _ => {}
        }
    }

    pub(super) fn assistant(&mut self, line: &Value, out: &mut Vec<Signal>) {
        let message = &line["message"];
        let meta = meta_of(line);
        let message_id = owned(&message["id"]);
        // After compacting, Claude repeats the output of the slash commands that it has kept. Don't show that again.
        let has_compacted = self.run.turn.as_ref().is_some_and(|turn| turn.compacted);
        if has_compacted && line["local_command_source"].is_string() {
            return;
        }
        if meta.is_empty() {
            self.note_activity(out);
            out.extend(stored(line));
            out.extend(choice_by_command(line));
            self.retract_messages(&line["supersedes"], out);
            if let Some(said) = owned(&line["uuid"]).zip(message_id.clone()) {
                self.run.said.truncate(MESSAGES_KEPT - 1);
                self.run.said.push_front(said);
            }
        }
        // An API error's text is not a reply from the model, and the `result` line repeats it.
        if line["is_api_error_message"] == true {
            if let Some(turn) = self.run.turn.as_mut().filter(|_| meta.is_empty()) {
                turn.failure = turns::failure(text(&line["error"]));
            }
            return;
        }
        self.run.bill.model_replied(message);
        let same_message =
            |it: &&mut Streaming| it.message_id.is_none() || it.message_id == message_id;
        let streaming =
            self.run.streaming.as_mut().filter(same_message).filter(|_| meta.is_empty());
        let already_sent =
            streaming.is_some_and(|streaming| std::mem::take(&mut streaming.block_had_deltas));
        for block in items(&message["content"]) {
            match text(&block["type"]) {
                "tool_use" => self.tool_used(
                    text(&block["id"]),
                    text(&block["name"]),
                    &block["input"],
                    &meta,
                    out,
                ),
                _ if already_sent => {}
                _ => out.extend(chunk_of(block, message_id.clone(), meta.clone())),
            }
        }
    }

    pub(super) fn command_output(&mut self, line: &Value, out: &mut Vec<Signal>) {
        let Some(content) = owned(&line["content"]).map(Content::text) else { return };
        let chunk = Chunk { content, message_id: owned(&line["uuid"]), meta: Meta::default() };
        out.push(Signal::Update(Update::AgentMessageChunk(chunk)));
    }

    /// Takes back the messages whose lines had these `uuids`.
    pub(super) fn retract_messages(&mut self, uuids: &Value, out: &mut Vec<Signal>) {
        let is_named = |uuid: &str| items(uuids).iter().any(|it| it == uuid);
        let named = self.run.said.iter().filter(|(uuid, _)| is_named(uuid));
        out.extend(named.map(|(_, id)| Signal::TextRetracted { message_id: id.clone(), keep: 0 }));
        self.run.said.retain(|(uuid, _)| !is_named(uuid));
    }

    /// Handles a `user` line. Only tool results are shown, because a prompt here echoes one that the journal
    /// already has.
    pub(super) fn user(&mut self, line: &Value, out: &mut Vec<Signal>) {
        let blocks = items(&line["message"]["content"]).iter();
        let mut results = blocks.filter(|block| block["type"] == "tool_result").peekable();
        if results.peek().is_none() && meta_of(line).is_empty() {
            self.note_own_message(&line["uuid"], out);
        }
        if results.peek().is_some() && meta_of(line).is_empty() {
            out.extend(stored(line));
        }
        for block in results {
            self.tool_finished(block, &line["tool_use_result"], meta_of(line), out);
            self.ask_for_total_in_turn();
        }
    }

    pub(super) fn note_own_message(&self, uuid: &Value, out: &mut Vec<Signal>) {
        let id = Uuid::try_parse(text(uuid)).ok().filter(|id| ticket_of(self.key, *id).is_none());
        out.extend(id.map(Signal::OwnMessage));
    }
}
