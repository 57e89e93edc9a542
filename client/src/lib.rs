//! The client that every Rust caller shares. It finds or starts the daemon, and keeps working
//! across the daemon's restarts.
//!
//! [`Control`] makes requests, and sends one again if its answer is lost and that is safe.
//! [`Follower`] reads a session's events, and resumes from its cursor. [`acp`] uses both to serve
//! an editor.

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
pub use endpoint::{Endpoint, NEUTRAL_VARIABLES, Start};
pub use error::{Diagnosis, Error};
pub use follower::{Follower, SessionUpdate, Since};
pub use login_code::LoginCode;
pub use mirror::Mirror;
pub use pipe::{Piece, Pipe, is_z_frame, unpack};
pub use presence::Presence;
pub use remote::{DialError, Dialled, Remote};
pub use roster::{RosterUpdate, watch_roster};
pub use token::Token;
pub use websocket::{CloseReason, WebSocket};

/// Converts a typed folder on an SSH host to the form that the daemon takes. A relative path starts
/// at the home folder there.
pub fn folder_on_host(typed: &Path) -> PathBuf {
    if typed.starts_with("~") { typed.into() } else { Path::new("~").join(typed) }
}
