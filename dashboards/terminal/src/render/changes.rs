//! What has changed in a session's folder.

use canopy_wire::verbs::{ChangedFile, Changes, FileStatus};

use super::request::spelled;
use crate::text::{Flow, Line, Tone, count};

/// A line for each file, and then the patches.
pub fn in_full(changes: &Changes) -> Vec<Line> {
    let files = count(changes.files.len(), "file");
    let mut lines = vec![Line::new(Tone::Dim, format!("{files} changed since {}", base(changes)))];
    lines.extend(changes.files.iter().map(summary));
    for file in &changes.files {
        lines.extend([Line::default(), Line::new(Tone::Strong, spelled(&file.path))]);
        lines.extend(file.truncated.then(|| Line::new(Tone::Dim, "This is too large to show.")));
        lines
            .extend(patch(file).into_iter().skip_while(|line| !line.to_string().starts_with("@@")));
    }
    lines
}

/// A commit's hash, cut as git shows it, or `HEAD`.
pub fn base(changes: &Changes) -> &str {
    changes.base.get(..7).unwrap_or(&changes.base)
}

pub fn summary(file: &ChangedFile) -> Line {
    let letter = match file.status {
        FileStatus::Added => "A ",
        FileStatus::Modified => "M ",
        FileStatus::Renamed => "R ",
        FileStatus::Deleted => "D ",
    };
    let from = file.old_path.as_ref().map_or(String::new(), |old| spelled(old) + " → ");
    let line = Line::new(Tone::Accent, letter).and(Tone::Plain, from + &spelled(&file.path));
    if file.binary {
        return line.and(Tone::Dim, "  binary");
    }
    line.and(Tone::Good, format!("  +{}", file.added)).and(Tone::Bad, format!(" -{}", file.removed))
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
