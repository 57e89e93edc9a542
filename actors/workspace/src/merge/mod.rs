//! The git steps of merging a worktree's branch into a target branch. Each step is safe to repeat.
//!
//! A merge commits the worktree's files and brings its branch up to date (`commit`), and runs the
//! user's check (`check`). It then either advances the target (`land`) or opens a pull request
//! (`pull_request`).

mod check;
mod commit;
mod land;
mod pull_request;

use std::collections::BTreeMap;
use std::fs::File;
use std::path::PathBuf;
use std::time::Duration;

use canopy_wire::stamp::Stamp;
use canopy_wire::{ErrorCode, Refusal};

use crate::Place;
use crate::exec::Output;
use crate::git::Git;

/// The time limit for git commands that commit, merge or push. It is long because a hook may run a
/// whole test suite, and signing may wait for the user to touch a hardware key.
const GIT_TIMEOUT: Duration = Duration::from_mins(30);

/// The untracked files that a check has written, which are left out of commits. A file whose stamp
/// has changed since then counts as someone's work.
pub type CheckOutputs = BTreeMap<String, Stamp>;

/// A worktree whose `branch` is to be merged into the target branch, `into`.
pub struct Source<'a> {
    place: &'a Place,
    git: Git<'a>,
    trusted: bool,
    pub branch: String,
    pub into: String,
    /// The repository's merge lock. Each program inherits it, so that the next daemon waits for any
    /// program that this daemon left running.
    pub lock: Option<&'a File>,
}

/// Why the branch cannot be merged as it is. The agent may be able to fix this.
pub enum Obstacle {
    /// These files have unresolved conflicts.
    Conflict(Vec<String>),
    /// One of the repository's hooks refused a commit, with this output.
    Hook(String),
    /// The check failed, with this output.
    Check(String),
}

pub fn cannot_merge(why: impl Into<String>) -> Refusal {
    ErrorCode::CannotMerge.because(why.into())
}

impl<'a> Source<'a> {
    /// Opens the worktree whose root is `place`. The target `into` defaults to the repository's
    /// main branch.
    pub async fn open(
        place: &'a Place,
        trusted: bool,
        into: Option<&str>,
    ) -> Result<Self, Refusal> {
        let git = Git::for_content(place, trusted).await?;
        let short = |name: String| name.strip_prefix("refs/heads/").map(String::from);
        let branch = git
            .ask(&["symbolic-ref", "--quiet", "HEAD"])
            .await?
            .and_then(short)
            .ok_or_else(|| {
                cannot_merge(format!(
                    "{} is on no branch, as during a rebase; finish that, or switch to a branch",
                    place.folder.display()
                ))
            })?;
        let into = match into {
            Some(name) => name.into(),
            None => git.main_branch().await?.local.and_then(short).ok_or_else(|| {
                cannot_merge(
                    "the repository has no local main branch; name the branch to merge into",
                )
            })?,
        };
        if into == branch {
            return Err(cannot_merge(format!(
                "the session works on {into} itself; name another branch to merge into"
            )));
        }
        let source = Self { place, git, trusted, branch, into, lock: None };
        source.target().await.map(|_| source)
    }

    /// The repository's own folder, which all its worktrees share.
    pub async fn repository(&self) -> Result<PathBuf, Refusal> {
        self.git.common_folder().await
    }

    /// The target's latest commit.
    pub async fn target(&self) -> Result<String, Refusal> {
        let found = self
            .git
            .ask(&["show-ref", "--verify", "--hash", &format!("refs/heads/{}", self.into)])
            .await?;
        found.ok_or_else(|| {
            cannot_merge(format!(
                "there is no local branch {:?}; `git branch` lists them",
                self.into
            ))
        })
    }

    pub async fn head(&self) -> Result<String, Refusal> {
        Ok(self.git.run(&["rev-parse", "HEAD"]).await?.line())
    }

    /// Lists the subjects of the commits in `range` as Markdown, the oldest first.
    async fn commit_subjects(&self, range: &str) -> Result<String, Refusal> {
        let log = [
            "log",
            "--no-show-signature",
            "--no-merges",
            "--reverse",
            "--format=- %s",
            "-100",
            range,
        ];
        Ok(self.git.run(&log).await?.line())
    }

    /// Runs a git command in the worktree. The command holds the merge lock, and finishes even if
    /// the merge is cancelled.
    async fn run_locked(&self, args: &[&str]) -> Result<Output, Refusal> {
        self.run_locked_with(&self.git, args).await
    }

    async fn run_locked_with(&self, git: &Git<'_>, args: &[&str]) -> Result<Output, Refusal> {
        // Turn off git's automatic maintenance, which would keep running in the background and hold
        // the lock.
        let mut exec =
            git.exec(&[&["-c", "gc.auto=0", "-c", "maintenance.auto=false"], args].concat());
        exec.lock = self.shared_lock();
        exec.time_limit = GIT_TIMEOUT;
        exec.must_finish = true;
        exec.run().await
    }

    fn shared_lock(&self) -> Option<File> {
        self.lock?.try_clone().ok()
    }
}
