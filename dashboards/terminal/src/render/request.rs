//! Renders an agent's request. Nothing is left out or hidden, since the person approves exactly
//! what is shown.

use canopy_wire::acp::{OptionKind, ToolContent};
use canopy_wire::event::{Request, RequestKind};
use serde_json::Value;

use super::diff::Diff;
use super::tool;
use crate::text::{Hidden, Line, Tone, safe};

/// The request's heading, and what would run, change or be followed.
pub fn details(request: &Request) -> Vec<Line> {
    let call = &request.tool_call;
    let heading = match request.kind {
        RequestKind::Permission => format!("{} needs your permission", request.tool_name),
        RequestKind::Question => "The agent has a question".into(),
        RequestKind::Plan => "The agent has a plan".into(),
        RequestKind::Budget => "A budget has been reached".into(),
    };
    let mut lines = vec![Line::marked(Tone::Warning, "? ").and(Tone::Strong, spelled(&heading))];
    let mut shown = Vec::new();
    for content in &call.content {
        match content {
            ToolContent::Content { content } => {
                let text = content.as_text().unwrap_or_default();
                lines.extend(quoted("", text));
                shown.push(text);
            }
            ToolContent::Diff { path, old_text, new_text } => {
                let old_text = old_text.as_deref().unwrap_or_default();
                let mut diff = Diff::default();
                diff.add(old_text, new_text, Hidden::Spelled);
                lines.extend(
                    quoted("", path)
                        .into_iter()
                        .chain(diff.lines.into_iter().map(|line| line.indented(2))),
                );
                shown.extend([path, old_text, new_text]);
            }
        }
    }
    match &call.raw_input {
        // Show a question's title, which says who asks and why, unless it only repeats one of the
        // questions.
        _ if request.kind == RequestKind::Question => {
            let is_new = |title: &&String| !request.choices.iter().any(|it| it.question == **title);
            lines.extend(call.title.iter().filter(is_new).flat_map(|title| quoted("", title)));
        }
        Some(Value::Object(fields)) => {
            let unseen = fields
                .iter()
                .filter(|(_, value)| value.as_str().is_none_or(|text| !shown.contains(&text)));
            lines.extend(
                unseen.flat_map(|(name, value)| quoted(&format!("{name}: "), &plain(value))),
            );
        }
        Some(input) => lines.extend(quoted("", &plain(input))),
        None => lines.extend(quoted("", tool::title(call))),
    }
    lines
}

/// Each question, with its numbered options.
pub fn questions(request: &Request) -> Vec<Line> {
    let mut lines = Vec::new();
    for question in &request.choices {
        lines.extend(quoted("", &question.question));
        if question.multi_select {
            lines.push(Line::new(Tone::Dim, "    any of these, with commas between:"));
        }
        lines.extend(question.options.iter().zip(1..).map(|(choice, number)| {
            let line = Line::marked(Tone::Dim, format!("    {number}. "))
                .and(Tone::Plain, spelled(&choice.label));
            line.and(Tone::Dim, aside(&choice.description))
        }));
    }
    lines
}

/// The whole request, and the commands that answer it.
pub fn with_commands(request: &Request) -> Vec<Line> {
    let id = &request.request_id;
    let command = |kind| match kind {
        OptionKind::AllowOnce if request.choices.is_empty() => format!("canopy allow {id}"),
        OptionKind::AllowOnce => {
            format!("canopy answer {id}{}", " ANSWER".repeat(request.choices.len()))
        }
        OptionKind::AllowAlways => format!("canopy allow {id} --always"),
        OptionKind::RejectOnce | OptionKind::RejectAlways => format!("canopy deny {id}"),
    };
    let kinds = [OptionKind::AllowOnce, OptionKind::AllowAlways, OptionKind::RejectOnce];
    let options =
        kinds.iter().filter_map(|kind| request.options.iter().find(|option| option.kind == *kind));
    let commands = options.map(|option| {
        Line::new(Tone::Accent, command(option.kind))
            .and(Tone::Dim, format!("  # {}", spelled(&option.name)))
            .indented(2)
    });
    details(request).into_iter().chain(questions(request)).chain(commands).collect()
}

/// Spells out each invisible or control character, as in `‹U+202E›`.
pub fn spelled(text: &str) -> String {
    safe(text, Hidden::Spelled).into_owned()
}

/// Formats an option's description to follow its label.
pub(crate) fn aside(description: &str) -> String {
    if description.is_empty() { String::new() } else { format!(" · {}", spelled(description)) }
}

/// Puts a bar before every line, so that the text cannot pose as a part of the dialog.
fn quoted(label: &str, text: &str) -> Vec<Line> {
    let label = spelled(label);
    let mut margin = Line::marked(Tone::Dim, format!("  │ {label}"));
    let next = Line::marked(Tone::Dim, format!("  │{:1$}", "", margin.width() - 3));
    spelled(text)
        .lines()
        .map(|line| std::mem::replace(&mut margin, next.clone()).and(Tone::Plain, line))
        .collect()
}

fn plain(value: &Value) -> String {
    value.as_str().filter(|text| !text.is_empty()).map_or_else(|| format!("{value:#}"), Into::into)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::samples::{permission, question, screen};

    #[test]
    fn a_command_is_shown_whole_with_its_hidden_characters() {
        let request = permission(json!({"command": "rm -r ~\rls\necho \u{202e}", "timeout": 5}));
        let expected = "\
? Bash needs your permission
  │ command: rm -r ~‹U+000D›ls
  │          echo ‹U+202E›
  │ timeout: 5
  canopy allow req-1  # Allow
  canopy allow req-1 --always  # Always allow ls
  canopy deny req-1  # Deny
";
        assert_eq!(screen(&with_commands(&request)), expected);
    }

    #[test]
    fn a_diff_stands_for_the_fields_that_it_shows() {
        let mut request =
            permission(json!({"file_path": "f", "old": "a", "new": "b", "replace_all": true}));
        request.tool_call.content = vec![ToolContent::Diff {
            path: "f".into(),
            old_text: Some("a".into()),
            new_text: "b".into(),
        }];
        assert_eq!(screen(&details(&request)[1..]), "  │ f\n  - a\n  + b\n  │ replace_all: true\n");
    }

    #[test]
    fn a_question_is_never_offered_a_bare_allow() {
        let shown = screen(&with_commands(&question()));
        assert!(
            shown.contains("2. Blue") && shown.contains("canopy answer req-1 ANSWER ANSWER"),
            "{shown}"
        );
        assert!(!shown.contains("canopy allow"));
    }
}
