//! Protocol 1: the lines that clients and daemons exchange. `docs/wire.md` is its manual.

pub mod acp;
mod address;
pub mod changes;
pub mod choices;
pub mod environment;
pub mod event;
pub mod json;
pub mod jsonrpc;
pub mod limits;
pub mod money;
pub mod names;
pub mod prompt;
pub mod relay;
pub mod reply;
pub mod revision;
pub mod stamp;
pub mod stop;

mod activity_event;
mod codec;
mod error;
mod frames;
mod gauges;
mod glance;
mod network;
mod roster;
mod terminal;
#[cfg(test)]
mod typescript;
pub mod verbs;
mod views;

pub use activity_event::{ActivityEvent, ActivityKind, ActivityReason};
pub use address::{Address, MIRROR_PORT, Scheme, is_private};
pub use codec::{Lines, WireError, pack};
pub use error::{ErrorCode, Refusal};
pub use frames::{
    Attach, Call, Compression, FromClient, FromDaemon, Hello, Open, Response, Welcome,
};
pub use gauges::{AccountUsage, ContextLevel, RateLimit, StatusLine, UsageFrame};
pub use network::{allowed_from_network, is_served_by_url};
pub use roster::{Roster, RosterChanges, RowId};
pub use terminal::{AttachTerminal, TerminalSize};
pub use views::{
    Hold, PendingRequest, QueueHold, QueuedPrompt, Row, Snapshot, Today, TreeNode, UpgradeState,
    WaitCause, Waiting,
};

pub const PROTOCOL_VERSION: u64 = 1;

/// The exit status that says "my configuration is wrong; starting me again will not help".
pub const EXIT_BAD_CONFIG: u8 = 78;

/// A position in a session's history. These increase, are not consecutive, and stay below 2^53.
pub type Seq = u64;

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// Converts a time on the wire, which is in Unix seconds, into milliseconds.
pub fn millis_of(seconds: f64) -> Millis {
    (seconds * 1000.0).round() as Millis
}

/// Converts a time into the Unix seconds that the wire uses.
pub fn seconds_of(time: Millis) -> f64 {
    time as f64 / 1000.0
}
