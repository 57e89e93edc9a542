//! What the daemon has decided about a worker. This is saved on disk, so that the next daemon
//! carries on from the same decisions.

use std::io;

use canopy_config::settings::Worker;
use canopy_journal::worker::{Ending, WorkerFiles};
use canopy_shim::private;
use canopy_supervisor::{Policy, Verdict};
use canopy_wire::{EXIT_BAD_CONFIG, Millis, json};
use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub name: String,
    /// The [`fingerprint`] of the settings that the worker was last launched with.
    pub settings: u64,
    pub phase: Phase,
    pub launches: u64,
    pub launched_at: Millis,
    /// When the present back-off began.
    pub failed_at: Millis,
    /// How many runs in a row have failed quickly.
    pub streak: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Due,
    Running,
    Backoff {
        until: Millis,
        reason: String,
    },
    Parked {
        reason: String,
    },
}

impl State {
    /// Reads the worker's state. A missing or damaged file gives the default state.
    pub fn read(files: &WorkerFiles) -> Self {
        let content = std::fs::read(files.state()).unwrap_or_default();
        json::parse_own(&content).unwrap_or_default()
    }

    pub fn write(&self, files: &WorkerFiles) -> io::Result<()> {
        private::replace(&files.state(), &json::to_vec(self))
    }

    /// Returns the state after a run has ended. Every ending is a failure, because a worker should
    /// run forever.
    pub fn after(self, ending: Ending, policy: Policy, now: Millis) -> Self {
        let Ending { code, ran_for, reason } = ending;
        match policy.judge(self.streak, ran_for) {
            Verdict::Restart { streak, delay } if code != Some(EXIT_BAD_CONFIG.into()) => {
                let until = now.saturating_add(delay.as_millis() as Millis);
                Self { streak, failed_at: now, phase: Phase::Backoff { until, reason }, ..self }
            }
            Verdict::Restart { .. } | Verdict::Park => {
                Self { phase: Phase::Parked { reason }, ..self }
            }
        }
    }
}

/// Hashes a worker's settings, so that a change can be detected without storing the values in `env`.
pub fn fingerprint(Worker { command, env, cwd }: &Worker) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&json::to_vec(&(&command.program, &command.args, env, cwd)))
}
