//! Finds and runs the user's check, the command that must succeed before a branch is merged.

use std::path::Path;
use std::time::Duration;

use canopy_config::settings::{CommandLine, Worktrees};
use canopy_wire::Refusal;

use super::{Obstacle, Source, cannot_merge};
use crate::command::{self, Failure};

impl Source<'_> {
    /// Returns the program and arguments of the check that the settings have for the main checkout
    /// `repository`. The list is empty if there is no check.
    pub async fn configured_check(
        &self,
        settings: &Worktrees,
        repository: &Path,
    ) -> Result<Vec<String>, Refusal> {
        match command::find(&settings.check, self.place, repository).await {
            Some(found) if found.needs_trust && !self.trusted => Err(cannot_merge(format!(
                "the check in config.toml cannot run, as {} is not trusted; run `canopy trust` there",
                repository.display()
            ))),
            Some(found) => Ok([vec![found.line.program], found.line.args].concat()),
            None => Ok(Vec::new()),
        }
    }

    /// Runs the check whose program and arguments are `words`. Returns `None` if it passes.
    pub async fn check(
        &self,
        words: &[String],
        repository: &Path,
        time_limit: Duration,
    ) -> Option<Obstacle> {
        let (program, args) = words.split_first()?;
        let line = CommandLine { program: program.clone(), args: args.into() };
        let worktree = (repository, self.branch.as_str());
        let outcome =
            command::run(&line, self.place, worktree, self.shared_lock(), time_limit, |_| ()).await;
        let Failure { error, output } = outcome.err()?;
        let cause =
            error.unwrap_or_else(|| format!("it was stopped after {} s", time_limit.as_secs()));
        Some(Obstacle::Check(format!("{output}\n({cause})").trim().into()))
    }
}
