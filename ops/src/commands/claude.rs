//! `canopy claude` and `canopy teleport`: a session in Claude's own terminal interface.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use canopy_client::{Control, Error};
use canopy_sessions::launch::terminal::{take_conversation_args, take_prompt};
use canopy_terminal::text::short_key;
use canopy_terminal::tty;
use canopy_terminal::tty::passthrough::{self, CtrlZ, Detached};
use canopy_wire::environment::Environment;
use canopy_wire::stop::StopCause;
use canopy_wire::verbs::{OpenSession, OpenTerminal, ReadHistory, RemoveSession};
use canopy_wire::{ErrorCode, Row};
use uuid::Uuid;

use super::{resume, run};
use crate::exit::{Exit, usage};
use crate::prompt::Prompt;
use crate::{context, folder, lookup, output};

/// How often, and how many times, to ask whether the daemon has learnt that the interface has exited.
const EXIT_POLL: Duration = Duration::from_millis(20);
const EXIT_POLLS: u32 = 500;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A session, or any conversation of Claude's; without one, a new session
    session: Option<String>,
    /// Continue this folder's latest conversation
    #[arg(short, long = "continue", conflicts_with = "session")]
    continues: bool,
    /// Print the session's key and return
    #[arg(short, long)]
    detach: bool,
    /// Do not ask before ending the session's background tasks
    #[arg(long, requires = "session")]
    stop_tasks: bool,
    #[command(flatten)]
    new: New,
    /// Claude's own flags, and a first prompt
    #[arg(last = true)]
    args: Vec<String>,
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
    /// A title for the new session, which you can then use in place of its key
    #[arg(long)]
    name: Option<String>,
    /// A Claude account for the new session, from `canopy account ls`
    #[arg(long)]
    account: Option<String>,
    /// A provider for the new session, from config.toml
    #[arg(long, conflicts_with = "account")]
    provider: Option<String>,
    /// Open the new session in a git worktree of its own, on this branch
    #[arg(long, value_name = "BRANCH")]
    worktree: Option<String>,
    /// This flag is accepted only so that the daemon can explain why the interface has no budget.
    #[arg(long, hide = true)]
    budget: Option<f64>,
}

pub async fn claude(
    Args { mut session, continues, detach, stop_tasks, new, mut args }: Args,
    control: &mut Control,
) -> Result<Exit> {
    if session.is_none() && new == New::default() {
        session = take_conversation_flag(continues, &mut args, control).await?;
    }
    ensure!(
        (session.is_none() && !continues) || new == New::default(),
        usage(
            "-C, --name, --account, --provider and --worktree are for a new session; leave them out, or leave out SESSION and -c"
        )
    );
    if !detach {
        require_terminal()?;
    }
    // The first prompt goes through the queue, so that it counts as work and runs only once.
    let prompt = take_prompt(&mut args).map(|text| Prompt::new(text, &[])).transpose()?;
    let (key, socket) = match &session {
        Some(session) => move_to_terminal(session, args, stop_tasks, control).await?,
        None => new.open(args, control).await?,
    };
    if detach {
        await_start(key, session.is_none(), control).await?;
    }
    if let Some(prompt) = prompt {
        prompt.send(control, key, false).await?;
    }
    if detach {
        return output::line(key).map(|()| Exit::DONE);
    }
    attach(key, &socket, session.is_none(), control).await
}

pub async fn teleport(
    TeleportArgs { session, new }: TeleportArgs,
    control: &mut Control,
) -> Result<Exit> {
    require_terminal()?;
    let flag = session.map_or("--teleport".into(), |id| format!("--teleport={id}"));
    let (key, socket) = new.open(vec![flag], control).await?;
    attach(key, &socket, true, control).await
}

