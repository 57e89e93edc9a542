//! Replaces the daemon with a new binary through `exec`. The pid stays the same, so a service manager notices
//! nothing. The lock and the socket stay open, so no other daemon can start, and clients wait in the backlog.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use canopy_supervisor::{ChildSpec, Restart};
use futures_util::{FutureExt, StreamExt};
use rustix::process::{Pid, WaitOptions, waitpid};
use signal_hook_tokio::Signals;

use super::claim::DaemonLock;

/// This environment variable tells the new binary that stdin is the lock and stdout is the socket.
/// Its value is the path to watch for upgrades.
const HANDOVER: &str = "CANOPY_HANDOVER";

/// Whether this process has just replaced an earlier daemon through `exec`, and has yet to take over its lock.
pub fn is_under_way() -> bool {
    std::env::var_os(HANDOVER).is_some()
}

impl DaemonLock {
    /// Takes over the lock and the socket that the previous daemon passed through `exec`, if it
    /// did. Call this before any thread is started.
    #[allow(unsafe_code)]
    pub fn inherit() -> io::Result<Option<Self>> {
        let Some(binary) = std::env::var_os(HANDOVER) else { return Ok(None) };
        // SAFETY: no other thread can be reading the environment.
        unsafe { std::env::remove_var(HANDOVER) };
        let lock = io::stdin().as_fd().try_clone_to_owned()?;
        let socket = io::stdout().as_fd().try_clone_to_owned()?;
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        Ok(Some(Self { lock: lock.into(), socket: socket.into(), binary: binary.into() }))
    }

    /// Executes `program` in place of this process, passing it the lock and the socket. Returns only if that fails.
    pub fn hand_to(&self, program: &Path) -> io::Result<std::convert::Infallible> {
        Err(Command::new(program)
            .arg0(&self.binary)
            .args(std::env::args_os().skip(1))
            .env(HANDOVER, &self.binary)
            .stdin(self.lock.try_clone()?)
            .stdout(OwnedFd::from(self.socket.try_clone()?))
            .exec())
    }
}

/// Returns the actor that reaps inherited holders. Holders are still this process's children after
/// an `exec`, but the new runtime knows nothing of them. The actor collects their exit statuses,
/// and then leaves the tree. Call this before any process is spawned.
pub fn spec() -> ChildSpec {
    let children = canopy_shim::process::own_children();
    let collect = move || reap(children.clone()).map(drop);
    ChildSpec::routine("inherited_holders", "upkeep", collect).restart(Restart::Temporary).into()
}

async fn reap(mut children: Vec<u32>) -> io::Result<()> {
    let mut exits = Signals::new([signal_hook::consts::SIGCHLD])?;
    let runs = |pid: &u32| {
        Pid::from_raw(*pid as i32)
            .is_some_and(|pid| matches!(waitpid(Some(pid), WaitOptions::NOHANG), Ok(None)))
    };
    loop {
        children.retain(runs);
        if children.is_empty() || exits.next().await.is_none() {
            return Ok(());
        }
    }
}
