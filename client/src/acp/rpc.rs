//! Parses an editor's JSON-RPC 2.0 messages as ACP sends them: one message per line, and no
//! batches.

use canopy_wire::ErrorCode;
use canopy_wire::event::{Ending, ErrorKind, StopReason};
use canopy_wire::json::{self, Unreadable};
use canopy_wire::jsonrpc::{
    AUTH_REQUIRED, INTERNAL_ERROR, INVALID_PARAMS, INVALID_REQUEST, NOT_FOUND, PARSE_ERROR,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::Error;

pub type RpcResult = Result<Value, RpcError>;

#[derive(Debug, PartialEq)]
pub enum Message {
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
    /// `result` is `None` if the editor answered with an error.
    Response {
        id: Value,
        result: Option<Value>,
    },
    Malformed {
        id: Value,
        rpc_error: RpcError,
    },
}

/// A JSON-RPC error.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RpcError {
    pub code: i64,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Value>,
}

impl RpcError {
    pub fn new(code: i64, message: impl Into<String>) -> Self {
        Self { code, message: message.into(), data: None }
    }

    /// The error for a turn that failed or was interrupted, since ACP has no stop reason for
    /// either.
    pub fn of_turn(ending: &Ending) -> Option<Self> {
        let code = match (ending.stop_reason, ending.error_kind) {
            (StopReason::Error, Some(ErrorKind::Auth)) => AUTH_REQUIRED,
            (StopReason::Error | StopReason::Interrupted, _) => INTERNAL_ERROR,
            _ => return None,
        };
        let message = ending.message.clone().unwrap_or_else(|| "the turn failed".into());
        let data = json!({"stopReason": ending.stop_reason, "errorKind": ending.error_kind});
        Some(Self { code, message, data: Some(data) })
    }
}

impl From<Error> for RpcError {
    fn from(error: Error) -> Self {
        use ErrorCode::*;
        let code = match error.code() {
            Some(NoSuchSession) => NOT_FOUND,
            Some(Unauthorized) => AUTH_REQUIRED,
            Some(
                InvalidParams
                | InvalidCwd
                | FolderMissing
                | InvalidPermissionMode
                | BypassDisabled
                | EmptyMessage
                | LineTooLong
                | TooDeep
                | AgentRefused,
            ) => INVALID_PARAMS,
            _ => INTERNAL_ERROR,
        };
        let data = error.code().map(|code| json!({"errorCode": code}));
        Self { code, message: error.to_string(), data }
    }
}

impl Message {
    pub fn read(line: &[u8]) -> Self {
        let malformed =
            |id, code, why: &str| Self::Malformed { id, rpc_error: RpcError::new(code, why) };
        let mut fields = match json::parse(line) {
            Ok(Value::Object(fields)) => fields,
            Ok(_) => return malformed(Value::Null, INVALID_REQUEST, "a message is one object"),
            Err(Unreadable::Malformed(error)) => {
                return malformed(Value::Null, PARSE_ERROR, &format!("this is not JSON: {error}"));
            }
            Err(error) => return malformed(id_in(line), INVALID_REQUEST, &error.to_string()),
        };
        let (id, params) = (fields.remove("id"), fields.remove("params").unwrap_or_default());
        if id.as_ref().is_some_and(|id| !is_id(id)) {
            return malformed(Value::Null, INVALID_REQUEST, "an id is a string or a number");
        }
        let is_current = fields.get("jsonrpc").is_some_and(|version| version == "2.0");
        let is_structured = params.is_null() || params.is_object() || params.is_array();
        match (fields.remove("method"), id) {
            // Never answer a response, even a malformed one: the editor would take the id for one
            // of its own.
            (None, Some(id)) if fields.contains_key("result") || fields.contains_key("error") => {
                let failed = fields.get("error").is_some_and(|error| !error.is_null());
                Self::Response { id, result: fields.remove("result").filter(|_| !failed) }
            }
            (Some(Value::String(method)), id) if is_current && is_structured => match id {
                Some(id) => Self::Request { id, method, params },
                None => Self::Notification { method, params },
            },
            (_, id) => {
                let why = r#"a request has "jsonrpc":"2.0", a method, and an object for params"#;
                malformed(id.unwrap_or_default(), INVALID_REQUEST, why)
            }
        }
    }
}

fn is_id(id: &Value) -> bool {
    id.is_string() || id.is_number() || id.is_null()
}

/// Finds the id in a line that nests too deeply to parse. This is safe because skipping a field
/// uses no stack.
fn id_in(line: &[u8]) -> Value {
    #[derive(Deserialize)]
    struct Envelope {
        id: Value,
    }
    serde_json::from_slice(line).ok().map(|Envelope { id }| id).filter(is_id).unwrap_or_default()
}

pub fn params<T: DeserializeOwned>(params: Value) -> Result<T, RpcError> {
    let params = if params.is_null() { json!({}) } else { params };
    serde_path_to_error::deserialize(params)
        .map_err(|error| RpcError::new(INVALID_PARAMS, format!("bad params: {error}")))
}
