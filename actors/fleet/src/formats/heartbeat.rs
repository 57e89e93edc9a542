//! The heartbeats by which a machine says that it is online.

use std::fmt;

use canopy_wire::relay::Name;
use canopy_wire::verbs::{SendMessage, Verb};
use canopy_wire::{ErrorCode, Millis, json};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::Envelope;

/// A machine is offline once it has missed this many heartbeats.
pub const MISSED_HEARTBEATS: u32 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Heartbeat {
    /// Distinguishes two machines that were given the same name.
    pub machine_id: String,
    /// An id that is new for each connection. Calls made before this connection will get no answer.
    pub connection: Uuid,
    pub every_ms: Millis,
    /// The [hash](super::hash) of the machine's latest roster, so that others notice if they missed it.
    pub roster: u64,
    /// The session keys of the jobs that the machine holds. Listing a key renews that job's lease.
    pub runs: Vec<Uuid>,
    pub takes_jobs: bool,
    /// Whether the machine accepts tunnels.
    #[serde(default)]
    pub streams: bool,
    /// The daemon's [revision](canopy_wire::revision) of the protocol.
    #[serde(default)]
    pub revision: u32,
    /// Mail that was never applied. It is reported here because its sender may be offline for longer than a
    /// reply would last.
    pub dropped: Vec<Dropped>,
    /// Set only in the last heartbeat of a daemon that is stopping.
    pub departure: Option<Departure>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Departure {
    Stopped,
    /// The machine was a runner that has finished, and need not be listed any more.
    ForGood,
}

impl Heartbeat {
    /// For how long after this heartbeat its machine counts as online.
    pub fn valid_for(&self) -> Millis {
        self.every_ms.saturating_mul(MISSED_HEARTBEATS.into())
    }
}

/// A prompt or an answer that was mailed and never applied. Every machine can read heartbeats, so
/// this has none of its text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dropped {
    /// The id of the message's envelope.
    pub id: Uuid,
    pub from: Name,
    pub to: Name,
    pub key: Option<Uuid>,
    pub at: Millis,
    is_prompt: bool,
    /// The code of the error that refused the message, or `None` if the message expired.
    refused: Option<String>,
}

impl Dropped {
    pub fn new(envelope: &Envelope, from: Name, to: Name, code: ErrorCode, at: Millis) -> Self {
        let refused = json::to_value(&code).as_str().map(Into::into);
        Self {
            id: envelope.id,
            from,
            to,
            key: envelope.params["key"].as_str().and_then(|key| key.parse().ok()),
            at,
            is_prompt: envelope.verb == SendMessage::NAME,
            refused: refused.filter(|_| at <= envelope.expires_at),
        }
    }
}

impl fmt::Display for Dropped {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let what = if self.is_prompt { "a prompt" } else { "an answer" };
        write!(out, "{what} that was held for {}", self.to)?;
        if let Some(key) = self.key {
            write!(out, ":{:.8}", key.to_string())?;
        }
        match &self.refused {
            Some(code) => write!(out, " was refused ({code})"),
            None => write!(out, " expired before it arrived"),
        }
    }
}
