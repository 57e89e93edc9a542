//! A verb on its way to another machine.

use canopy_wire::Millis;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

/// A request from one machine to another. Its answer is a [`canopy_wire::Response`], which may be split over
/// several messages.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    pub id: Uuid,
    pub verb: String,
    pub params: Value,
    /// When the request expires, by the server's clock. A machine that wakes later must not act on it.
    pub expires_at: Millis,
}

/// How the relay carries a verb.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeliveryMode {
    /// The request waits in the machine's durable queue. `id` names the param that makes a repeated delivery
    /// harmless.
    Mail { id: &'static str },
    /// The request is sent once, and fails if the machine is offline.
    Call,
    /// Like `Call`, but the answer may take a minute.
    Wait,
}

impl DeliveryMode {
    /// How the relay carries `verb` to any machine. `None` for a verb that needs a tunnel, which a machine may refuse.
    pub fn of(verb: &str) -> Option<Self> {
        Some(match verb {
            "send_message" => Self::Mail { id: "replyId" },
            "answer_request" => Self::Mail { id: "answerId" },
            "find_session" | "session_status" | "latest_reply" | "pending_requests" | "cancel"
            | "withdraw_message" | "edit_message" | "steer_message" | "resume_queue"
            | "rename_session" => Self::Call,
            "wait_turn" | "wait_idle" | "session_options" | "set_mode" | "set_model"
            | "set_effort" | "stop_session" | "restart_session" | "remove_session" => Self::Wait,
            _ => return None,
        })
    }
}
