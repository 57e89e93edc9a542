//! Requests in Claude's interface. Each has a dialog in the terminal and a hook that waits, and the first answer
//! from either wins. A reply goes to the hook that asked, so it cannot reach another call.
//!
//! A subagent in the background is the exception: Claude shows its dialog only once the terminal host has released its
//! hook. After that, another client's answer is sent as a key press, and is refused if the key might reach anything but
//! that dialog.
//!
//! For some dialogs Claude runs no hook, as when auto mode cannot check a call. canopy cannot know what a key would
//! choose there, so other clients are shown a request that they can only deny.

use canopy_journal::terminal::Command;
use canopy_wire::acp::{Content, OptionKind, RequestOption, ToolContent};
use canopy_wire::choices::Answer;
use canopy_wire::event::{Request, RequestKind};
use canopy_wire::{ErrorCode, Millis, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ClaudeTerminal;
use super::hooks::Hook;
use super::tool_calls::{Call, REFUSED};
use crate::engine::Signal;
use crate::engine::claude::forms::DENY;

/// An open request. Its `id` is that of the hook which waits for the answer, and is the request's handle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct HookRequest {
    pub id: u64,
    since: Millis,
    /// The id of the tool call that the request is about.
    pub call: String,
    /// The subagent that is asking. This is empty for the main conversation.
    subagent: String,
    route: AnswerPath,
}

/// How another client's answer reaches Claude.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum AnswerPath {
    Hook,
    /// The hook has been released, and nobody has touched the dialog.
    Key,
    /// The hook has been released, and a person has pressed a key since.
    Closed,
    /// Claude ran no hook, and only Escape is safe to press.
    EscapeOnly,
}

/// The `id` of a request that has no hook. At most one is open at a time.
const NO_HOOK: u64 = u64::MAX;
const ONLY_IN_TERMINAL: &str = "Claude is asking about this in its own terminal, and it can be allowed only there. Open that with `canopy claude SESSION`, or in the console.";
const YES_KEY: &str = "1";
const NO_KEY: &str = "\x1b";

impl HookRequest {
    pub fn note_key(&mut self) {
        if self.route == AnswerPath::Key {
            self.route = AnswerPath::Closed;
        }
    }

    /// Whether Claude is keeping back the request's dialog. `in_background` lists the subagents that run there.
    fn is_hidden(&self, in_background: &[String]) -> bool {
        self.route == AnswerPath::Hook && in_background.contains(&self.subagent)
    }
}

impl ClaudeTerminal {
    pub(super) fn permission_requested(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        self.note_work(hook, out);
        let call = self.claim_call(hook).unwrap_or_else(|| format!("hook-{}-{}", hook.at, hook.id));
        let subagent = hook.subagent().to_owned();
        // A subagent's request may have to be answered by a key, which can say only Yes or No. So it offers no
        // "always".
        let suggestions =
            if subagent.is_empty() { &hook.input["permission_suggestions"] } else { &Value::Null };
        let ask = json!({
            "tool_use_id": call,
            "tool_name": hook.input["tool_name"],
            "input": hook.input["tool_input"],
            "permission_suggestions": suggestions,
        });
        self.claude.ask_to_use_tool(&hook.id.to_string(), &ask, out);
        self.run.asks.push(HookRequest {
            id: hook.id,
            since: hook.at,
            call,
            subagent,
            route: AnswerPath::Hook,
        });
    }

    /// Opens a request for a dialog that has stood `since` that time with no hook, if a tool call may be waiting for it.
    pub(super) fn dialog_opened_without_hook(&mut self, since: Millis, out: &mut Vec<Signal>) {
        // A subagent's own call is open for as long as the subagent works, and is not what a dialog asks about.
        let may_ask = |call: &&mut Call| !call.has_asked && !call.starts_subagent();
        let Some(call) = self.run.calls.iter_mut().find(may_ask) else { return };
        call.has_asked = true;
        let mut tool_call = self.claude.describe(&call.id, &call.name, &call.input);
        tool_call
            .content
            .insert(0, ToolContent::Content { content: Content::text(ONLY_IN_TERMINAL) });
        let request = Request {
            request_id: String::new(),
            kind: RequestKind::Permission,
            tool_name: call.name.clone(),
            tool_call,
            options: vec![RequestOption::new(DENY, "Deny", OptionKind::RejectOnce)],
            choices: Vec::new(),
            default_to_no: false,
        };
        out.push(Signal::Asked { handle: NO_HOOK.to_string(), request: request.into() });
        self.run.asks.push(HookRequest {
            id: NO_HOOK,
            since,
            call: call.id.clone(),
            subagent: call.caller.clone(),
            route: AnswerPath::EscapeOnly,
        });
    }

    /// Finds the call that a request is about. The hook has no id for it, and parallel calls ask in any order.
    fn claim_call(&mut self, hook: &Hook) -> Option<String> {
        let calls = &mut self.run.calls;
        let may_be = |call: &Call| {
            !call.has_asked
                && call.name == hook.field("tool_name")
                && call.caller == hook.subagent()
        };
        // The input differs if one of the user's own hooks has rewritten it.
        let same_input =
            calls.iter().position(|call| may_be(call) && *call.input == hook.input["tool_input"]);
        let call = same_input.or_else(|| calls.iter().position(may_be))?;
        calls[call].has_asked = true;
        Some(calls[call].id.clone())
    }

