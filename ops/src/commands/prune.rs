//! `canopy prune`: deletes stopped sessions, unused worktrees and the trash, after showing them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, bail};
use canopy_client::Control;
use canopy_terminal::render::stored::{size, stored};
use canopy_terminal::text::{count, short_key};
use canopy_wire::event::Activity;
use canopy_wire::verbs::{PruneSession, StoredSizes};
use canopy_wire::{ErrorCode, Row};
use serde::Serialize;

use super::leftovers::{self, Filter};
use crate::exit::Exit;
use crate::output::{self, Format};
use crate::{context, lookup};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(flatten)]
    choice: Selection,
    /// Remove them without asking; a worktree that holds work stays
    #[arg(short, long)]
    yes: bool,
    #[command(flatten)]
    format: Format,
}

/// A session must fit all that is given. With nothing given, only worktrees and the trash are offered.
#[derive(Debug, clap::Args)]
struct Selection {
    /// Exact titles, keys, or at least 4 characters of a key
    #[arg(value_name = "SESSION")]
    sessions: Vec<String>,
    /// Only those last active longer ago than this, such as 30d or 6months
    #[arg(long, value_name = "DURATION", value_parser = humantime::parse_duration)]
    older_than: Option<Duration>,
    /// Only those in this folder or below it, which need not exist any more
    #[arg(long, value_name = "DIR")]
    project: Option<PathBuf>,
    /// Every stopped session
    #[arg(long, conflicts_with_all = ["sessions", "older_than", "project"])]
    all: bool,
}

#[derive(Serialize)]
struct RowWithSize<'a> {
    #[serde(flatten)]
    row: &'a Row,
    bytes: u64,
}

pub async fn prune(args: Args, control: &mut Control) -> Result<Exit> {
    let Selection { sessions, older_than, project, all } = &args.choice;
    let filter = Filter {
        latest: older_than.map(|age| context::now().saturating_sub(age.as_secs())),
        folder: project.as_deref().map(resolve_existing_part).transpose()?,
    };
    // List the leftovers first, so that what this command itself moves to the trash stays
    // recoverable.
    let leftovers = if sessions.is_empty() {
        leftovers::list(&filter, control).await?
    } else {
        Default::default()
    };
    let mut exit = Exit::DONE;
    if *all || !sessions.is_empty() || older_than.is_some() || project.is_some() {
        let rows = choose(sessions, &filter, control).await?;
        exit = prune_sessions(rows, &args, control).await?;
    } else if args.format.json {
        output::json(&leftovers)?;
    } else if leftovers.worktrees.is_empty() && leftovers.trash.is_empty() {
        output::note(
            "the trash is empty and no worktree is unused; to remove stopped sessions, add --older-than, --project or --all",
        );
    }
    Ok(exit.max(leftovers::offer(leftovers, args.yes, control).await?))
}

async fn prune_sessions(rows: Vec<Row>, args: &Args, control: &mut Control) -> Result<Exit> {
    let mut sizes = BTreeMap::new();
    for machine in BTreeSet::from_iter(rows.iter().map(|row| row.machine.as_deref())) {
        let keys = rows.iter().filter(|row| row.machine.as_deref() == machine).map(|row| row.key);
        sizes.extend(control.on(machine).call(&StoredSizes { keys: keys.collect() }).await?.bytes);
    }
    let sized = rows.iter().map(|row| (row, sizes.get(&row.key).copied().unwrap_or_default()));
    let sized: Vec<_> = sized.collect();
    if args.format.json {
        output::json(
            &sized.iter().map(|&(row, bytes)| RowWithSize { row, bytes }).collect::<Vec<_>>(),
        )?;
    } else if !rows.is_empty() {
        output::lines(&stored(&sized, context::now()))?;
    }

    match summary(&sized) {
        _ if rows.is_empty() => output::note("no stopped session fits, so nothing was removed"),
        _ if args.yes => return remove(sized, control).await,
        all if !output::can_ask() => {
            output::note(format!("nothing was removed; --yes removes {all}"))
        }
        all if output::confirm(&format!("Remove {all}?"))? => return remove(sized, control).await,
        _ => {
            output::note("nothing was removed");
            return Ok(Exit::FAILED);
        }
    }
    Ok(Exit::DONE)
}

async fn choose(names: &[String], filter: &Filter, control: &mut Control) -> Result<Vec<Row>> {
    let mut rows = lookup::find_all_exactly(control, names).await?;
    if let Some(row) = rows.iter().find(|row| row.state != Activity::Closed) {
        bail!(
            "{} is not stopped, so nothing was removed; `canopy rm` stops and removes a session",
            row.title
        );
    }
    if names.is_empty() {
        rows = lookup::sessions(control, true, None).await?;
    }
    rows.retain(|row| {
        // Check the repository too, since a worktree is beside its project and not inside it.
        let folders = [row.own_folder()].into_iter().chain(row.repository.as_deref());
        let folders = Vec::from_iter(folders.filter(|_| row.ssh_host.is_none()));
        row.state == Activity::Closed && filter.admits(row.last_active_at, &folders)
    });
    Ok(rows)
}

/// Resolves symlinks in as much of `path` as still exists.
fn resolve_existing_part(path: &Path) -> Result<PathBuf> {
    let path = std::path::absolute(path)?;
    let resolve =
        |above: &Path| Some(above.canonicalize().ok()?.join(path.strip_prefix(above).ok()?));
    Ok(path.ancestors().find_map(resolve).unwrap_or_else(|| path.clone()))
}

async fn remove(sized: Vec<(&Row, u64)>, control: &mut Control) -> Result<Exit> {
    let (mut removed, mut exit) = (Vec::new(), Exit::DONE);
    for (row, bytes) in sized {
        let prune = PruneSession { key: row.key, last_active_ms: row.last_active_ms };
        match control.call(&prune).await {
            Err(error) if error.code() == Some(ErrorCode::Busy) => {
                output::note(format!("kept {} ({}): {error}", short_key(row.key), row.title));
                exit = Exit::FAILED;
            }
            outcome => {
                super::remove::report_remains(outcome?);
                removed.push((row, bytes));
            }
        }
    }
    output::note(format!("removed {}", summary(&removed)));
    Ok(exit)
}

fn summary(sized: &[(&Row, u64)]) -> String {
    let bytes = sized.iter().map(|(_, bytes)| bytes).sum();
    format!("{} ({})", count(sized.len(), "session"), size(bytes))
}
