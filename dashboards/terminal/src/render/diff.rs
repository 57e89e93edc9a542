//! The change to a file.

use std::time::{Duration, Instant};

use similar::ChangeTag;
use similar::algorithms::{Capture, Replace, myers};

use crate::text::{Hidden, Line, Tone, safe};

const CONTEXT_LINES: usize = 2;
/// The time limit for finding a diff. After it the diff is still correct, but may not be the
/// shortest.
const SEARCH_TIME: Duration = Duration::from_millis(200);

#[derive(Default)]
pub(super) struct Diff {
    pub lines: Vec<Line>,
    pub added: usize,
    pub removed: usize,
}

impl Diff {
    pub fn add(&mut self, old: &str, new: &str, hidden: Hidden) {
        // Most edits replace a fragment, so a missing final newline is not shown as a change.
        let (old, new) = (safe(old, hidden), safe(new, hidden));
        let (old, new): (Vec<_>, Vec<_>) = (old.lines().collect(), new.lines().collect());
        // Avoid `TextDiff`, which adds five more algorithms and most of a megabyte to the binary.
        let mut changes = Replace::new(Capture::new());
        let deadline = Instant::now() + SEARCH_TIME;
        let Ok(()) = myers::diff_deadline_raw(
            &mut changes,
            &old,
            0..old.len(),
            &new,
            0..new.len(),
            Some(deadline),
        );
        for hunk in changes.into_inner().into_grouped_ops(CONTEXT_LINES) {
            if !self.lines.is_empty() {
                self.lines.push(Line::new(Tone::Dim, "⋮"));
            }
            for change in hunk.iter().flat_map(|operation| operation.iter_changes(&old, &new)) {
                let (tone, sign) = match change.tag() {
                    ChangeTag::Equal => (Tone::Dim, "  "),
                    ChangeTag::Delete => (Tone::Bad, "- "),
                    ChangeTag::Insert => (Tone::Good, "+ "),
                };
                self.added += usize::from(change.tag() == ChangeTag::Insert);
                self.removed += usize::from(change.tag() == ChangeTag::Delete);
                self.lines.push(Line::marked(tone, sign).and(tone, change.value()));
            }
        }
    }
}
