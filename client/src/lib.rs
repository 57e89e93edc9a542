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
mod error;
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

use std::path::{Path, PathBuf};

pub use binary::{build_of, invoked_path, mismatch};
pub use control::Control;
pub use endpoint::{Endpoint, Start};
pub use error::{Diagnosis, Error};
pub use follower::{Follower, SessionUpdate, Since};
pub use login_code::LoginCode;
pub use mirror::Mirror;
pub use pipe::{Piece, Pipe, unpack};
pub use presence::Presence;
pub use remote::{DialError, Remote};
pub use roster::{RosterUpdate, watch_roster};
pub use token::Token;
pub use websocket::{Dismissal, WebSocket};

/// A folder on an SSH host as the daemon takes it. A relative one starts at the home folder there.
pub fn folder_on_host(typed: &Path) -> PathBuf {
    if typed.starts_with("~") { typed.into() } else { Path::new("~").join(typed) }
}
