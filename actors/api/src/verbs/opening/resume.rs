//! The form of `open_session` that resumes a Claude conversation, whether or not it began in canopy.

use std::path::{Path, PathBuf};

use canopy_common::{off_thread, storage_refusal};
use canopy_session::engine::claude::PROFILE;
use canopy_session::engine::claude::transcript::Summary;
use canopy_session::fold::Decision;
use canopy_sessions::launch::transcripts::{self, Folders, Transcript, live};
use canopy_sessions::launch::{
    CONFIG_VARIABLE, Supplied, config_folder, config_variable, own_environment, route,
};
use canopy_sessions::registry::Lease;
use canopy_wire::choices::{Change, Route, is_bypass};
use canopy_wire::environment::Environment;
use canopy_wire::event::Activity;
use canopy_wire::verbs::{OpenSession, Opened};
use canopy_wire::{ErrorCode, Refusal, Row};
use canopy_workspace::{Place, existing_folder, worktree};
use uuid::Uuid;

use super::{Request, create, queue_first};
use crate::Api;
use crate::verbs::LONGEST_WAIT;

pub async fn resume(
    request: &Request<'_>,
    id: &str,
    mut open: OpenSession,
) -> Result<Opened, Refusal> {
    let api = request.api;
    // Don't refuse an invalid id yet. An existing session's conversation id need not be in Claude's format.
    let checked_id = session_id(id);
    let id = checked_id.clone().unwrap_or(id.into());
    if open.worktree_branch.is_some() {
        return Err(ErrorCode::WorktreeNotSupported
            .because("a conversation resumes in its own folder; fork it to go on in a worktree"));
    }
    if open.ssh_host.is_some() {
        return Err(
            ErrorCode::Unsupported.because("only this machine's conversations can be resumed")
        );
    }
    if !open.cwd.as_os_str().is_empty() {
        let cwd = open.cwd.clone();
        open.cwd = off_thread(move || existing_folder(&cwd)).await?;
    }
    let resuming = api.sessions.catalog.resuming.lock().await;
    let rows = api.sessions.registry.all_rows().await?;
    if let Some(row) = rows.into_iter().find(|it| it.session_id == id && !id.is_empty()) {
        drop(resuming);
        return reopen(api, row, open).await;
    }
    checked_id?;
    let transcript = transcripts::locate(&api.config, &id).await.ok_or_else(no_transcript)?;
    let folders = Folders::of(&api.config);
    let conversation = id.clone();
    off_thread(move || live::check(&folders, &conversation, &[])).await?;
    let summary = continue_from(api, &transcript, &mut open).await?;
    let model = open.model.clone().or(summary.model);
    let opened = create(request, OpenSession { resume_session_id: Some(id), ..open }).await?;
    let row = api.sessions.registry.lease(opened.key).await?.view().await?.session.row();
    Ok(Opened { model, ..resumed(opened, row, false) })
}

/// Checks that `id` is a UUID and normalizes it, because it becomes a file name and a command-line argument.
fn session_id(id: &str) -> Result<String, Refusal> {
    Uuid::try_parse(id).map(|id| id.to_string()).map_err(|_| {
        ErrorCode::InvalidSessionId
            .because("that is not a Claude Code session id; `canopy ls --all --json` lists them")
    })
}

pub fn no_transcript() -> Refusal {
    ErrorCode::NoTranscript.because(
        "no transcript for this session: Claude has cleaned it up, or it never had a turn; `canopy ls --all` lists the conversations that remain",
    )
}

