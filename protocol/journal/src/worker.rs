//! The formats that the daemon shares with a worker holder, the process that runs a worker's command. Worker
//! holders outlive upgrades, so fields are only ever added.
//!
//! The daemon sends a new worker holder one line, a [`Spawn`]. After that, any byte on the holder's socket
//! tells it to stop, and the socket closes when it has stopped.

use std::path::PathBuf;
use std::time::Duration;

use canopy_wire::environment::Environment;
use serde::{Deserialize, Serialize};

use crate::record::Process;
use crate::socket_path::SocketPath;

/// The first argument that makes the helper program a worker holder.
pub const SUBCOMMAND: &str = "mind";

/// Where one worker's files are.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct WorkerFiles {
    pub folder: PathBuf,
    pub socket: SocketPath,
}

impl WorkerFiles {
    /// The lock file. The worker holder locks it while one is alive, and the daemon does otherwise.
    pub fn lock(&self) -> PathBuf {
        self.folder.join("lock")
    }

    pub fn log(&self) -> PathBuf {
        self.folder.join("log")
    }

    /// The file in which the worker holder stores its [`Run`].
    pub fn run(&self) -> PathBuf {
        self.folder.join("run.json")
    }

    /// The file in which the daemon stores what it has decided about the worker.
    pub fn state(&self) -> PathBuf {
        self.folder.join("state.json")
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Spawn {
    pub program: PathBuf,
    pub args: Vec<String>,
    pub cwd: PathBuf,
    pub env: Environment,
    pub files: WorkerFiles,
}

/// One run of a worker's command.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Run {
    /// The command and its descendants, for the daemon to end if the worker holder is killed.
    pub processes: Vec<Process>,
    pub ending: Option<Ending>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Ending {
    pub code: Option<i32>,
    pub ran_for: Duration,
    /// How the command ended, and the last of its output.
    pub reason: String,
}
