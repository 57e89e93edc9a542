//! Reading an agent's JSON loosely: a field that is missing or has another type counts as absent.

use canopy_wire::event::Severity;
use canopy_wire::json::{self, Unreadable};
use serde_json::Value;

use super::{Engine, Signal};

/// The error that an agent is sent for a request that could not be parsed.
pub const UNREADABLE_REQUEST: &str =
    "canopy could not read this request: it is malformed, too large or too deeply nested";

/// Parses a line from the agent. An unreadable line is reported, and passed to [`Engine::skipped`] so that
/// the engine can refuse it if it was a request.
pub fn parse(engine: &mut impl Engine, line: &[u8], out: &mut Vec<Signal>) -> Option<Value> {
    let error = match json::parse(line) {
        Ok(line) => return Some(line),
        Err(error) => error,
    };
    let head = String::from_utf8_lossy(&line[..line.len().min(4096)]);
    engine.skipped(&head);
    out.push(match error {
        Unreadable::TooDeep => {
            Signal::Notice(Severity::Warning, format!("a line from the agent was skipped: {error}"))
        }
        Unreadable::Malformed(_) => Signal::Diagnostic(head.into()),
    });
    None
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Copies a string value. Returns `None` for an empty string, as for any other type.
pub fn owned(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(Into::into)
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn count(value: &Value) -> u64 {
    value.as_u64().unwrap_or_default()
}
