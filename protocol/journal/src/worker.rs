//! What the daemon and a worker's minder share. Minders outlive upgrades, so fields are only added.
//!
//! The daemon sends a new minder one line, an [`Order`]. After that, any byte on the minder's socket
//! tells it to stop, and the socket closes when it has.

use std::path::PathBuf;
use std::time::Duration;

use canopy_wire::environment::Environment;
use serde::{Deserialize, Serialize};

use crate::record::Process;
use crate::socket_path::SocketPath;

/// The first argument that makes the `canopy` binary a minder.
pub const SUBCOMMAND: &str = "mind";

/// Where one worker's files are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerFiles {
    pub folder: PathBuf,
    pub socket: SocketPath,
}

impl WorkerFiles {
    /// Held by the minder while one lives, and else by the daemon.
    pub fn lock(&self) -> PathBuf {
        self.folder.join("lock")
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("log")
    }

    /// The minder's [`Run`].
    pub fn run(&self) -> PathBuf {
        self.folder.join("run.json")
    }

    /// What the daemon has decided.
    pub fn state(&self) -> PathBuf {
        self.folder.join("state.json")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Order {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub env: Environment,
    pub place: WorkerFiles,
}

/// One run of a worker's command.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The command and its descendants, for the daemon to end if the minder is killed.
    pub processes: Vec<Process>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    pub code: Option<i32>,
    pub ran_for: Duration,
    /// How it ended, and the last of what it printed.
    pub reason: String,
}
