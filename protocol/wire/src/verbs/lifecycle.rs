//! Stopping, restarting, renaming and deleting sessions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use uuid::Uuid;

use super::{SessionRef, Yes};
use crate::environment::Environment;

shapes! {
    /// Answered once the agent has exited.
    StopSession {
        #[serde(flatten)]
        session: SessionRef,
    }

    /// Answered once a new agent has been launched.
    RestartSession {
        #[serde(flatten)]
        session: SessionRef,
        /// Used if the session's own environment is no longer in memory.
        env: Option<Environment>,
        /// Use `env` in any case, although it may pick another account.
        #[serde(default)]
        replace_env: bool,
    }

    RenameSession {
        #[serde(flatten)]
        session: SessionRef,
        #[serde(default)]
        title: String,
    }

    /// Stops a session and deletes what canopy stored for it.
    RemoveSession {
        #[serde(flatten)]
        session: SessionRef,
        /// Refuse with `busy` if the session has work under way or prompts waiting.
        #[serde(default)]
        unless_busy: bool,
    }
    Removed {
        ok: Yes,
        #[serde(skip_serializing_if = "Option::is_none")]
        worktree: Option<WorktreeFate>,
        /// What may be left of it on its SSH host.
        #[serde(skip_serializing_if = "Option::is_none")]
        warning: Option<String>,
    }
    WorktreeFate {
        path: PathBuf,
        branch: String,
        /// Why it was kept; absent if it was removed.
        #[serde(skip_serializing_if = "Option::is_none")]
        kept: Option<String>,
        /// Where the files that only this worktree had are now, if there were any.
        #[serde(skip_serializing_if = "Option::is_none")]
        trash: Option<PathBuf>,
    }

    StoredSizes {
        keys: Vec<Uuid>,
    }
    Sizes {
        /// By key, of all that canopy stores for the session.
        bytes: BTreeMap<Uuid, u64>,
    }

    /// Deletes a stopped session. Refused with `busy` if it has been woken since it was listed.
    PruneSession {
        key: Uuid,
        /// From its row in that listing.
        last_active_ms: u64,
    }

    /// What removed sessions have left behind.
    ListLeftovers {}

    Leftovers {
        worktrees: Vec<UnusedWorktree>,
        trash: Vec<TrashEntry>,
    }

    /// A worktree that canopy made, and that no session uses.
    UnusedWorktree {
        path: PathBuf,
        repository: PathBuf,
        branch: String,
        /// Unix seconds.
        created_at: u64,
        /// The work that it holds, if any.
        #[serde(skip_serializing_if = "Option::is_none")]
        holds: Option<String>,
    }

    /// The files of one removed worktree.
    TrashEntry {
        path: PathBuf,
        repository: PathBuf,
        branch: String,
        /// Unix seconds.
        removed_at: u64,
        bytes: u64,
    }

    /// Removes a worktree that canopy made, unless a session uses it.
    RemoveWorktree {
        path: PathBuf,
        /// Remove it even if it holds work. Its files then go to the trash, and its branch stays.
        #[serde(default)]
        force: bool,
    }

    /// Deletes one entry of the trash for good.
    EmptyTrash {
        path: PathBuf,
    }
}
