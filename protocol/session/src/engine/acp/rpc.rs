//! Encodes JSON-RPC messages as lines for the agent, and describes the errors that the agent sends.

use canopy_wire::jsonrpc;
pub use canopy_wire::jsonrpc::{
    AUTH_REQUIRED, CANCELLED, INVALID_PARAMS, METHOD_NOT_FOUND, NOT_FOUND,
};
use serde_json::{Value, json};

use crate::engine::loose::{UNREADABLE_REQUEST, owned, text};

pub fn request(id: &str, method: &str, params: Value) -> String {
    jsonrpc::request(id, method, params).to_string()
}

pub fn notification(method: &str, params: Value) -> String {
    jsonrpc::notification(method, params).to_string()
}

/// Builds a successful response. `id` is already JSON, because the agent chooses its type.
pub fn result(id: &str, result: Value) -> String {
    let id = serde_json::from_str(id).unwrap_or_default();
    jsonrpc::response(id, Ok::<_, ()>(result)).to_string()
}

pub fn error(id: &Value, code: i64, message: &str) -> String {
    jsonrpc::response(id.clone(), Err(json!({"code": code, "message": message}))).to_string()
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
    Some(error(id, INVALID_PARAMS, UNREADABLE_REQUEST))
}
