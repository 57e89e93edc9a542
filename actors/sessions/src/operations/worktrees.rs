//! Creates a git worktree for a session, and makes sure that a partly created worktree is removed again.

use std::path::PathBuf;

use canopy_wire::verbs::UnusedWorktree;
use canopy_wire::{ErrorCode, Refusal, Row};
use canopy_workspace::Place;
use canopy_workspace::worktree::{self, Progress, RemovalContext, Site, WorktreeRequest};

use super::{Operation, Operations, Recorded};
use crate::launch;

/// A worktree that is ready for its session. Call [`Self::keep`] once the session exists. Otherwise a newly
/// created worktree is removed again.
pub struct Prepared<'a> {
    /// The folder in the worktree that the session is to work in.
    pub cwd: PathBuf,
    _site: Site,
    undo: Option<Recorded<'a>>,
}

impl Prepared<'_> {
    pub async fn keep(self) {
        if let Some(undo) = self.undo {
            undo.cancel().await;
        }
    }
}

impl Operations {
    /// Creates the branch's worktree, completes a partly created one, or reuses one that is ready.
    pub async fn prepare_worktree(
        &self,
        wanted: WorktreeRequest,
        progress: Progress,
    ) -> Result<Prepared<'_>, Refusal> {
        Box::pin(self.try_prepare_worktree(wanted, progress)).await.map_err(|refusal| {
            let is_general = refusal.code == ErrorCode::ProgramFailed;
            let code = if is_general { ErrorCode::WorktreeFailed } else { refusal.code };
            code.because(format!("worktree failed: {refusal}"))
        })
    }

    async fn try_prepare_worktree(
        &self,
        wanted: WorktreeRequest,
        progress: Progress,
    ) -> Result<Prepared<'_>, Refusal> {
        let config = &self.planner.config;
        let trusted = self.is_trusted(&wanted.from).await;
        let site = Site::claim(config, wanted, &progress).await?;
        let mut undo = None;
        if !site.is_ready() {
            let removal = Operation::RemoveWorktree { path: site.path().into(), force: false };
            let removal = removal.record(self).await?;
            if let Err(refusal) = site.build(config, trusted, progress).await {
                drop(site);
                // Ignore an error, because the operations actor retries a removal that fails for a
                // temporary reason.
                let _ = removal.run().await;
                return Err(refusal);
            }
            undo = Some(removal);
        }
        Ok(Prepared { cwd: site.working_folder().await, _site: site, undo })
    }

    /// The worktrees that canopy made and that no session uses.
    pub async fn unused_worktrees(&self) -> Result<Vec<UnusedWorktree>, Refusal> {
        worktree::unused(&self.planner.config.home, self).await
    }
}

impl RemovalContext for Operations {
    async fn rows(&self) -> Result<Vec<Row>, Refusal> {
        self.registry.all_rows().await
    }

    async fn is_trusted(&self, place: &Place) -> bool {
        launch::is_trusted(&self.planner, place).await
    }
}
