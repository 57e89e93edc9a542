//! Turns a branch's records into what clients would have seen live, by the engine's own translation.

use std::path::Path;

use canopy_wire::Millis;
use canopy_wire::acp::{Chunk, Content, Meta, Update};
use canopy_wire::event::{Ending, ErrorKind, StopReason};
use serde_json::json;
use uuid::Uuid;

use super::{KEEP_ALIVE, Record, RecordRole, without_paste_tags};
use crate::engine::Signal;
use crate::engine::claude::messages::content_of;
use crate::engine::claude::{COMPACTED, Claude, items, owned, text, turns};
use crate::imported::{ImportedPrompt, ImportedTurn};

/// A long turn is split into several [`ImportedTurn`]s, each from about this many bytes of transcript.
const IMPORTED_TURN_BYTES: usize = 256 * 1024;

pub struct Replay {
    claude: Claude,
    imported_turn: ImportedTurn,
    bytes_read: usize,
    /// A command that counts as a prompt if the model answers it.
    command: Option<ImportedPrompt>,
    /// How the turn ended, if no more records follow. `None` while the turn has nothing to show.
    ending: Option<Ending>,
    /// Whether the current turn is a keep-alive, which is left out.
    hidden: bool,
    /// The completed imported turns, each with the time at which it began.
    done: Vec<(Millis, ImportedTurn)>,
    began: Option<Millis>,
    latest: Option<Millis>,
}

impl Replay {
    pub fn new(cwd: &Path) -> Self {
        Self {
            claude: Claude::blank(Uuid::nil(), cwd.into()),
            imported_turn: ImportedTurn::default(),
            bytes_read: 0,
            command: None,
            ending: None,
            hidden: false,
            done: Vec::new(),
            began: None,
            latest: None,
        }
    }

    /// Takes the next record of the branch, whose line had `size` bytes.
    pub fn read(&mut self, record: &Record, size: usize) {
        let role = record.role();
        if matches!(role, RecordRole::Prompt | RecordRole::Command(_) | RecordRole::Notification) {
            self.end_turn();
            self.hidden = record.texts().next().is_some_and(|it| it.starts_with(KEEP_ALIVE));
        }
        if self.hidden || role == RecordRole::Bookkeeping {
            return;
        }
        self.latest = record.at();
        self.began = self.began.or(self.latest);
        self.imported_turn.through = record.id().unwrap_or_default();
        self.translate(record, role);
        self.bytes_read += size;
        if self.bytes_read >= IMPORTED_TURN_BYTES {
            self.finish_imported_turn();
        }
    }

    /// Discards the output so far. The caller already has it, and read those records only for context.
    pub fn forget(&mut self) {
        self.imported_turn = ImportedTurn::default();
        self.bytes_read = 0;
        self.ending = None;
        self.began = None;
        self.done.clear();
    }

    /// Ends the current turn. The caller must also call this after the last record.
    pub fn end_turn(&mut self) {
        self.finish_imported_turn();
        // The ending gets an imported turn of its own, so that it carries the time at which the turn ended.
        self.imported_turn.ending = self.ending.take();
        self.began = self.latest;
        self.finish_imported_turn();
        self.command = None;
        self.claude.run.tools.clear();
    }

    /// Takes the completed imported turns, each with the time at which it began.
    pub fn take(&mut self) -> Vec<(Millis, ImportedTurn)> {
        std::mem::take(&mut self.done)
    }

    fn translate(&mut self, record: &Record, role: RecordRole) {
        let prompt = |content: Vec<Content>| ImportedPrompt {
            reply_id: text(&record.uuid).into(),
            content: content.into(),
        };
        let cut_off = Ending::interrupted(
            "Claude's transcript stops in the middle of this turn, as when its terminal is closed",
        );
        let mut signals = Vec::new();
        self.ending = Some(match role {
            RecordRole::Prompt => {
                self.imported_turn.prompt = Some(prompt(content(record)));
                cut_off
            }
            RecordRole::Steer => {
                let message_id = owned(&record.uuid);
                let meta = Meta::default();
                let chunk =
                    |content| Chunk { content, message_id: message_id.clone(), meta: meta.clone() };
                let chunks = content(record).into_iter().map(chunk);
                self.imported_turn.updates.extend(chunks.map(Update::UserMessageChunk));
                cut_off
            }
            RecordRole::Reply if record.is_api_error_message == true => Ending::error(
                turns::failure(text(&record.error)).unwrap_or(ErrorKind::Other),
                String::from_iter(record.texts()),
            ),
            RecordRole::Reply => {
                self.imported_turn.prompt =
                    self.imported_turn.prompt.take().or(self.command.take());
                self.claude.assistant(&json!({"message": record.message}), &mut signals);
                match text(&record.message["stop_reason"]) {
                    "tool_use" => cut_off,
                    _ => Ending::plain(StopReason::EndTurn),
                }
            }
            RecordRole::ToolResult => {
                for block in items(record.content()).iter().filter(|it| it["type"] == "tool_result")
                {
                    let details = &record.tool_use_result;
                    self.claude.tool_finished(block, details, Meta::default(), &mut signals);
                }
                cut_off
            }
            RecordRole::Interruption => Ending::plain(StopReason::Cancelled),
            RecordRole::Command(line) => {
                return self.command = Some(prompt(vec![Content::text(line)]));
            }
            RecordRole::Compaction => {
                return self.imported_turn.notices.push(COMPACTED.into());
            }
            RecordRole::Notification | RecordRole::Bookkeeping => return,
        });
        self.imported_turn.updates.extend(signals.into_iter().filter_map(|signal| match signal {
            Signal::Update(update) => Some(update),
            _ => None,
        }));
    }

    fn finish_imported_turn(&mut self) {
        let through = self.imported_turn.through;
        let imported_turn = std::mem::replace(
            &mut self.imported_turn,
            ImportedTurn { through, ..ImportedTurn::default() },
        );
        let began = self.began.take();
        self.bytes_read = 0;
        if imported_turn != self.imported_turn {
            self.done.push((began.unwrap_or_default(), imported_turn));
        }
    }
}

fn content(record: &Record) -> Vec<Content> {
    let blocks = items(record.content()).iter().filter_map(content_of);
    let text = owned(record.content()).map(|text| Content::text(without_paste_tags(&text)));
    blocks.chain(text).collect()
}
