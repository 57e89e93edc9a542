//! Case-insensitive text search over sessions and transcripts.

use std::collections::HashMap;
use std::io::{self, BufRead};
use std::path::Path;

use canopy_common::{off_thread, packed, unavailable};
use canopy_session::engine::claude::transcript::Record;
use canopy_shim::journal::Contents;
use canopy_wire::acp::{ToolContent, Update, text_of};
use canopy_wire::event::Event;
use canopy_wire::reply::ReplyText;
use canopy_wire::{Refusal, Row};

use super::{Catalog, List};
use crate::journal::for_each_event;
use crate::launch::transcripts::Transcript;

/// The file in a session's folder that caches all the text of its journal, so that a search need not fold the
/// journal again. The first line is the journal's length when the cache was written.
const CACHE_FILE: &str = "text.br";
/// How many characters of a matching line are shown before the match, and in total.
const CHARS_BEFORE: usize = 40;
const CHARS_SHOWN: usize = 160;

/// Returns whether the row's own fields match `query`, which must be in lower case.
pub fn row_has(row: &Row, query: &str) -> bool {
    let folder = row.cwd.to_string_lossy();
    let branch = row.worktree_branch.as_deref().unwrap_or_default();
    let fields = [&row.title, &row.first_prompt, &*folder, branch];
    row.session_id == query || fields.iter().any(|text| text.to_lowercase().contains(query))
}

/// Keeps the rows that contain `query` in their fields or anywhere in their conversation, and sets each row's
/// matching line. `query` must be in lower case.
pub async fn search(
    catalog: &Catalog,
    mut rows: Vec<Row>,
    query: String,
) -> Result<Vec<Row>, Refusal> {
    let entries = catalog.actor.send(List).await.map_err(unavailable)?;
    let home = catalog.config.home.clone();
    let find = move || {
        let transcripts =
            entries.iter().rev().map(|it| (it.transcript.id.to_string(), &it.transcript));
        let transcripts: HashMap<_, _> = transcripts.collect();
        rows.retain_mut(|row| {
            if row.title.to_lowercase().contains(&query) || row.machine.is_some() {
                return row_has(row, &query);
            }
            let in_journal = || in_journal(&home.session(row.key), &query).ok().flatten();
            // A transcript can have turns that were made outside canopy since the session stopped.
            let in_transcript = || in_transcript(transcripts.get(&row.session_id)?, &query);
            let line = if row.key.is_nil() { None } else { in_journal() };
            row.matching_line = line.or_else(in_transcript);
            row.matching_line.is_some() || row_has(row, &query)
        });
        rows
    };
    Ok(off_thread(find).await)
}

fn in_transcript(transcript: &Transcript, query: &str) -> Option<String> {
    let mut lines = transcript.lines(0..transcript.length).ok()?;
    while let Some((_, line)) = lines.next().ok()? {
        let Some(record) = Record::parse_node(line) else { continue };
        if let Some(found) = record.spoken().flat_map(str::lines).find_map(|it| excerpt(it, query))
        {
            return Some(found);
        }
    }
    None
}

fn in_journal(folder: &Path, query: &str) -> io::Result<Option<String>> {
    let cache = folder.join(CACHE_FILE);
    let length = Contents::open(folder)?.length()?.to_string();
    if let Some((_, cached)) = packed::read(&cache).ok().filter(|(header, _)| *header == length) {
        let mut excerpts = cached.lines().map(|line| line.map(|line| excerpt(&line, query)));
        // If the cache is damaged, fall through and rebuild it.
        if let Ok(found) = excerpts.find_map(Result::transpose).transpose() {
            return Ok(found);
        }
    }
    let text = text_of_journal(folder)?;
    // Ignore a failure to write the cache, because a search must also work on a full disk.
    let _ = packed::write(&cache, |out| write!(out, "{length}\n{text}"));
    Ok(text.lines().find_map(|line| excerpt(line, query)))
}

/// Returns the journal's searchable text. Prompts and replies come before tool calls, so that a match in them
/// is the one shown.
fn text_of_journal(folder: &Path) -> io::Result<String> {
    let mut spoken = Vec::new();
    let mut tools = Vec::new();
    let mut reply = ReplyText::default();
    let visit = |event: &Event| {
        reply.add(event);
        match event {
            Event::Queued { content, .. }
            | Event::Edited { content, .. }
            | Event::TurnStarted { content: Some(content), .. } => spoken.push(text_of(content)),
            Event::TurnEnded { ending, .. } => {
                spoken.push(std::mem::take(&mut reply).text());
                spoken.extend(ending.message.clone());
            }
            Event::Recap { text } => spoken.push(text.clone()),
            Event::Update { update: Update::ToolCall(call) | Update::ToolCallUpdate(call) } => {
                tools.extend(call.title.clone());
                tools.extend(call.content.iter().filter_map(|item| match item {
                    ToolContent::Content { content } => content.as_text().map(Into::into),
                    ToolContent::Diff { new_text, .. } => Some(new_text.clone()),
                }));
            }
            _ => {}
        }
    };
    for_each_event(folder, visit).map_err(io::Error::other)?;
    spoken.push(reply.text());
    spoken.append(&mut tools);
    Ok(spoken.join("\n"))
}

/// Returns the part of `line` around `query`, or `None` if the line does not contain `query`.
fn excerpt(line: &str, query: &str) -> Option<String> {
    let lower = line.to_lowercase();
    let skipped = lower[..lower.find(query)?].chars().count().saturating_sub(CHARS_BEFORE);
    let shown: String = line.chars().skip(skipped).take(CHARS_SHOWN).collect();
    Some(format!("{}{}", if skipped > 0 { "…" } else { "" }, shown.trim()))
}
