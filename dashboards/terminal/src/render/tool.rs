//! A tool call and its outcome.

use canopy_wire::acp::{ToolCall, ToolContent, ToolKind, ToolStatus};

use super::abridge;
use super::diff::Diff;
use crate::text::{Fold, Hidden, Line, Tone, count};

const DIFF_LINES: usize = 12;
const ERROR_LINES: usize = 6;
/// A title that is longer than this may not fit on the heading's row, so it is repeated in full
/// when the call is unfolded.
const HEADING_CHARS: usize = 60;

pub(super) fn merge(call: &mut ToolCall, update: &ToolCall) {
    call.title = update.title.clone().or(call.title.take());
    call.kind = update.kind.or(call.kind);
    call.status = update.status.or(call.status);
    // A result that only says "done" must not displace the diff that came with the call.
    let brings_diff = update.content.iter().any(is_diff);
    if !update.content.is_empty() {
        call.content.retain(|content| is_diff(content) && !brings_diff);
        call.content.extend_from_slice(&update.content);
    }
}

pub(super) fn is_over(call: &ToolCall) -> bool {
    call.status.is_some_and(ToolStatus::is_final)
}

pub(super) fn title(call: &ToolCall) -> &str {
    call.title.as_deref().unwrap_or("Tool")
}

pub(super) fn heading(call: &ToolCall) -> Line {
    let (tone, mark) = match call.status {
        Some(ToolStatus::Completed) => (Tone::Good, "✓ "),
        Some(ToolStatus::Failed) => (Tone::Bad, "✗ "),
        Some(ToolStatus::Unknown) => (Tone::Warning, "? "),
        Some(ToolStatus::Pending | ToolStatus::InProgress) | None => (Tone::Accent, "▸ "),
    };
    Line::marked(tone, mark).and(Tone::Plain, title(call)).clipped()
}

/// Renders a finished call: a heading, and below it the end of an error or the start of a diff. The
/// heading's [`Fold`] holds the full output.
pub(super) fn outcome(call: &ToolCall) -> Vec<Line> {
    let (output, diff) = (output(call), diff(call));
    let mut printed = output.lines().filter(|line| !line.trim().is_empty());
    let (summary, below) = if call.status == Some(ToolStatus::Failed) {
        (None, last_lines(&Vec::from_iter(printed)))
    } else if call.status == Some(ToolStatus::Unknown) {
        (Some("result unknown".into()), Vec::new())
    } else if !diff.lines.is_empty() {
        let summary = format!("+{} -{}", diff.added, diff.removed);
        (Some(summary), abridge(diff.lines.iter().cloned(), DIFF_LINES))
    } else if printed.clone().nth(1).is_some()
        || call.kind == Some(ToolKind::Read) && !output.is_empty()
    {
        (Some(count(output.lines().count(), "line")), Vec::new())
    } else {
        (printed.next().map(|line| line.trim().into()), Vec::new())
    };
    let below = Vec::from_iter(below.into_iter().map(|line| line.indented(2).clipped()));
    let mut heading = heading(call)
        .and(Tone::Dim, summary.map_or(String::new(), |summary| format!(" · {summary}")));
    let whole = whole(call, &output, diff);
    heading.fold = (!whole.is_empty()).then(|| Fold { shown: below.len(), hidden: whole }.into());
    std::iter::once(heading).chain(below).collect()
}

/// Keeps the end of a failure's output, which is where programs say what went wrong.
fn last_lines(lines: &[&str]) -> Vec<Line> {
    let skipped = if lines.len() > ERROR_LINES + 1 { lines.len() - ERROR_LINES } else { 0 };
    let earlier = (skipped > 0).then(|| format!("… {}", count(skipped, "earlier line")));
    let kept = earlier.as_deref().into_iter().chain(lines[skipped..].iter().copied());
    kept.map(|line| Line::new(Tone::Dim, line)).collect()
}

/// The lines below the heading of an unfolded call: a long title, the whole diff and the whole
/// output.
fn whole(call: &ToolCall, output: &str, diff: Diff) -> Vec<Line> {
    let title = Some(title(call)).filter(|it| it.contains('\n') || it.len() > HEADING_CHARS);
    let title = title.into_iter().flat_map(str::lines).map(|line| Line::new(Tone::Plain, line));
    // The output of an edit that succeeded only repeats its diff.
    let is_repeat = !diff.lines.is_empty() && call.status == Some(ToolStatus::Completed);
    let output = output.lines().filter(|_| !is_repeat).map(|line| Line::new(Tone::Dim, line));
    title.chain(diff.lines).chain(output).map(|line| line.indented(2)).collect()
}

fn is_diff(content: &ToolContent) -> bool {
    matches!(content, ToolContent::Diff { .. })
}

fn output(call: &ToolCall) -> String {
    let texts = call.content.iter().filter_map(|content| match content {
        ToolContent::Content { content } => content.as_text(),
        ToolContent::Diff { .. } => None,
    });
    // Strip colour codes from a command's output: they would be escaped, and so harmless, but
    // unreadable.
    let text = Vec::from_iter(texts).join("\n");
    let text = anstream::adapter::strip_str(&text).to_string();
    // A progress bar redraws its line after a carriage return, so keep only each line's last
    // version.
    let last_states =
        text.lines().map(|line| line.trim_end_matches('\r').rsplit('\r').next().unwrap_or(line));
    Vec::from_iter(last_states).join("\n")
}

fn diff(call: &ToolCall) -> Diff {
    let mut diff = Diff::default();
    for content in &call.content {
        if let ToolContent::Diff { old_text, new_text, .. } = content {
            diff.add(old_text.as_deref().unwrap_or_default(), new_text, Hidden::Muted);
        }
    }
    diff
}
