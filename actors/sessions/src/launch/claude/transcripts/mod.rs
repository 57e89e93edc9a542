//! Claude Code's transcripts: finding, reading and copying them.

pub mod backup;
mod folders;
pub mod index;
pub mod live;
mod news;
mod transcript;

use canopy_common::config::Config;
use canopy_common::off_thread;
use canopy_session::fold::Session;

pub use self::folders::Folders;
pub use self::news::UnreadTurns;
pub use self::transcript::Transcript;

pub async fn locate(config: &Config, id: &str) -> Option<Transcript> {
    let (folders, id) = (Folders::of(config), id.parse().ok()?);
    off_thread(move || folders.locate(id)).await
}

/// Whether the session's conversation is one of Claude's, on this machine.
pub fn covers(session: &Session) -> bool {
    session.origin().protocol.runs_claude() && session.origin().host.is_none()
}
