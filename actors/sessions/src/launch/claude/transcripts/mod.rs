//! Claude Code's transcripts: finding, reading and copying them.

pub mod backup;
mod folders;
pub mod index;
pub mod live;
mod transcript;
mod unread;

use canopy_common::config::Config;
use canopy_common::off_thread;
use canopy_session::fold::Session;
use uuid::Uuid;

pub use self::folders::Folders;
pub use self::transcript::Transcript;
pub use self::unread::UnreadTurns;

pub async fn locate(config: &Config, id: &str) -> Option<Transcript> {
    let folders = Folders::of(config);
    let id = id.parse().ok()?;
    off_thread(move || folders.locate(id)).await
}

/// Whether the session's conversation is one of Claude's, on this machine.
pub fn covers(session: &Session) -> bool {
    session.origin().protocol.runs_claude() && session.origin().host.is_none()
}

/// How many leading characters of its id a conversation keeps when an undo rewinds it. Only the
/// UUID's last group changes.
const STEM_LENGTH: usize = 24;

/// Returns a new id for a rewound copy of the conversation `id`. All versions of a conversation
/// have the same [`stem`].
pub fn new_version_id(id: Uuid) -> Uuid {
    const LAST_GROUP: u128 = (1 << 48) - 1;
    Uuid::from_u128(id.as_u128() & !LAST_GROUP | Uuid::new_v4().as_u128() & LAST_GROUP)
}

/// Returns the part of a conversation's id that all of its rewound versions share.
pub fn stem(conversation: &str) -> &str {
    conversation.get(..STEM_LENGTH).unwrap_or(conversation)
}
