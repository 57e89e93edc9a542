//! The steps of each operation. Any of them may have been done already.

use canopy_shim::crash;
use canopy_wire::verbs::Removed;
use canopy_wire::{ErrorCode, Refusal};
use uuid::Uuid;

use super::Operation;
use crate::daemon::Daemon;
use crate::places::{ssh, worktree};
use crate::registry::Lease;

pub(super) async fn run(daemon: &Daemon, operation: &Operation) -> Result<Removed, Refusal> {
    let mut removed = Removed::default();
    match operation {
        Operation::RemoveSession { key, folder, last_active_ms } => {
            match last_active_ms {
                Some(last_active) => daemon.registry.prune(*key, *last_active).await?,
                None => removed.warning = remove_once_stopped(daemon, *key).await?,
            }
            crash::point("remove.deleted");
            if let Some(folder) = folder
                && let Some(record) = worktree::Record::around(&daemon.home, folder).await
            {
                removed.worktree = worktree::remove(daemon, &record.worktree.path, false).await?;
            }
            // This comes last, because it needs the room that the other steps have made.
            daemon.registry.chronicle.erase_removed().await?;
        }
        Operation::RemoveWorktree { path, force } => {
            removed.worktree = worktree::remove(daemon, path, *force).await?;
        }
    }
    Ok(removed)
}

/// Returns a warning if the agent may live on, on its SSH host.
async fn remove_once_stopped(daemon: &Daemon, key: Uuid) -> Result<Option<String>, Refusal> {
    let warning = match daemon.registry.lease(key).await {
        Ok(lease) => await_end(daemon, lease).await?.map(|refusal| refusal.message),
        Err(refusal) if refusal.code == ErrorCode::NoSuchSession => None,
        Err(refusal) => return Err(refusal),
    };
    daemon.registry.remove(key).await.map(|()| warning)
}

/// Waits for an agent that was told to stop. Returns why it may live on, if its host could not be told.
pub async fn await_end(daemon: &Daemon, lease: Lease) -> Result<Option<Refusal>, Refusal> {
    let session = lease.session();
    lease.stopped().await?;
    Ok(ssh::agent::end(daemon, session).await.err())
}
