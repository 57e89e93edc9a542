//! Refuses what a client on the network may not ask for: anything that would choose the programs that this machine
//! runs, or the account that they run on.

use serde_json::Value;

use crate::verbs::{Reach, Verb};
use crate::{ErrorCode, Refusal};

/// The params that only a local client may set, in every verb that has them.
const LOCAL_PARAMS: [&str; 3] = ["env", "args", "terminal"];

pub fn allowed_from_network<V: Verb>(params: &Value, is_owner: bool) -> Result<(), Refusal> {
    let refuse =
        |what: &str| Err(ErrorCode::LocalOnly.because(format!("local clients only{what}")));
    let is_set =
        |value: &Value| !value.is_null() && value.as_array().is_none_or(|it| !it.is_empty());
    let servers = params["mcpServers"].as_array().map_or(&[][..], Vec::as_slice);
    match LOCAL_PARAMS.iter().find(|name| is_set(&params[name])) {
        _ if V::REACH == Reach::Local || (V::REACH == Reach::Owner && !is_owner) => refuse(""),
        // Refuse an array: serde would fill the same fields from it by position, past the checks by name.
        _ if !params.is_object() => {
            Err(ErrorCode::InvalidParams.because("params must be an object"))
        }
        Some(name) => refuse(&format!(" may set `{name}`")),
        None if !servers.iter().all(is_served_by_url) => {
            refuse(" may name an MCP server's command")
        }
        None => Ok(()),
    }
}

/// Whether an MCP server, in ACP's format, is reached by URL and so starts no process.
pub fn is_served_by_url(server: &Value) -> bool {
    matches!(server["type"].as_str(), Some("http" | "sse")) && server.get("command").is_none()
}