    pub(super) fn reply(
        &self,
        handle: &str,
        request: &Request,
        answer: &Answer,
    ) -> Result<Command, Refusal> {
        let id =
            handle.parse().map_err(|_| ErrorCode::Internal.because("that request has no hook"))?;
        let mut decision = self.claude.reply(handle, request, answer)?;
        if let Some(ask) =
            self.run.asks.iter().find(|ask| ask.id == id && ask.route != AnswerPath::Hook)
        {
            if answer.message.is_some() {
                return Err(ErrorCode::Unsupported.because(
                    "a reason cannot be passed to this dialog from here; answer without one, or press Tab in Claude's own dialog",
                ));
            }
            if ask.route == AnswerPath::EscapeOnly {
                return Ok(Command::Choose(NO_KEY.into()));
            }
            return self
                .choose(ask, if decision["behavior"] == "allow" { YES_KEY } else { NO_KEY });
        }
        // Claude takes a hook's approval of a plan only if it comes with the call's input.
        if request.kind == RequestKind::Plan && decision["behavior"] == "allow" {
            decision["updatedInput"] = request.tool_call.raw_input.clone().unwrap_or(json!({}));
        }
        Ok(reply_with(id, &decision))
    }

    /// Returns the command that presses `key` in the dialog of `ask`, if that is sure to be what Claude shows.
    fn choose(&self, ask: &HookRequest, key: &str) -> Result<Command, Refusal> {
        let has_dialog = |it: &HookRequest| !it.is_hidden(&self.claude.run.subagents);
        let reason = if ask.route == AnswerPath::Closed || !self.run.input_box.is_empty() {
            "someone has pressed keys there"
        } else if self.run.asks.iter().any(|other| other.id != ask.id && has_dialog(other)) {
            "another request is open there"
        } else {
            return Ok(Command::Choose(key.into()));
        };
        Err(ErrorCode::Busy.because(format!(
            "this subagent's request can be answered only in Claude's own dialog, because {reason}; open it with `canopy claude SESSION`, or in the console's terminal"
        )))
    }

    pub(super) fn hook_released(&mut self, id: u64, at: Millis) {
        if let Some(ask) = self.run.asks.iter_mut().find(|ask| ask.id == id) {
            ask.route = AnswerPath::Key;
            ask.since = at;
        }
    }

    pub(super) fn answer_sent(&mut self, handle: &str, request: &Request, answer: &Answer) {
        let denies =
            request.options.iter().any(|it| it.option_id == answer.option_id && !it.kind.allows());
        for ask in self.run.asks.extract_if(.., |ask| ask.id.to_string() == handle) {
            self.run
                .calls
                .iter_mut()
                .filter(|call| call.id == ask.call)
                .for_each(|call| call.was_denied = denies);
        }
    }

    /// Denies every open request. Between turns these come from subagents, and Escape would close only one of them.
    pub(super) fn deny_all(&mut self) {
        let denial = json!({"behavior": "deny", "message": "The user cancelled this."});
        for HookRequest { id, route, .. } in std::mem::take(&mut self.run.asks) {
            self.claude.forget_ask(&id.to_string());
            self.send(&match route {
                AnswerPath::Hook => reply_with(id, &denial),
                AnswerPath::Key | AnswerPath::Closed | AnswerPath::EscapeOnly => {
                    Command::Choose(NO_KEY.into())
                }
            });
        }
    }

    /// Closes the request of a hook that has ended unanswered. Claude kills a waiting hook when its dialog is refused
    /// or the turn is interrupted.
    pub(super) fn hook_ended(&mut self, id: u64, out: &mut Vec<Signal>) {
        let Some(call) = self.run.asks.iter().find(|ask| ask.id == id).map(|ask| ask.call.clone())
        else {
            return;
        };
        self.fail_call(&call, &REFUSED.into(), out);
        self.close_requests(|ask| ask.id == id, Signal::retracted, out);
    }

    /// Closes the requests that were made before `at`, the time when Claude's last dialog closed. Without this, a
    /// request that was allowed in the terminal would stay open until its tool ended.
    pub(super) fn dialogs_closed(&mut self, at: Millis, out: &mut Vec<Signal>) {
        let in_background = self.claude.run.subagents.clone();
        let was_shown = |ask: &HookRequest| ask.since < at && !ask.is_hidden(&in_background);
        self.close_requests(was_shown, Signal::answered_in_terminal, out);
    }

    /// Closes the `chosen` requests with the `signal` for each handle, and lets their hooks end.
    pub(super) fn close_requests(
        &mut self,
        chosen: impl Fn(&HookRequest) -> bool,
        signal: fn(String) -> Signal,
        out: &mut Vec<Signal>,
    ) {
        for HookRequest { id, .. } in
            Vec::from_iter(self.run.asks.extract_if(.., |ask| chosen(ask)))
        {
            self.claude.forget_ask(&id.to_string());
            self.send(&Command::Reply { id, output: None });
            out.push(signal(id.to_string()));
        }
    }
}

fn reply_with(id: u64, decision: &Value) -> Command {
    let output =
        json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": decision}});
    Command::Reply { id, output: Some(output) }
}
