//! `canopy attach`.

use std::io;

use anyhow::{Result, ensure};
use canopy_client::{Control, Since};
use canopy_terminal::conversation::converse;
use canopy_terminal::popup;
use canopy_terminal::tty::{self, Terminal};
use canopy_wire::event::Activity;
use uuid::Uuid;

use crate::exit::{Exit, usage};
use crate::{context, follow, lookup};

const TURNS_SHOWN: usize = 20;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session to join; leave it out to pick from a list
    session: Option<String>,
}

pub async fn attach(args: Args, control: &mut Control) -> Result<Exit> {
    ensure!(
        tty::is_interactive(io::stdout()),
        usage(
            "a conversation needs a terminal; without one, use `canopy logs SESSION -f` and `canopy send SESSION TEXT`"
        )
    );
    if let Some(session) = args.session {
        let row = lookup::find(control, &session).await?;
        return join(Terminal::open(io::stdout())?, row.key, &control.on(row.machine.as_deref()))
            .await;
    }
    let mut rows = lookup::everywhere(control, true).await?.sessions;
    ensure!(!rows.is_empty(), "there are no sessions yet; `canopy run` opens one");
    rows.sort_by_key(|row| (row.state != Activity::Asking, row.state == Activity::Closed));
    let mut terminal = Terminal::open(io::stdout())?;
    match popup::pick(&mut terminal, &rows, context::now()).await? {
        Some(key) => join(terminal, key, control).await,
        None => Ok(Exit::CANCELLED),
    }
}

pub async fn join(terminal: Terminal, key: Uuid, control: &Control) -> Result<Exit> {
    let left =
        converse(terminal, control.endpoint().clone(), key, Since::LastTurns(TURNS_SHOWN), None)
            .await?;
    Ok(follow::conclude(&left, key, true))
}
