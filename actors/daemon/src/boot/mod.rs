//! The daemon's start-up and shutdown: from `canopy daemon run` to a running supervision tree, and back.

mod claim;
mod detach;
mod handover;
mod launcher;
mod logging;
mod memory;

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use canopy_api::Api;
use canopy_common::config::Config;
use canopy_common::executable::Executable;
use canopy_common::exit::Exit;
use canopy_config::home::Home;
use canopy_config::settings::{BadSettings, Settings};
use canopy_fleet::job_status::Runner;
use canopy_journal::launcher::read_watched;
use canopy_shim::private;
use canopy_shim::provenance::{self, Provenance};
use canopy_supervisor::{Escalation, Supervisor};
use canopy_wire::EXIT_BAD_CONFIG;
use canopy_wire::verbs::JobState;
use claim::DaemonLock;
use futures_util::StreamExt;
use launcher::{Heartbeat, Starter};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook_tokio::Signals;
use tokio::sync::watch;
use tracing::{info, warn};
use uuid::Uuid;

use crate::tree::{self, Embedded, Inputs};

const LOCK_CHECK_INTERVAL: Duration = Duration::from_secs(5);
/// The limit on open files to ask for. It is enough for every connection and session that canopy allows.
const OPEN_FILES: u64 = 16_384;

#[derive(Clone, Debug)]
pub struct Options {
    pub home: Home,
    /// Whether to detach from the terminal and log only to the file. If so, it is not an error to
    /// find that a daemon is already running.
    pub detach: bool,
    /// Whether to ask the login shell for the environment of a session whose client supplies none.
    pub login_env: bool,
    pub embedded: Embedded,
}

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Settings(#[from] BadSettings),
    #[error("a daemon already runs for {}; see `canopy daemon status`", .0.display())]
    AlreadyRunning(PathBuf),
    #[error("the daemon cannot use {}: {cause}; check its permissions and the free space, or set CANOPY_HOME", path.display())]
    File { path: PathBuf, cause: io::Error },
    #[error("the daemon cannot start: {0}")]
    System(#[from] io::Error),
    #[error(
        "the daemon gave up after repeated failures, but agents keep running: {0}; see `canopy daemon logs`"
    )]
    Escalated(#[from] Escalation),
}

impl Failure {
    pub fn exit_code(&self) -> u8 {
        if matches!(self, Self::Settings(_)) { EXIT_BAD_CONFIG } else { 1 }
    }

    fn at(path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }
}

/// Runs the daemon until it is told to stop. Call this first in the process, outside any async runtime.
pub fn run(options: Options) -> Result<(), Failure> {
    run_as(options, None).map(drop)
}

/// Like [`run`], but stops once the job runner has finished its work. Returns how the last job ended.
pub fn run_jobs(options: Options, runner: Runner) -> Result<Option<JobState>, Failure> {
    run_as(options, Some(runner))
}

fn run_as(options: Options, runner: Option<Runner>) -> Result<Option<JobState>, Failure> {
    let home = &options.home;
    let detach = options.detach;
    memory::limit_retained_memory();
    if detach {
        detach::detach_from_parent()?;
    }
    detach::forget_starting_session();
    let starter = if runner.is_some() { Starter::Nobody } else { Starter::of(&options) };
    if starter != Starter::Nobody {
        launcher::become_launcher(&options);
    }
    let inherited = DaemonLock::inherit()?;
    let config = match runner.clone() {
        Some(runner) => Config::load(home.clone(), move |file| runner.load_settings(file))?,
        None => Config::load(home.clone(), Settings::load)?,
    };
    let claim = match inherited {
        Some(claim) => Some(claim),
        None => DaemonLock::take(home)?,
    };
    let Some(claim) = claim else {
        return if detach { Ok(None) } else { Err(Failure::AlreadyRunning(home.data().into())) };
    };
    claim.want_replacement(starter != Starter::Nobody);
    // Except in a job runner, log to stderr only if it is a terminal. A service manager would not
    // rotate its copy of stderr, and a pipe might never be read.
    let to_stderr = runner.is_some() || (!detach && io::IsTerminal::is_terminal(&io::stderr()));
    logging::start(&home.log_file(), to_stderr).map_err(Failure::at(&home.log_file()))?;
    if let Err(error) = rlimit::increase_nofile_limit(OPEN_FILES) {
        warn!(%error, "cannot raise the limit on open files");
    }
    canopy_mac::prepare_tls();
    // Look up the machine's name now, because the first lookup blocks and later ones are made by actors.
    canopy_mac::host::lasting_name();
    canopy_supervisor::telemetry::set_prefix("canopy");

    let machine_id = machine_id(home).map_err(Failure::at(home.data()))?;
    let executable =
        Arc::new(Executable::current(home, claim.binary.clone(), options.embedded.helper)?);
    canopy_common::metrics::install(executable.build());
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(32)
        .thread_keep_alive(Duration::from_secs(2))
        .build()?;
    let runtime = std::cell::Cell::new(Some(runtime));
    actix::System::with_tokio_rt(move || runtime.take().expect("actix asks for one runtime"))
        .block_on(async {
            let socket = claim.socket.try_clone()?;
            let Options { home, login_env, embedded, .. } = options;
            let (pid, launcher_pid) = watch::channel(None);
            let heartbeat = Heartbeat { home, starter, helper: embedded.helper, pid };
            let api = tree::build(Inputs {
                config,
                executable,
                machine_id,
                socket,
                runner,
                login_env,
                embedded,
                launcher_pid,
            });
            serve(&api, claim, heartbeat, detach).await.map(|()| api.fleet.jobs.outcome())
        })
}

