//! The steps of each operation. Any of them may have been done already.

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
                    worktree::Record::around(&operations.launcher.config.home, folder).await
            {
                removed.worktree = worktree::remove(
                    &operations.launcher.config.home,
                    operations,
                    &record.worktree.path,
                    false,
                )
                .await?;
            }
            // This comes last, because it needs the room that the other steps have made.
            operations.activity.erase_removed().await?;
        }
        Operation::RemoveWorktree { path, force } => {
            removed.worktree =
                worktree::remove(&operations.launcher.config.home, operations, path, *force)
                    .await?;
        }
    }
    Ok(removed)
}

/// Returns a warning if the agent may live on, on its SSH host.
async fn remove_once_stopped(
    operations: &Operations,
    key: Uuid,
) -> Result<Option<String>, Refusal> {
    let warning = match operations.registry.lease(key).await {
        Ok(lease) => await_end(operations, lease).await?.map(|refusal| refusal.message),
        Err(refusal) if refusal.code == ErrorCode::NoSuchSession => None,
        Err(refusal) => return Err(refusal),
    };
    operations.registry.remove(key).await.map(|()| warning)
}

/// Waits for an agent that was told to stop. Returns why it may live on, if its host could not be told.
pub async fn await_end(operations: &Operations, lease: Lease) -> Result<Option<Refusal>, Refusal> {
    let session = lease.session();
    lease.stopped().await?;
    Ok(launch::remote_agent::end(&operations.launcher, session).await.err())
}
