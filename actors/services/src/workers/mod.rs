//! Workers: commands from the settings, kept running.
//!
//! A minder process owns each run, so a worker outlives the daemon as an agent does. The
//! [`reconciler`] gives every worker an [`actor`], which decides when it runs.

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
/// Long enough for a command that ignores TERM, and then for a slow login shell.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct Workers {
    config: Config,
    clock: Rc<Clock>,
    launcher: Rc<Launcher>,
    branch: Supervisor,
    entries: RefCell<BTreeMap<String, Rc<Entry>>>,
    /// Every worker has its entry, those that an earlier daemon left too.
    recovered: Cell<bool>,
    /// The daemon is about to leave, and is to leave nothing running.
    closing: Cell<bool>,
    /// Sent whenever anything here or in an entry has changed.
    news: watch::Sender<()>,
}

/// What outlives a worker's actor.
struct Entry {
    name: String,
    place: WorkerFiles,
    /// As it was last read or written.
    state: RefCell<State>,
    /// It is certain that nothing of this worker runs.
    gone: Cell<bool>,
    restart_owed: Cell<bool>,
    /// It has left the settings, and its processes are gone.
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
            news: watch::Sender::new(()),
        }
    }

    /// Ends the present run, if any, and forgets past failures. Returns once the next has begun.
    pub async fn restart(&self, name: &str) -> Result<(), Refusal> {
        if !self.config.settings().workers.contains_key(name) {
            let message = format!("there is no [workers.{name}] in config.toml");
            return Err(ErrorCode::NoSuchWorker.because(message));
        }
        let entry =
            || self.entries.borrow().get(name).filter(|entry| !entry.retired.get()).cloned();
        self.until(|| entry().is_some()).await?;
        let Some(entry) = entry() else { return Ok(()) };
        entry.restart_owed.set(true);
        self.branch.revive(name);
        self.announce();
        self.until(|| !entry.restart_owed.get() || entry.retired.get()).await?;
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
        self.news.send_replace(());
    }

    async fn until(&self, reached: impl Fn() -> bool) -> Result<(), Refusal> {
        let mut news = self.news.subscribe();
        let late = "a worker's minder process does not answer; is it frozen? See `canopy tree`";
        let waited = tokio::time::timeout(TIMEOUT, news.wait_for(|()| reached())).await;
        waited.map(drop).map_err(|_| ErrorCode::Busy.because(late))
    }
}
