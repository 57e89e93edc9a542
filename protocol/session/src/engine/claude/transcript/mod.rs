//! Claude Code's transcripts: the files in which it keeps conversations, whoever began them.
//!
//! A transcript is a line of JSON for each record. Messages name their parents, and so form a tree.
//! Everything here is fed one record at a time, and holds none for long.

mod branch;
mod replay;
mod summary;

use std::borrow::Cow;
use std::time::UNIX_EPOCH;

use canopy_journal::terminal::INTERRUPTION_MARK;
use canopy_wire::{Millis, json};
use serde::Deserialize;
use serde_json::Value;
use uuid::Uuid;

use super::{SYNTHETIC_MODEL, items, text};

pub use branch::{Branch, Tree};
pub use replay::Replay;
pub use summary::Summary;

/// The prefix of the prompts that Canopy 3 sends only to keep the prompt cache warm.
const KEEP_ALIVE: &str = "[Canopy keep-alive]";
/// The prefixes of the user messages that Claude Code writes by itself.
const SYNTHETIC_PREFIXES: &[&str] =
    &["<local-command-", "<bash-input>", "<bash-stdout>", "<bash-stderr>", "<system-reminder>"];

/// A line of a transcript. A field that is missing or has another type counts as absent.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    r#type: Value,
    subtype: Value,
    uuid: Value,
    parent_uuid: Value,
    prompt_id: Value,
    logical_parent_uuid: Value,
    timestamp: Value,
    is_sidechain: Value,
    is_meta: Value,
    is_compact_summary: Value,
    is_api_error_message: Value,
    error: Value,
    origin: Value,
    message: Value,
    tool_use_result: Value,
    attachment: Option<Attachment>,
    cwd: Value,
    relocated_cwd: Value,
    permission_mode: Value,
    custom_title: Value,
    ai_title: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Attachment {
    r#type: Value,
    command_mode: Value,
    prompt: Value,
}

/// The role of a record in the conversation.
#[derive(Clone, Debug, PartialEq)]
enum RecordRole {
    Prompt,
    /// A slash command, as it was typed. Only some go to the model.
    Command(String),
    /// A prompt that joined a running turn.
    Steer,
    /// A notification, such as from a background task, that the agent responds to without a prompt.
    Notification,
    Reply,
    ToolResult,
    Interruption,
    Compaction,
    Bookkeeping,
}

