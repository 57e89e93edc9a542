//! Commits a worktree's files, and brings its branch up to date with the target.

use std::collections::HashSet;

use canopy_common::off_thread;
use canopy_wire::Refusal;
use canopy_wire::verbs::MergePlan;

use super::{CheckOutputs, Obstacle, Source, cannot_merge};
use crate::exec::Output;

impl Source<'_> {
    /// Describes what a merge would commit and land, without changing anything.
    pub async fn plan(&self, outputs: &CheckOutputs) -> Result<MergePlan, Refusal> {
        let (left_out, new_files) = self.partition_untracked(outputs).await?;
        let named = left_out[..left_out.len().min(10)].join(", ");
        let remark = format!(
            "Not committed, since a check wrote them or they are repositories themselves: {named}."
        );
        Ok(MergePlan {
            branch: self.branch.clone(),
            into: self.into.clone(),
            commits: self.git.count_commits(&[&format!("{}..HEAD", self.target().await?)]).await?,
            changed: self.uncommitted().await?.len(),
            deleted: self.uncommitted_matching(&["--diff-filter=D"]).await?.len(),
            new_files,
            check: None,
            remarks: Vec::from_iter((!left_out.is_empty()).then_some(remark)),
        })
    }

    pub async fn untracked(&self) -> Result<CheckOutputs, Refusal> {
        let files = self.git.untracked().await?;
        Ok(files.into_iter().map(|(name, found)| (name, found.into())).collect())
    }

    /// Divides the untracked files into those that are left out of the commit, and those that go into it.
    async fn partition_untracked(
        &self,
        outputs: &CheckOutputs,
    ) -> Result<(Vec<String>, Vec<String>), Refusal> {
        let all = self.untracked().await?;
        Ok(all
            .keys()
            .cloned()
            .partition(|name| name.ends_with('/') || outputs.get(name) == all.get(name)))
    }

    /// The tracked files that differ from the last commit.
    pub async fn uncommitted(&self) -> Result<Vec<String>, Refusal> {
        self.uncommitted_matching(&[]).await
    }

    /// Like [`Self::uncommitted`], narrowed by `filters`, which are options of `git diff`.
    async fn uncommitted_matching(&self, filters: &[&str]) -> Result<Vec<String>, Refusal> {
        let options =
            ["--name-only", "-z", "--no-ext-diff", "--no-textconv", "--ignore-submodules=dirty"];
        self.git
            .names(
                &[
                    &["-c", "diff.autoRefreshIndex=true", "diff"],
                    &options[..],
                    filters,
                    &["HEAD", "--"],
                ]
                .concat(),
            )
            .await
    }

    /// Commits all uncommitted work, apart from the check's `outputs`. This also concludes a merge
    /// whose conflicts have been resolved. `marked` lists the files that have had conflict markers,
    /// and any file that has them now is added to it.
    pub async fn commit(
        &self,
        message: &str,
        outputs: &CheckOutputs,
        marked: &mut Vec<String>,
    ) -> Result<Option<Obstacle>, Refusal> {
        let unresolved = self.unresolved(marked).await?;
        if !unresolved.is_empty() {
            return Ok(Some(Obstacle::Conflict(unresolved)));
        }
        let (left_out, _) = self.partition_untracked(outputs).await?;
        self.git.stage_all(&HashSet::from_iter(left_out)).await?;
        let is_merging = self.git.commit("MERGE_HEAD").await?.is_some();
        let is_staged =
            self.git.ask(&["diff-index", "--cached", "--quiet", "HEAD", "--"]).await?.is_none();
        let output = match (is_merging, is_staged) {
            (true, _) => {
                self.run_locked(&[
                    "commit",
                    "--quiet",
                    "--no-edit",
                    "--no-status",
                    "--cleanup=strip",
                ])
                .await?
            }
            (false, true) => self.run_locked(&["commit", "--quiet", "--message", message]).await?,
            (false, false) => return Ok(None),
        };
        self.outcome_of("commit", output)
    }

    /// Returns the files whose conflicts are not resolved yet. A conflict with markers is resolved
    /// once the markers are gone. Any other conflict, such as over a deleted or a binary file, is
    /// resolved only once someone has staged the file, since nothing else shows that a side was
    /// chosen.
    async fn unresolved(&self, marked: &mut Vec<String>) -> Result<Vec<String>, Refusal> {
        let stages = self.git.names(&["ls-files", "-z", "--unmerged"]).await?;
        let mut names = Vec::from_iter(
            stages
                .iter()
                .filter_map(|line| Some(line.split_once('\t')?.1.to_owned()))
                .chain(marked.clone()),
        );
        names.sort();
        names.dedup();
        let (folder, all) = (self.place.folder.clone(), names.clone());
        let has_markers = move |name: &String| {
            let content = std::fs::read(folder.join(name)).unwrap_or_default();
            content.split(|byte| *byte == b'\n').any(|line| line.starts_with(b"<<<<<<< "))
        };
        let with_markers =
            off_thread(move || Vec::from_iter(all.into_iter().filter(has_markers))).await;
        names.retain(|name| with_markers.contains(name) || !marked.contains(name));
        marked.retain(|name| !with_markers.contains(name));
        marked.extend(with_markers);
        Ok(names)
    }

    /// Merges the commit `target` into the branch. A conflict is left in the worktree, to be resolved there.
    pub async fn update(
        &self,
        target: &str,
        marked: &mut Vec<String>,
    ) -> Result<Option<Obstacle>, Refusal> {
        let message = format!("Merge branch '{}' into {}", self.into, self.branch);
        let options = [
            "--quiet",
            "--no-edit",
            "--ff",
            "--commit",
            "--no-squash",
            "--no-autostash",
            "--no-overwrite-ignore",
        ];
        let output = self
            .run_locked(&[&["merge"], &options[..], &["--message", &message, target]].concat())
            .await?;
        if !output.succeeded() {
            marked.clear();
            let unresolved = self.unresolved(marked).await?;
            if !unresolved.is_empty() {
                return Ok(Some(Obstacle::Conflict(unresolved)));
            }
            if self.git.commit("MERGE_HEAD").await?.is_none() {
                return Err(cannot_merge(format!(
                    "git cannot bring the branch up to date: {}",
                    output.stderr
                )));
            }
        }
        self.outcome_of("merge", output)
    }

    fn outcome_of(&self, action: &str, output: Output) -> Result<Option<Obstacle>, Refusal> {
        match output.code {
            Some(0) => Ok(None),
            // Only a hook's refusal is passed to the agent. It cannot fix git's own failures, such
            // as a missing user name or signing key.
            Some(1) if self.trusted && !output.stderr.contains("fatal: ") => {
                Ok(Some(Obstacle::Hook(output.stderr)))
            }
            _ => Err(cannot_merge(format!(
                "git cannot {action} in {}: {}",
                self.place.folder.display(),
                output.stderr
            ))),
        }
    }
}
