//! Tracks which jobs run on this machine, and whether it accepts more. The relay publishes both to
//! other machines.

use std::collections::BTreeMap;
use std::path::Path;

use canopy_common::config::Config;
use canopy_config::settings::{self, BadSettings, Settings};
use canopy_wire::verbs::JobState;
use tokio::sync::watch;
use tracing::info;
use uuid::Uuid;

use crate::formats::job::JobId;

/// The options of `canopy runner`, a daemon that exists only to run jobs. A runner keeps the `[relay]` and
/// `[jobs]` settings as they were when it started, with its command-line flags applied.
#[derive(Clone, Debug)]
pub struct Runner {
    pub relay: settings::Relay,
    pub jobs: settings::Jobs,
    /// Take one job, and then exit.
    pub once: bool,
}

impl Runner {
    /// Loads the settings, with `[relay]` and `[jobs]` replaced by the runner's own. This function blocks.
    pub fn load_settings(&self, file: &Path) -> Result<Settings, BadSettings> {
        let settings = Settings::load_for_runner(file)?;
        Ok(settings.with_relay_and_jobs(self.relay.clone(), self.jobs.clone()))
    }
}

/// The handle through which the rest of the daemon sees this machine's jobs, and tells it to take no more.
pub struct JobStatus {
    config: Config,
    runner: Option<Runner>,
    pub(crate) state: watch::Sender<State>,
}

#[derive(Default)]
pub(crate) struct State {
    /// Whether a run has been started for every job record found on disk.
    pub recovered: bool,
    /// The jobs that are running here, by the key of each job's session.
    pub runs: BTreeMap<Uuid, JobId>,
    pub intake: Intake,
    /// How the last job that started here ended.
    pub outcome: Option<JobState>,
}

/// Whether this machine still takes jobs. Each signal to a runner moves it to the next variant.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Intake {
    #[default]
    Taking,
    /// No new job is taken, and those that are running may finish.
    Draining,
    /// No new job is taken, and those that are running are stopped.
    Abandoning,
}

impl JobStatus {
    pub(crate) fn new(config: Config, runner: Option<Runner>) -> Self {
        Self { config, runner, state: watch::Sender::default() }
    }

    pub fn is_runner(&self) -> bool {
        self.runner.is_some()
    }

    /// The keys of the sessions that run jobs.
    pub fn runs(&self) -> Vec<Uuid> {
        self.state.borrow().runs.keys().copied().collect()
    }

    /// How the last job that started here ended.
    pub fn outcome(&self) -> Option<JobState> {
        self.state.borrow().outcome
    }

    /// How many jobs this machine is currently willing to run at once.
    pub fn capacity(&self) -> usize {
        let wants_more = self.wants_more(&self.state.borrow());
        self.config.settings().jobs().filter(|_| wants_more).map_or(0, |jobs| jobs.capacity.get())
    }

    /// The first call stops this machine from taking new jobs. A second call also stops the running jobs.
    pub fn drain(&self) {
        self.state.send_modify(|state| match state.intake {
            Intake::Taking => {
                info!(jobs = state.runs.len(), "draining; a second signal stops the jobs");
                state.intake = Intake::Draining;
            }
            Intake::Draining | Intake::Abandoning => state.intake = Intake::Abandoning,
        });
    }

    /// Returns once a runner has nothing more to do. In any other daemon it never returns.
    pub async fn finished(&self) {
        self.until(|state| state.recovered && state.runs.is_empty() && !self.wants_more(state))
            .await;
    }

    pub(crate) async fn recovered(&self) {
        self.until(|state| state.recovered).await;
    }

    pub(crate) async fn until(&self, reached: impl FnMut(&State) -> bool) {
        // Waiting cannot fail, because `self` owns the channel's sender.
        let _ = self.state.subscribe().wait_for(reached).await;
    }

    fn wants_more(&self, state: &State) -> bool {
        let has_had_its_job =
            self.runner.as_ref().is_some_and(|it| it.once) && state.outcome.is_some();
        state.intake == Intake::Taking && !has_had_its_job
    }
}
