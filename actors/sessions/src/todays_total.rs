//! The actor that keeps today's total in the roster up to date.

use std::rc::Rc;
use std::time::Duration;

use canopy_common::config::Config;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use tracing::debug;

use crate::ledger::Ledger;
use crate::registry::Registry;

/// How often to work out the total while no session changes, so that it returns to zero soon after midnight.
const WHILE_QUIET: Duration = Duration::from_mins(1);

pub(crate) fn spec(config: Config, registry: Registry, ledger: Rc<Ledger>) -> WorkerSpec<Routine> {
    ChildSpec::routine("ledger", "ledger", move || {
        run(config.clone(), registry.clone(), ledger.clone())
    })
}

async fn run(config: Config, registry: Registry, ledger: Rc<Ledger>) {
    let mut changes = registry.changes();
    let mut reloads = config.subscribe();
    registry.loaded().await;
    loop {
        changes.mark_unchanged();
        match ledger.today().await {
            Ok(total) => registry.set_today(total.view(config.settings().limits.per_day)),
            Err(refusal) => debug!(%refusal, "today's total stays as it was"),
        }
        tokio::select! {
            _ = changes.changed() => {}
            _ = reloads.changed() => {}
            () = tokio::time::sleep(WHILE_QUIET) => {}
        }
    }
}