/// Fills in `open` from the transcript: the working folder, the permission mode unless one was
/// asked for, and Claude's config folder.
pub async fn continue_from(
    api: &Api,
    transcript: &Transcript,
    open: &mut OpenSession,
) -> Result<Summary, Refusal> {
    let name = open.agent.get_or_insert_with(|| api.config.settings().claude_agent().into());
    let agent =
        api.config.settings().agent(name).map_err(|why| ErrorCode::UnknownAgent.because(why))?;
    if !agent.protocol.runs_claude() {
        let message = format!("the agent `{name}` cannot continue a Claude Code conversation");
        return Err(ErrorCode::UnknownAgent.because(message));
    }
    let source = transcript.clone();
    let asked = open.cwd.clone();
    let summary;
    (open.cwd, summary) = off_thread(move || {
        let summary = source.summary().map_err(storage_refusal)?;
        Ok::<_, Refusal>((folder(&summary.cwd, asked)?, summary))
    })
    .await?;
    canopy_mac::folders::check_access(&open.cwd).await?;
    // A mode that bypasses permissions is never inherited from a transcript. The client must ask for it.
    let mode = summary.mode.clone().filter(|mode| PROFILE.mode(mode).is_ok() && !is_bypass(mode));
    open.permission_mode = open.permission_mode.take().or(mode);
    select_config_folder(api, transcript, &agent.env, open).await.map(|()| summary)
}

/// Sets the account or environment in `open` so that Claude runs with a config folder that has the
/// transcript.
async fn select_config_folder(
    api: &Api,
    transcript: &Transcript,
    agents_env: &Environment,
    open: &mut OpenSession,
) -> Result<(), Refusal> {
    let env = match &open.env {
        Some(env) => env.clone(),
        None => own_environment(&api.sessions.planner, &open.cwd).await,
    };
    let settings = api.config.settings();
    let seen = env.clone().with(agents_env);
    let chosen = route::choose(&api.sessions.planner, open).await?;
    let chosen_id = chosen.account_id().unwrap_or(Route::DEFAULT_ID);
    let usual = config_folder(&open.cwd, &seen);
    let candidate = |id: &str| {
        let Ok(account) = settings.account(id) else {
            return Some((id.to_owned(), vec![usual.clone()]));
        };
        let own = route::account_folder(&api.config.home, id, account, &seen);
        let folders = match account.dir {
            Some(_) => vec![own],
            // At its first launch, an account's folder is linked to the usual config folder. If
            // that launch is still to come, the link will lead to `usual`.
            None if id == chosen_id => vec![own, usual.clone()],
            None if own == transcript.config => vec![own],
            None => return None,
        };
        Some((id.to_owned(), folders))
    };
    let ids = [chosen_id].into_iter().chain(settings.accounts().map(|(id, _)| id));
    let candidates = Vec::from_iter(ids.filter_map(candidate));
    let file = transcript.file.clone();
    let has_it = move |folders: &[PathBuf]| {
        let projects = folders.iter().find_map(|it| it.join("projects").canonicalize().ok());
        projects.is_some_and(|projects| file.starts_with(projects))
    };
    let owner = off_thread(move || candidates.into_iter().find(|(_, it)| has_it(it))).await;
    let is_named =
        settings.route(open.account_id.as_deref(), open.provider_id.as_deref())?.is_some();
    match owner {
        Some((id, _)) if id == chosen_id || !is_named => open.account_id = Some(id),
        // Refuse the named account. Running `default` in another account's folder would send that
        // account's login to the endpoint that this shell names.
        _ if is_named
            && chosen.provider_id().is_none()
            && (owner.is_some() || !chosen.is_default()) =>
        {
            return Err(ErrorCode::NoTranscript.because(format!(
                "{chosen} does not have this conversation; resume it with no account, then use `canopy account switch`"
            )));
        }
        _ => {
            let config = config_variable(&transcript.config, &env);
            let env = env.overridden(&[(CONFIG_VARIABLE.into(), config)]);
            open.env = Some(env);
            open.account_id = Some(Route::DEFAULT_ID.into());
        }
    }
    Ok(())
}

/// Chooses the folder in which to resume. `asked` may differ from the conversation's `own` folder
/// only if that folder is gone. This function blocks.
fn folder(own: &Path, asked: PathBuf) -> Result<PathBuf, Refusal> {
    match (existing_folder(own), asked.as_os_str().is_empty()) {
        (Ok(own), true) => Ok(own),
        (Ok(own), false) => same_folder(&own, &asked).map(|()| own),
        (Err(_), false) => Ok(asked),
        (Err(_), true) => Err(ErrorCode::FolderMissing.because(format!(
            "this conversation's folder {} is gone; put it back, or name where it is now with `canopy resume SESSION -C DIR`",
            own.display()
        ))),
    }
}

