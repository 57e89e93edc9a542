//! Claude's tools as ACP tool calls.

use std::path::Path;

use canopy_wire::acp::{
    Content, Location, Meta, ToolCall, ToolContent, ToolKind, ToolStatus, Update,
};
use canopy_wire::limits::remember_tool;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::messages::content_of;
use super::notices::quote;
use super::{Claude, items, owned, text, todos};
use crate::engine::Signal;

/// The words in Claude's result for a command that it killed as it shut down. Such a command may be half done.
pub(super) const CUT_OFF: &str = "This command was cut off";

const TITLE_CHARS: usize = 500;
/// The tags that Claude wraps around a tool's whole output, for the model's sake.
const WRAPPERS: [&str; 3] = ["tool_use_error", "persisted-output", "error"];
const REMINDER: &str = "system-reminder";

/// A tool call whose result has not arrived.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenToolCall {
    id: String,
    name: String,
    /// The call's input. It is kept only for to-do tools, which are shown as the plan and not as calls.
    todo_input: Option<Value>,
    pub running: bool,
    /// The call that started the subagent which made this one.
    parent: Option<String>,
    /// What the subagent is for, if this call starts one.
    subagent: Option<String>,
    /// Whether the call has returned while its subagent is still working. The call then stays open until the subagent
    /// ends.
    in_background: bool,
}

impl Claude {
    pub(super) fn is_open(&self, id: &str) -> bool {
        self.run.tools.iter().any(|tool| tool.id == id)
    }

    pub(super) fn tool_used(
        &mut self,
        id: &str,
        name: &str,
        input: &Value,
        meta: &Meta,
        out: &mut Vec<Signal>,
    ) {
        if self.is_open(id) {
            return;
        }
        let todo_input = (todos::is_todo_tool(name) && meta.is_empty()).then(|| input.clone());
        if todo_input.is_none() {
            let call = ToolCall { meta: meta.clone(), ..self.describe(id, name, input) };
            out.push(Signal::Update(Update::ToolCall(call.into())));
        }
        self.note_timer_call(id, name, input);
        let starts_subagent = matches!(name, "Agent" | "Task");
        let open = OpenToolCall {
            id: id.into(),
            name: name.into(),
            todo_input,
            running: false,
            parent: meta.parent_tool_call_id.clone(),
            subagent: starts_subagent.then(|| quote(&input["description"])),
            in_background: false,
        };
        remember_tool(&mut self.run.tools, open);
    }

    /// If a subagent made the call `id`, returns the metadata for its updates and the subagent's description.
    pub(super) fn subagent_behind(&self, id: &str) -> Option<(Meta, String)> {
        let find = |id: &str| self.run.tools.iter().find(|tool| tool.id == id);
        let parent = find(id)?.parent.clone()?;
        let purpose = find(&parent).and_then(|it| it.subagent.clone()).unwrap_or("unnamed".into());
        Some((Meta { parent_tool_call_id: Some(parent) }, purpose))
    }

    /// Ends the call `id` if it was kept open for a subagent in the background.
    pub(super) fn subagent_ended(&mut self, id: &str, status: &str, out: &mut Vec<Signal>) {
        let ended =
            self.run.tools.extract_if(.., |tool| tool.id == id && tool.in_background).next();
        let Some(tool) = ended else { return };
        let call = ToolCall {
            tool_call_id: tool.id,
            title: tool.subagent,
            status: Some(if status == "completed" {
                ToolStatus::Completed
            } else {
                ToolStatus::Failed
            }),
            content: vec![ToolContent::Content { content: Content::text(status) }],
            meta: Meta { parent_tool_call_id: tool.parent },
            ..ToolCall::default()
        };
        out.push(Signal::Update(Update::ToolCallUpdate(call.into())));
    }

    /// The folder that Claude works in now.
    pub(super) fn folder(&self) -> &Path {
        self.worktree.as_deref().unwrap_or(&self.cwd)
    }

    pub(super) fn tool_running(&mut self, line: &Value, out: &mut Vec<Signal>) {
        let id = text(&line["tool_use_id"]);
        if line["is_backgrounded"] == true {
            self.forget_abandoned_call(id);
        }
        if let Some(tool) = self.run.tools.iter_mut().find(|tool| tool.id == id && !tool.running) {
            tool.running = true;
            let call = ToolCall {
                tool_call_id: id.into(),
                status: Some(ToolStatus::InProgress),
                ..ToolCall::default()
            };
            out.push(Signal::Update(Update::ToolCallUpdate(call.into())));
        }
    }

    /// Stops waiting for a call whose turn stopped at the allowance. Claude never reports such a call's result.
    pub(super) fn forget_abandoned_call(&mut self, id: &str) {
        if self.run.turn.is_none() && self.run.bill.allowance_left() == Some(0) {
            self.run.tools.retain(|tool| tool.id != id);
        }
    }