/// Returns the conversation that `-c` or Claude's own `--continue` or `--resume ID` names, and removes that flag from
/// `args`. The caller then joins the conversation's session. If Claude got the flag, it would run a second copy of
/// the conversation.
async fn take_conversation_flag(
    continues: bool,
    args: &mut Vec<String>,
    control: &mut Control,
) -> Result<Option<String>> {
    let mut others = args.clone();
    let flags = take_conversation_args(&mut others);
    let named = match &Vec::from_iter(flags.iter().flat_map(|flag| flag.splitn(2, '=')))[..] {
        ["-r" | "--resume", id] if Uuid::try_parse(id).is_ok() => id.to_string(),
        ["-c" | "--continue"] => latest_here(control).await?,
        [] if continues => latest_here(control).await?,
        _ => return Ok(None),
    };
    *args = others;
    Ok(Some(named))
}

async fn latest_here(control: &mut Control) -> Result<String> {
    let here = folder::here(None)?;
    let agent = context::claude_agent(control);
    let mut rows = lookup::recents(control, None).await?.sessions;
    rows.retain(|row| {
        row.machine.is_none() && row.ssh_host.is_none() && !row.first_prompt.is_empty()
    });
    rows.retain(|row| row.key.is_nil() || row.agent == agent);
    // A session that was started here with `--worktree` works in another folder.
    let started_here = || rows.iter().find(|row| row.repository.as_ref() == Some(&here));
    let latest = rows.iter().find(|row| row.own_folder() == here).or_else(started_here);
    latest.map(|row| row.handle()).with_context(|| {
        format!("{} has no conversation yet; leave out -c to begin one", here.display())
    })
}

impl New {
    /// Opens a new session in Claude's interface. Returns its key and its terminal's socket.
    async fn open(self, args: Vec<String>, control: &mut Control) -> Result<(Uuid, PathBuf)> {
        let open = OpenSession {
            cwd: folder::here(self.folder.as_deref())?,
            agent: Some(context::claude_agent(control)),
            title: self.name,
            account_id: self.account,
            provider_id: self.provider,
            worktree_branch: self.worktree,
            budget_usd: self.budget,
            args,
            terminal: Some(passthrough::own_size()),
            ..OpenSession::default()
        };
        let key = run::open_session(open, control).await?;
        Ok((key, open_terminal(key, Vec::new(), false, control).await?))
    }
}

fn require_terminal() -> Result<()> {
    ensure!(
        tty::is_interactive(io::stdout()),
        usage(
            "Claude's own interface needs a terminal; without one, use -d, or `canopy run` and `canopy send`"
        )
    );
    Ok(())
}

/// Opens an existing session in Claude's interface. Returns its key and its terminal's socket.
async fn move_to_terminal(
    session: &str,
    args: Vec<String>,
    stop_tasks: bool,
    control: &mut Control,
) -> Result<(Uuid, PathBuf)> {
    let row = lookup::find_any(control, session).await.map_err(|error| {
        if session.contains(' ') {
            anyhow!("{error}; if that is a first prompt, put -- before it")
        } else {
            error
        }
    })?;
    if let Some(machine) = &row.machine {
        bail!(
            "Claude's own interface runs where the session is; run this on {machine}, or `canopy attach {session}` here"
        );
    }
    let key = if row.key.is_nil() {
        context::require_revision_1(control).await?;
        resume::import_conversation(&row, None, control).await?
    } else {
        row.key
    };
    let socket = match open_terminal(key, args.clone(), stop_tasks, control).await {
        Err(Error::Refused(refusal)) if refusal.code == ErrorCode::BackgroundTasks => {
            ensure!(output::can_ask(), "{refusal}; pass --stop-tasks to go ahead");
            output::note(refusal);
            ensure!(
                output::confirm("Stop that work, and go on?")?,
                "nothing was stopped, and Claude's interface was not opened"
            );
            open_terminal(key, args, true, control).await?
        }
        opened => opened?,
    };
    Ok((key, socket))
}

/// Returns the socket of the session's terminal, once that is running.
async fn open_terminal(
    key: Uuid,
    args: Vec<String>,
    stop_tasks: bool,
    control: &mut Control,
) -> Result<PathBuf, Error> {
    Ok(control.call(&OpenTerminal { args, stop_tasks, ..open_request(key) }).await?.socket)
}

