//! The client that every Rust caller shares: it finds or starts the daemon, and rides through its
//! restarts.
//!
//! [`Control`] makes requests, and sends one again if its answer is lost and that is safe.
//! [`Follower`] reads a
//! session's events, and resumes from its cursor. [`acp`] puts the two behind an editor.

pub mod acp;
mod binary;
mod control;
mod endpoint;
mod follower;
mod link;
mod login_code;
mod mirror;
mod pipe;
mod presence;
mod remote;
mod roster;
pub mod service;
mod token;
mod websocket;

use std::io;
use std::path::{Path, PathBuf};

use canopy_wire::{ErrorCode, Refusal};

pub use binary::{build_of, invoked_path, mismatch};
pub use control::Control;
pub use endpoint::{Endpoint, Start};
pub use follower::{Follower, News, Since};
pub use login_code::LoginCode;
pub use mirror::Mirror;
pub use pipe::{Piece, Pipe, unpack};
pub use presence::Presence;
pub use remote::Remote;
pub use roster::{Bulletin, watch_roster};
pub use token::Token;
pub use websocket::{Dismissal, WebSocket};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("no daemon is running; start one with `canopy daemon start`")]
    NotRunning,
    /// With the daemon's exit status, and what it said.
    #[error("{message}")]
    StartFailed { status: Option<i32>, message: String },
    #[error("cannot reach the daemon at {}: {cause}; {}", socket.display(), next_step(cause))]
    Unreachable { socket: PathBuf, cause: io::Error },
    #[error("cannot reach the daemon at {url}: {cause}")]
    Offline { url: String, cause: String },
    #[error(
        "the daemon's answer makes no sense to this build ({0}); `canopy daemon restart` starts a matching one"
    )]
    Garbled(String),
    #[error(
        "the daemon went away before it answered, so `{verb}` may or may not have been done; see `canopy ls` before you repeat it"
    )]
    Unanswered { verb: &'static str },
}

impl Error {
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused(refusal) => Some(refusal.code),
            _ => None,
        }
    }
}

/// A folder on an SSH host as the daemon takes it. A relative one starts at the home folder there.
pub fn folder_on_host(typed: &Path) -> PathBuf {
    if typed.starts_with("~") { typed.into() } else { Path::new("~").join(typed) }
}

fn next_step(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::PermissionDenied => "only the user who owns it may connect",
        _ => "`canopy daemon logs` may say why",
    }
}