    /// Handles a tool's result. `block` is what the model receives, and `details` is its structured form.
    pub(super) fn tool_finished(
        &mut self,
        block: &Value,
        details: &Value,
        meta: Meta,
        out: &mut Vec<Signal>,
    ) {
        let id = text(&block["tool_use_id"]);
        let tool = self.run.tools.extract_if(.., |tool| tool.id == id).next();
        let failed = block["is_error"] == true;
        if let Some(OpenToolCall { name, todo_input: Some(input), .. }) = &tool {
            if !failed {
                out.extend(self.todos.apply(name, input, details).map(Signal::Update));
            }
            return;
        }
        if let Some(tool) = &tool {
            self.note_timer_result(id, &tool.name, if failed { &Value::Null } else { details });
        }
        if let Some(tool) = tool.as_ref().filter(|_| !failed && meta.is_empty()) {
            self.follow_tool(&tool.name, details, out);
        }
        let as_content = |content: &Value| {
            let blocks = items(content)
                .iter()
                .filter_map(content_of)
                .chain(owned(content).map(Content::text));
            let plain = |block: Content| match block.as_text() {
                Some(text) if without_tags(text).len() < text.len() => {
                    Content::text(without_tags(text))
                }
                Some(_) | None => block,
            };
            blocks.map(|block| ToolContent::Content { content: plain(block) }).collect()
        };
        let content = match tool.as_ref().map(|tool| tool.name.as_str()) {
            _ if failed => as_content(&block["content"]),
            // If there are no hunks, as for a new file, clients keep showing the call's original diff.
            Some("Edit" | "Write") => hunks(details),
            Some("Agent" | "Task") if details["isAsync"] == true => {
                as_content(&"working in the background".into())
            }
            Some("Agent" | "Task") if details["content"].is_array() => {
                as_content(&details["content"])
            }
            _ => as_content(&block["content"]),
        };
        // Keep the call open only if its subagent is a known task. A replayed transcript has no tasks, and no
        // line that would end the call later.
        let subagent_is_running = self.run.subagents.iter().any(|task| details["agentId"] == *task);
        let status = Some(match tool {
            _ if failed && text(&block["content"]).contains(CUT_OFF) => ToolStatus::Unknown,
            _ if failed => ToolStatus::Failed,
            Some(tool) if subagent_is_running => {
                self.run.tools.push(OpenToolCall { in_background: true, running: true, ..tool });
                ToolStatus::InProgress
            }
            _ => ToolStatus::Completed,
        });
        let call =
            ToolCall { tool_call_id: id.into(), status, content, meta, ..ToolCall::default() };
        out.push(Signal::Update(Update::ToolCallUpdate(call.into())));
    }

    pub(super) fn describe(&self, id: &str, name: &str, input: &Value) -> ToolCall {
        let field = |name: &str| text(&input[name]);
        let path = owned(&input["file_path"]).or_else(|| owned(&input["notebook_path"]));
        let file = Path::new(path.as_deref().unwrap_or_default());
        let file = file.strip_prefix(self.folder()).unwrap_or(file).display();
        let (kind, title) = match name {
            "Read" => (ToolKind::Read, format!("Read {file}")),
            "Write" => (ToolKind::Edit, format!("Write {file}")),
            "Edit" | "NotebookEdit" => (ToolKind::Edit, format!("Edit {file}")),
            "Bash" | "PowerShell" => (ToolKind::Execute, field("command").into()),
            "Glob" | "Grep" => (ToolKind::Search, format!("Search for {}", field("pattern"))),
            "WebFetch" => (ToolKind::Fetch, format!("Fetch {}", field("url"))),
            "WebSearch" => (ToolKind::Fetch, format!("Search the web for {}", field("query"))),
            "Agent" | "Task" => (ToolKind::Think, field("description").into()),
            "EnterPlanMode" => (ToolKind::SwitchMode, "Start planning".into()),
            "ExitPlanMode" => (ToolKind::SwitchMode, "Approve the plan".into()),
            "AskUserQuestion" => (ToolKind::Other, text(&input["questions"][0]["question"]).into()),
            "Skill" => (ToolKind::Other, format!("Skill {}", field("skill"))),
            _ => (
                ToolKind::Other,
                name.strip_prefix("mcp__").map_or(name.into(), |it| it.replacen("__", ": ", 1)),
            ),
        };
        let content = match (name, path.clone()) {
            ("Write", Some(path)) => {
                Some(ToolContent::Diff { path, old_text: None, new_text: field("content").into() })
            }
            ("Edit", Some(path)) => Some(ToolContent::Diff {
                path,
                old_text: Some(field("old_string").into()),
                new_text: field("new_string").into(),
            }),
            ("ExitPlanMode", _) => owned(&input["plan"])
                .map(|plan| ToolContent::Content { content: Content::text(plan) }),
            _ => None,
        };
        let title = match title.char_indices().nth(TITLE_CHARS) {
            Some((end, _)) => format!("{}…", &title[..end]),
            None if title.is_empty() => name.into(),
            None => title,
        };
        ToolCall {
            tool_call_id: id.into(),
            title: Some(title),
            kind: Some(kind),
            status: Some(ToolStatus::Pending),
            content: content.into_iter().collect(),
            locations: path
                .map(|path| Location { path, line: input["offset"].as_u64() })
                .into_iter()
                .collect(),
            raw_input: Some(input.clone()),
            meta: Meta::default(),
        }
    }
}

/// Removes the tags around a tool's output, and the reminders after it. Tags within it are a file's own text.
fn without_tags(mut text: &str) -> &str {
    while let Some(rest) = text.trim_end().strip_suffix(&format!("</{REMINDER}>"))
        && let Some((before, _)) = rest.rsplit_once(&format!("<{REMINDER}>"))
    {
        text = before.trim_end();
    }
    let inside =
        |tag| text.trim().strip_prefix(&format!("<{tag}>"))?.strip_suffix(&format!("</{tag}>"));
    WRAPPERS.into_iter().find_map(inside).map_or(text, str::trim)
}

/// What an edit really changed: a diff for each hunk, with its context.
fn hunks(details: &Value) -> Vec<ToolContent> {
    let diff = |hunk: &Value| {
        let side = |sign: char| -> String {
            let lines = items(&hunk["lines"])
                .iter()
                .filter_map(|line| text(line).strip_prefix([' ', sign]));
            lines.flat_map(|line| [line, "\n"]).collect()
        };
        ToolContent::Diff {
            path: text(&details["filePath"]).into(),
            old_text: Some(side('-')),
            new_text: side('+'),
        }
    };
    items(&details["structuredPatch"]).iter().map(diff).collect()
}
