//! The lines of both connections.

use std::path::PathBuf;

use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use uuid::Uuid;

use crate::event::Event;
use crate::stamp::Stamp;
use crate::verbs::{Recent, SessionRef};
use crate::{
    AccountUsage, ErrorCode, Refusal, Row, Seq, Snapshot, StatusLine, UpgradeState, UsageFrame,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromClient {
    Hello(Hello),
    Attach(Attach),
    Request(Call),
    /// A first line that gets `recents`, and ends the connection.
    ListRecents,
    #[serde(other)]
    Unknown,
}

/// Opens a control connection.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct Hello {
    pub protocol_version: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compress: Option<Compression>,
}

/// Opens a session connection.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default)]
pub struct Attach {
    #[serde(flatten)]
    pub session: SessionRef,
    pub events: bool,
    /// Asks for `status` frames.
    pub status: bool,
    /// Asks for `state` frames.
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub state: bool,
    /// Asks for `usage` frames.
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub usage: bool,
    /// A page asks for `file_begin`, `file_chunk`, `file_end` and `open_url` frames.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub files: bool,
    /// A page asks for `canopy_ui` frames.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub ui: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Since>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Seq>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turns: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open: Option<Open>,
    /// The other machine that has the session. Without it, the key tells.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// Where no direct link reaches that machine, its last reply and its requests will do.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub summary: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compress: Option<Compression>,
}

/// How far a page got on its last connection.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Since {
    pub epoch: String,
    pub seq: u64,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Open {
    Resume,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub enum Compression {
    #[serde(rename = "br")]
    Brotli,
    /// One that this build lacks; lines then go plain.
    #[serde(other)]
    Other,
}

/// A request. One without an id gets no answer.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
pub struct Call {
    pub id: String,
    pub verb: String,
    pub params: Value,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(tag = "type", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum FromDaemon {
    HelloOk(Welcome),
    HelloError {
        message: String,
        error_code: ErrorCode,
    },
    AttachOk {
        session_id: String,
        host_session_id: Uuid,
        /// What `read_events` takes to give the history that this connection leaves out.
        #[serde(default)]
        before: Seq,
        #[serde(skip_serializing_if = "Option::is_none")]
        compress: Option<Compression>,
    },
    /// Refuses an attach, or ends a session connection.
    AttachError {
        message: String,
        error_code: ErrorCode,
    },
    Events {
        seq: Seq,
        events: Vec<Event>,
    },
    CaughtUp {
        seq: Seq,
        state: Box<Snapshot>,
    },
    /// The session's state has changed, and is now this. It follows the events up to `seq`.
    State {
        seq: Seq,
        state: Box<Snapshot>,
    },
    Status(StatusLine),
    Usage(UsageFrame),
    Response(Response),
    /// How a long request is getting on; with `key`, one that opens that session.
    Progress {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<Uuid>,
        message: String,
    },
    SessionState {
        sessions: Vec<Row>,
        /// The latest that this daemon stopped for being idle, and that have not been woken since.
        #[serde(default)]
        reaped: Vec<Row>,
    },
    /// A `listen` is still open. The time is in Unix seconds.
    Heartbeat {
        at: f64,
    },
    MachineState {
        machines: Vec<super::verbs::Machine>,
    },
    Recents {
        sessions: Vec<Recent>,
        folders: Vec<PathBuf>,
    },
    UpgradeState {
        state: UpgradeState,
    },
    UsageState {
        accounts: Vec<AccountUsage>,
    },
    /// A line was refused that names no request to answer.
    Error {
        message: String,
        error_code: ErrorCode,
    },
    /// Ends a page's connection: attach again.
    SessionRestarting,
    /// Another daemon is about to take over: reconnect, and start none.
    DaemonRestarting,
    /// The daemon was told to stop: wait for the next one, and start none.
    DaemonStopping,
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Welcome {
    pub protocol_version: u64,
    pub machine_id: String,
    pub build: String,
    /// Of the daemon's binary. Between two builds of one version, its date tells the older.
    #[serde(default)]
    pub stamp: Stamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compress: Option<Compression>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Response {
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error_code: Option<ErrorCode>,
}

impl Response {
    pub fn new(id: String, outcome: Result<Value, Refusal>) -> Self {
        match outcome {
            Ok(result) => Self { id, result: Some(result), error: None, error_code: None },
            Err(Refusal { code, message }) => {
                // Protocol 1 words this one refusal as a result.
                let result = (code == ErrorCode::QueueFull)
                    .then(|| json!({"ok": false, "disposition": "refused", "reason": message, "reasonCode": code}));
                Self { id, result, error: Some(message), error_code: Some(code) }
            }
        }
    }

    /// If `line` is a response that reports success, its result as text. To read a long listing as a
    /// [`FromDaemon`] would build it twice over before it is given its type.
    pub fn result_in(line: &[u8]) -> Option<Box<RawValue>> {
        #[derive(Deserialize)]
        struct Frame<'a> {
            r#type: &'a str,
            result: Box<RawValue>,
            error: Option<IgnoredAny>,
        }
        let frame: Frame = crate::json::parse_own(line).ok()?;
        (frame.r#type == "response" && frame.error.is_none()).then_some(frame.result)
    }

    pub fn outcome(self) -> Result<Value, Refusal> {
        match self.error {
            Some(message) => Err(self.error_code.unwrap_or(ErrorCode::Internal).because(message)),
            None => Ok(self.result.unwrap_or_default()),
        }
    }
}
