//! `fork_session` opens a new session on a copy of a conversation. The original may be in use meanwhile.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use canopy_common::{off_thread, storage_refusal};
use canopy_session::fold::{Phase, Session};
use canopy_sessions::launch::transcripts::{self, Folders, Transcript};
use canopy_sessions::launch::trust::git_root;
use canopy_sessions::launch::{Supplied, adopt_environment, config_folder, is_trusted, plan};
use canopy_sessions::registry::Lease;
use canopy_sessions::{changes, undo};
use canopy_wire::choices::{Protocol, Route, is_bypass};
use canopy_wire::environment::Environment;
use canopy_wire::verbs::{ForkSession, OpenSession, Opened};
use canopy_wire::{ErrorCode, Refusal};
use canopy_workspace::{Place, uncommitted};
use uuid::Uuid;

use super::resume::{continue_from, no_transcript};
use super::{Request, create};
use crate::Api;
use crate::verbs::LONGEST_WAIT;
use crate::verbs::recents::Conversation;

pub async fn fork_session(request: &Request<'_>, fork: ForkSession) -> Result<Opened, Refusal> {
    let ForkSession {
        session,
        before_reply_id,
        files,
        title,
        worktree_branch,
        worktree_base,
        env,
        new_key,
    } = fork;
    let api = request.api;
    let key = new_key.unwrap_or_else(Uuid::new_v4);
    if files && (worktree_branch.is_none() || worktree_base.is_some()) {
        return Err(ErrorCode::InvalidParams.because("a fork can take the files only into a new worktree, which starts from the original's last commit"));
    }
    // A new worktree starts from `HEAD` by default, because the conversation is about the code in
    // the source's checkout.
    let worktree_base = worktree_base.or(worktree_branch.as_ref().map(|_| "HEAD".into()));
    let mut open = OpenSession {
        title,
        worktree_branch,
        worktree_base,
        env,
        new_key: Some(key),
        ..Default::default()
    };
    let mut original = None;
    let to_copy = match Conversation::find(request, &session).await? {
        Conversation::Session(lease) => {
            // Wait for an ACP agent to start, because only then does it say whether it can fork.
            if lease.view().await?.session.origin().protocol == Protocol::Acp {
                await_start(&lease).await;
            }
            let source = lease.view().await?.session;
            check_forkable(&source, before_reply_id.is_some())?;
            let config = inherit(api, &source, &mut open).await?;
            original = Some(source.clone());
            if source.agent_forks() {
                open.fork_of = source.remembered().then(|| source.conversation().into());
                None
            } else {
                let id = source.conversation().parse().map_err(|_| no_transcript())?;
                let transcript = off_thread(move || Folders::only(config).locate(id)).await;
                let before = before_reply_id.as_ref().map(|id| source.stored_ids(id));
                Some((transcript.ok_or_else(no_transcript)?, before))
            }
        }
        Conversation::Transcript(transcript) => {
            continue_from(api, &transcript, &mut open).await?;
            Some((transcript, before_reply_id.as_ref().map(|id| Vec::from_iter(id.parse().ok()))))
        }
    };
    if files && original.is_none() {
        return Err(ErrorCode::Unsupported.because("canopy has no snapshots of a conversation that only Claude has; fork it without its files"));
    }
    let is_repeat = api.sessions.registry.lease(key).await.is_ok();
    if is_repeat {
        return create(request, open).await;
    }
    let mut opened = match to_copy {
        Some((transcript, before)) => open_on_copy(request, key, open, transcript, before).await?,
        None => open_on_agents_copy(request, open).await?,
    };
    if let Some(source) = original.filter(|_| files)
        && let Err(refusal) =
            copy_files(api, &source, before_reply_id.as_deref(), &opened.cwd).await
    {
        let warning = format!("the fork's files are not all as they were: {refusal}");
        opened.seed_warning = Some(
            opened.seed_warning.map_or(warning.clone(), |other| format!("{warning}\n{other}")),
        );
    }
    Ok(opened)
}

fn check_forkable(source: &Session, at_earlier_prompt: bool) -> Result<(), Refusal> {
    let why = match (transcripts::covers(source), source.agent_forks()) {
        _ if source.origin().host.is_some() => {
            "a conversation on an SSH host cannot be forked; `canopy run` starts a new one"
        }
        (false, false) => "this agent cannot fork a conversation; `canopy run` starts a new one",
        (false, true) if at_earlier_prompt => {
            "this agent's conversation can be forked only at its end; `canopy undo` goes back instead"
        }
        _ => return Ok(()),
    };
    Err(ErrorCode::Unsupported.because(why))
}

