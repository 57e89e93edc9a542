//! Requests in Claude's interface. Each has a dialog in the terminal and a hook that waits, and the first answer
//! from either wins. A reply goes to the hook that asked, so it cannot reach another call.

use canopy_journal::terminal::Command;
use canopy_wire::choices::Answer;
use canopy_wire::event::{Request, RequestKind};
use canopy_wire::{ErrorCode, Millis, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::ClaudeTerminal;
use super::hooks::Hook;
use super::tool_calls::{Call, REFUSED};
use crate::engine::Signal;

/// An open request. Its `id` is that of the hook which waits for the answer, and is the request's handle.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Ask {
    pub id: u64,
    since: Millis,
    /// The id of the tool call that the request is about.
    pub call: String,
}

impl ClaudeTerminal {
    pub(super) fn permission_requested(&mut self, hook: &Hook, out: &mut Vec<Signal>) {
        self.note_work(hook, out);
        let call = self.claim_call(hook).unwrap_or_else(|| format!("hook-{}-{}", hook.at, hook.id));
        let ask = json!({
            "tool_use_id": call,
            "tool_name": hook.input["tool_name"],
            "input": hook.input["tool_input"],
            "permission_suggestions": hook.input["permission_suggestions"],
        });
        self.claude.ask_to_use_tool(&hook.id.to_string(), &ask, out);
        self.run.asks.push(Ask { id: hook.id, since: hook.at, call });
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
        // Claude takes a hook's approval of a plan only if it comes with the call's input.
        if request.kind == RequestKind::Plan && decision["behavior"] == "allow" {
            decision["updatedInput"] = request.tool_call.raw_input.clone().unwrap_or(json!({}));
        }
        Ok(reply_with(id, &decision))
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

    /// Denies every open request. Between turns these are subagents', and Escape would close only one.
    pub(super) fn deny_all(&mut self) {
        for Ask { id, .. } in std::mem::take(&mut self.run.asks) {
            self.claude.forget_ask(&id.to_string());
            self.send(&reply_with(
                id,
                &json!({"behavior": "deny", "message": "The user cancelled this."}),
            ));
        }
    }

    /// Claude kills a waiting hook when its dialog is refused or the turn is interrupted.
    pub(super) fn hook_ended(&mut self, id: u64, out: &mut Vec<Signal>) {
        let Some(call) = self.run.asks.iter().find(|ask| ask.id == id).map(|ask| ask.call.clone())
        else {
            return;
        };
        self.fail_call(&call, &REFUSED.into(), out);
        self.close_requests(|ask| ask.id == id, Signal::retracted, out);
    }

    /// Closes the requests that were made before the time `at`, when Claude's last dialog closed. After a Yes in
    /// the terminal, nothing else says so until the tool has ended.
    pub(super) fn dialogs_closed(&mut self, at: Millis, out: &mut Vec<Signal>) {
        self.close_requests(|ask| ask.since < at, Signal::answered_in_terminal, out);
    }

    /// Closes the `chosen` requests with the `signal` for each handle, and lets their hooks end.
    pub(super) fn close_requests(
        &mut self,
        chosen: impl Fn(&Ask) -> bool,
        signal: fn(String) -> Signal,
        out: &mut Vec<Signal>,
    ) {
        for Ask { id, .. } in Vec::from_iter(self.run.asks.extract_if(.., |ask| chosen(ask))) {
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