async fn serve(
    api: &Api,
    mut claim: DaemonLock,
    heartbeat: Heartbeat,
    detach: bool,
) -> Result<(), Failure> {
    let upkeep = [handover::spec(), memory::spec(api.sessions.registry.clone())];
    let root = upkeep.into_iter().fold(api.root.clone(), Supervisor::child);
    let wants_launcher = heartbeat.starter != Starter::Nobody;
    let mut signals = Signals::new([SIGTERM, SIGINT, SIGHUP])?;
    if detach {
        detach::silence_stdio()?;
    }
    let socket = api.config.home.daemon_socket();
    info!(pid = std::process::id(), build = api.sessions.planner.executable.build(), socket = %socket.display(), "serving");
    let handle_signals = async {
        while let Some(signal) = signals.next().await {
            if signal == SIGHUP {
                // The result can be ignored, because `reload` logs any error in the settings.
                let _ = api.config.reload().await;
            } else if api.fleet.jobs.is_runner() {
                api.fleet.jobs.drain();
            } else {
                break;
            }
        }
    };
    let until_told_to_exit = async {
        tokio::select! {
            () = handle_signals => api.exit.leave(Exit::Stopping),
            () = api.fleet.jobs.finished() => api.exit.leave(Exit::Stopping),
            exit = until_lock_is_lost(&api.config.home, &claim, wants_launcher) => api.exit.leave(exit),
            _ = api.exit.wait() => {}
        }
    };
    let outcome = tokio::select! {
        outcome = root.run("root", until_told_to_exit) => outcome,
        never = heartbeat.run(&claim) => match never {},
    };
    let is_upgrading = !api.fleet.jobs.is_runner() && api.exit.reason() == Some(Exit::Upgrading);
    if outcome.is_ok() && is_upgrading && claim.renew(&api.config.home)? {
        upgrade(api, &claim)?;
    }
    if outcome.is_ok() {
        claim.want_replacement(false);
    }
    // Remove the socket only while holding the lock. Without the lock, the socket may be another daemon's.
    if claim.has_lock(&api.config.home) {
        let _ = fs::remove_file(&*socket);
    }
    info!(?outcome, "stopped");
    Ok(outcome?)
}

/// Waits until the socket or the lock file is deleted or replaced, and returns how the daemon should exit.
///
/// Without its socket nobody can reach the daemon, and without its lock a second daemon can start.
/// Restoring a backup over the data folder replaces the lock, and every file that the daemon has
/// read. So the daemon starts over, or stops if the data folder is gone.
async fn until_lock_is_lost(home: &Home, claim: &DaemonLock, wants_launcher: bool) -> Exit {
    while home.daemon_socket().exists() && claim.has_lock(home) {
        // The lock file names this daemon for the launcher. Write that again if a full disk kept it from being
        // written, or if a restored backup has overwritten it.
        if wants_launcher
            && read_watched(&home.daemon_lock()).is_none_or(|it| it.pid != std::process::id())
        {
            claim.want_replacement(true);
        }
        tokio::time::sleep(LOCK_CHECK_INTERVAL).await;
    }
    warn!("the socket or the lock was deleted or replaced");
    // An upgrade executes the binary again, which is how the daemon starts over.
    if home.daemon_lock().exists() { Exit::Upgrading } else { Exit::Stopping }
}

/// Executes the installed binary. If that binary has changed since it was probed, or cannot be run,
/// the current build is executed again instead.
fn upgrade(api: &Api, claim: &DaemonLock) -> io::Result<std::convert::Infallible> {
    info!("handing over");
    let installed = claim.binary.metadata().ok().map(Into::into);
    if installed == Some(api.sessions.planner.executable.stamp) || api.upgrade.approves(installed) {
        let Err(error) = claim.hand_to(&claim.binary);
        warn!(%error, "the new build cannot be run");
    }
    claim.hand_to(&api.sessions.planner.executable.stable_path()?)
}

/// Reads this machine's id, or creates one. A copy of the data folder gets a new id, so that no
/// peer or relay mistakes it for the original.
fn machine_id(home: &Home) -> io::Result<String> {
    let path = home.data().join("machine-id");
    let stored = File::open(&path).ok().filter(|file| {
        provenance::check(&path, file).is_ok_and(|provenance| provenance != Provenance::Copy)
    });
    let stored =
        stored.and_then(|file| Uuid::try_parse(io::read_to_string(file).ok()?.trim()).ok());
    let id = stored.unwrap_or_else(Uuid::new_v4).to_string();
    if stored.is_none() {
        provenance::remove_stamp(&path);
        private::replace(&path, id.as_bytes())?;
    }
    provenance::stamp(&path, &File::open(&path)?);
    Ok(id)
}