/// Opens the fork on a copy of Claude's transcript, which ends before the first record with one of the ids `before`.
async fn open_on_copy(
    request: &Request<'_>,
    key: Uuid,
    mut open: OpenSession,
    transcript: Transcript,
    before: Option<Vec<Uuid>>,
) -> Result<Opened, Refusal> {
    let api = request.api;
    // Derive the copy's id from a hash of the key. A repeated request then makes no second copy,
    // and the id is never that of another conversation's file.
    let id = xxhash_rust::xxh3::xxh3_128(key.as_bytes()).to_le_bytes();
    let id = uuid::Builder::from_random_bytes(id).into_uuid();
    let copy = off_thread(move || transcript.copy_until(before.as_deref(), id))
        .await
        .map_err(storage_refusal)?;
    let copy = copy.ok_or_else(|| {
        ErrorCode::UnknownReplyId.because(
            "no turn of this conversation began with that prompt; `canopy fork SESSION --list` shows the prompts that you can fork before",
        )
    })?;
    open.resume_session_id = copy.is_some().then(|| id.to_string());
    let opened = create(request, open).await;
    if opened.is_err()
        && api
            .sessions
            .registry
            .lease(key)
            .await
            .is_err_and(|refusal| refusal.code == ErrorCode::NoSuchSession)
    {
        off_thread(move || copy.map(std::fs::remove_file)).await;
    }
    opened
}

/// Opens a fork whose agent copies the conversation as it starts. Waits for that, so that the copy has none of the
/// prompts that the original gets next.
async fn open_on_agents_copy(request: &Request<'_>, open: OpenSession) -> Result<Opened, Refusal> {
    let opened = create(request, open).await?;
    let lease = request.api.sessions.registry.lease(opened.key).await?;
    await_start(&lease).await;
    Ok(Opened { session_id: lease.view().await?.session.conversation().into(), ..opened })
}

async fn await_start(lease: &Lease) {
    let is_settled = |it: &Session| {
        *it.phase() == Phase::Running || it.phase().is_at_rest() || it.is_held_by_limits()
    };
    let _ =
        tokio::time::timeout(LONGEST_WAIT, lease.until(|it| is_settled(it).then_some(()))).await;
}

/// Copies the source's uncommitted files into the new worktree that contains `folder`, and then reverts there what the
/// turns from the prompt `first` on changed.
async fn copy_files(
    api: &Api,
    source: &Session,
    first: Option<&str>,
    folder: &Path,
) -> Result<(), Refusal> {
    let planner = &api.sessions.planner;
    let from =
        Place { folder: changes::checkout(source).await?, ..planner.place_of_agent(source).await? };
    let root = git_root(folder).unwrap_or(folder).to_owned();
    uncommitted::copy(&from, is_trusted(planner, &from).await, root.clone()).await?;
    match first {
        Some(first) => undo::restore_in_copy(planner, source, first, root).await,
        None => Ok(()),
    }
}

/// Fills in `open` so that the fork runs with the same options and account as `source`. Returns the
/// config folder that Claude would use for `source`.
async fn inherit(
    api: &Api,
    source: &Arc<Session>,
    open: &mut OpenSession,
) -> Result<PathBuf, Refusal> {
    let origin = source.origin();
    let choices = source.choices().clone();
    let row = source.row();
    let env_cache = &api.sessions.planner.env_cache;
    let was_kept = env_cache.has(origin.key);
    let new_account =
        adopt_environment(&api.sessions.planner, source, &mut Supplied::from(open.env.take()))
            .await?;
    let planned = plan(&api.sessions.planner, source).await;
    open.env = env_cache.get(origin.key);
    // Don't cache an environment that has another account, because only a decision of the source
    // session itself may change its account.
    if new_account.is_some() && !was_kept {
        env_cache.forget(origin.key);
    }
    if let Some(env) = &mut open.env {
        env.0.remove(Environment::MCP_SERVERS);
    }
    open.cwd = source.folder().into();
    open.args = origin.args.clone();
    open.budget_usd = origin.budget.map(canopy_wire::money::to_dollars);
    open.agent = Some(row.agent);
    open.model = choices.model;
    open.effort = choices.effort;
    open.account_id = row.account_id.or(Some(Route::DEFAULT_ID.into()));
    open.provider_id = row.provider_id;
    open.permission_mode =
        choices.mode.filter(|mode| !is_bypass(mode) || source.asked_for_bypass());
    // After a switch of accounts, several config folders have the transcript. The copy must go in
    // the folder that the source currently uses.
    Ok(config_folder(&origin.cwd, &planned?.spawn.environment()))
}
