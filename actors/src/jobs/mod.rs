//! Jobs: prompts from the fleet's queue, each run as an ordinary session.
//!
//! The [`taker`] pulls while there is room, and gives each job that it may take a [`run`] actor.
//! What became of a job is in its [`log`] on the server; a [`Record`] on this machine's disk tells the
//! next daemon which runs to go on with.

mod admission;
pub mod log;
mod run;
pub mod runner;
mod taker;

use std::collections::BTreeMap;
use std::rc::Rc;

use canopy_config::home::Home;
use canopy_supervisor::{ChildSpec, Strategy, Supervisor};
use canopy_wire::relay::job::JobId;
use canopy_wire::verbs::JobState;
use run::Record;
use tokio::sync::watch;
use uuid::Uuid;

use crate::daemon::Daemon;
use crate::relay::Spool;

/// What outlives the actors.
pub struct Jobs {
    records: Spool<Record>,
    branch: Supervisor,
    state: watch::Sender<State>,
}

#[derive(Default)]
struct State {
    /// Every record on disk has its run.
    recovered: bool,
    /// By the key of its session.
    runs: BTreeMap<Uuid, JobId>,
    intake: Intake,
    /// How the last job that started here ended.
    outcome: Option<JobState>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Intake {
    #[default]
    Taking,
    Draining,
    Abandoning,
}

impl State {
    fn wants_more(&self, daemon: &Daemon) -> bool {
        let is_spent = daemon.runner.as_ref().is_some_and(|it| it.once) && self.outcome.is_some();
        self.intake == Intake::Taking && !is_spent
    }
}

impl Jobs {
    pub fn new(home: &Home) -> Self {
        let branch = Supervisor::new(Strategy::OneForOne).stop_together();
        Self {
            records: Spool::at(home.data().join("jobs")),
            branch,
            state: watch::Sender::default(),
        }
    }

    pub fn runs(&self) -> Vec<Uuid> {
        self.state.borrow().runs.keys().copied().collect()
    }

    pub fn outcome(&self) -> Option<JobState> {
        self.state.borrow().outcome
    }

    pub async fn recovered(&self) {
        self.until(|state| state.recovered).await;
    }

    async fn until(&self, reached: impl FnMut(&State) -> bool) {
        // The sender is in `self`, so it cannot have gone.
        let _ = self.state.subscribe().wait_for(reached).await;
    }
}

pub fn spec(daemon: &Rc<Daemon>) -> ChildSpec {
    canopy_supervisor::telemetry::declare(run::KIND);
    let jobs = Supervisor::new(Strategy::OneForOne)
        .child(ChildSpec::supervisor("runs", "supervisor", &daemon.jobs.branch))
        .child(taker::spec(daemon));
    ChildSpec::supervisor("jobs", "supervisor", &jobs)
}

/// How many jobs this machine would run at once, as things stand.
pub fn capacity(daemon: &Daemon) -> usize {
    let wants_more = daemon.jobs.state.borrow().wants_more(daemon);
    daemon.settings().jobs().filter(|_| wants_more).map_or(0, |jobs| jobs.capacity.get())
}
