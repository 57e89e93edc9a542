//! `canopy rm`.

use anyhow::Result;
use canopy_client::Control;
use canopy_terminal::render::stored::remains;
use canopy_terminal::text::short_key;
use canopy_wire::verbs::{RemoveSession, Removed};
use canopy_wire::{ErrorCode, Row};

use crate::exit::Exit;
use crate::{lookup, output};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// Exact titles, keys, or at least 4 characters of a key
    #[arg(value_name = "SESSION", required = true)]
    sessions: Vec<String>,
    /// Do not ask, even if a session is working or has prompts waiting
    #[arg(short, long)]
    force: bool,
}

pub async fn remove(args: Args, control: &mut Control) -> Result<Exit> {
    let mut exit = Exit::DONE;
    for row in lookup::find_all_exactly(control, &args.sessions).await? {
        if remove_one(&row, args.force, control).await? {
            output::note(format!("removed {} ({})", short_key(row.key), row.title));
        } else {
            exit = Exit::FAILED;
        }
    }
    Ok(exit)
}

/// Returns whether the session is gone.
async fn remove_one(row: &Row, mut force: bool, control: &mut Control) -> Result<bool> {
    loop {
        let busy = match control
            .call(&RemoveSession { session: row.key.into(), unless_busy: !force })
            .await
        {
            // The request was retried, and the first attempt had already removed the session.
            Err(error) if error.code() == Some(ErrorCode::NoSuchSession) => return Ok(true),
            Err(error) if error.code() == Some(ErrorCode::Busy) && !force => error,
            removed => {
                report_remains(removed?);
                return Ok(true);
            }
        };
        if !output::can_ask() {
            output::note(format!("{busy}, so it was not removed; --force removes it anyway"));
            return Ok(false);
        }
        force = output::confirm(&format!("{busy}. Remove it anyway?"))?;
        if !force {
            output::note("it was not removed");
            return Ok(false);
        }
    }
}

pub fn report_remains(removed: Removed) {
    remains(&removed).into_iter().for_each(output::note);
}