fn same_folder(own: &Path, asked: &Path) -> Result<(), Refusal> {
    if own == asked || asked.as_os_str().is_empty() {
        return Ok(());
    }
    let own = own.display();
    let asked = asked.display();
    Err(ErrorCode::CwdMismatch.because(format!(
        "this conversation belongs in {own}, not in {asked}; leave the folder out"
    )))
}

/// Resumes a conversation that is already one of canopy's sessions.
async fn reopen(api: &Api, row: Row, open: OpenSession) -> Result<Opened, Refusal> {
    let is_repeat = open.new_key == Some(row.key);
    if open.budget_usd.is_some() && !is_repeat {
        return Err(ErrorCode::InvalidParams.because("that conversation is already a session, which keeps the budget that it was opened with; leave out the budget"));
    }
    let already_open = row.state != Activity::Closed && !is_repeat;
    let lease = api.sessions.registry.lease(row.key).await?;
    if ![Path::new(""), &row.cwd, row.own_folder()].contains(&open.cwd.as_path()) {
        move_session(api, &lease, open.cwd.clone()).await?;
    }
    let route =
        api.config.settings().route(open.account_id.as_deref(), open.provider_id.as_deref())?;
    if let Some(route) = route.filter(|_| !already_open && !is_repeat) {
        lease.propose(Decision::Switch { route }, open.env.clone()).await?;
    }
    let supplied = Supplied { env: open.env, mcp_servers: open.mcp_servers, ..Supplied::default() };
    lease.propose(Decision::Wake, supplied).await?;
    lease.launched().await?;
    let changes = [
        open.model.map(Change::Model),
        open.effort.map(Change::Effort),
        open.permission_mode.map(Change::Mode),
    ];
    for change in changes.into_iter().flatten().filter(|_| !already_open && !is_repeat) {
        let number = lease.propose(Decision::Change { change }, None).await?.next_change();
        let outcome = lease.until(|session| session.outcome_of_change(number));
        if let Ok(outcome) = tokio::time::timeout(LONGEST_WAIT, outcome).await {
            outcome??;
        }
    }
    let new_key = open.new_key.unwrap_or_else(Uuid::new_v4);
    let reply_id = queue_first(&lease, new_key, open.initial_prompt).await?;
    let row = lease.view().await?.session.row();
    Ok(resumed(Opened { reply_id, ..Opened::default() }, row, already_open))
}

/// Moves a session whose folder is gone to `cwd`. Any other session must already be in `cwd`.
async fn move_session(api: &Api, lease: &Lease, cwd: PathBuf) -> Result<(), Refusal> {
    let session = lease.view().await?.session;
    let origin = session.origin();
    let own = session.origin().cwd.clone();
    if origin.host.is_some() || off_thread(move || own.is_dir() && !own.is_symlink()).await {
        return same_folder(&origin.cwd, &cwd);
    }
    // A running agent still has the old path, so stop it. The caller then wakes it in the new folder.
    if !lease.stop_if("its folder has moved", |it| !it.is_busy()).await? {
        return Err(ErrorCode::Busy.because(
            "this session is working; `canopy wait` for it or `canopy stop` it, and then move it",
        ));
    }
    let place = Place::here(cwd, Environment::current());
    let worktree = worktree::after_move(&api.config, &place, origin.worktree.as_ref()).await;
    lease.propose(Decision::Move { cwd: place.folder, worktree }, None).await.map(drop)
}

fn resumed(opened: Opened, row: Row, already_open: bool) -> Opened {
    Opened {
        session_id: row.session_id,
        key: row.key,
        cwd: row.cwd,
        already_open: Some(already_open),
        permission_mode: Some(row.permission_mode),
        model: Some(row.model).filter(|model| !model.is_empty()),
        ..opened
    }
}
