//! Runs the user's set-up command for a new worktree, such as `npm ci`.

use canopy_config::settings::Worktrees;

use super::Progress;
use super::record::{Record, WorktreeLock};
use crate::Place;
use crate::command::{self, Configured, Failure};

/// Runs the set-up command that the settings have for this repository, if any. An error is only a
/// warning, because the agent may well fix what went wrong.
pub async fn run(
    settings: &Worktrees,
    record: &Record,
    place: &Place,
    trusted: bool,
    lock: &WorktreeLock,
    progress: &Progress,
) -> Result<(), String> {
    let repository = &record.worktree.repository;
    let Some(Configured { line, needs_trust }) =
        command::find(&settings.setup, place, repository).await
    else {
        return Ok(());
    };
    if needs_trust && !trusted {
        let repository = repository.display();
        return Err(format!(
            "the set-up command did not run, as {repository} is not trusted; run `canopy trust` there"
        ));
    }
    progress.send_replace(format!("setting up: {}", line.program));
    let show_last_line = |text: &str| {
        let last_line = text.rsplit(['\n', '\r']).next().unwrap_or(text);
        progress.send_replace(format!("setting up: {last_line}"));
    };
    let worktree = (repository.as_path(), record.worktree.branch.as_str());
    let outcome =
        command::run(&line, place, worktree, lock.share(), settings.setup_timeout, show_last_line)
            .await;
    outcome.map_err(|Failure { error, output }| {
        let cause = error.unwrap_or_else(|| "it ran past setup_timeout".into());
        format!("the set-up command failed ({cause})\n{output}").trim_end().into()
    })
}
