//! A session's status and history.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{SessionRef, Yes};
use crate::event::{Ending, StopReason};
use crate::{QueuedPrompt, Seq};

shapes! {
    /// Asks for the status of the prompt `replyId`, or of the latest prompt if none is given.
    SessionStatus {
        #[serde(flatten)]
        session: SessionRef,
        reply_id: Option<String>,
    }
    Status {
        ok: Yes,
        state: TurnState,
        turn_done: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        reply_id: Option<String>,
        queue: Vec<QueuedPrompt>,
        queue_paused: bool,
        #[serde(skip_serializing_if = "Option::is_none")]
        queue_held: Option<crate::QueueHold>,
        parked: bool,
        /// The prompt was taken back before it ran.
        withdrawn: bool,
        /// How the session's last turn ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        last_stop_reason: Option<StopReason>,
        /// Why the session is parked, restarting or stopped.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    }

    LatestReply {
        #[serde(flatten)]
        session: SessionRef,
        reply_id: Option<String>,
    }
    /// Answered when the turn is done, the prompt is withdrawn or the session is parked, or after 60 s.
    WaitTurn {
        #[serde(flatten)]
        session: SessionRef,
        reply_id: Option<String>,
    }
    Reply {
        #[serde(flatten)]
        status: Status,
        text: String,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        text_truncated: bool,
        #[serde(flatten)]
        ending: Option<Ending>,
    }

    /// Answered when `state` is no longer `working`, or after 60 s.
    WaitIdle {
        #[serde(flatten)]
        session: SessionRef,
    }

    /// Reads the last `turns` turns (10 by default) among the events before the cursor `before`.
    ReadEvents {
        #[serde(flatten)]
        session: SessionRef,
        before: Option<Seq>,
        turns: Option<usize>,
    }
    Events {
        #[cfg_attr(test, ts(as = "Vec<crate::event::Event>"))]
        events: Vec<Value>,
        /// Pass this as `before` to get the page before this one.
        before: Seq,
        /// There are older events.
        more: bool,
    }

    /// Reads a piece of the journal record behind an event that was truncated.
    ReadRecord {
        #[serde(flatten)]
        session: SessionRef,
        seq: Seq,
        #[serde(default)]
        offset: usize,
    }
    RecordPiece {
        data: String,
        /// Bytes in the whole record.
        size: usize,
        /// The offset of the next piece; absent after the last.
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<usize>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum TurnState {
    #[default]
    Idle,
    /// A turn runs, or a prompt is about to.
    Working,
    Permission,
    Asking,
}
