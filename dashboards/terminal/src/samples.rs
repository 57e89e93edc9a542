//! Events and requests for tests.

use canopy_wire::event::{Event, Request};
use serde_json::{Value, from_value, json};

use crate::text::Line;

pub fn screen(lines: &[Line]) -> String {
    lines.iter().map(|line| format!("{line}\n")).collect()
}

pub fn event(value: Value) -> Event {
    from_value(value).unwrap()
}

pub fn chunk(kind: &str, message_id: &str, text: &str) -> Value {
    let update = json!({"sessionUpdate": kind, "messageId": message_id, "content": {"type": "text", "text": text}});
    json!({"event": "update", "update": update})
}

pub fn permission(input: Value) -> Request {
    let request = json!({
        "requestId": "req-1",
        "kind": "permission",
        "toolName": "Bash",
        "toolCall": {"toolCallId": "t", "title": "ls", "rawInput": input},
        "options": [
            {"optionId": "once", "name": "Allow", "kind": "allow_once"},
            {"optionId": "always", "name": "Always allow ls", "kind": "allow_always"},
            {"optionId": "deny", "name": "Deny", "kind": "reject_once"},
        ],
    });
    from_value(request).unwrap()
}

pub fn question() -> Request {
    let request = json!({
        "requestId": "req-1",
        "kind": "question",
        "toolName": "AskUserQuestion",
        "toolCall": {"toolCallId": "t"},
        "options": [
            {"optionId": "answer", "name": "Answer", "kind": "allow_once"},
            {"optionId": "decline", "name": "Decline", "kind": "reject_once"},
        ],
        "choices": [
            {"question": "Colour?", "options": [{"label": "Red"}, {"label": "Blue"}]},
            {"question": "Sizes?", "multiSelect": true, "options": [{"label": "S"}, {"label": "M"}, {"label": "L"}]},
        ],
    });
    from_value(request).unwrap()
}
