//! The frames of the three kinds of connection: control, session and terminal connections.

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
    AccountUsage, AttachTerminal, ErrorCode, Refusal, Roster, RosterChanges, Seq, Snapshot,
    StatusLine, TerminalSize, UpgradeState, UsageFrame,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum FromClient {
    Hello(Hello),
    Attach(Attach),
    AttachTerminal(AttachTerminal),
    /// What was typed on a terminal connection, in Base64.
    TerminalInput {
        data: String,
    },
    TerminalResize(TerminalSize),
    Request(Call),
    /// Sent as the first line. The daemon replies with `recents`, and ends the connection.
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
    /// Set by an agent's web page, to ask for `file_begin`, `file_chunk`, `file_end` and `open_url` frames.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub files: bool,
    /// Set by an agent's web page, to ask for `canopy_ui` frames.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub ui: bool,
    /// Set by an agent's web page, to get the pictures in a replayed conversation as assets, and not inline.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub images: bool,
    /// The kind of Canopy 3 app that shows the page. Any but `mac` is a phone, which implies `images`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub client: Option<String>,
    /// Set by a page that attaches again by itself, so that an upgrade need not wait for it to leave.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub restart: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Since>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub after: Option<Seq>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turns: Option<usize>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub open: Option<Open>,
    /// The other machine that has the session. If this is absent, the machine is found from the key.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// Accept only the session's last reply and open requests, if its machine cannot stream the conversation.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub summary: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub compress: Option<Compression>,
}

/// How far an agent's web page had read on its last connection.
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
    /// A compression that this build does not support. Lines are then sent uncompressed.
    #[serde(other)]
    Other,
}

/// A request from a client. A request without an id gets no response.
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
        /// The cursor to pass to `read_events` for the history that this connection leaves out.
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
    /// The session's new state after a change. This frame follows the events up to `seq`.
    State {
        seq: Seq,
        state: Box<Snapshot>,
    },
    Status(StatusLine),
    Usage(UsageFrame),
    Response(Response),
    /// The progress of a long request. If `key` is present, the request is opening that session.
    Progress {
        #[serde(default, skip_serializing_if = "Option::is_none")]
        key: Option<Uuid>,
        message: String,
    },
    SessionState(Roster),
    /// Takes the place of each `session_state` after the first, for a subscriber that asked for `changes`.
    SessionChanges(RosterChanges),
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
    /// The daemon refused a line, and the line had no request id to respond to.
    Error {
        message: String,
        error_code: ErrorCode,
    },
    /// What a terminal connection's program wrote, in Base64. The first of these paints the whole screen.
    TerminalOutput {
        data: String,
    },
    /// Ends a terminal connection, because its program has exited.
    TerminalExited {
        status: u8,
    },
    /// Ends the connection of an agent's web page, which should attach again.
    SessionRestarting,
    /// Another daemon is about to take over. The client should reconnect, and not start a daemon.
    DaemonRestarting,
    /// The daemon was told to stop. The client should wait for the next daemon, and not start one.
    DaemonStopping,
    #[serde(other)]
    Unknown,
}

impl FromDaemon {
    /// Serializes the frame in at most `limit` bytes. A response is treated as in [`Response::fit`].
    pub fn fit(&self, limit: usize) -> Vec<u8> {
        let Self::Response(response) = self else { return crate::json::fit(self, limit) };
        response
            .fit_as(self, limit)
            .unwrap_or_else(|| crate::json::to_vec(&Self::Response(response.too_large())))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Welcome {
    pub protocol_version: u64,
    /// The daemon's revision of the protocol, which says what verbs and params it knows.
    #[serde(default)]
    pub revision: u32,
    pub machine_id: String,
    pub build: String,
    /// The stamp of the daemon's binary. Its date shows which of two builds of one version is older.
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
                // Protocol 1 reports this one refusal as a result, so send it in that form too.
                let result = (code == ErrorCode::QueueFull)
                    .then(|| json!({"ok": false, "disposition": "refused", "reason": message, "reasonCode": code}));
                Self { id, result, error: Some(message), error_code: Some(code) }
            }
        }
    }

    /// If `line` is a successful response, returns its result as raw JSON. Parsing a long listing as a
    /// [`FromDaemon`] would build it twice before it is converted to its own type.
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

    /// Serializes the response in at most `limit` bytes, cutting long strings and nested data if it must. If one of the
    /// result's own lists would lose items, the response becomes a refusal, since a client would take the rest for all.
    pub fn fit(&self, limit: usize) -> Vec<u8> {
        self.fit_as(self, limit).unwrap_or_else(|| crate::json::to_vec(&self.too_large()))
    }

    /// Serializes `frame`, which holds this response. Returns `None` if it cannot fit with the result's lists whole.
    fn fit_as(&self, frame: &impl Serialize, limit: usize) -> Option<Vec<u8>> {
        let fields = self.result.iter().filter_map(Value::as_object).flat_map(|it| it.values());
        let longest_list = fields.filter_map(Value::as_array).map(Vec::len).max().unwrap_or(0);
        Some(crate::json::fit_keeping(frame, limit, longest_list)).filter(|it| it.len() <= limit)
    }

    fn too_large(&self) -> Self {
        let message = "the answer lists too much to be sent; ask for less, as with a smaller limit or a later --since";
        Self::new(self.id.clone(), Err(ErrorCode::TooLarge.because(message)))
    }

    pub fn outcome(self) -> Result<Value, Refusal> {
        match self.error {
            Some(message) => Err(self.error_code.unwrap_or(ErrorCode::Internal).because(message)),
            None => Ok(self.result.unwrap_or_default()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What a client and another machine each read when `result` must fit in 4096 bytes.
    fn received(result: Value) -> [Result<Value, Refusal>; 2] {
        let response = Response::new("1".into(), Ok(result));
        let lines = [response.fit(4096), FromDaemon::Response(response).fit(4096)];
        lines.map(|line| crate::json::parse::<Response>(&line).unwrap().outcome())
    }

    #[test]
    fn an_answer_is_refused_if_one_of_its_own_lists_would_lose_items() {
        for outcome in received(json!({"sessions": vec!["a session"; 1000]})) {
            assert_eq!(outcome.unwrap_err().code, ErrorCode::TooLarge);
        }
    }

    #[test]
    fn long_strings_and_nested_lists_in_an_answer_are_cut() {
        let request = json!({"title": "x".repeat(9000), "input": vec![7; 9000]});
        for outcome in received(json!({"requests": vec![request; 3]})) {
            assert_eq!(outcome.unwrap()["requests"].as_array().unwrap().len(), 3);
        }
    }
}
