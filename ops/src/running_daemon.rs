//! Asking whether a daemon runs, and stopping it. Neither ever starts one.

use std::fs::{File, TryLockError};
use std::time::Duration;

use anyhow::{Result, bail};
use canopy_client::{Control, Endpoint, Error};
use canopy_config::home::Home;
use canopy_wire::verbs::{DaemonInfo, DaemonStatus, StopDaemon, Stopping};
use tokio::time::sleep;

const EXIT_TIME: Duration = Duration::from_mins(1);

/// Returns the running daemon's status, without starting one.
pub async fn probe(home: &Home) -> Result<Option<DaemonInfo>> {
    match Control::new(Endpoint::new(home.clone())).call(&DaemonStatus {}).await {
        Err(Error::NotRunning) => Ok(None),
        daemon => Ok(Some(daemon?)),
    }
}

/// Stops `daemon` and waits until it has exited. Returns how many agents and workers keep running.
pub async fn stop_and_wait(home: &Home, daemon: &DaemonInfo, stop: StopDaemon) -> Result<Stopping> {
    let mut control = Control::new(Endpoint::new(home.clone())).reporting(crate::progress::show);
    let running = control.call(&stop).await?;
    drop(control);
    let released = async {
        let is_held = |lock: File| matches!(lock.try_lock(), Err(TryLockError::WouldBlock));
        while File::open(home.daemon_lock()).is_ok_and(is_held) {
            sleep(Duration::from_millis(10)).await;
        }
    };
    // Another command may start a new daemon, which could take the lock between two checks of it.
    let replaced = async {
        loop {
            sleep(Duration::from_millis(100)).await;
            if probe(home).await.is_ok_and(|now| now.is_some_and(|now| now.pid != daemon.pid)) {
                break;
            }
        }
    };
    tokio::select! {
        () = released => Ok(running),
        () = replaced => Ok(running),
        () = sleep(EXIT_TIME) => bail!("the daemon has not exited; `kill -9 {}` ends it, and harms no agent", pid(daemon)),
    }
}

/// Tells a launcher that is waiting to start another daemon that none is wanted.
pub fn cancel_restart(home: &Home) {
    if let Ok(lock) = File::options().write(true).open(home.daemon_lock())
        && lock.try_lock().is_ok()
    {
        let _ = canopy_journal::launcher::write_watched(&lock, None);
    }
}

pub fn pid(daemon: &DaemonInfo) -> u32 {
    daemon.pid.unwrap_or_default()
}
