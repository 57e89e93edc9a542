//! The reaper stops agents that nobody has needed for `idle_timeout`. Their sessions resume on the
//! next prompt.
//!
//! A session's idle time is derived from its journal, so the reaper keeps no state and a restart
//! changes nothing.

use std::rc::Rc;
use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::config::Config;
use canopy_common::metrics::series;
use canopy_session::engine::SideQuery;
use canopy_session::fold::Decision;
use canopy_sessions::registry::Registry;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::stop::StopCause;
use canopy_wire::{Millis, Refusal};
use futures_util::future::join_all;
use tracing::{info, warn};
use uuid::Uuid;

use crate::presence::Presence;

/// Check 20 times per idle timeout, so that a session is reaped at most 10% late, with room to spare.
const CHECKS_PER_TIMEOUT: u32 = 20;

/// What the reaper needs from the sessions. Tests can implement this in place of the registry.
pub trait IdleSessions: 'static {
    /// Returns each session that is idle and has no client, with the time at which it became idle.
    fn idle(&self) -> Vec<(Uuid, Millis)>;

    /// Stops the session unless it has become busy. If `recap` is set, a turn that nobody has seen
    /// gets its recap first.
    fn reap(&self, key: Uuid, recap: bool) -> impl Future<Output = Result<(), Refusal>>;

    /// Sends subscribers the list of sessions again. A turn becomes stalled by time passing alone, so
    /// without this nothing would tell them of it.
    fn refresh_roster(&self);
}

pub struct Reaper<S> {
    pub config: Config,
    pub clock: Rc<Clock>,
    pub presence: Rc<Presence>,
    pub sessions: S,
}

impl<S: IdleSessions> Reaper<S> {
    pub fn spec(self) -> WorkerSpec<Routine> {
        let reaper = Rc::new(self);
        ChildSpec::routine("reaper", "reaper", move || reaper.clone().run())
    }

    async fn run(self: Rc<Self>) {
        let mut reloads = self.config.subscribe();
        loop {
            let settings = reloads.borrow_and_update().clone();
            let timeouts = [settings.sessions.idle_timeout, settings.sessions.stall_after];
            let shortest = timeouts.into_iter().flatten().min().unwrap_or(Duration::from_hours(24));
            let interval = (shortest / CHECKS_PER_TIMEOUT).max(Duration::from_millis(10));
            let _ = tokio::time::timeout(interval, reloads.changed()).await;
            self.sessions.refresh_roster();
            self.reap_the_idle().await;
        }
    }

    async fn reap_the_idle(&self) {
        let time = self.clock.read();
        let settings = self.config.settings();
        let Some(idle_timeout) = settings.sessions.idle_timeout else { return };
        let is_due = |&(key, since): &(Uuid, Millis)| {
            time.is_past(Some(since), Some(idle_timeout))
                && !self.presence.is_listening(key, idle_timeout)
        };
        let reap = async |(key, _)| {
            if let Err(refusal) =
                self.sessions.reap(key, settings.sessions.recap_after.is_some()).await
            {
                warn!(session = %key, %refusal, "cannot reap");
            }
        };
        join_all(self.sessions.idle().into_iter().filter(is_due).map(reap)).await;
    }
}

impl IdleSessions for Registry {
    fn idle(&self) -> Vec<(Uuid, Millis)> {
        let unwatched = self.resident().into_iter().filter(|handle| handle.clients() == 0);
        unwatched.filter_map(|handle| Some((handle.key, handle.session()?.idle_since()?))).collect()
    }

    async fn reap(&self, key: Uuid, recap: bool) -> Result<(), Refusal> {
        let lease = self.lease(key).await?;
        if recap && lease.session().is_some_and(|session| !self.is_over_budget(&session)) {
            let recap = Decision::SideQuery { side_query: SideQuery::Recap };
            lease
                .propose_if(recap, |it| it.phase().listens() && it.needs_recap_before_stop())
                .await?;
        }
        // Leave a session whose recap is being written. The next check comes back to it.
        if lease.session().is_some_and(|session| session.is_writing_recap()) {
            return Ok(());
        }
        if lease
            .propose_if_idle(Decision::Stop { reason: StopCause::Reaped.reason().into() })
            .await?
        {
            self.note_reaped(key);
            info!(session = %key, "reaped");
            series::REAPED.only().counter().increment(1);
        }
        Ok(())
    }

    fn refresh_roster(&self) {
        Registry::refresh_roster(self);
    }
}

#[cfg(test)]
mod tests {
    use std::cell::RefCell;

    use tokio::time::sleep;

    use super::*;
    use canopy_common::testing::{config, on_paused_clock, supervise};

    /// The sessions that are still running, each with the time since when it is idle.
    #[derive(Clone, Default)]
    struct Running(Rc<RefCell<Vec<(Uuid, Millis)>>>);

    impl IdleSessions for Running {
        fn idle(&self) -> Vec<(Uuid, Millis)> {
            self.0.borrow().clone()
        }

        async fn reap(&self, key: Uuid, _: bool) -> Result<(), Refusal> {
            self.0.borrow_mut().retain(|(running, _)| *running != key);
            Ok(())
        }

        fn refresh_roster(&self) {}
    }

    /// Starts a reaper with one session, which has just become idle.
    fn with_reaper(settings: &str, test: impl AsyncFnOnce(Running, Config, Rc<Presence>)) {
        let (_folder, config) = config(settings);
        on_paused_clock(async {
            let (clock, presence, running) =
                (Rc::new(Clock::simulated()), Rc::<Presence>::default(), Running::default());
            running.0.borrow_mut().push((Uuid::nil(), clock.read().now));
            let reaper = Reaper {
                config: config.clone(),
                clock,
                presence: presence.clone(),
                sessions: running.clone(),
            };
            supervise(reaper.spec(), test(running, config, presence)).await;
        });
    }

    #[test]
    fn a_session_is_reaped_after_its_timeout_and_at_most_a_tenth_later() {
        with_reaper("sessions.idle_timeout = '100m'", async |running, _, _| {
            sleep(Duration::from_mins(99)).await;
            assert_eq!(running.idle().len(), 1);
            sleep(Duration::from_mins(11)).await;
            assert_eq!(running.idle(), []);
        });
    }

    #[test]
    fn a_reload_takes_effect_without_waiting_for_the_next_check() {
        with_reaper(
            "sessions = {idle_timeout = 'never', stall_after = 'never'}",
            async |running, config, _| {
                sleep(Duration::from_hours(100)).await;
                assert_eq!(running.idle().len(), 1);
                std::fs::write(config.home.config_file(), "").unwrap();
                config.reload().await.unwrap();
                sleep(Duration::from_secs(1)).await;
                assert_eq!(running.idle(), []);
            },
        );
    }

    #[test]
    fn a_listen_spares_a_session_unless_it_is_passive() {
        for (passive, left) in [(false, 1), (true, 0)] {
            with_reaper("", async |running, _, presence| {
                let client = presence.client_presence();
                let _listening = client.listen(None, passive);
                sleep(Duration::from_hours(1)).await;
                assert_eq!(running.idle().len(), left);
            });
        }
    }
}
