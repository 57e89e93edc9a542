//! The tool calls of Claude's interface and of its subagents.

use std::sync::Arc;

use canopy_wire::acp::Meta;
use canopy_wire::event::Severity;
use canopy_wire::limits::remember_tool;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ClaudeTerminal;
use super::hooks::Hook;
use crate::engine::Signal;
use crate::engine::claude::tools::CUT_OFF;
use crate::engine::loose::{items, owned, text};

const DENIED_TOO_LATE: &str = "a tool ran although it was denied here, because someone had already allowed it in Claude's terminal";
pub(super) const REFUSED: &str = "It was not allowed.";

/// A tool call that has not ended, or whose subagent has not.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Call {
    pub id: String,
    pub name: String,
    pub input: Arc<Value>,
    /// The subagent that made the call. This is empty for the main conversation.
    pub caller: String,
    /// The subagent that the call has started, once that is known.
    subagent: Option<String>,
    is_in_background: bool,
    /// Whether a request for permission has been matched to this call.
    pub has_asked: bool,
    /// Whether a client has denied that request.
    pub was_denied: bool,
}

impl Call {
    pub fn starts_subagent(&self) -> bool {
        matches!(&*self.name, "Agent" | "Task")
    }
}

impl ClaudeTerminal {
    pub(super) fn tool_called(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        self.note_work(hook, out);
        let id = hook.field("tool_use_id");
        let name = hook.field("tool_name");
        let input = &hook.input["tool_input"];
        if self.run.calls.iter().any(|call| call.id == id) {
            return;
        }
        let meta = self.meta_of(hook.subagent());
        self.claude.tool_used(id, name, input, &meta, out);
        let call = Call {
            id: id.into(),
            name: name.into(),
            input: input.clone().into(),
            caller: hook.subagent().into(),
            subagent: None,
            is_in_background: false,
            has_asked: false,
            was_denied: false,
        };
        remember_tool(&mut self.run.calls, call);
    }

    /// Returns the metadata that puts a subagent's calls under the call that started it.
    fn meta_of(&mut self, subagent: &str) -> Meta {
        if subagent.is_empty() {
            return Meta::default();
        }
        // No hook says which call started a subagent in the foreground. Subagents start in the order of their calls, so
        // take the first call that has none yet.
        let calls = &mut self.run.calls;
        let known = calls.iter().position(|call| call.subagent.as_deref() == Some(subagent));
        let is_unclaimed = |call: &Call| call.starts_subagent() && call.subagent.is_none();
        let parent = known.or_else(|| calls.iter().position(is_unclaimed)).map(|place| {
            calls[place].subagent = Some(subagent.into());
            calls[place].id.clone()
        });
        Meta { parent_tool_call_id: parent }
    }

    pub(super) fn tool_succeeded(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        let id = hook.field("tool_use_id");
        let response = &hook.input["tool_response"];
        match self.run.calls.iter().find(|call| call.id == id) {
            Some(call) if call.was_denied => {
                out.push(Signal::Notice(Severity::Warning, DENIED_TOO_LATE.into()))
            }
            Some(_) => {}
            // The call was closed when its turn was interrupted.
            None if self.is_of_ended_turn(hook) => return,
            None => {
                self.warn_of_missing("PreToolUse", out);
                self.tool_called(hook, out);
            }
        }
        if let Some(subagent) = owned(&response["agentId"]).filter(|_| response["isAsync"] == true)
        {
            self.claude.run.subagents.push(subagent.clone());
            self.claude.run.background.thinking = true;
            for call in self.run.calls.iter_mut().filter(|call| call.id == id) {
                call.subagent = Some(subagent.clone());
                call.is_in_background = true;
            }
        }
        self.end_call(id, json!({"content": readable(response)}), response, out);
    }

    pub(super) fn tool_failed(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        self.fail_call(hook.field("tool_use_id"), &hook.input["error"], out);
    }

