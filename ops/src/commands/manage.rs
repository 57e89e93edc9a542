//! `canopy cancel`, `stop`, `restart` and `rename`.

use anyhow::{Result, ensure};
use canopy_client::Control;
use canopy_terminal::text::{Line, Tone, count, short_key};
use canopy_wire::ErrorCode;
use canopy_wire::environment::Environment;
use canopy_wire::event::Activity;
use canopy_wire::verbs::{
    Cancel, RenameSession, RestartSession, RestartWorker, SessionStatus, StopSession,
};
use futures_util::future::join_all;
use uuid::Uuid;

use crate::exit::{Exit, usage};
use crate::{context, lookup, output};

#[derive(Debug, clap::Args)]
pub struct Target {
    /// The session's title, its worktree's branch, or its key from `canopy ls` (the start will do)
    session: String,
}

#[derive(Debug, clap::Args)]
pub struct StopArgs {
    /// The sessions, each by its title, its worktree's branch, or its key from `canopy ls`
    #[arg(value_name = "SESSION", required = true)]
    sessions: Vec<String>,
}

#[derive(Debug, clap::Args)]
pub struct RestartArgs {
    #[command(flatten)]
    target: Target,
    /// Replace the session's environment with this shell's, even if that picks another account
    #[arg(long)]
    fresh_env: bool,
}

#[derive(Debug, clap::Args)]
pub struct RenameArgs {
    #[command(flatten)]
    target: Target,
    /// The new title
    title: String,
}

pub async fn cancel(target: Target, control: &mut Control) -> Result<Exit> {
    let row = lookup::find(control, &target.session).await?;
    let withdrawn = control
        .call(&Cancel { session: row.key.into(), reply_id: None, keep_queue: false })
        .await?
        .withdrawn;
    if withdrawn.is_empty()
        && matches!(row.state, Activity::Idle | Activity::Unread | Activity::Closed)
    {
        output::note("no turn was running");
    }
    let lines =
        withdrawn.iter().map(|it| Line::new(Tone::Dim, "withdrawn: ").and(Tone::Plain, &it.text));
    output::lines(&lines.collect::<Vec<_>>())?;
    Ok(Exit::DONE)
}

pub async fn stop(args: StopArgs, control: &mut Control) -> Result<Exit> {
    // Every name is looked up first, so that a mistake in one stops nothing.
    let mut keys = Vec::new();
    for session in &args.sessions {
        keys.push(lookup::find(control, session).await?.key);
    }
    let stop = async |key: Uuid| {
        let mut control = Control::new(control.endpoint().clone());
        let short = short_key(key);
        if let Err(error) = control.call(&StopSession { session: key.into() }).await {
            output::note(format!("{short} was not stopped: {error}"));
            return Exit::FAILED;
        }
        output::note(format!("stopped; `canopy send {short} TEXT` wakes it"));
        let status = control.call(&SessionStatus { session: key.into(), reply_id: None }).await;
        if let Some(status) = status.ok().filter(|it| it.queue_paused && !it.queue.is_empty()) {
            output::note(format!(
                "its queue is now paused, so {} will not run, even at a set time; `canopy queue {short} --resume` resumes it",
                count(status.queue.len(), "prompt")
            ));
        }
        Exit::DONE
    };
    Ok(join_all(keys.into_iter().map(stop)).await.into_iter().max().unwrap_or(Exit::DONE))
}

pub async fn restart(args: RestartArgs, control: &mut Control) -> Result<Exit> {
    // Try the name as a worker's first, since a session can also be named in other ways.
    match control.call(&RestartWorker { name: args.target.session.clone() }).await {
        Err(error) if error.code() == Some(ErrorCode::NoSuchWorker) => {}
        restarted => return Ok(restarted.map(|_| Exit::DONE)?),
    }
    let row = lookup::find(control, &args.target.session).await?;
    ensure!(
        !args.fresh_env || row.machine.is_none(),
        usage(
            "this shell's environment never leaves this machine; leave out --fresh-env, or run this on the session's machine"
        )
    );
    let session = row.key.into();
    context::warn_of_wrong_settings();
    control
        .call(&RestartSession {
            session,
            env: Some(Environment::current()),
            replace_env: args.fresh_env,
        })
        .await?;
    output::note(format!(
        "launched its agent again; `canopy logs {}` shows how that went",
        short_key(row.key)
    ));
    Ok(Exit::DONE)
}

pub async fn rename(args: RenameArgs, control: &mut Control) -> Result<Exit> {
    let session = lookup::find(control, &args.target.session).await?.key.into();
    control.call(&RenameSession { session, title: args.title }).await?;
    Ok(Exit::DONE)
}
