//! JSON-RPC lines.

pub use canopy_wire::jsonrpc::{AUTH_REQUIRED, INVALID_PARAMS, METHOD_NOT_FOUND, NOT_FOUND};
use serde_json::{Value, json};

use crate::engine::loose::{owned, text};

pub const CANCELLED: i64 = -32800;

pub fn request(id: &str, method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params}).to_string()
}

pub fn notification(method: &str, params: Value) -> String {
    json!({"jsonrpc": "2.0", "method": method, "params": params}).to_string()
}

/// Builds a successful response. `id` is already JSON, because the agent chooses its type.
pub fn result(id: &str, result: &Value) -> String {
    format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{result}}}"#)
}

pub fn error(id: &Value, code: i64, message: &str) -> String {
    json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}}).to_string()
}

/// Describes a JSON-RPC error. Many agents say only "Internal error", and put the real cause in `data`.
pub fn explain(error: &Value) -> String {
    let data = &error["data"];
    match [data, &data["details"], &data["message"]].into_iter().find_map(owned) {
        Some(details) => format!("{}: {details}", text(&error["message"])),
        None => text(&error["message"]).into(),
    }
}

/// Builds an error response to an unreadable line that begins with `head`, if that line was a request.
pub fn refusal_of_unreadable(head: &str) -> Option<String> {
    let envelope = head.split_once(r#""params""#)?.0;
    let envelope: Value = serde_json::from_str(&format!(r#"{envelope}"params":0}}"#)).ok()?;
    let id = envelope.get("id").filter(|_| envelope["method"].is_string())?;
    Some(error(
        id,
        INVALID_PARAMS,
        "canopy could not read this request: it is malformed, too large or too deeply nested",
    ))
}
