//! Verbs for landing a session's work on a branch.

use canopy_sessions::merging::failure_prompt;
use canopy_wire::verbs::{
    CancelMerge, Done, MergePlan, MergeProgress, MergeSession, SendFailedChecks, WaitMerge,
};
use canopy_wire::{ErrorCode, Refusal};

use super::Request;

pub async fn merge_session(request: &Request<'_>, ask: MergeSession) -> Result<MergePlan, Refusal> {
    if ask.check.is_some() && !request.caller.identity.is_owner() {
        return Err(ErrorCode::LocalOnly.because(
            "only a person at the session's machine or on a paired device may name a check; put it under [worktrees.check] in that machine's config.toml",
        ));
    }
    let lease = request.session(&ask.session).await?;
    request.fresh_settings().await;
    request.api.sessions.merges.begin(&lease, ask).await
}

pub async fn wait_merge(request: &Request<'_>, wait: WaitMerge) -> Result<MergeProgress, Refusal> {
    let lease = request.session(&wait.session).await?;
    let _waiting = request.api.presence.await_merge(lease.key);
    request
        .wait_for(&lease, |session| {
            session.merge().is_none_or(|it| Some(&it.status.message) != wait.seen.as_ref())
        })
        .await?;
    Ok(MergeProgress { merge: lease.view().await?.session.merge().map(|it| it.status.clone()) })
}

pub async fn cancel_merge(request: &Request<'_>, cancel: CancelMerge) -> Result<Done, Refusal> {
    let lease = request.session(&cancel.session).await?;
    request.api.sessions.merges.cancel(&lease).await.map(|()| Done::default())
}

pub async fn send_failed_checks(
    request: &Request<'_>,
    send: SendFailedChecks,
) -> Result<Done, Refusal> {
    let lease = request.session(&send.session).await?;
    lease
        .propose(failure_prompt(&lease.view().await?.session)?, send.env)
        .await
        .map(|_| Done::default())
}
