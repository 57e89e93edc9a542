//! Stops agents that nobody has needed for `idle_timeout`. Their sessions resume on the next prompt.
//!
//! The idle clock is part of the fold, so the reaper keeps nothing and a restart changes nothing.

use std::rc::Rc;
use std::time::Duration;

use canopy_session::engine::SideQuery;
use canopy_session::fold::Decision;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::Refusal;
use canopy_wire::stop::StopCause;
use futures_util::future::join_all;
use tracing::{info, warn};

use crate::daemon::Daemon;
use crate::sessions::Slot;

/// Looks per timeout: twice the ten that it takes to be late by at most a tenth.
const LOOKS: u32 = 20;

pub fn spec(daemon: &Rc<Daemon>) -> WorkerSpec<Routine> {
    let daemon = daemon.clone();
    ChildSpec::routine("reaper", "reaper", move || patrol(daemon.clone()))
}

async fn patrol(daemon: Rc<Daemon>) {
    let mut reloads = daemon.settings.subscribe();
    loop {
        let settings = reloads.borrow_and_update().clone();
        let (idle_timeout, stall_after) =
            (settings.sessions.idle_timeout, settings.sessions.stall_after);
        let shortest =
            idle_timeout.into_iter().chain(stall_after).min().unwrap_or(Duration::from_hours(24));
        let _ = tokio::time::timeout(
            (shortest / LOOKS).max(Duration::from_millis(10)),
            reloads.changed(),
        )
        .await;

        // A turn that has stalled is only flagged, and subscribers should hear of that.
        daemon.registry.time_passed();
        let (time, idle_timeout) = (daemon.clock.read(), daemon.settings().sessions.idle_timeout);
        let mut idle = daemon.registry.resident();
        idle.retain(|slot| {
            slot.clients.get() == 0
                && time.is_past(slot.session().and_then(|it| it.idle_since()), idle_timeout)
                && !daemon.audience.is_listening(slot.key, idle_timeout.unwrap_or_default())
        });
        for (slot, outcome) in
            idle.iter().zip(join_all(idle.iter().map(|slot| reap(&daemon, slot))).await)
        {
            if let Err(refusal) = outcome {
                warn!(session = %slot.key, %refusal, "cannot reap");
            }
        }
    }
}

async fn reap(daemon: &Daemon, slot: &Slot) -> Result<(), Refusal> {
    let lease = daemon.registry.lease(slot.key).await?;
    if daemon.settings().sessions.recap_after.is_some() {
        let recap = Decision::SideQuery { side_query: SideQuery::Recap };
        lease.propose_if(recap, |it| it.phase().listens() && it.needs_recap_before_stop()).await?;
    }
    if lease.session().is_some_and(|session| session.is_writing_recap()) {
        return Ok(());
    }
    if lease.propose_if_idle(Decision::Stop { reason: StopCause::Reaped.reason().into() }).await? {
        daemon.registry.note_reaped(slot.key);
        info!(session = %slot.key, "reaped");
        metrics::counter!("canopy_reaped_total").increment(1);
    }
    Ok(())
}
