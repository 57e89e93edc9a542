//! Following Claude into the worktrees that it makes or enters by itself.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{Claude, owned};
use crate::engine::Signal;

impl Claude {
    /// Tracks Claude's worktree from the `details` of a tool call that succeeded.
    pub(super) fn follow_tool(&mut self, tool: &str, details: &Value, out: &mut Vec<Signal>) {
        match (tool, owned(&details["worktreePath"])) {
            ("EnterWorktree", Some(root)) => {
                self.enter(Some(root.into()), owned(&details["worktreeBranch"]), out)
            }
            ("ExitWorktree", _) => self.enter(None, None, out),
            _ => {}
        }
    }

    /// Tracks Claude's worktree from its shell's folder, which each turn reports first. This detects a
    /// worktree that no tool call in this journal entered, as with `--worktree`, and one that has been
    /// deleted.
    pub(super) fn follow_cwd(&mut self, cwd: &str, out: &mut Vec<Signal>) {
        let cwd = Path::new(cwd);
        if !cwd.is_absolute() || self.worktree.as_ref().is_some_and(|root| cwd.starts_with(root)) {
            return;
        }
        let is_claudes =
            |folder: &&Path| folder.parent().is_some_and(|it| it.ends_with(".claude/worktrees"));
        let root = cwd.ancestors().find(is_claudes).filter(|root| !self.cwd.starts_with(root));
        if root != self.worktree.as_deref() {
            self.enter(root.map(Into::into), None, out);
        }
    }

    fn enter(&mut self, root: Option<PathBuf>, branch: Option<String>, out: &mut Vec<Signal>) {
        self.worktree.clone_from(&root);
        out.push(Signal::EnteredWorktree { root, branch });
    }
}
