//! Performs each task by making requests to the daemon.

use std::path::{Path, PathBuf};

use canopy_client::{Control, Error, folder_on_host};
use canopy_wire::verbs::{self, OpenSession};
use uuid::Uuid;

use super::tasks::{LaunchOptions, SessionCommand, Span, Task, TaskOutput};
use crate::conversation::command_queue::{deliver, environment_for, find_files};

const OLDER_TURNS: usize = 10;
const MOST_ROWS: usize = 200;

pub async fn perform(control: &mut Control, task: Task) -> Result<TaskOutput, Error> {
    let recent = verbs::ListSessions { scope: Some("recent".into()), ..Default::default() };
    Ok(match task {
        Task::Session(key, session_command) => {
            perform_session_command(control, key, session_command).await?
        }
        Task::Open { open, trust } => open_session(control, *open, trust).await?,
        Task::Fork(session) => {
            let env = environment_for(control);
            let new_key = Some(Uuid::new_v4());
            let fork = verbs::ForkSession { session, env, new_key, ..Default::default() };
            TaskOutput::Opened(control.call(&fork).await?)
        }
        Task::Stopped => {
            let stopped = verbs::ListSessions { keyed_only: Some(true), ..recent };
            TaskOutput::Rows(control.call(&stopped).await?.sessions)
        }
        Task::Limits => {
            TaskOutput::Limits(control.call(&verbs::ReadAccountUsage {}).await?.accounts)
        }
        Task::Search(query) => {
            let query = Some(query.trim().into());
            let limit = Some(MOST_ROWS);
            let search = verbs::ListSessions { query, limit, include_open: true, ..recent };
            TaskOutput::Rows(control.call(&search).await?.sessions)
        }
        // If a list cannot be fetched, its field can still be typed in or left at its default.
        Task::LaunchOptions => TaskOutput::LaunchOptions(Box::new(LaunchOptions {
            agents: control.call(&verbs::ListAgents {}).await.unwrap_or_default(),
            accounts: control.call(&verbs::ListAccounts {}).await.unwrap_or_default(),
            providers: control.call(&verbs::ListProviders {}).await.unwrap_or_default(),
            hosts: control.call(&verbs::ListSshHosts {}).await.unwrap_or_default().hosts,
            folders: control.call(&verbs::ListFolders::default()).await.unwrap_or_default().folders,
        })),
        Task::Browse { parent, ssh_host } => {
            let path = Some(if ssh_host.is_some() {
                folder_on_host(parent.as_ref())
            } else {
                locate(control, parent.as_ref())
            });
            let entries = control
                .call(&verbs::BrowseDir { path, ssh_host, show_hidden: false })
                .await?
                .entries;
            TaskOutput::Names(
                entries.into_iter().filter(|it| it.is_directory).map(|it| it.name).collect(),
            )
        }
        Task::Digest => {
            let digest = control.call(&verbs::ReadDigest::default()).await?;
            control.call(&verbs::MarkDigestRead { until: digest.until }).await?;
            TaskOutput::Digest(digest.into())
        }
        Task::Tree => TaskOutput::Tree(control.call(&verbs::Tree {}).await?),
    })
}

