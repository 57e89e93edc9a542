//! Workers: commands from the settings that the daemon keeps running.
//!
//! A worker holder process owns each run, so a worker outlives the daemon just as an agent does.
//! The [`reconciler`] gives every worker an [`actor`], which decides when the worker runs.

mod actor;
mod holder;
mod reconciler;
mod state;

use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::config::Config;
use canopy_sessions::launch::Planner;
use canopy_supervisor::{ChildSpec, Strategy, Supervisor, telemetry};
use canopy_wire::{ErrorCode, Refusal};
use tokio::sync::watch;
use tokio::time::timeout;

use self::actor::{Dependencies, WorkerHandle};

const KIND: &str = "worker";
/// How long to wait for a restart or a stop. This allows for a command that ignores TERM, followed
/// by a slow login shell.
const TIMEOUT: Duration = Duration::from_secs(30);

/// The workers by name. Only the reconciler writes this table.
#[derive(Default)]
struct Table {
    workers: BTreeMap<String, Rc<WorkerHandle>>,
    /// Whether the table has the workers that an earlier daemon left.
    is_recovered: bool,
}

/// The handle through which the rest of the daemon reaches the workers.
pub struct Workers {
    config: Config,
    branch: Supervisor,
    table: watch::Receiver<Table>,
    /// Whether the daemon is about to exit and must leave no worker running.
    closing: watch::Sender<bool>,
}

impl Workers {
    /// Returns the handle, and the specs of the workers' supervisor and of the reconciler.
    pub fn new(planner: Rc<Planner>, clock: Rc<Clock>) -> (Self, [ChildSpec; 2]) {
        telemetry::declare(KIND);
        let config = planner.config.clone();
        let branch = Supervisor::new(Strategy::OneForOne).stop_together();
        let (writer, table) = watch::channel(Table::default());
        let (closing, is_closing) = watch::channel(false);
        let deps = Dependencies { planner, clock, is_closing, retired: Default::default() };
        let specs = [
            ChildSpec::supervisor("workers", "supervisor", &branch),
            reconciler::spec(deps, branch.clone(), writer),
        ];
        (Self { config, branch, table, closing }, specs)
    }

    /// Ends the worker's current run, if any, and forgets past failures. Returns once the next run has begun.
    pub async fn restart(&self, name: &str) -> Result<(), Refusal> {
        if !self.config.settings().workers.contains_key(name) {
            let message = format!("there is no [workers.{name}] in config.toml");
            return Err(ErrorCode::NoSuchWorker.because(message));
        }
        let restarted = async {
            let mut table = self.table.clone();
            let _ = table.wait_for(|table| table.workers.contains_key(name)).await;
            let worker = table.borrow().workers.get(name).cloned()?;
            self.branch.revive(name);
            worker.restart().await
        };
        // If there is no outcome, the worker was removed meanwhile and there is nothing to restart.
        timeout(TIMEOUT, restarted).await.map_err(|_| no_answer())?.unwrap_or(Ok(()))
    }

    /// Ends every worker. The next daemon starts them again.
    pub async fn close(&self) -> Result<(), Refusal> {
        self.closing.send_replace(true);
        let ended = async {
            let _ = self.table.clone().wait_for(|table| table.is_recovered).await;
            let workers = self.table.borrow().workers.clone();
            workers.keys().for_each(|name| self.branch.revive(name));
            for worker in workers.values() {
                worker.ended().await;
            }
        };
        let closed = timeout(TIMEOUT, ended).await.map_err(|_| no_answer());
        self.closing.send_replace(closed.is_ok());
        closed
    }

    pub fn running(&self) -> usize {
        self.table.borrow().workers.values().filter(|worker| worker.may_be_running()).count()
    }
}

fn no_answer() -> Refusal {
    ErrorCode::Busy
        .because("the canopy process that runs this worker does not answer, and may be frozen; see `canopy tree`")
}
