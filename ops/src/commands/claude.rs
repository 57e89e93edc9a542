//! `canopy claude` and `canopy teleport`: a session in Claude's own terminal interface.
//!
//! This command runs itself again as a child, which takes over the conversation and then execs
//! `claude`. The journal therefore records the interface's process before the interface runs,
//! whatever happens to this process or the daemon.

use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::PathBuf;
use std::process::ExitStatus;

use anyhow::{Context, Result, bail, ensure};
use canopy_client::{Control, Error};
use canopy_terminal::text::short_key;
use canopy_terminal::tty;
use canopy_wire::environment::Environment;
use canopy_wire::verbs::{HandOff, OpenSession, RemoveSession, SessionStatus, WaitTakeBack};
use rustix::termios::{OptionalActions, tcgetattr, tcsetattr};
use signal_hook::consts::SIGTERM;
use tokio::signal::unix::{SignalKind, signal};
use uuid::Uuid;

use super::resume;
use crate::exit::{Exit, usage};
use crate::{context, folder, lookup, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// An idle session, or any conversation of Claude's; without one, a new session
    session: Option<String>,
    #[command(flatten)]
    new: New,
}

#[derive(Debug, clap::Args)]
pub struct TeleportArgs {
    /// A cloud session's id or link; without one, Claude lists them
    #[arg(value_name = "ID")]
    session: Option<String>,
    #[command(flatten)]
    new: New,
}

