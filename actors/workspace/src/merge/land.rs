//! Creates the commit that a merge adds to its target, and advances the target to that commit.

use std::path::Path;

use canopy_common::{off_thread, storage_refusal};
use canopy_wire::Refusal;

use super::{Source, cannot_merge};
use crate::git::Git;
use crate::{Place, head};

impl Source<'_> {
    /// Whether the branch's last commit has exactly the same files as the commit `target`.
    pub async fn adds_nothing_to(&self, target: &str) -> Result<bool, Refusal> {
        Ok(self.git.ask(&["diff-tree", "--quiet", "-r", target, "HEAD"]).await?.is_some())
    }

    /// Returns the commit to advance the target to. Its first parent is `target` and its files are
    /// those of `checked`, so that every commit in the target's first-parent history has passed the
    /// check. Unless `squash` is set, `checked` is its second parent. A branch of a single commit
    /// is used as it is.
    pub async fn candidate(
        &self,
        target: &str,
        checked: &str,
        squash: bool,
        title: &str,
    ) -> Result<String, Refusal> {
        let range = format!("{target}..{checked}");
        if self.git.count_commits(&[&range]).await? == 1 {
            return Ok(checked.into());
        }
        let message = if squash {
            let subjects = self.commit_subjects(&range).await?;
            format!("{title}\n\n{subjects}")
        } else {
            format!("Merge branch '{}'\n\n{title}", self.branch)
        };
        let message = self.with_message_hook(message).await?;
        let tree = format!("{checked}^{{tree}}");
        let mut args = vec!["commit-tree", &tree, "-m", &message, "-p", target];
        if !squash {
            args.extend(["-p", checked]);
        }
        // Unlike `git commit`, `git commit-tree` ignores `commit.gpgSign`, so apply that setting
        // here.
        if self.git.ask(&["config", "--type=bool", "commit.gpgSign"]).await?.as_deref()
            == Some("true")
        {
            args.push("--gpg-sign");
        }
        let output = self.run_locked(&args).await?;
        if output.succeeded() {
            Ok(output.line())
        } else {
            Err(cannot_merge(format!("git cannot commit: {}", output.stderr)))
        }
    }

    /// Returns a commit message as the repository's `commit-msg` hook leaves it. `git commit-tree`
    /// runs no hook by itself.
    async fn with_message_hook(&self, message: String) -> Result<String, Refusal> {
        let hook = self.git.run(&["rev-parse", "--git-path", "hooks/commit-msg"]).await?.line();
        if !self.trusted || !self.place.folder.join(hook).is_file() {
            return Ok(message);
        }
        let file = head::git_dir(&self.place.folder).join("COMMIT_EDITMSG");
        tokio::fs::write(&file, message + "\n").await.map_err(storage_refusal)?;
        let output = self
            .run_locked(&[
                "hook",
                "run",
                "--ignore-missing",
                "commit-msg",
                "--",
                &file.to_string_lossy(),
            ])
            .await?;
        if !output.succeeded() {
            return Err(cannot_merge(format!(
                "the commit-msg hook refuses the message, which is made from the session's title; rename the session, and merge again. It said: {}",
                output.stderr
            )));
        }
        tokio::fs::read_to_string(file).await.map_err(storage_refusal)
    }

    /// Fails if some checkout is rebasing or bisecting the target. git does not count the branch as
    /// checked out during those, and aborting the rebase would reset the branch and so lose the
    /// merge.
    async fn check_target_is_free(&self) -> Result<(), Refusal> {
        let common = self.repository().await?;
        let into = self.into.clone();
        let is_in_use = off_thread(move || {
            let linked = common.join("worktrees").read_dir().into_iter().flatten().flatten();
            linked.map(|it| it.path()).chain([common]).any(|folder| {
                let files = ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"];
                let mut names =
                    files.iter().filter_map(|file| std::fs::read_to_string(folder.join(file)).ok());
                names.any(|name| name.trim_end().trim_start_matches("refs/heads/") == into)
            })
        });
        if is_in_use.await {
            return Err(cannot_merge(format!(
                "{} is being rebased or bisected; finish that, and merge again",
                self.into
            )));
        }
        Ok(())
    }

    pub async fn has_landed(&self, commit: &str) -> Result<bool, Refusal> {
        Ok(self
            .git
            .ask(&["merge-base", "--is-ancestor", commit, &self.target().await?])
            .await?
            .is_some())
    }

    /// Advances the target from the commit `from` to `to`. Returns false if the target has moved meanwhile.
    pub async fn land(&self, from: &str, to: &str) -> Result<bool, Refusal> {
        self.check_target_is_free().await?;
        let name = format!("refs/heads/{}", self.into);
        let listed =
            self.git.run(&["for-each-ref", "--format=%(worktreepath)", &name]).await?.line();
        let checkout = Place { folder: listed.into(), ..self.place.clone() };
        if self.target().await? != from {
            return Ok(false);
        }
        let is_checked_out = checkout.folder != Path::new("");
        let output = if is_checked_out {
            if !checkout.folder.is_dir() {
                return Err(cannot_merge(format!(
                    "{} is checked out in {}, which is missing; bring that back, or run `git worktree prune`",
                    self.into,
                    checkout.folder.display()
                )));
            }
            // The target is checked out, so fast-forward it in that checkout. git keeps any
            // uncommitted work there, and refuses if it cannot.
            let git = Git::for_content(&checkout, self.trusted).await?;
            self.run_locked_with(
                &git,
                &[
                    "merge",
                    "--quiet",
                    "--ff-only",
                    "--no-squash",
                    "--no-autostash",
                    "--no-overwrite-ignore",
                    to,
                ],
            )
            .await?
        } else {
            self.run_locked(&[
                "update-ref",
                "-m",
                &format!("merge {}", self.branch),
                &name,
                to,
                from,
            ])
            .await?
        };
        match self.target().await? {
            _ if self.has_landed(to).await? => Ok(true),
            now if now != from => Ok(false),
            _ if !is_checked_out => Err(cannot_merge(format!(
                "{} could not be changed; fix the cause, and merge again. git said: {}",
                self.into, output.stderr
            ))),
            _ => Err(cannot_merge(format!(
                "{} was not changed, so as to keep what is in {}; deal with that, and merge again. git said: {}",
                self.into,
                checkout.folder.display(),
                output.stderr
            ))),
        }
    }
}
