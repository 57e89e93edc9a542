//! Where a session's agent works now, which can differ from where the session was opened.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use canopy_journal::worktree::Worktree;
use canopy_wire::event::Severity;
use serde::{Deserialize, Serialize};

use super::{Session, Step};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Location {
    /// A worktree that the agent has entered by itself.
    entered: Option<PathBuf>,
    /// The branch that the session's worktree was last seen on.
    pub branch: Option<String>,
}

impl Session {
    /// The folder that the agent works in. The agent is always launched in the origin's `cwd`.
    pub fn folder(&self) -> &Path {
        self.location.entered.as_deref().unwrap_or(&self.origin.cwd)
    }

    /// The top of the worktree that the agent works in, whether canopy or the agent made it.
    pub fn worktree_root(&self) -> Option<&Path> {
        self.location.entered.as_deref().or(self.own_worktree().map(|it| &*it.path))
    }

    /// The worktree that canopy made for this session, unless the agent has left it for another.
    pub fn own_worktree(&self) -> Option<&Worktree> {
        self.origin.worktree.as_ref().filter(|_| self.location.entered.is_none())
    }

    pub fn worktree_branch(&self) -> Option<&str> {
        self.location.branch.as_deref().or(self.own_worktree().map(|it| &*it.branch))
    }

    /// Records that the agent entered a worktree or, with `None`, returned to the session's own folder.
    pub(super) fn enter_worktree(&mut self, entered: Option<PathBuf>, branch: Option<String>) {
        self.location = Location { entered, branch };
    }

    pub(super) fn move_to(&mut self, cwd: PathBuf, worktree: Option<Worktree>, step: &mut Step) {
        step.notice(Severity::Info, format!("the session has moved to {}", cwd.display()));
        self.engine.moved(&cwd);
        self.location = Location::default();
        let origin = Arc::make_mut(&mut self.origin);
        origin.cwd = cwd;
        origin.worktree = worktree;
    }
}
