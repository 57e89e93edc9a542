//! Workers: commands from the settings that the daemon keeps running.
//!
//! A worker holder process owns each run, so a worker outlives the daemon just as an agent does.
//! The [`reconciler`] gives every worker an [`actor`], which decides when the worker runs.

mod actor;
mod holder;
mod reconciler;
mod state;

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::config::Config;
use canopy_journal::worker::WorkerFiles;
use canopy_sessions::launch::Launcher;
use canopy_supervisor::{Strategy, Supervisor};
use canopy_wire::{ErrorCode, Refusal};
use state::{Phase, State};
use tokio::sync::watch;

pub use reconciler::specs;

const KIND: &str = "worker";
/// How long to wait for a restart or a stop. This allows for a command that ignores TERM, followed
/// by a slow login shell.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Workers {
    config: Config,
    clock: Rc<Clock>,
    launcher: Rc<Launcher>,
    branch: Supervisor,
    entries: RefCell<BTreeMap<String, Rc<Entry>>>,
    /// Whether every worker has an entry, including the workers that an earlier daemon left.
    recovered: Cell<bool>,
    /// Whether the daemon is about to exit and must leave no worker running.
    closing: Cell<bool>,
    /// Signalled whenever anything in this struct or in an entry has changed.
    changes: watch::Sender<()>,
}

/// A worker's state. It is kept outside the worker's actor so that it survives the actor's restarts.
struct Entry {
    name: String,
    place: WorkerFiles,
    /// The worker's state file, as it was last read or written.
    state: RefCell<State>,
    /// Whether it is certain that none of this worker's processes are running.
    gone: Cell<bool>,
    restart_requested: Cell<bool>,
    /// Whether the worker has been removed from the settings and its processes have ended.
    retired: Cell<bool>,
}

impl Workers {
    pub fn new(launcher: Rc<Launcher>, clock: Rc<Clock>) -> Self {
        Self {
            config: launcher.config.clone(),
            clock,
            launcher,
            branch: Supervisor::new(Strategy::OneForOne).stop_together(),
            entries: RefCell::default(),
            recovered: Cell::new(false),
            closing: Cell::new(false),
            changes: watch::Sender::new(()),
        }
    }

    /// Ends the worker's current run, if any, and forgets past failures. Returns once the next run has begun.
    pub async fn restart(&self, name: &str) -> Result<(), Refusal> {
        if !self.config.settings().workers.contains_key(name) {
            let message = format!("there is no [workers.{name}] in config.toml");
            return Err(ErrorCode::NoSuchWorker.because(message));
        }
        let entry =
            || self.entries.borrow().get(name).filter(|entry| !entry.retired.get()).cloned();
        self.until(|| entry().is_some()).await?;
        let Some(entry) = entry() else { return Ok(()) };
        entry.restart_requested.set(true);
        self.branch.revive(name);
        self.announce();
        self.until(|| !entry.restart_requested.get() || entry.retired.get()).await?;
        match &entry.state.borrow().phase {
            Phase::Backoff { reason, .. } | Phase::Parked { reason } => {
                Err(ErrorCode::StartFailed.because(format!("`{name}` did not start: {reason}")))
            }
            Phase::Due | Phase::Running => Ok(()),
        }
    }

    /// Ends every worker. The next daemon starts them again.
    pub async fn close(&self) -> Result<(), Refusal> {
        self.closing.set(true);
        self.entries.borrow().keys().for_each(|name| self.branch.revive(name));
        self.announce();
        let closed = self.until(|| self.recovered.get() && self.running() == 0).await;
        self.closing.set(closed.is_ok());
        self.announce();
        closed
    }

    pub fn running(&self) -> usize {
        self.entries.borrow().values().filter(|entry| !entry.gone.get()).count()
    }

    fn announce(&self) {
        self.changes.send_replace(());
    }

    async fn until(&self, reached: impl Fn() -> bool) -> Result<(), Refusal> {
        let mut changes = self.changes.subscribe();
        let late = "a worker's holder process does not answer; is it frozen? See `canopy tree`";
        let waited = tokio::time::timeout(TIMEOUT, changes.wait_for(|()| reached())).await;
        waited.map(drop).map_err(|_| ErrorCode::Busy.because(late))
    }
}
