//! Keeps the machine from idle sleep while a turn runs. A turn that waits for an answer may wait all
//! night, so it does not count.

mod inhibitor;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::event::Activity;
use inhibitor::Inhibitor;
use tracing::warn;

use crate::daemon::Daemon;

/// A program that is missing or refuses will most likely do so again.
const RETRY: Duration = Duration::from_mins(1);

pub fn spec(daemon: &Rc<Daemon>) -> WorkerSpec<Routine> {
    let daemon = daemon.clone();
    ChildSpec::routine("keep_awake", "keep_awake", move || keep(daemon.clone()))
}

async fn keep(daemon: Rc<Daemon>) {
    let mut reported = false;
    loop {
        until_needed_is(true, &daemon).await;
        match hold(&daemon).await {
            Ok(()) => reported = false,
            Err(error) => {
                if !std::mem::replace(&mut reported, true) {
                    warn!(
                        "{} cannot keep the machine awake: {error}; to do without, set keep_awake = false under [sessions]",
                        platform::PROGRAM
                    );
                }
                tokio::time::sleep(RETRY).await;
            }
        }
    }
}

async fn hold(daemon: &Daemon) -> io::Result<()> {
    let mut inhibitor = Inhibitor::start()?;
    tokio::select! {
        error = inhibitor.failure() => return Err(error),
        () = until_needed_is(false, daemon) => {}
    }
    inhibitor.release().await;
    Ok(())
}

async fn until_needed_is(awaited: bool, daemon: &Daemon) {
    let (mut settings, mut sessions) = (daemon.settings.subscribe(), daemon.registry.changes());
    while is_needed(daemon) != awaited {
        tokio::select! {
            _ = settings.changed() => {}
            _ = sessions.changed() => {}
        }
    }
}

fn is_needed(daemon: &Daemon) -> bool {
    daemon.settings().sessions.keep_awake
        && daemon.registry.resident().iter().any(|slot| {
            slot.feed().trouble.is_none()
                && slot.session().is_some_and(|it| it.activity() == Activity::Working)
        })
}
