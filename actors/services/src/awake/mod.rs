//! Prevents idle sleep while a turn is running. A turn that is waiting for the user's answer does
//! not count, because it may wait all night.

mod inhibitor;
#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod platform;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::config::Config;
use canopy_sessions::registry::Registry;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::event::Activity;
use inhibitor::Inhibitor;
use tracing::warn;

/// The pause before running the inhibitor again after a failure. The pause is long, because a
/// program that is missing or refuses will most likely fail again.
const RETRY: Duration = Duration::from_mins(1);

pub fn spec(config: Config, registry: Registry) -> WorkerSpec<Routine> {
    let sources = Rc::new(Sources { config, registry });
    ChildSpec::routine("keep_awake", "keep_awake", move || keep(sources.clone()))
}

/// The handles that are needed to decide whether the machine must stay awake.
struct Sources {
    config: Config,
    registry: Registry,
}

async fn keep(sources: Rc<Sources>) {
    let mut reported = false;
    loop {
        until_needed_is(true, &sources).await;
        match hold(&sources).await {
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

async fn hold(sources: &Sources) -> io::Result<()> {
    let mut inhibitor = Inhibitor::start()?;
    tokio::select! {
        error = inhibitor.failure() => return Err(error),
        () = until_needed_is(false, sources) => {}
    }
    inhibitor.release().await;
    Ok(())
}

async fn until_needed_is(awaited: bool, sources: &Sources) {
    let (mut settings, mut sessions) = (sources.config.subscribe(), sources.registry.changes());
    while is_needed(sources) != awaited {
        tokio::select! {
            _ = settings.changed() => {}
            _ = sessions.changed() => {}
        }
    }
}

fn is_needed(sources: &Sources) -> bool {
    sources.config.settings().sessions.keep_awake
        && sources.registry.resident().iter().any(|handle| {
            handle.feed().failure.is_none()
                && handle.session().is_some_and(|it| it.activity() == Activity::Working)
        })
}
