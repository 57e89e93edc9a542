//! What has changed in a session's folder.

use canopy_wire::Row;
use canopy_wire::changes::{
    ChangeSummary, ChangeTotal, Conflict, FileStatus, FileSummary, MergeStage,
};
use canopy_wire::verbs::{ChangedFile, Changes};

use super::request::spelled;
use crate::text::{Flow, Line, Tone, count};

/// Names what the changes are measured from. A commit's hash is shortened as git does it, and a
/// description is left as it is.
pub fn base(changes: &Changes) -> &str {
    let is_hash = changes.base.bytes().all(|it| it.is_ascii_hexdigit());
    changes.base.get(..7).filter(|_| is_hash).unwrap_or(&changes.base)
}

pub fn summary(file: &ChangedFile) -> Line {
    let from = file.old_path.as_ref().map_or(String::new(), |old| spelled(old) + " → ");
    let line = named(file.status, from + &spelled(&file.path));
    if file.binary {
        line.and(Tone::Dim, "  binary")
    } else {
        line.and(Tone::Plain, "  ").then(&tally(file.added, file.removed))
    }
}

/// A line for each of the first `most` files, and one for the rest.
pub fn brief(changes: &ChangeSummary, most: usize) -> Vec<Line> {
    let line = |file: &FileSummary| {
        named(file.status, spelled(&file.path))
            .and(Tone::Plain, "  ")
            .then(&tally(file.added, file.removed))
    };
    let mut lines = Vec::from_iter(changes.files.iter().take(most).map(line));
    if let more @ 1.. = changes.total.files.saturating_sub(lines.len()) {
        lines.push(Line::new(Tone::Dim, format!("… {}", count(more, "more file"))));
    }
    lines.into_iter().map(|line| line.indented(2)).collect()
}

pub fn total(total: ChangeTotal) -> Line {
    Line::new(Tone::Dim, count(total.files, "file") + " ").then(&tally(total.added, total.removed))
}

pub fn tally(added: u64, removed: u64) -> Line {
    Line::new(Tone::Good, format!("+{added}")).and(Tone::Bad, format!(" -{removed}"))
}

/// The lines about merging a session's work: the state of its merge, and its conflicts with others.
pub fn merge_remarks(row: &Row) -> impl Iterator<Item = Line> {
    let merge = row.merge.iter().map(|merge| {
        let has_failed = merge.stage == MergeStage::Failed
            || merge.pull_request.as_ref().is_some_and(|it| !it.failed.is_empty());
        Line::new(if has_failed { Tone::Bad } else { Tone::Dim }, merge.message.replace('\n', " "))
    });
    merge.chain(conflicts(row))
}

pub fn conflicts(row: &Row) -> impl Iterator<Item = Line> {
    let conflict = |it: &Conflict| {
        let files = Vec::from_iter(it.files.iter().map(|name| spelled(name))).join(", ");
        Line::new(Tone::Warning, format!("conflicts with {} in {files}", it.name))
    };
    row.conflicts.iter().map(conflict)
}

fn named(status: FileStatus, name: String) -> Line {
    let letter = match status {
        FileStatus::Added => "A ",
        FileStatus::Modified => "M ",
        FileStatus::Renamed => "R ",
        FileStatus::Deleted => "D ",
    };
    Line::new(Tone::Accent, letter).and(Tone::Plain, name)
}

pub fn patch(file: &ChangedFile) -> Vec<Line> {
    let mut in_heading = true;
    let lines = file.patch.lines().map(|text| {
        in_heading &= !text.starts_with("@@");
        let tone = match text.chars().next() {
            _ if in_heading => Tone::Strong,
            Some('@') => Tone::Accent,
            Some('+') => Tone::Good,
            Some('-') => Tone::Bad,
            _ => Tone::Plain,
        };
        let mut line = Line::new(tone, text);
        line.flow = Flow::Verbatim;
        line
    });
    lines.collect()
}
