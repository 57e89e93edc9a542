//! Opening a session: a new one, one that resumes a conversation, or a fork.

mod fork;
mod resume;
mod worktree;

use canopy_session::fold::Decision;
use canopy_sessions::launch::{self, Supplied};
use canopy_sessions::registry::Lease;
use canopy_wire::acp::Content;
use canopy_wire::verbs::{OpenSession, Opened};
use canopy_wire::{ErrorCode, Refusal};
use canopy_workspace::worktree::Record;
use uuid::Uuid;

use super::Request;

pub use fork::fork_session;

pub async fn open_session(request: &Request<'_>, mut open: OpenSession) -> Result<Opened, Refusal> {
    match open.resume_session_id.take() {
        Some(id) => resume::resume(request, &id, open).await,
        None => create(request, open).await,
    }
}

async fn create(request: &Request<'_>, mut open: OpenSession) -> Result<Opened, Refusal> {
    let api = request.api;
    let registry = &request.api.sessions.registry;
    let key = open.new_key.unwrap_or_else(Uuid::new_v4);
    let prompt = open.initial_prompt.take();
    let lease = match registry.lease(key).await {
        Err(refusal) if refusal.code == ErrorCode::NoSuchSession => {
            let _permit = registry.run_permit(key)?;
            request.fresh_settings().await;
            if open.ssh_host.is_none() {
                canopy_mac::folders::check_access(&open.cwd).await?;
            }
            let worktree = worktree::enter(request, key, &mut open).await?;
            let first_record = launch::first_record(&api.sessions.planner, key, open).await?;
            let lease = registry.lease_or_create(key, Some(first_record)).await?;
            if let Some(worktree) = worktree {
                worktree.keep().await;
            }
            lease
        }
        // The session exists, so this request is a repeat. Supply the environment again, because
        // the daemon that handled the first request may have died and lost it.
        repeat => {
            let lease = repeat?;
            let supplied =
                Supplied { env: open.env, mcp_servers: open.mcp_servers, replace: false };
            lease.propose(Decision::Wake, supplied).await?;
            lease
        }
    };
    let reply_id = queue_first(&lease, key, prompt).await?;
    lease.launched().await?;
    let session = lease.view().await?.session;
    let worktree = Record::around(&api.config.home, &session.origin().cwd).await;
    Ok(Opened {
        session_id: session.conversation().into(),
        key,
        cwd: session.origin().cwd.clone(),
        reply_id,
        seed_warning: worktree.and_then(|worktree| worktree.warning_for(key)),
        ..Opened::default()
    })
}

/// Queues the initial prompt, if any, and returns its id. The id is derived from `new_key`, so a
/// repeated request does not queue the prompt twice.
async fn queue_first(
    lease: &Lease,
    new_key: Uuid,
    prompt: Option<String>,
) -> Result<Option<String>, Refusal> {
    let Some(prompt) = prompt.filter(|prompt| !prompt.trim().is_empty()) else { return Ok(None) };
    let reply_id = format!("first-{new_key}");
    let content = [Content::text(prompt)].into();
    let decision = Decision::Queue { reply_id: reply_id.clone(), content, steer: false, at: None };
    lease.propose(decision, None).await.map(|_| Some(reply_id))
}
