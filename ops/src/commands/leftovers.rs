//! The part of `canopy prune` for what removed sessions leave behind: worktrees, and the trash.

use std::path::{Path, PathBuf};

use anyhow::Result;
use canopy_client::Control;
use canopy_terminal::render::stored::size;
use canopy_terminal::text::count;
use canopy_wire::verbs::{EmptyTrash, Leftovers, ListLeftovers, RemoveWorktree, UnusedWorktree};

use super::remove::report_remains;
use crate::exit::Exit;
use crate::output;

/// What `--older-than` and `--project` ask for.
pub struct Filter {
    /// The cutoff, in Unix seconds.
    pub latest: Option<u64>,
    pub folder: Option<PathBuf>,
}

impl Filter {
    /// Whether the filter selects something from this `time` that belongs to these `folders`.
    pub fn admits(&self, time: u64, folders: &[&Path]) -> bool {
        self.latest.is_none_or(|latest| time <= latest)
            && self
                .folder
                .as_ref()
                .is_none_or(|it| folders.iter().any(|folder| folder.starts_with(it)))
    }
}

pub async fn list(filter: &Filter, control: &mut Control) -> Result<Leftovers> {
    let mut found =
        output::with_slow_notice("looking at worktrees", control.call(&ListLeftovers {})).await?;
    found.worktrees.retain(|it| filter.admits(it.created_at, &[&it.repository, &it.path]));
    found.trash.retain(|it| filter.admits(it.removed_at, &[&it.repository]));
    Ok(found)
}

pub async fn offer(
    Leftovers { worktrees, trash }: Leftovers,
    yes: bool,
    control: &mut Control,
) -> Result<Exit> {
    for worktree in worktrees {
        offer_worktree(worktree, yes, control).await?;
    }
    if trash.is_empty() {
        return Ok(Exit::DONE);
    }
    for entry in &trash {
        let (path, bytes) = (entry.path.display(), size(entry.bytes));
        output::note(format!(
            "the trash has files from the worktree of {} at {path} ({bytes})",
            entry.branch
        ));
    }
    let all = format!("the files of {}", count(trash.len(), "removed worktree"));
    if !confirm_unless_yes(yes, &format!("Delete {all} for good?"))? {
        output::note("the trash was kept; --yes empties it");
        return Ok(Exit::DONE);
    }
    for entry in trash {
        control.call(&EmptyTrash { path: entry.path }).await?;
    }
    output::note(format!("deleted {all}"));
    Ok(Exit::DONE)
}

async fn offer_worktree(worktree: UnusedWorktree, yes: bool, control: &mut Control) -> Result<()> {
    let UnusedWorktree { path, branch, holds, .. } = worktree;
    let name = format!("the worktree of {branch} at {}", path.display());
    let (is_agreed, how) = match &holds {
        None => (
            confirm_unless_yes(
                yes,
                &format!("No session uses {name}, and it holds no work. Remove it?"),
            )?,
            "no session uses it, and --yes removes it".into(),
        ),
        // A worktree with work in it may be removed only by a person who has read what it holds.
        Some(work) => (
            !yes && confirm_unless_yes(
                false,
                &format!("No session uses {name}, but {work}. Move it to the trash?"),
            )?,
            format!("{work}; `canopy prune` in a terminal offers to move it to the trash"),
        ),
    };
    if is_agreed {
        report_remains(control.call(&RemoveWorktree { path, force: holds.is_some() }).await?);
    } else {
        output::note(format!("kept {name}: {how}"));
    }
    Ok(())
}

fn confirm_unless_yes(yes: bool, question: &str) -> Result<bool> {
    Ok(yes || (output::can_ask() && output::confirm(question)?))
}