fn open_request(key: Uuid) -> OpenTerminal {
    OpenTerminal {
        session: key.into(),
        size: passthrough::own_size(),
        env: Some(Environment::current()),
        ..OpenTerminal::default()
    }
}

/// Waits until a detached interface has started. Nobody sees its screen, so a failure or a question would otherwise
/// be missed.
async fn await_start(key: Uuid, is_new: bool, control: &mut Control) -> Result<()> {
    match control.call(&OpenTerminal { await_start: true, ..open_request(key) }).await {
        Ok(opened) if opened.is_starting => output::note(format!(
            "Claude has not shown its input box yet, and may be asking whether to trust the folder; `canopy claude {}` shows it",
            short_key(key)
        )),
        Ok(_) => {}
        Err(error) => {
            if is_new {
                let row = lookup::by_key(control, key).await?;
                remove_if_unused(&row, control).await?;
            }
            return Err(error.into());
        }
    }
    Ok(())
}

/// Attaches until the person leaves or the interface exits. A session that `is_new` is not kept if nothing was said.
async fn attach(key: Uuid, socket: &Path, is_new: bool, control: &mut Control) -> Result<Exit> {
    let name = short_key(key);
    loop {
        let host = lookup::by_key(control, key).await?.pid;
        let detached = passthrough::attach(socket, CtrlZ::Suspend)?;
        if detached == Detached::Left {
            output::note(format!(
                "detached, and Claude works on; `canopy claude {name}` attaches again"
            ));
            return Ok(Exit::DONE);
        }
        let went_well = detached == Detached::Exited(0);
        let exit = if went_well { Exit::DONE } else { Exit::FAILED };
        *control = Control::new(control.endpoint().clone().if_running());
        let row = match row_after_exit(key, host, control).await {
            // The interface is being relaunched, as on another account.
            Ok(row) if row.in_terminal => {
                open_terminal(key, Vec::new(), false, control).await?;
                continue;
            }
            Ok(row) => row,
            Err(Error::NotRunning) => return Ok(exit),
            Err(Error::Refused(refusal)) if refusal.code == ErrorCode::NoSuchSession => {
                output::note("the session was removed");
                return Ok(Exit::DONE);
            }
            Err(error) => return Err(error.into()),
        };
        let was_stopped = StopCause::of(row.reason.as_deref()).is_some();
        if is_new && !was_stopped && remove_if_unused(&row, control).await? {
            output::note("there was no conversation, so no session is kept");
            return Ok(exit);
        }
        let reason =
            row.reason.filter(|_| !went_well).map_or(String::new(), |it| format!("{it}; "));
        output::note(format!("{reason}`canopy claude {name}` opens this session again"));
        return Ok(if was_stopped { Exit::DONE } else { exit });
    }
}

/// Waits until the daemon has noticed that the terminal host with the pid `host` has exited, and returns the
/// session's row.
async fn row_after_exit(key: Uuid, host: Option<u32>, control: &mut Control) -> Result<Row, Error> {
    for _ in 0..EXIT_POLLS {
        let row = lookup::by_key(control, key).await?;
        if row.pid != host || host.is_none() {
            return Ok(row);
        }
        tokio::time::sleep(EXIT_POLL).await;
    }
    Ok(Row { in_terminal: false, ..lookup::by_key(control, key).await? })
}

/// Removes a session that has no turn, prompt, shell or worktree. Returns whether it did.
async fn remove_if_unused(row: &Row, control: &mut Control) -> Result<bool> {
    let history = control.call(&ReadHistory { session: row.key.into(), limit: Some(1) }).await?;
    if !history.turns.is_empty() || row.worktree_branch.is_some() {
        return Ok(false);
    }
    match control.call(&RemoveSession { session: row.key.into(), unless_busy: true }).await {
        Ok(_) => Ok(true),
        Err(Error::Refused(refusal)) if refusal.code == ErrorCode::Busy => Ok(false),
        Err(error) => Err(error.into()),
    }
}
