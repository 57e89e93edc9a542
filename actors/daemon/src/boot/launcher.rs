//! The daemon's side of the [launcher](canopy_shim::launcher): starting under one, and answering it.

use std::convert::Infallible;
use std::io;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use canopy_client::service::Manager;
use canopy_common::executable::launcher_path;
use canopy_common::metrics::series;
use canopy_common::off_thread;
use canopy_config::home::Home;
use canopy_journal::launcher::{ADOPT, LAUNCH, LAUNCHED, Ping};
use canopy_shim::backoff::Backoff;
use canopy_shim::private;
use canopy_wire::json;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::sync::watch;
use tracing::{info, warn};

use super::claim::{self, DaemonLock};
use super::{Options, handover};

/// How long to wait for a launcher that is already running to start a daemon, before this process tries to be one.
const START_TIME: Duration = Duration::from_secs(1);
const RETRIES: Backoff = Backoff::new(Duration::from_millis(20), Duration::from_secs(2));

/// Who starts a launcher for this daemon when there is none.
#[derive(Clone, Copy, PartialEq)]
pub enum Starter {
    /// The daemon runs in the foreground, and has no launcher.
    Nobody,
    Daemon,
    ServiceManager,
}

impl Starter {
    pub fn of(options: &Options) -> Self {
        match Manager::of_this_process() {
            _ if options.detach => Self::Daemon,
            Some(_) => Self::ServiceManager,
            None => Self::Nobody,
        }
    }
}

/// Makes this process the launcher, which then runs the same command again. Returns only if this process should go
/// on as the daemon: because a launcher or an upgrade started it, because a launcher already runs, or because the
/// launcher's program cannot be written or run, as on a full disk.
#[allow(unsafe_code)]
pub fn become_launcher(Options { home, embedded, .. }: &Options) {
    let is_launched = std::env::var_os(LAUNCHED).is_some();
    // SAFETY: this process has one thread so far.
    unsafe { std::env::remove_var(LAUNCHED) };
    if is_launched || handover::is_under_way() {
        return;
    }
    let began = Instant::now();
    while has_launcher(home) {
        if began.elapsed() > START_TIME || claim::greet(home).is_ok() {
            return;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    let launcher = canopy_client::invoked_path()
        .and_then(|binary| command(LAUNCH, home, embedded.helper, &binary));
    let _ = launcher.map(|mut launcher| launcher.exec());
}

fn has_launcher(home: &Home) -> bool {
    private::is_locked(&home.launcher_lock())
}

fn command(role: &str, home: &Home, helper: &[u8], binary: &Path) -> io::Result<Command> {
    let mut command = Command::new(launcher_path(home, helper)?);
    command
        .arg(role)
        .args([home.data(), &home.launcher_socket(), binary])
        .args(std::env::args_os().skip(1));
    Ok(command)
}

/// Answers the launcher's pings. This runs beside the supervision tree, so that it goes on while the tree
/// stops, and it stalls exactly when the daemon's thread does.
pub struct Heartbeat {
    pub home: Home,
    pub starter: Starter,
    pub helper: &'static [u8],

    /// The launcher's pid, while the daemon is connected to one.
    pub pid: watch::Sender<Option<u32>>,
}

impl Heartbeat {
    pub async fn run(self, claim: &DaemonLock) -> Infallible {
        if self.starter == Starter::Nobody {
            return std::future::pending().await;
        }
        let mut backoff = RETRIES;
        loop {
            match UnixStream::connect(&*self.home.launcher_socket()).await {
                Ok(stream) => {
                    self.answer(stream).await;
                    warn!("the launcher has gone");
                    backoff.reset();
                }
                // If the data folder was deleted or replaced, a launcher there would start a second daemon.
                Err(_) if self.starter == Starter::Daemon && claim.has_lock(&self.home) => {
                    self.start_launcher(claim.binary.clone()).await
                }
                Err(_) => {}
            }
            tokio::time::sleep(backoff.next_pause()).await;
        }
    }

    async fn answer(&self, mut stream: UnixStream) {
        let (pings, mut answers) = stream.split();
        let mut pings = BufReader::with_capacity(256, pings).lines();
        while let Ok(Some(line)) = pings.next_line().await {
            let _ = answers.write_all(b"\n").await;
            let Ping { pid, died, frozen } = json::parse_own(line.as_bytes()).unwrap_or_default();
            if self.pid.send_replace(Some(pid)).is_none() {
                info!(
                    pid,
                    died, frozen, "the launcher is watching, and has replaced this many daemons"
                );
                series::LAUNCHER.only().gauge().set(1);
                series::LAUNCHER_RESTARTS.of("died").counter().absolute(died);
                series::LAUNCHER_RESTARTS.of("frozen").counter().absolute(frozen);
            }
        }
        self.pid.send_replace(None);
        series::LAUNCHER.only().gauge().set(0);
    }

    async fn start_launcher(&self, binary: PathBuf) {
        let (home, helper) = (self.home.clone(), self.helper);
        let command = off_thread(move || {
            if has_launcher(&home) {
                return None;
            }
            command(ADOPT, &home, helper, &binary).ok()
        });
        if let Some(command) = command.await {
            let mut command = tokio::process::Command::from(command);
            // Ignore a failure to spawn, because `run` tries again for as long as no launcher answers.
            let _ =
                command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn();
        }
    }
}
