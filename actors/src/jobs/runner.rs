//! `canopy runner`: a daemon that lives for its jobs, and drains when it is told to stop.

use std::path::Path;

use canopy_config::settings::{self, BadSettings, Settings};
use tracing::info;

use super::Intake;
use crate::daemon::Daemon;

/// The two tables as they were at its start, under its flags.
#[derive(Clone, Debug)]
pub struct Runner {
    pub relay: settings::Relay,
    pub jobs: settings::Jobs,
    pub once: bool,
}

impl Runner {
    /// Blocks.
    pub(crate) fn load_settings(&self, file: &Path) -> Result<Settings, BadSettings> {
        let settings = Settings::load_for_runner(file)?;
        Ok(settings.with_relay_and_jobs(self.relay.clone(), self.jobs.clone()))
    }
}

/// On SIGTERM or SIGINT.
pub fn drain(daemon: &Daemon) {
    daemon.jobs.state.send_modify(|state| match state.intake {
        Intake::Taking => {
            info!(jobs = state.runs.len(), "draining; a second signal stops the jobs");
            state.intake = Intake::Draining;
        }
        Intake::Draining | Intake::Abandoning => state.intake = Intake::Abandoning,
    });
}

/// Never returns in a daemon that is no runner, since that always wants more.
pub async fn finished(daemon: &Daemon) {
    daemon.jobs.until(|it| it.recovered && it.runs.is_empty() && !it.wants_more(daemon)).await;
}
