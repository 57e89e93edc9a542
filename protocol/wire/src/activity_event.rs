//! Activity events, which `listen` returns: the few things in any session that an outside client may wait
//! for.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::event::StopReason;
use crate::verbs::TurnState;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct ActivityEvent {
    pub event: ActivityKind,
    /// The event's number, counted across all sessions. A `gap` has no number, and names no session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub seq: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<Uuid>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// The event's time in Unix seconds, with a fraction.
    pub at: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub state: Option<TurnState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reply_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub prompt_truncated: bool,
    /// A turn's reply, or what a request is about.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub text_truncated: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub addressed_to: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_reason: Option<StopReason>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub is_error: Option<bool>,
    /// The `errorKind` of the `turn_ended` event, or `max_turns`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_kind: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tool_name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<ActivityReason>,
    /// The cause of a failure, a stop or a hold, in words.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum ActivityKind {
    TurnDone,
    TurnInterrupted,
    /// A tool call or a plan is waiting for approval.
    Permission,
    /// A question waits for its answer.
    Asking,
    SessionOpened,
    SessionClosed,
    SessionParked,
    /// A prompt is held because of a draft or a dialog in Claude's own interface.
    QueueHeld,
    MergeFailed,
    /// The cursor could not be continued, so something may have been missed.
    Gap,
    /// A kind that only a newer daemon knows.
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum ActivityReason {
    Stopped,
    Crashed,
    Reaped,
    /// The machine shut down or restarted. A restart of the daemon alone ends nothing.
    DaemonRestart,
    /// The reason for a `gap`: the cursor is from another home, or from before the activity log was lost.
    DaemonRestarted,
    Overflow,
    UnknownCursor,
    #[serde(other)]
    Other,
}
