//! Verbs for stopping, restarting, renaming and deleting sessions.

use std::path::PathBuf;
use std::sync::Arc;

use canopy_common::{off_thread, storage_refusal};
use canopy_journal::worktree::Worktree;
use canopy_session::fold::{Decision, Phase, Session};
use canopy_sessions::journal::{stored_row, stored_session};
use canopy_sessions::launch::{self, Supplied};
use canopy_sessions::operations::{Operation, await_end};
use canopy_sessions::shell;
use canopy_sessions::store::Store;
use canopy_wire::event::Activity;
use canopy_wire::stop::StopCause;
use canopy_wire::verbs::{
    Done, EmptyTrash, Leftovers, ListLeftovers, PruneSession, RemoveSession, RemoveWorktree,
    Removed, RenameSession, RestartSession, Sizes, StopSession, StoredSizes, WorktreeFate,
};
use canopy_wire::{ErrorCode, Refusal, Row};
use canopy_workspace::worktree::trash;

use super::Request;

pub async fn restart_session(
    request: &Request<'_>,
    restart: RestartSession,
) -> Result<Done, Refusal> {
    let lease = request.session(&restart.session).await?;
    request.api.sessions.registry.revive(lease.key);
    request.fresh_settings().await;
    let env = Supplied { env: restart.env, replace: restart.replace_env, ..Supplied::default() };
    lease.propose(Decision::Restart { reason: "it was restarted".into() }, env).await?;
    request.release_lane();
    lease.launched().await.map(|()| Done::default())
}

pub async fn rename_session(request: &Request<'_>, rename: RenameSession) -> Result<Done, Refusal> {
    let decision = Decision::Rename { title: rename.title.trim().into() };
    request.decide(&rename.session, decision).await
}

pub async fn stop_session(request: &Request<'_>, stop: StopSession) -> Result<Done, Refusal> {
    let lease = request.session(&stop.session).await?;
    lease.stop(StopCause::User.reason()).await?;
    request.release_lane();
    await_end(&request.api.sessions.operations, lease).await?.map_or(Ok(Done::default()), Err)
}

pub async fn remove_session(
    request: &Request<'_>,
    remove: RemoveSession,
) -> Result<Removed, Refusal> {
    let lease = request.session(&remove.session).await?;
    let key = lease.key;
    let row = request.api.sessions.registry.row(&lease).unwrap_or_default();
    if remove.unless_busy && shell::is_running(&request.api.config.home, key).await {
        return Err(ErrorCode::Busy.because(format!("{:?} has a shell running", row.title)));
    }
    let may_stop: fn(&Session) -> bool =
        if remove.unless_busy { |session| !session.has_unfinished_work() } else { |_| true };
    if !lease.stop_if(StopCause::Removed.reason(), may_stop).await? {
        let work = lease.session().map_or(String::new(), |session| unfinished_work(&session));
        return Err(ErrorCode::Busy.because(format!("{:?} {work}", row.title)));
    }
    let worktree = lease.session().and_then(|session| session.origin().worktree.clone());
    let removal =
        Operation::RemoveSession { key, folder: local_folder(&row), last_active_ms: None };
    let removal = removal.record(&request.api.sessions.operations).await?;
    let mut removed = removal.run().await?;
    // canopy finds a worktree's record by its path, so it has no record of a worktree that was moved.
    if removed.worktree.is_none()
        && let Some(Worktree { path, branch, .. }) = worktree
        && path.exists()
    {
        let why = "it was moved, so canopy no longer manages it; `git worktree remove` removes it";
        removed.worktree = Some(WorktreeFate { path, branch, kept: Some(why.into()), trash: None });
    }
    Ok(removed)
}

/// Describes the work that removing the session would destroy, as a phrase to follow the session's title.
fn unfinished_work(session: &Session) -> String {
    let activity = match session.activity() {
        Activity::Asking => Some("is waiting for an answer"),
        Activity::Background => Some("has tasks running in the background"),
        _ if session.is_in_turn() || session.lent_to().is_some() => Some("is working"),
        _ if session.is_merging() => Some("is being merged"),
        _ if session.continues_at_reset() => {
            Some("is waiting to continue after a usage limit or an outage")
        }
        _ => None,
    };
    let queue = match session.queue_depth() {
        0 => None,
        1 => Some("has 1 prompt that has not run".into()),
        count => Some(format!("has {count} prompts that have not run")),
    };
    let parts = Vec::from_iter(activity.map(String::from).into_iter().chain(queue));
    if parts.is_empty() { "has just been given work".into() } else { parts.join(" and ") }
}

fn local_folder(row: &Row) -> Option<PathBuf> {
    row.ssh_host.is_none().then(|| row.own_folder().into())
}

pub async fn stored_sizes(request: &Request<'_>, ask: StoredSizes) -> Result<Sizes, Refusal> {
    let store = Store::new(request.api.config.home.clone());
    let measure = move || ask.keys.into_iter().map(|key| (key, store.size(key))).collect();
    Ok(Sizes { bytes: off_thread(measure).await })
}

/// Deletes a stored session. This takes no lease on the session, so it works even when the disk is full.
pub async fn prune_session(request: &Request<'_>, prune: PruneSession) -> Result<Removed, Refusal> {
    if shell::is_running(&request.api.config.home, prune.key).await {
        return Err(ErrorCode::Busy.because("this session has a shell running"));
    }
    let folder = request.api.config.home.session(prune.key);
    let (row, remote) = off_thread(move || {
        let row = stored_row(&folder).unwrap_or_default();
        let remote = row.ssh_host.as_ref().and_then(|_| stored_session(&folder).ok());
        (row, remote.filter(|it| matches!(it.phase(), Phase::Stopped { .. })).map(Arc::new))
    })
    .await;
    // End the remote agent before the removal, while the session's environment is still known. An
    // agent that was launched after the read above is not affected.
    let warning = launch::remote_agent::end(&request.api.sessions.planner, remote)
        .await
        .err()
        .map(|it| it.message);
    let key = prune.key;
    let last_active_ms = Some(prune.last_active_ms);
    let removal = Operation::RemoveSession { key, folder: local_folder(&row), last_active_ms };
    Ok(Removed { warning, ..removal.record(&request.api.sessions.operations).await?.run().await? })
}

pub async fn list_leftovers(request: &Request<'_>, _: ListLeftovers) -> Result<Leftovers, Refusal> {
    request.release_lane();
    let home = request.api.config.home.clone();
    let trash = off_thread(move || trash::entries(&home)).await;
    Ok(Leftovers { worktrees: request.api.sessions.operations.unused_worktrees().await?, trash })
}

pub async fn remove_worktree(
    request: &Request<'_>,
    RemoveWorktree { path, force }: RemoveWorktree,
) -> Result<Removed, Refusal> {
    let removal =
        Operation::RemoveWorktree { path, force }.record(&request.api.sessions.operations).await?;
    request.release_lane();
    removal.run().await
}

pub async fn empty_trash(request: &Request<'_>, empty: EmptyTrash) -> Result<Done, Refusal> {
    request.release_lane();
    let home = request.api.config.home.clone();
    off_thread(move || trash::delete(&home, &empty.path)).await.map_err(storage_refusal)?;
    Ok(Done::default())
}