async fn perform_session_command(
    control: &mut Control,
    key: Uuid,
    session_command: SessionCommand,
) -> Result<TaskOutput, Error> {
    let session = key.into();
    let done = |_| TaskOutput::Nothing;
    match session_command {
        SessionCommand::Conversation(command) => {
            deliver(control, key, command).await.map(TaskOutput::Reply)
        }
        SessionCommand::Older { before } => {
            let read =
                verbs::ReadEvents { session, before: Some(before), turns: Some(OLDER_TURNS) };
            control.call(&read).await.map(TaskOutput::Page)
        }
        SessionCommand::Files { query } => {
            find_files(control, key, query).await.map(TaskOutput::Names)
        }
        SessionCommand::Changes(span) => {
            let turn = (span == Span::LastTurn).then_some(1);
            let since_looked = span == Span::SinceLooked;
            let scope = verbs::DiffScope { turn, since_looked, ..Default::default() };
            let changes = control.call(&verbs::SessionDiff { session, scope }).await?;
            let comments =
                control.call(&verbs::SessionOptions { session: key.into() }).await?.comments;
            Ok(TaskOutput::Changes(changes, comments))
        }
        SessionCommand::MarkLooked(mark) => {
            control.call(&verbs::MarkLooked { session, mark }).await.map(done)
        }
        SessionCommand::SaveComment(comment) => {
            control.call(&verbs::SaveComment { session, comment }).await.map(done)
        }
        SessionCommand::SendReview => control
            .call(&verbs::SendReview { session, env: environment_for(control) })
            .await
            .map(done),
        SessionCommand::Restart => {
            let env = environment_for(control);
            control
                .call(&verbs::RestartSession { session, env, replace_env: false })
                .await
                .map(done)
        }
        SessionCommand::Remove => {
            // Remove even a busy session, since the person has already confirmed.
            let removed =
                control.call(&verbs::RemoveSession { session, unless_busy: false }).await?;
            let remarks = crate::render::stored::remains(&removed);
            Ok(if remarks.is_empty() {
                TaskOutput::Nothing
            } else {
                TaskOutput::Remark(remarks.join("; "))
            })
        }
        SessionCommand::SwitchAccount(account_id) => {
            let env = environment_for(control);
            control
                .call(&verbs::SwitchAccount { session, account_id, provider_id: None, env })
                .await
                .map(done)
        }
        SessionCommand::ContinueAtReset { cancel } => {
            control.call(&verbs::ContinueAtReset { session, cancel }).await.map(done)
        }
    }
}

async fn open_session(
    control: &mut Control,
    mut open: OpenSession,
    trust: Option<bool>,
) -> Result<TaskOutput, Error> {
    open.env = environment_for(control);
    open.new_key = Some(Uuid::new_v4());
    if open.ssh_host.is_some() {
        open.cwd = folder_on_host(&open.cwd);
    } else {
        open.cwd = locate(control, &open.cwd);
    }
    // Ask the daemon to expand `~`, since only its machine knows that home folder.
    if open.ssh_host.is_none() && open.cwd.starts_with("~") {
        let browse = verbs::BrowseDir { path: Some(open.cwd), ssh_host: None, show_hidden: false };
        open.cwd = control.call(&browse).await?.path;
    }
    // A folder can be trusted only from the daemon's own machine.
    if trust != Some(false) && control.endpoint().is_local() {
        let ask = verbs::FolderTrust {
            path: open.cwd.clone(),
            ssh_host: open.ssh_host.clone(),
            agent: open.agent.clone(),
            env: open.env.clone(),
        };
        match control.call(&ask).await {
            Ok(verbs::Trust { path, .. }) if trust == Some(true) => {
                let ssh_host = ask.ssh_host;
                control.call(&verbs::TrustFolder { path, ssh_host, revoke: false }).await?;
            }
            Ok(status) if !status.trusted && !status.guarded.is_empty() => {
                return Ok(TaskOutput::Untrusted(status.guarded));
            }
            // Fail now, so that the person does not wait twice for an unreachable host.
            Err(error) if trust.is_some() || ask.ssh_host.is_some() => return Err(error),
            // Ignore any other problem with the folder, since the request to open the session
            // reports it.
            _ => {}
        }
    }
    control.call(&open).await.map(TaskOutput::Opened)
}

/// Resolves a typed folder as the daemon will record it: absolute, and without symlinks.
fn locate(control: &Control, typed: &Path) -> PathBuf {
    if !control.endpoint().is_local() {
        return typed.into();
    }
    let at_home = typed.strip_prefix("~").ok().zip(std::env::home_dir());
    let path = at_home.map_or(typed.into(), |(rest, home)| home.join(rest));
    path.canonicalize().or_else(|_| std::path::absolute(&path)).unwrap_or(path)
}