    /// Ends the calls that were refused, for which no other hook runs. Claude also hands the model any prompts
    /// that were typed ahead at this point.
    pub(super) fn tool_batch_ended(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        for call in items(&hook.input["tool_calls"]) {
            self.fail_call(text(&call["tool_use_id"]), &call["tool_response"], out);
        }
        if hook.subagent().is_empty() && self.run.turn.is_some() {
            self.run.replies.forget_latest();
            out.extend(self.run.typed_ahead.drain(..).map(|it| Signal::Prompted(it.text)));
        }
    }

    pub(super) fn subagent_stopped(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        let subagent = hook.subagent();
        self.claude.run.subagents.retain(|id| id != subagent);
        let started_subagent =
            |call: &mut Call| call.is_in_background && call.subagent.as_deref() == Some(subagent);
        for call in self.run.calls.extract_if(.., started_subagent) {
            self.claude.subagent_ended(&call.id, "completed", out);
        }
    }

    /// Ends the calls that are still open when the turn ends, except those of a subagent in the background.
    pub(super) fn abandon_calls(&mut self, out: &mut Vec<Signal>) {
        let subagents = self.claude.run.subagents.clone();
        let lives_on = |call: &Call| {
            subagents.iter().any(|id| *id == call.caller || Some(id) == call.subagent.as_ref())
        };
        let abandoned = Vec::from_iter(self.run.calls.extract_if(.., |call| !lives_on(call)));
        for call in abandoned {
            // A call whose request is still open has not run. Any other may have been cut off half done.
            let was_refused = self.run.asks.iter().any(|ask| ask.call == call.id);
            self.close_requests(|ask| ask.call == call.id, Signal::retracted, out);
            let reason = if was_refused { REFUSED } else { CUT_OFF };
            let result = json!({"tool_use_id": call.id, "is_error": true, "content": reason});
            let meta = self.meta_of(&call.caller);
            self.claude.tool_finished(&result, &Value::Null, meta, out);
        }
    }

    pub(super) fn fail_call(&mut self, id: &str, error: &Value, out: &mut Vec<Signal>) {
        if self.run.calls.iter().any(|call| call.id == id && !call.is_in_background) {
            self.end_call(id, json!({"content": error, "is_error": true}), &Value::Null, out);
        }
    }

    /// Ends the call `id`. `result` has the form of a `tool_result` block, without its `tool_use_id`.
    fn end_call(&mut self, id: &str, mut result: Value, details: &Value, out: &mut Vec<Signal>) {
        self.close_requests(|ask| ask.call == id, Signal::answered_in_terminal, out);
        let caller =
            self.run.calls.iter().find(|call| call.id == id).map(|call| call.caller.clone());
        let meta = self.meta_of(&caller.unwrap_or_default());
        self.run.calls.retain(|call| call.id != id || call.is_in_background);
        result["tool_use_id"] = id.into();
        self.claude.tool_finished(&result, details, meta, out);
    }
}

/// Picks the part of a tool's structured response that a person would read.
fn readable(response: &Value) -> Value {
    let lines = |lines: &[&Value]| -> Value {
        Vec::from_iter(lines.iter().filter_map(|line| owned(line))).join("\n").into()
    };
    let texts = [
        &response["file"]["content"],
        &response["content"],
        &response["result"],
        &response["message"],
        &response["plan"],
    ];
    match response {
        Value::Object(fields) if fields.contains_key("stdout") => {
            lines(&[&response["stdout"], &response["stderr"]])
        }
        Value::Object(_) if let Some(text) = texts.into_iter().find(|it| it.is_string()) => {
            text.clone()
        }
        Value::Object(_) if let Some(answers) = response["answers"].as_object() => {
            lines(&Vec::from_iter(answers.values()))
        }
        Value::Object(_) if response["filenames"].is_array() => {
            lines(&Vec::from_iter(items(&response["filenames"])))
        }
        Value::Object(_) if let Some(data) = response["file"]["base64"].as_str() => {
            json!([{"type": "image", "source": {"data": data, "media_type": response["file"]["type"]}}])
        }
        Value::Object(_) => response.to_string().into(),
        other => other.clone(),
    }
}
