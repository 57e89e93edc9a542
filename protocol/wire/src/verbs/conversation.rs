//! Prompts, the queue, requests, and what a session is set to.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{SessionRef, Yes};
use crate::acp::Content;
use crate::environment::Environment;
use crate::{PendingRequest, QueuedPrompt, Seq};

shapes! {
    SendMessage {
        #[serde(flatten)]
        session: SessionRef,
        #[serde(default)]
        text: String,
        /// Repeating the request with the same id queues no second prompt.
        reply_id: Option<String>,
        #[serde(default)]
        attachments: Vec<Content>,
        /// If there are any, they replace the session's from its next launch on.
        #[serde(default)]
        mcp_servers: Vec<Value>,
        /// Join the running turn, if there is one.
        #[serde(default)]
        steer: bool,
        /// Used if the session's own environment is no longer in memory.
        env: Option<Environment>,
    }
    Sent {
        ok: Yes,
        disposition: Disposition,
        reply_id: String,
        /// A cursor just before this prompt's `queued` event.
        after: Seq,
        /// The session's machine is offline, and the relay keeps the prompt for it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        held: bool,
    }

    WithdrawMessage {
        #[serde(flatten)]
        session: SessionRef,
        reply_id: String,
    }

    /// Replaces the text of a prompt that still waits. It keeps its place and its attachments.
    EditMessage {
        #[serde(flatten)]
        session: SessionRef,
        reply_id: String,
        text: String,
    }

    /// Has a prompt that waits join the running turn. With none, it runs now and lifts a pause.
    SteerMessage {
        #[serde(flatten)]
        session: SessionRef,
        reply_id: String,
    }

    ResumeQueue {
        #[serde(flatten)]
        session: SessionRef,
        env: Option<Environment>,
    }

    /// Ends the running turn and withdraws the queue.
    Cancel {
        #[serde(flatten)]
        session: SessionRef,
        /// Do nothing if this prompt has ended: the turn that runs by then is someone else's.
        reply_id: Option<String>,
    }
    Cancelled {
        ok: Yes,
        withdrawn: Vec<QueuedPrompt>,
    }

    /// Of one session or, naming none, of all.
    PendingRequests {
        #[serde(flatten)]
        session: SessionRef,
        /// Naming none, of other machines' too.
        #[serde(default)]
        machines: bool,
    }
    Requests {
        requests: Vec<PendingRequest>,
    }

    AnswerRequest {
        #[serde(flatten)]
        session: SessionRef,
        request_id: String,
        option_id: String,
        /// Each question, with its answer.
        #[serde(default)]
        answers: BTreeMap<String, String>,
        /// Tells the agent why it was denied.
        message: Option<String>,
        /// Repeating the winning answer with the same id succeeds again.
        answer_id: Option<String>,
    }
    Answered {
        ok: Yes,
        /// The session's machine is offline, and the relay keeps the answer for it.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        held: bool,
    }

    /// Answered once a starting agent has said what it offers, or has failed, or after 60 s.
    SessionOptions {
        #[serde(flatten)]
        session: SessionRef,
    }

    /// What a `status` frame would say, without attaching, which marks a session as read.
    ReadStatus {
        #[serde(flatten)]
        session: SessionRef,
    }

    SetMode {
        #[serde(flatten)]
        session: SessionRef,
        permission_mode: String,
    }
    SetModel {
        #[serde(flatten)]
        session: SessionRef,
        model: String,
    }
    SetEffort {
        #[serde(flatten)]
        session: SessionRef,
        effort: String,
    }

    /// The recap comes as an event, and a failure as a notice. It wakes a stopped session.
    RequestRecap {
        #[serde(flatten)]
        session: SessionRef,
        /// Answer only once the recap has come or failed, or after 60 s.
        #[serde(default)]
        wait: bool,
        env: Option<Environment>,
    }
    RecapRequested {
        requested: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        /// With `wait`, or if the last recap still holds.
        #[serde(skip_serializing_if = "Option::is_none")]
        text: Option<String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Disposition {
    /// Nothing is ahead of the prompt.
    #[default]
    Injected,
    Queued,
}
