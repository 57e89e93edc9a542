//! Conversations that were, or are, outside canopy.

use std::path::PathBuf;

use uuid::Uuid;

use super::SessionRef;
use crate::event::Activity;

shapes! {
    /// The last turns as text. `sessionId` may be that of any transcript.
    ReadHistory {
        #[serde(flatten)]
        session: SessionRef,
        /// 10 by default, and at most 50.
        limit: Option<usize>,
    }
    PastTurns {
        #[serde(skip_serializing_if = "Option::is_none")]
        key: Option<Uuid>,
        session_id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        state: Option<Activity>,
        /// The oldest first.
        turns: Vec<PastTurn>,
    }
    PastTurn {
        #[serde(skip_serializing_if = "Option::is_none")]
        prompt: Option<String>,
        /// What `fork_session` takes as `beforeReplyId`.
        #[serde(skip_serializing_if = "Option::is_none")]
        reply_id: Option<String>,
        reply: String,
        /// When it began, in ISO 8601.
        at: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        addressed_to: Option<String>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        text_truncated: bool,
    }

    /// Has the transcripts in one more of Claude's config folders listed from now on.
    AddConfigDir {
        path: PathBuf,
    }

    /// A line of the answer to `list_recents`.
    Recent {
        id: String,
        title: String,
        project: String,
        /// Unix seconds.
        timestamp: u64,
    }

    /// Where sessions have run, the latest first.
    ListFolders {
        /// 20 by default.
        limit: Option<usize>,
    }

    Folders {
        folders: Vec<PathBuf>,
    }
}
