//! `canopy usage` and `canopy continue`.

use anyhow::Result;
use canopy_client::Control;
use canopy_terminal::render::accounts;
use canopy_wire::verbs::{ContinueAtReset, ReadAccountUsage};

use crate::exit::Exit;
use crate::output::{self, Format};
use crate::{context, lookup};

#[derive(Debug, clap::Args)]
pub struct ContinueArgs {
    /// A title, a worktree's branch, a key or the start of one
    session: String,
    /// Take that back
    #[arg(long)]
    cancel: bool,
}

pub async fn usage(format: Format, control: &mut Control) -> Result<Exit> {
    let usages = control.call(&ReadAccountUsage {}).await?.accounts;
    if format.json {
        return output::json(&usages).map(|()| Exit::DONE);
    }
    output::lines(&accounts::limits(&usages, context::now()))?;
    if usages.iter().all(|account| account.limits.is_empty()) {
        output::note(
            "Claude reports limits with each turn on a subscription, and none on an API key",
        );
    }
    Ok(Exit::DONE)
}

pub async fn continue_at_reset(args: ContinueArgs, control: &mut Control) -> Result<Exit> {
    let row = lookup::find(control, &args.session).await?;
    control.call(&ContinueAtReset { session: row.key.into(), cancel: args.cancel }).await?;
    match row.limit_resets_at.filter(|_| !args.cancel) {
        Some(reset) => {
            output::note(format!("it goes on {}", accounts::when(reset, context::now())))
        }
        None => output::note("it will not go on by itself"),
    }
    Ok(Exit::DONE)
}
