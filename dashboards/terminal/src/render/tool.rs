//! A tool call and its outcome.

use canopy_wire::acp::{ToolCall, ToolContent, ToolKind, ToolStatus};

use super::abridge;
use super::diff::Diff;
use crate::text::{Hidden, Line, Tone, count};

const DIFF_LINES: usize = 12;
const ERROR_LINES: usize = 4;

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

/// One line, and below it the start of an error or a diff.
pub(super) fn outcome(call: &ToolCall) -> Vec<Line> {
    let (output, diff) = (output(call), diff(call));
    let mut printed = output.lines().filter(|line| !line.trim().is_empty());
    let (summary, below) = if call.status == Some(ToolStatus::Failed) {
        (None, abridge(printed.map(|line| Line::new(Tone::Dim, line)), ERROR_LINES))
    } else if call.status == Some(ToolStatus::Unknown) {
        (Some("result unknown".into()), Vec::new())
    } else if !diff.lines.is_empty() {
        (
            Some(format!("+{} -{}", diff.added, diff.removed)),
            abridge(diff.lines.into_iter(), DIFF_LINES),
        )
    } else if printed.clone().nth(1).is_some()
        || call.kind == Some(ToolKind::Read) && !output.is_empty()
    {
        (Some(count(output.lines().count(), "line")), Vec::new())
    } else {
        (printed.next().map(|line| line.trim().into()), Vec::new())
    };
    let heading = heading(call)
        .and(Tone::Dim, summary.map_or(String::new(), |summary| format!(" · {summary}")));
    std::iter::once(heading)
        .chain(below.into_iter().map(|line| line.indented(2).clipped()))
        .collect()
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
    anstream::adapter::strip_str(&texts.collect::<Vec<_>>().join("\n")).to_string()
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
