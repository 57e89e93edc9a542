//! Prevents idle sleep while a turn is running, and while someone is being told that a session needs them.
//!
//! A turn that waits for an answer does not by itself keep the machine awake, because it may wait
//! all night. However, an unattended machine falls asleep as soon as it is allowed to. So the
//! machine is kept awake until the notification has been sent, and then long enough for an answer
//! from a phone.

mod inhibitor;

use std::io;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::config::Config;
use canopy_sessions::registry::Registry;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::Millis;
use canopy_wire::event::Activity;
use inhibitor::{Hold, Inhibitor};
use tokio::time::sleep;
use tracing::warn;

use crate::access::Devices;
use crate::notifier::Notifier;

/// The pause before running the inhibitor again after a failure. The pause is long, because a
/// program that is missing or refuses will most likely fail again.
const RETRY: Duration = Duration::from_mins(1);

/// The handles that are needed to decide whether the machine must stay awake.
pub struct KeepAwake {
    pub config: Config,
    pub clock: Rc<Clock>,
    pub registry: Registry,
    pub notifier: Rc<Notifier>,
    pub devices: Rc<Devices>,
}

impl KeepAwake {
    pub fn spec(self) -> WorkerSpec<Routine> {
        let keeper = Rc::new(self);
        ChildSpec::routine("keep_awake", "keep_awake", move || {
            let keeper = keeper.clone();
            async move {
                tokio::join!(keeper.keep(Hold::Idle), keeper.keep(Hold::OnMains));
            }
        })
    }

    async fn keep(&self, hold: Hold) {
        let mut reported = false;
        loop {
            self.until_needed_is(true, hold).await;
            match self.hold(hold).await {
                Ok(()) => reported = false,
                Err(error) => {
                    if !std::mem::replace(&mut reported, true) {
                        warn!(
                            "{} cannot keep the machine awake: {error}; to do without, set keep_awake = false under [sessions]",
                            inhibitor::program()
                        );
                    }
                    sleep(RETRY).await;
                }
            }
        }
    }

    async fn hold(&self, hold: Hold) -> io::Result<()> {
        let mut inhibitor = Inhibitor::start(hold)?;
        let no_longer_needed = async {
            // The notifier hears of a turn's end a moment after this actor does, and may then have
            // something to send.
            loop {
                self.until_needed_is(false, hold).await;
                self.notifier.catch_up().await;
                if !self.is_needed(hold).await {
                    break;
                }
            }
        };
        tokio::select! {
            error = inhibitor.failure() => return Err(error),
            () = no_longer_needed => {}
        }
        inhibitor.release().await;
        Ok(())
    }

    async fn until_needed_is(&self, awaited: bool, hold: Hold) {
        let mut settings = self.config.subscribe();
        let mut sessions = self.registry.changes();
        let mut notifications = self.notifier.progress();
        loop {
            let time_to_answer = self.time_to_answer().await;
            if self.is_needed(hold).await == awaited {
                return;
            }
            tokio::select! {
                _ = settings.changed() => {}
                _ = sessions.changed(), if hold == Hold::Idle => {}
                _ = notifications.changed(), if hold == Hold::Idle => {}
                () = sleep(time_to_answer), if !time_to_answer.is_zero() => {}
            }
        }
    }

    async fn is_needed(&self, hold: Hold) -> bool {
        let settings = self.config.settings();
        if !settings.sessions.keep_awake {
            return false;
        }
        match hold {
            Hold::OnMains => settings.sessions.keep_awake_on_mains && canopy_mac::is_mac(),
            Hold::Idle => {
                self.is_any_turn_running()
                    || self.notifier.progress().borrow().has_more_to_send()
                    || !self.time_to_answer().await.is_zero()
            }
        }
    }

    fn is_any_turn_running(&self) -> bool {
        self.registry.resident().iter().any(|handle| {
            handle.feed().failure.is_none()
                && handle.session().is_some_and(|it| it.activity() == Activity::Working)
        })
    }

    /// How much is left of the time in which someone may answer from a phone.
    async fn time_to_answer(&self) -> Duration {
        let allowed = self.config.settings().sessions.keep_awake_after_notifying;
        let now = self.clock.read().now;
        // Use the absolute difference, so that a time which lies in the future because the clock
        // was set back does not keep the machine awake for longer.
        let left_since =
            |at: Millis| allowed.saturating_sub(Duration::from_millis(now.abs_diff(at)));
        // A phone may be paired with another machine, which then sends the notification for this one's request.
        let is_linked = !self.notifier.machines.machines().is_empty();
        let asked =
            self.registry.resident().into_iter().filter_map(|it| it.session()?.asking_since());
        let for_requests = asked.filter(|_| is_linked).map(left_since).max().unwrap_or_default();
        let for_notification = left_since(self.notifier.progress().borrow().told_at);
        if for_notification > for_requests && self.devices.is_any_paired().await {
            for_notification
        } else {
            for_requests
        }
    }
}
