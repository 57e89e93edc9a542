//! Landing a session's work on a branch.

use super::SessionRef;
use crate::changes::MergeStatus;
use crate::environment::Environment;

shapes! {
    /// Begins a merge, which goes on without the client. Repeating the request while it is under way does no harm.
    MergeSession {
        #[serde(flatten)]
        session: SessionRef,
        /// The branch to merge into. The default is the repository's main branch.
        into: Option<String>,
        #[serde(default)]
        squash: bool,
        /// A shell command that must succeed in the worktree, in place of the one in the settings.
        check: Option<String>,
        /// Pushes the branch and opens a pull request, and leaves the target alone.
        #[serde(default)]
        pull_request: bool,
        /// Begins nothing, and only says what would happen.
        #[serde(default)]
        preview: bool,
        env: Option<Environment>,
    }
    MergePlan {
        branch: String,
        into: String,
        /// How many commits the branch has that the target lacks.
        commits: usize,
        /// How many tracked files have uncommitted changes.
        changed: usize,
        /// How many of the changed files have been deleted.
        #[serde(default)]
        deleted: usize,
        /// The untracked files that will be committed.
        new_files: Vec<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        check: Option<String>,
        /// What else to know before agreeing, a sentence each.
        remarks: Vec<String>,
    }

    /// Waits until the merge's message differs from `seen`, for at most 60 s.
    WaitMerge {
        #[serde(flatten)]
        session: SessionRef,
        seen: Option<String>,
    }
    MergeProgress {
        #[serde(skip_serializing_if = "Option::is_none")]
        merge: Option<MergeStatus>,
    }

    CancelMerge {
        #[serde(flatten)]
        session: SessionRef,
    }

    /// Queues a prompt that tells the agent which checks of its pull request have failed.
    SendFailedChecks {
        #[serde(flatten)]
        session: SessionRef,
        env: Option<Environment>,
    }
}
