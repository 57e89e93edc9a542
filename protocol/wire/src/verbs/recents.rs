//! Conversations that were, or are, outside canopy.

use std::path::PathBuf;

use uuid::Uuid;

use super::SessionRef;
use crate::event::Activity;

shapes! {
    /// Reads a conversation's last turns as text. `sessionId` may be the id of any transcript.
    ReadHistory {
        #[serde(flatten)]
        session: SessionRef,
        /// How many turns to read; 10 by default, and at most 50.
        limit: Option<usize>,
    }
    PastTurns {
        #[serde(skip_serializing_if = "Option::is_none")]
        key: Option<Uuid>,
        session_id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        state: Option<Activity>,
        /// The turns, with the oldest first.
        turns: Vec<PastTurn>,
    }
    PastTurn {
        #[serde(skip_serializing_if = "Option::is_none")]
        prompt: Option<String>,
        /// What `fork_session` takes as `beforeReplyId`.
        #[serde(skip_serializing_if = "Option::is_none")]
        reply_id: Option<String>,
        reply: String,
        /// When the turn began, in ISO 8601 format.
        at: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        addressed_to: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        text_truncated: bool,
    }

    /// Adds one of Claude's config folders to those whose transcripts are listed.
    AddConfigDir {
        path: PathBuf,
    }

    /// A line of the answer to `list_recents`.
    Recent {
        id: String,
        title: String,
        project: String,
        /// The conversation's time, in Unix seconds.
        timestamp: u64,
    }

    /// Lists the folders in which sessions have run, with the latest first.
    ListFolders {
        /// The most folders to list; 20 by default.
        limit: Option<usize>,
    }

    Folders {
        folders: Vec<PathBuf>,
    }
}
