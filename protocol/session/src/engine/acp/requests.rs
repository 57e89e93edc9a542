//! The requests that an ACP agent makes of its client: permissions and forms.

use canopy_wire::Refusal;
use canopy_wire::acp::{RequestOption, ToolCall, ToolContent, ToolKind};
use canopy_wire::choices::Answer;
use canopy_wire::event::{Request, RequestKind};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Acp, rpc};
use crate::engine::loose::{items, text};
use crate::engine::{Signal, forms};

impl Acp {
    pub(super) fn request(
        &mut self,
        id: &Value,
        method: &str,
        params: &Value,
        out: &mut Vec<Signal>,
    ) {
        let handle = id.to_string();
        let request = match method {
            "session/request_permission" => self.permission(params).ok_or(rpc::INVALID_PARAMS),
            "elicitation/create" => {
                let call = params["toolCallId"].as_str().unwrap_or(&handle);
                Ok(forms::request(
                    call,
                    text(&params["message"]),
                    text(&params["url"]),
                    &params["requestedSchema"],
                ))
            }
            _ => Err(rpc::METHOD_NOT_FOUND),
        };
        match request {
            // The agent sent this request before it read canopy's cancel. It still waits for an answer, so cancel the
            // request without asking the user.
            Ok(request) if self.run.in_turn && self.run.cancelled => {
                self.run
                    .auto_replies
                    .push(cancellation((handle.clone(), forms::is_form(&request))));
                out.push(Signal::Asked { handle: handle.clone(), request: request.into() });
                out.push(Signal::Retracted { handle });
            }
            Ok(request) => {
                self.run.asks.push((handle.clone(), forms::is_form(&request)));
                out.push(Signal::Asked { handle, request: request.into() });
            }
            Err(code) => self.run.auto_replies.push(rpc::error(
                id,
                code,
                &format!("canopy cannot answer this `{method}`"),
            )),
        }
    }

    fn permission(&self, params: &Value) -> Option<Request> {
        let mut call = self.whole_call(&params["toolCall"]);
        // Drop content that canopy has no type for, so that the rest of the request still parses.
        let content = call.as_object_mut()?.remove("content").unwrap_or_default();
        let content =
            items(&content).iter().filter_map(|it| ToolContent::deserialize(it).ok()).collect();
        let tool_call = ToolCall { content, ..ToolCall::deserialize(&call).ok()? };
        let options: Vec<_> = items(&params["options"])
            .iter()
            .filter_map(|it| RequestOption::deserialize(it).ok())
            .collect();
        if options.is_empty() {
            return None;
        }
        Some(Request {
            request_id: String::new(),
            kind: if tool_call.kind == Some(ToolKind::SwitchMode) {
                RequestKind::Plan
            } else {
                RequestKind::Permission
            },
            tool_name: call["name"].as_str().or(call["kind"].as_str()).unwrap_or("tool").into(),
            tool_call,
            options,
            choices: Vec::new(),
            default_to_no: false,
        })
    }

    pub(super) fn retract(&mut self, id: &Value, out: &mut Vec<Signal>) {
        let handle = id.to_string();
        if self.run.asks.extract_if(.., |(open, _)| *open == handle).count() > 0 {
            self.run.auto_replies.push(rpc::error(id, rpc::CANCELLED, "cancelled"));
            out.push(Signal::Retracted { handle });
        }
    }
}

pub fn reply(handle: &str, request: &Request, answer: &Answer) -> Result<String, Refusal> {
    let result = if forms::is_form(request) {
        forms::reply(request, answer)?
    } else {
        json!({"outcome": {"outcome": "selected", "optionId": answer.option_id}})
    };
    Ok(rpc::result(handle, result))
}

pub fn cancellation((handle, is_form): (String, bool)) -> String {
    rpc::result(
        &handle,
        if is_form {
            json!({"action": "cancel"})
        } else {
            json!({"outcome": {"outcome": "cancelled"}})
        },
    )
}
