//! The steps of each operation. An earlier, interrupted run may already have done any of them.

use canopy_shim::crash;
use canopy_wire::verbs::Removed;
use canopy_wire::{ErrorCode, Refusal};
use canopy_workspace::worktree;
use uuid::Uuid;

use super::Operation;
use crate::registry::Lease;
use crate::{Operations, launch};

pub(super) async fn run(
    operations: &Operations,
    operation: &Operation,
) -> Result<Removed, Refusal> {
    let mut removed = Removed::default();
    match operation {
        Operation::RemoveSession { key, folder, last_active_ms } => {
            match last_active_ms {
                Some(last_active) => operations.registry.prune(*key, *last_active).await?,
                None => removed.warning = remove_once_stopped(operations, *key).await?,
            }
            crash::point("remove.deleted");
            if let Some(folder) = folder
                && let Some(record) =
                    worktree::Record::around(&operations.planner.config.home, folder).await
            {
                removed.worktree = worktree::remove(
                    &operations.planner.config.home,
                    operations,
                    &record.worktree.path,
                    false,
                )
                .await?;
            }
            // Rewrite the activity log last, because that needs the disk space that the other steps have
            // freed.
            operations.activity.erase_removed().await?;
        }
        Operation::RemoveWorktree { path, force } => {
            removed.worktree =
                worktree::remove(&operations.planner.config.home, operations, path, *force).await?;
        }
    }
    Ok(removed)
}

/// Removes the session once its agent has ended. Returns a warning if the agent may still be running on its
/// SSH host.
async fn remove_once_stopped(
    operations: &Operations,
    key: Uuid,
) -> Result<Option<String>, Refusal> {
    crate::shell::close(&operations.planner.config.home, key).await;
    let warning = match operations.registry.lease(key).await {
        Ok(lease) => await_end(operations, lease).await?.map(|refusal| refusal.message),
        Err(refusal) if refusal.code == ErrorCode::NoSuchSession => None,
        Err(refusal) => return Err(refusal),
    };
    operations.registry.remove(key).await.map(|()| warning)
}

/// Waits for an agent that was told to stop. If its SSH host could not be told, returns an error that says
/// why the agent may still be running.
pub async fn await_end(operations: &Operations, lease: Lease) -> Result<Option<Refusal>, Refusal> {
    let session = lease.session();
    lease.stopped().await?;
    Ok(launch::remote_agent::end(&operations.planner, session).await.err())
}
