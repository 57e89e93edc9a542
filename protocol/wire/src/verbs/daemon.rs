//! The daemon itself: its tree, its upkeep and its upgrades.

use std::collections::BTreeMap;
use std::path::PathBuf;

use uuid::Uuid;

use super::Yes;

shapes! {
    /// Answers after half a second, over which it measures CPU use.
    ResourceUsage {}
    Usages {
        daemon: Usage,
        /// By key, of those whose agent runs: the holder, the agent and its descendants.
        sessions: BTreeMap<Uuid, Usage>,
    }
    Usage {
        processes: usize,
        /// Resident, summed over the processes.
        memory_bytes: u64,
        /// Of one core.
        cpu_percent: u32,
    }

    /// Unparks a worker, or ends its run. Answered once the next run has begun.
    RestartWorker {
        name: String,
    }

    /// Tries the default agent in the environment that a session in `cwd` gets if it brings none.
    CheckAgent {
        cwd: Option<PathBuf>,
    }
    AgentReport {
        /// What went wrong when the daemon asked the login shell for its environment.
        #[serde(skip_serializing_if = "Option::is_none")]
        shell_problem: Option<String>,
        program: PathBuf,
        version: Option<String>,
        /// Absent if the agent does not say.
        login: Option<Login>,
        /// The names of those that are set, of the variables that pick an account.
        variables: Vec<String>,
        /// Why the program could not be asked.
        problem: Option<String>,
    }
    /// The part of `claude auth status` that names nobody.
    Login {
        logged_in: bool,
        auth_method: Option<String>,
        config_directory: Option<PathBuf>,
    }

    Tree {}

    /// Gives a parked child of the tree another try. Any other child is left as it is.
    RestartChild {
        /// The names from below the root down to it.
        path: Vec<String>,
    }

    DaemonStatus {}
    DaemonInfo {
        running: bool,
        pid: Option<u32>,
        build: Option<String>,
        socket: PathBuf,
        http: Option<String>,
        /// It was started by hand, and gives its own environment to sessions that bring none.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        by_hand: bool,
        /// `launchd` or `systemd`, if one of them started it.
        #[serde(skip_serializing_if = "Option::is_none")]
        service: Option<String>,
    }

    /// As SIGHUP does. Wrong settings are refused, and the old ones stay.
    ReloadSettings {}

    UpgradeStatus {}
    /// Hands over to the new binary without waiting for turns to end. They go on.
    RestartNow {}

    StopDaemon {
        /// Stop every session first.
        #[serde(default)]
        sessions: bool,
        /// Another daemon follows, so tell clients `daemon_restarting`.
        #[serde(default)]
        restarting: bool,
    }
    Stopping {
        ok: Yes,
        /// Agents that work on.
        running: usize,
        /// Workers that do.
        #[serde(default)]
        workers: usize,
    }
}
