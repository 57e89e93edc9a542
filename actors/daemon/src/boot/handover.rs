//! Becoming a new binary by `exec`. The pid stays, so a service manager sees nothing. The lock and the
//! socket stay open, so no rival can start, and clients wait in the backlog.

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

use super::claim::Claim;

/// Says that stdin is the lock and stdout the socket. Its value is the path to watch for upgrades.
const VARIABLE: &str = "CANOPY_HANDOVER";

impl Claim {
    /// What the daemon before the `exec` left. Call it before any thread is started.
    #[allow(unsafe_code)]
    pub fn inherit() -> io::Result<Option<Self>> {
        let Some(binary) = std::env::var_os(VARIABLE) else { return Ok(None) };
        // SAFETY: no other thread can be reading the environment.
        unsafe { std::env::remove_var(VARIABLE) };
        let (lock, socket) =
            (io::stdin().as_fd().try_clone_to_owned()?, io::stdout().as_fd().try_clone_to_owned()?);
        let null = File::options().read(true).write(true).open("/dev/null")?;
        rustix::stdio::dup2_stdin(&null)?;
        rustix::stdio::dup2_stdout(&null)?;
        Ok(Some(Self { lock: lock.into(), socket: socket.into(), binary: binary.into() }))
    }

    /// Returns only if `program` could not be run.
    pub fn hand_to(&self, program: &Path) -> io::Result<std::convert::Infallible> {
        Err(Command::new(program)
            .arg0(&self.binary)
            .args(std::env::args_os().skip(1))
            .env(VARIABLE, &self.binary)
            .stdin(self.lock.try_clone()?)
            .stdout(OwnedFd::from(self.socket.try_clone()?))
            .exec())
    }
}

/// Holders are still this process's children after an `exec`, and the new runtime knows nothing of them.
/// This actor collects their exit statuses, and then leaves the tree. Call this before anything is spawned.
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
