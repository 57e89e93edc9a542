//! What the daemon has decided about a worker. It is on disk, so that the next daemon agrees.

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
    /// The [`fingerprint`] of the settings that it was last launched with.
    pub settings: u64,
    pub phase: Phase,
    pub launches: u64,
    pub launched_at: Millis,
    /// When the present back-off began.
    pub failed_at: Millis,
    /// Fast failures in a row.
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
    /// A file that is missing or damaged makes a fresh start.
    pub fn read(place: &WorkerFiles) -> Self {
        let content = std::fs::read(place.state()).unwrap_or_default();
        json::parse_own(&content).unwrap_or_default()
    }

    pub fn write(&self, place: &WorkerFiles) -> io::Result<()> {
        private::replace(&place.state(), &json::to_vec(self))
    }

    /// Any ending is a failure, since a worker is meant to run for good.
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

/// Tells changed settings from the same, without storing what `env` holds.
pub fn fingerprint(Worker { command, env, cwd }: &Worker) -> u64 {
    xxhash_rust::xxh3::xxh3_64(&json::to_vec(&(&command.program, &command.args, env, cwd)))
}