impl Record {
    /// Parses a line of a transcript. Returns `None` if it is unreadable, as when it was only partly written.
    pub fn parse(line: &[u8]) -> Option<Self> {
        json::parse(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)).ok()
    }

    /// Like [`Self::parse`], but cheaply skips most lines that are not part of the tree.
    pub fn parse_node(line: &[u8]) -> Option<Self> {
        memchr::memmem::find(line, br#""parentUuid""#).and_then(|_| Self::parse(line))
    }

    /// The record's id. `None` if the record is outside the tree, or belongs to a subagent.
    pub fn id(&self) -> Option<Uuid> {
        uuid(&self.uuid).filter(|_| self.is_sidechain != true)
    }

    pub fn at(&self) -> Option<Millis> {
        let time = humantime::parse_rfc3339(text(&self.timestamp)).ok()?;
        time.duration_since(UNIX_EPOCH).ok()?.as_millis().try_into().ok()
    }

    /// Whether this record is part of the conversation, as opposed to bookkeeping.
    pub fn is_message(&self) -> bool {
        self.id().is_some() && self.role() != RecordRole::Bookkeeping
    }

    /// Whether the model wrote this record, as opposed to Claude reporting an error or filling a gap.
    pub fn is_models_reply(&self) -> bool {
        self.role() == RecordRole::Reply && self.is_api_error_message != true
    }

    /// The text that the user or the agent said in this record.
    pub fn spoken(&self) -> impl Iterator<Item = &str> {
        let is_spoken =
            matches!(self.role(), RecordRole::Prompt | RecordRole::Steer | RecordRole::Reply);
        self.texts().filter(move |_| is_spoken)
    }

    /// The record's id and time, if it is a prompt that begins a turn.
    pub fn as_prompt(&self) -> Option<(Uuid, Millis)> {
        self.id().zip(self.at()).filter(|_| self.role() == RecordRole::Prompt)
    }

    /// Whether Claude needs this record to resume the conversation. The records that it does not need log its
    /// requests to the model, and make up most of the file.
    pub fn is_needed_to_resume(&self) -> bool {
        self.uuid.is_string() || !text(&self.r#type).starts_with("api-request")
    }

    /// The record's content, which is a string or a list of blocks.
    fn content(&self) -> &Value {
        self.attachment.as_ref().map_or(&self.message["content"], |it| &it.prompt)
    }

    fn texts(&self) -> impl Iterator<Item = &str> {
        let blocks = items(self.content()).iter().filter_map(|block| block["text"].as_str());
        self.content().as_str().into_iter().chain(blocks)
    }

    fn role(&self) -> RecordRole {
        let is_steer =
            |it: &Attachment| it.r#type == "queued_command" && it.command_mode == "prompt";
        match text(&self.r#type) {
            _ if self.is_sidechain == true => RecordRole::Bookkeeping,
            "user" => self.role_of_user_record(),
            "assistant" if self.is_api_error_message == true => RecordRole::Reply,
            // Claude Code inserts a synthetic reply when it resumes a turn that was cut off.
            "assistant" if self.message["model"] == SYNTHETIC_MODEL => RecordRole::Bookkeeping,
            "assistant" => RecordRole::Reply,
            "system" if self.subtype == "compact_boundary" => RecordRole::Compaction,
            "attachment" if self.attachment.as_ref().is_some_and(is_steer) => RecordRole::Steer,
            _ => RecordRole::Bookkeeping,
        }
    }

    fn role_of_user_record(&self) -> RecordRole {
        let said = self.texts().last().unwrap_or_default();
        match text(&self.origin["kind"]) {
            _ if items(self.content()).iter().any(|it| it["type"] == "tool_result") => {
                RecordRole::ToolResult
            }
            _ if self.is_meta == true || self.is_compact_summary == true => RecordRole::Bookkeeping,
            "task-notification" => RecordRole::Notification,
            _ if said.starts_with("<task-notification>") => RecordRole::Notification,
            _ if said.starts_with(INTERRUPTION_MARK) => RecordRole::Interruption,
            _ if said.starts_with("<command-") => {
                let name = tagged(said, "command-name");
                let args = tagged(said, "command-args");
                RecordRole::Command(format!("{name} {args}").trim().into())
            }
            _ if SYNTHETIC_PREFIXES.iter().any(|prefix| said.starts_with(prefix)) => {
                RecordRole::Bookkeeping
            }
            _ if said.is_empty() && items(self.content()).is_empty() => RecordRole::Bookkeeping,
            _ => RecordRole::Prompt,
        }
    }
}

fn uuid(value: &Value) -> Option<Uuid> {
    Uuid::try_parse(text(value)).ok()
}

/// Removes the tags that Claude's interface puts around a long paste in a prompt.
pub(super) fn without_paste_tags(prompt: &str) -> Cow<'_, str> {
    const TAGS: [&str; 2] = ["<pasted_content id=\"", "</pasted_content id=\""];
    if !prompt.contains(TAGS[0]) {
        return prompt.into();
    }
    let lines = prompt.lines().filter(|line| !TAGS.iter().any(|tag| line.starts_with(tag)));
    Vec::from_iter(lines).join("\n").trim().to_owned().into()
}

/// Returns what `text` has between `<tag>` and `</tag>`.
pub(super) fn tagged<'a>(text: &'a str, tag: &str) -> &'a str {
    let inside = || text.split_once(&format!("<{tag}>"))?.1.split_once(&format!("</{tag}>"));
    inside().map_or("", |(inside, _)| inside)
}

#[cfg(test)]
mod tests;
