//! Opening a session in a worktree, while telling the client how that goes.

use canopy_wire::verbs::OpenSession;
use canopy_wire::{ErrorCode, Refusal};
use uuid::Uuid;

use super::Request;
use crate::places::worktree::{self, Prepared, Wanted};
use crate::sessions::launch;

/// Moves `open` into the worktree that it asks for, if any.
pub async fn enter<'a>(
    request: &Request<'a>,
    key: Uuid,
    open: &mut OpenSession,
) -> Result<Option<Prepared<'a>>, Refusal> {
    let (branch, base) = match (open.worktree_branch.take(), open.worktree_base.take()) {
        (None, None) => return Ok(None),
        (None, Some(_)) => {
            return Err(ErrorCode::InvalidParams.because("worktreeBase needs worktreeBranch"));
        }
        _ if open.ssh_host.is_some() => {
            let message =
                "canopy makes no worktree on an SSH host; make one there, and name its folder";
            return Err(ErrorCode::WorktreeNotSupported.because(message));
        }
        (Some(branch), base) => (branch, base),
    };
    // So that a request which is refused anyway leaves no worktree behind.
    launch::first_record(request.daemon, key, open.clone()).await?;
    let wanted = Wanted { key, folder: open.cwd.clone(), branch, base, env: open.env.clone() };
    let forget_environment = |_: &Refusal| request.daemon.registry.vault().forget(key);
    // Ctrl-C stops a long set-up.
    request.end_with_client();
    let prepare = |progress| worktree::prepare(request.daemon, wanted, progress);
    let prepared = request.reporting(Some(key), prepare).await.inspect_err(forget_environment)?;
    open.cwd.clone_from(&prepared.cwd);
    Ok(Some(prepared))
}
