//! Opens a session in a worktree, and reports the progress to the client.

use canopy_common::off_thread;
use canopy_sessions::launch;
use canopy_sessions::operations::worktrees::Prepared;
use canopy_wire::verbs::OpenSession;
use canopy_wire::{ErrorCode, Refusal};
use canopy_workspace::worktree::WorktreeRequest;
use canopy_workspace::{Place, existing_folder};
use uuid::Uuid;

use super::Request;

/// Prepares the worktree that `open` asks for, if any, and points `open.cwd` into it.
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
    // Validate the request first, so that one which would be refused anyway leaves no worktree behind.
    launch::first_record(&request.api.sessions.planner, key, open.clone()).await?;
    let folder = open.cwd.clone();
    let folder = off_thread(move || existing_folder(&folder)).await?;
    let env = match open.env.clone() {
        Some(env) => env,
        None => launch::own_environment(&request.api.sessions.planner, &folder).await,
    };
    let wanted = WorktreeRequest { key, from: Place::here(folder, env), branch, base };
    let forget_environment = |_: &Refusal| request.api.sessions.planner.env_cache.forget(key);
    // Drop the request if the client leaves, so that Ctrl-C stops a long set-up.
    request.end_with_client();
    let prepare = |progress| request.api.sessions.operations.prepare_worktree(wanted, progress);
    let prepared = request.reporting(Some(key), prepare).await.inspect_err(forget_environment)?;
    open.cwd.clone_from(&prepared.cwd);
    Ok(Some(prepared))
}
