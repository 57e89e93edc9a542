//! What stopped sessions take on disk, as a table.

use canopy_wire::Row;
use canopy_wire::verbs::{Removed, WorktreeFate};

use super::listing::place;
use super::table;
use crate::text::{Line, Tone, ago, short_key};

/// A heading and a line for each session, which comes with its size in bytes. `now` is in Unix
/// seconds.
pub fn stored(rows: &[(&Row, u64)], now: u64) -> Vec<Line> {
    let heading = ["KEY", "SIZE", "ACTIVE", "FOLDER", "TITLE"];
    let cells = rows.iter().map(|(row, bytes)| {
        [
            Line::new(Tone::Accent, short_key(row.key)),
            Line::new(Tone::Plain, size(*bytes)),
            Line::new(Tone::Dim, ago(row.last_active_at, now)),
            Line::new(Tone::Plain, place(row)),
            Line::new(Tone::Plain, &row.title),
        ]
    });
    table(heading, cells)
}

pub fn size(bytes: u64) -> String {
    match bytes.div_ceil(1 << 10) {
        kib @ ..1024 => format!("{kib} KiB"),
        kib => format!("{:.1} MiB", kib as f64 / 1024.0),
    }
}

/// What became of a removed session's worktree, and of its agent on an SSH host.
pub fn remains(removed: &Removed) -> Vec<String> {
    let worktree = removed.worktree.as_ref().map(|WorktreeFate { path, branch, kept, trash }| match (kept, trash) {
        (Some(why), _) => format!("kept the worktree of {branch} at {}: {why}", path.display()),
        (None, Some(trash)) => format!(
            "removed the worktree of {branch}; the files that only it had are in {} until `canopy prune` empties the trash",
            trash.display()
        ),
        (None, None) => format!("removed the worktree of {branch}, which held no work"),
    });
    removed.warning.iter().cloned().chain(worktree).collect()
}