#[derive(Debug, Default, PartialEq, clap::Args)]
struct New {
    /// Open the new session in DIR, not in the current folder
    #[arg(short = 'C', value_name = "DIR")]
    folder: Option<PathBuf>,
    /// A title for the new session, which then works as SESSION
    #[arg(long)]
    name: Option<String>,
    /// A Claude account for the new session, from `canopy account ls`
    #[arg(long)]
    account: Option<String>,
    /// A provider for the new session, from config.toml
    #[arg(long, conflicts_with = "account")]
    provider: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct BecomeArgs {
    key: Uuid,
    /// Claude's arguments for another conversation than the session's
    #[arg(last = true)]
    instead: Vec<String>,
}

pub async fn claude(Args { session, new }: Args, control: &mut Control) -> Result<Exit> {
    let Some(session) = session else { return new.run_interface(Vec::new(), control).await };
    ensure!(
        new == New::default(),
        usage(
            "-C, --name, --account and --provider are for a new session; leave them out, or leave out SESSION"
        )
    );
    need_terminal()?;
    let row = lookup::find_any(control, &session).await?;
    if let Some(machine) = &row.machine {
        bail!(
            "Claude's own interface runs where the session is; run this on {machine}, or `canopy attach {session}` here"
        );
    }
    let key = match row.key.is_nil() {
        true => resume::take_up(&row, None, control).await?,
        false => row.key,
    };
    let status = run_interface(key, Vec::new(), control).await?;
    Ok(conclude(key, status))
}

pub async fn teleport(
    TeleportArgs { session, new }: TeleportArgs,
    control: &mut Control,
) -> Result<Exit> {
    let flag = session.map_or("--teleport".into(), |id| format!("--teleport={id}"));
    new.run_interface(vec![flag], control).await
}

impl New {
    /// Runs the interface on a new session, and removes the session if nothing was said in it.
    async fn run_interface(self, instead: Vec<String>, control: &mut Control) -> Result<Exit> {
        need_terminal()?;
        let open = OpenSession {
            cwd: folder::here(self.folder.as_deref())?,
            agent: Some(context::claude_agent(control)),
            title: self.name,
            account_id: self.account,
            provider_id: self.provider,
            env: Some(Environment::current()),
            new_key: Some(Uuid::new_v4()),
            ..OpenSession::default()
        };
        let key = control.call(&open).await?.key;
        let Some(status) = run_interface(key, instead, control).await? else {
            return Ok(conclude(key, None));
        };
        let prompted = control.call(&SessionStatus { session: key.into(), reply_id: None }).await?;
        if prompted.reply_id.is_some()
            || lookup::find(control, &key.to_string()).await?.message_count > 0
        {
            return Ok(conclude(key, Some(status)));
        }
        control.call(&RemoveSession { session: key.into(), unless_busy: false }).await?;
        output::note("there was no conversation, so no session is kept");
        Ok(if went_well(status) { Exit::DONE } else { Exit::FAILED })
    }
}

fn need_terminal() -> Result<()> {
    ensure!(
        tty::is_interactive(io::stdout()),
        usage(
            "Claude's own interface needs a terminal; without one, use `canopy run` and `canopy send`"
        )
    );
    Ok(())
}

/// Runs the interface, and returns once it has exited and canopy has imported its turns. Returns
/// `None` if the daemon was stopped meanwhile, and does not start another.
async fn run_interface(
    key: Uuid,
    instead: Vec<String>,
    control: &mut Control,
) -> Result<Option<ExitStatus>> {
    // Catch the signals of Ctrl-C and Ctrl-\, since those keys are meant for the interface.
    let _caught = [signal(SignalKind::interrupt())?, signal(SignalKind::quit())?];
    let modes = tcgetattr(io::stdin())?;
    let mut child = tokio::process::Command::new(canopy_client::invoked_path()?)
        .args(["become-claude", &key.to_string(), "--"])
        .args(instead)
        .spawn()
        .context("cannot start canopy's own binary")?;
    let pid = child.id().unwrap_or_default();
    let wait = WaitTakeBack { session: key.into(), pid, env: Some(Environment::current()) };
    let mut patient = Control::new(control.endpoint().clone()).patient();
    let status = tokio::select! {
        status = child.wait() => status?,
        // The interface has the screen, so a failure is not reported here. The call below meets it
        // again.
        () = async { while patient.call(&wait).await.is_ok_and(|it| !it.taken_back) {} } => child.wait().await?,
    };
    // Restore the terminal, since an interface that was killed has left it in raw mode.
    let _ = tcsetattr(io::stdin(), OptionalActions::Now, &modes);
    *control = Control::new(control.endpoint().clone().if_running());
    loop {
        match control.call(&wait).await {
            Ok(waited) if waited.taken_back => return Ok(Some(status)),
            Ok(_) => {}
            Err(Error::NotRunning) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
    }
}

/// Whether the interface ended normally. SIGTERM counts, since canopy sends it to take the
/// conversation back.
fn went_well(status: ExitStatus) -> bool {
    status.success() || status.code() == Some(128 + SIGTERM) || status.signal() == Some(SIGTERM)
}

fn conclude(key: Uuid, status: Option<ExitStatus>) -> Exit {
    let key = short_key(key);
    let Some(status) = status else {
        output::note(format!(
            "the daemon is stopped; `canopy attach {key}` starts it, and takes the conversation back"
        ));
        return Exit::DONE;
    };
    if !went_well(status) {
        return Exit::FAILED;
    }
    let why = if status.success() { "" } else { ", for another client" };
    output::note(format!(
        "took the conversation back{why}; `canopy attach {key}` joins it, and `canopy claude {key}` opens it here again"
    ));
    Exit::DONE
}

pub async fn become_claude(
    BecomeArgs { key, instead }: BecomeArgs,
    control: &mut Control,
) -> Result<Exit> {
    let (pid, env) = (std::process::id(), Some(Environment::current()));
    control.call(&HandOff { session: key.into(), pid, env }).await?;
    let instead = Some(instead).filter(|args| !args.is_empty());
    let mut command = canopy_sessions::launch::terminal::terminal_command(
        control.endpoint().home(),
        key,
        instead,
    )
    .await?;
    let error = command.exec();
    bail!("cannot run {}: {error}; see `canopy doctor`", command.get_program().display())
}
