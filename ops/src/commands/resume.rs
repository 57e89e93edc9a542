//! `canopy resume`.

use std::io;
use std::path::PathBuf;

use anyhow::Result;
use canopy_client::{Control, Error};
use canopy_terminal::text::short_key;
use canopy_terminal::tty::{self, Terminal};
use canopy_wire::environment::Environment;
use canopy_wire::event::Activity;
use canopy_wire::stop::StopCause;
use canopy_wire::verbs::{OpenSession, RestartSession, ResumeQueue, SendMessage, SessionStatus};
use canopy_wire::{ErrorCode, Row};
use uuid::Uuid;

use super::{attach, fork, trust};
use crate::exit::Exit;
use crate::{context, folder, lookup, output};

/// The prompt that continues an interrupted turn. The old prompt is never sent again, since its
/// tools may have acted.
const CONTINUE_PROMPT: &str =
    "Your last turn was cut off. Check what it had already done, then go on from there.";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session, or any conversation that `canopy ls --all` lists
    #[arg(required_unless_present = "interrupted")]
    session: Option<String>,
    /// Every session whose turn a reboot or a crash cut off
    #[arg(long, conflicts_with_all = ["session", "folder"])]
    interrupted: bool,
    /// Where the conversation's folder is now, if it has moved
    #[arg(short = 'C', value_name = "DIR")]
    folder: Option<PathBuf>,
    /// Print the session's key and return, as happens without a terminal
    #[arg(short, long)]
    detach: bool,
}

pub async fn resume(args: Args, control: &mut Control) -> Result<Exit> {
    let Some(session) = &args.session else { return resume_interrupted(control).await };
    let row = lookup::find_any(control, session).await?;
    context::route_to(row.machine.as_deref(), control);
    let folder = match args.folder.as_deref() {
        None => None,
        path if row.machine.is_some() => Some(folder::on_peer(control, path).await?),
        path => Some(folder::here(path)?),
    };
    let resumed = if row.key.is_nil() || folder.is_some() {
        import_conversation(&row, folder, control).await
    } else {
        wake(&row, control).await
    };
    let key = match resumed {
        Err(error) if is_live_elsewhere(&error) && output::can_ask() => {
            output::note(error);
            if !output::confirm("Fork it now?")? {
                return Ok(Exit::FAILED);
            }
            control.call(&fork::from_the_end(&row)).await?.key
        }
        resumed => resumed?,
    };
    enter(key, args.detach, control).await
}

/// Opens a session for a transcript of Claude's, keeping its history.
pub async fn import_conversation(
    row: &Row,
    folder: Option<PathBuf>,
    control: &mut Control,
) -> Result<Uuid> {
    let cwd = folder.as_ref().unwrap_or(&row.cwd);
    if output::can_ask() && row.machine.is_none() && cwd.is_dir() {
        trust::offer(None, cwd, Some(row.agent.clone()), control).await?;
    }
    let open = OpenSession {
        resume_session_id: Some(row.session_id.clone()),
        cwd: folder.unwrap_or_default(),
        env: Some(Environment::current()),
        new_key: Some(Uuid::new_v4()),
        ..OpenSession::default()
    };
    Ok(output::with_slow_notice("reading its history", control.call(&open)).await?.key)
}

/// Joins the conversation. With `detach` or without a terminal, prints the session's key instead.
pub async fn enter(key: Uuid, detach: bool, control: &Control) -> Result<Exit> {
    if detach || !tty::is_interactive(io::stdout()) {
        return output::line(key).map(|()| Exit::DONE);
    }
    attach::join(Terminal::open(io::stdout())?, key, control).await
}

fn is_live_elsewhere(error: &anyhow::Error) -> bool {
    error.downcast_ref().and_then(Error::code) == Some(ErrorCode::LiveElsewhere)
}

async fn wake(row: &Row, control: &mut Control) -> Result<Uuid> {
    // Try without this shell's environment first, since it may be another project's.
    match continue_session(control, row, None).await {
        Err(error) if error.code() == Some(ErrorCode::EnvLost) => {
            continue_session(control, row, Some(Environment::current())).await?
        }
        outcome => outcome?,
    }
    Ok(row.key)
}

async fn resume_interrupted(control: &mut Control) -> Result<Exit> {
    let mut rows = lookup::sessions(control, true, None).await?;
    rows.retain(was_interrupted);
    if rows.is_empty() {
        output::note("no session was cut off");
    }
    let mut exit = Exit::DONE;
    for row in rows {
        let name = format!("{} ({})", short_key(row.key), row.title);
        match wake(&row, control).await {
            Ok(key) => output::line(key)?,
            Err(error) => {
                output::note(format!("{name} did not resume: {error}"));
                exit = Exit::FAILED;
            }
        }
    }
    Ok(exit)
}

/// Whether a crash or a reboot cut off the session's turn. A session that a person or the reaper stopped does not
/// count, and stays stopped.
fn was_interrupted(row: &Row) -> bool {
    let went_down = StopCause::of(row.reason.as_deref()).is_some_and(StopCause::is_outage);
    row.interrupted && (went_down || row.state != Activity::Closed)
}

/// Gets a session going again in the way that its state calls for. An interrupted one is sent the prompt to
/// continue, which also resumes a paused queue, and runs ahead of it.
async fn continue_session(
    control: &mut Control,
    row: &Row,
    env: Option<Environment>,
) -> Result<(), Error> {
    let session = row.key.into();
    if row.interrupted {
        // This id is the same for every client that saw this interruption, so the prompt runs once.
        // The next interruption gets another.
        let reply_id = Some(format!("resume-{}", row.message_count));
        let text = CONTINUE_PROMPT.into();
        control.call(&SendMessage { session, text, reply_id, env, ..Default::default() }).await?;
        return Ok(());
    }
    let status = control.call(&SessionStatus { session: row.key.into(), reply_id: None }).await?;
    if status.queue_paused && !status.queue.is_empty() {
        control.call(&ResumeQueue { session, env }).await?;
    } else if row.parked {
        control.call(&RestartSession { session, env, ..RestartSession::default() }).await?;
    } else if row.state == Activity::Closed {
        // Repeating the request that opened a session only wakes the session.
        let open = OpenSession { new_key: Some(row.key), env, ..OpenSession::default() };
        control.call(&open).await?;
    }
    Ok(())
}
