//! `canopy diff`.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use anyhow::{Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use canopy_client::Control;
use canopy_terminal::render::changes::{base, patch, summary};
use canopy_terminal::render::request::spelled;
use canopy_terminal::text::{Line, Tone};
use canopy_wire::verbs::{ChangedFile, DiffScope, ReadPatch, SessionDiff};

use crate::exit::Exit;
use crate::lookup;
use crate::output::{self, Format};

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The session's title, its worktree's branch, or its key from `canopy ls` (the start will do)
    session: String,
    /// Only what this turn changed, where 1 is the latest
    #[arg(long, value_name = "N")]
    turn: Option<usize>,
    /// Print a line for each file, and no patch
    #[arg(long, conflicts_with = "json")]
    stat: bool,
    #[command(flatten)]
    format: Format,
    /// Only these files or folders, from here if this is inside the session's folder, and otherwise from that folder
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
}

pub async fn diff(args: Args, control: &mut Control) -> Result<Exit> {
    let row = lookup::find(control, &args.session).await?;
    let is_local = row.machine.is_none() && row.ssh_host.is_none();
    let here = std::env::current_dir()
        .ok()
        .filter(|here| is_local && here.starts_with(&row.cwd))
        .unwrap_or_default();
    let scope = DiffScope {
        turn: args.turn,
        paths: args.paths.iter().map(|path| here.join(path)).collect(),
        ..DiffScope::default()
    };
    let ask = SessionDiff { session: row.key.into(), scope };
    if !args.stat && !args.format.json && !io::stdout().is_terminal() {
        let patch = whole_patch(ask, control).await?;
        if patch.is_empty() {
            output::note("nothing has changed");
        }
        return output::verbatim(&patch).map(|()| Exit::DONE);
    }
    let changes = control.call(&ask).await?;
    if args.format.json {
        output::json(&changes)?;
    } else if changes.files.is_empty() {
        output::note(format!("nothing has changed since {}", base(&changes)));
    } else if args.stat {
        output::lines(&Vec::from_iter(changes.files.iter().map(summary)))?;
    } else {
        output::paged(&Vec::from_iter(changes.files.iter().flat_map(patch_lines)))?;
    }
    Ok(Exit::DONE)
}

fn patch_lines(file: &ChangedFile) -> Vec<Line> {
    if !file.truncated {
        return patch(file);
    }
    let path = spelled(&file.path);
    vec![Line::new(
        Tone::Warning,
        format!("the patch of {path} is too large to show; pipe the diff to get all of it"),
    )]
}

/// Fetches the whole patch before any of it is printed, so that a failure leaves no patch that
/// looks complete.
async fn whole_patch(
    SessionDiff { session, scope }: SessionDiff,
    control: &mut Control,
) -> Result<Vec<u8>> {
    let mut patch = Vec::new();
    let mut digest = None;
    let mut next = Some(0);
    while let Some(offset) = next {
        let piece = control
            .call(&ReadPatch { session: session.clone(), scope: scope.clone(), offset })
            .await?;
        ensure!(
            *digest.get_or_insert_with(|| piece.digest.clone()) == piece.digest,
            "the files changed while the patch was being read; try again when the agent is idle"
        );
        BASE64_STANDARD.decode_vec(piece.base64, &mut patch)?;
        next = piece.next;
    }
    Ok(patch)
}
