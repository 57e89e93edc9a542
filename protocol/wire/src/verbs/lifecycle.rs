//! Stopping, restarting, renaming and deleting sessions.

use std::collections::BTreeMap;
use std::path::PathBuf;

use uuid::Uuid;

use super::{SessionRef, Yes};
use crate::environment::Environment;

shapes! {
    /// Stops a session. The response comes once the agent has exited.
    StopSession {
        #[serde(flatten)]
        session: SessionRef,
    }

    /// Restarts a session's agent. The response comes once a new agent has been launched.
    RestartSession {
        #[serde(flatten)]
        session: SessionRef,
        /// The environment to use if the session's own is no longer in memory.
        env: Option<Environment>,
        /// Always use `env`, even though it may select another account.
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
        /// A warning about what may be left of the session on its SSH host.
        #[serde(skip_serializing_if = "Option::is_none")]
        warning: Option<String>,
    }
    WorktreeFate {
        path: PathBuf,
        branch: String,
        /// Why the worktree was kept; absent if it was removed.
        #[serde(skip_serializing_if = "Option::is_none")]
        kept: Option<String>,
        /// Where the files that only this worktree had were moved, if there were any.
        #[serde(skip_serializing_if = "Option::is_none")]
        trash: Option<PathBuf>,
    }

    StoredSizes {
        keys: Vec<Uuid>,
    }
    Sizes {
        /// The size of everything that canopy stores for each session, by key.
        bytes: BTreeMap<Uuid, u64>,
    }

    /// Deletes a stopped session. Refused with `busy` if it has been woken since it was listed.
    PruneSession {
        key: Uuid,
        /// The `lastActiveMs` of the session's row when it was listed.
        last_active_ms: u64,
    }

    /// Lists what removed sessions have left behind.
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
        /// When the worktree was created, in Unix seconds.
        created_at: u64,
        /// A description of the work that the worktree holds, if any.
        #[serde(skip_serializing_if = "Option::is_none")]
        holds: Option<String>,
    }

    /// The files of one removed worktree.
    TrashEntry {
        path: PathBuf,
        repository: PathBuf,
        branch: String,
        /// When the worktree was removed, in Unix seconds.
        removed_at: u64,
        bytes: u64,
    }

    /// Removes a worktree that canopy made, unless a session uses it.
    RemoveWorktree {
        path: PathBuf,
        /// Remove the worktree even if it holds work. Its files then go to the trash, and its branch stays.
        #[serde(default)]
        force: bool,
    }

    /// Deletes one entry of the trash for good.
    EmptyTrash {
        path: PathBuf,
    }
}
