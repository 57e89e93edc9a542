//! The upgrade watcher follows the daemon's own binary, and has a new one take over.
//!
//! A new binary must be the same on two checks, so that it is not half written, and must pass a
//! [`probe`]. It then takes over once no turn is running. Taking over ends no agent, so the wait only
//! spares clients a pause.

pub mod agents;
mod installation;
pub mod probe;
#[cfg(test)]
mod tests;

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::config::Config;
use canopy_common::exit::{Exit, ExitSignal};
use canopy_common::metrics::series;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::stamp::Stamp;
use canopy_wire::{ErrorCode, Refusal, UpgradeState};
use futures_util::future::{FutureExt, join};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{info, warn};

pub use self::installation::{Installation, Installed};

/// A refused binary is tried again after this many checks, since the settings may have been at fault.
const CHECKS_BETWEEN_TRIES: u32 = 10;
/// A subagent can finish without a change to any row, so the turns are also looked at this often.
const TURN_CHECK: Duration = Duration::from_secs(5);

/// The handle of the upgrade watcher, with what it has found so far.
pub struct Upgrade {
    config: Config,
    installation: Box<dyn Installation>,
    exit: ExitSignal,
    state: watch::Sender<UpgradeState>,
    /// The version of the binary that `state` is about.
    probed: Cell<Option<Stamp>>,
}

pub fn spec(upgrade: &Rc<Upgrade>) -> WorkerSpec<Routine> {
    let upgrade = upgrade.clone();
    ChildSpec::routine("upgrade_watcher", "upgrade_watcher", move || {
        join(upgrade.clone().keep_checking(), upgrade.clone().hand_over_when_idle()).map(drop)
    })
}

impl Upgrade {
    pub fn new(
        config: Config,
        running_build: &str,
        installation: impl Installation + 'static,
        exit: ExitSignal,
    ) -> Self {
        let state = UpgradeState { running_build: running_build.into(), ..UpgradeState::default() };
        let installation = Box::new(installation);
        let state = watch::Sender::new(state);
        Self { config, installation, exit, state, probed: Cell::new(None) }
    }

    /// Whether a new binary waits, and for which sessions.
    pub fn state(&self) -> watch::Receiver<UpgradeState> {
        self.state.subscribe()
    }

    /// Whether `stamp` is that of the binary which passed the last probe.
    pub fn approves(&self, stamp: Option<Stamp>) -> bool {
        self.is_pending() && stamp == self.probed.get()
    }

    /// Lets the new binary take over without waiting for running turns. The caller has finished
    /// installing it, so the binary need not be seen twice.
    pub async fn hand_over_now(&self) -> Result<(), Refusal> {
        if self.probe().await {
            self.exit.leave(Exit::Upgrading);
            return Ok(());
        }
        let why =
            self.state.borrow().refused.as_ref().map_or(String::new(), |why| format!(": {why}"));
        Err(ErrorCode::NoUpdate.because(format!("no upgrade is waiting{why}")))
    }

    fn is_pending(&self) -> bool {
        self.state.borrow().pending_build.is_some()
    }

    async fn keep_checking(self: Rc<Self>) {
        let mut last_seen = None;
        for check in 1u32.. {
            next_check(&self.config).await;
            let stamp = self.installation.new_binary().await;
            let is_settled = std::mem::replace(&mut last_seen, stamp) == stamp;
            let tries_again =
                self.state.borrow().refused.is_some() && check.is_multiple_of(CHECKS_BETWEEN_TRIES);
            if is_settled && (stamp != self.probed.get() || tries_again) {
                self.probe().await;
            }
        }
    }

    /// Probes whatever is installed now, and says whether it may take over.
    async fn probe(&self) -> bool {
        let stamp = self.installation.new_binary().await;
        let (pending, refused) = match stamp {
            None => (None, None),
            Some(_) => match self.installation.probe().await {
                Ok(build) => {
                    (Some(build).filter(|build| *build != self.state.borrow().running_build), None)
                }
                Err(why) => (None, Some(why)),
            },
        };
        self.probed.set(stamp);
        self.update(|state| {
            match (&pending, &refused) {
                (Some(build), _) if state.pending_build != pending => {
                    info!(build, "a new build waits to take over")
                }
                (_, Some(why)) if state.refused != refused => {
                    warn!("the new build is refused: {why}")
                }
                _ => {}
            }
            state.pending_build = pending;
            state.refused = refused;
        });
        self.is_pending()
    }

    async fn hand_over_when_idle(self: Rc<Self>) {
        let mut state = self.state();
        let mut reloads = self.config.subscribe();
        let mut sessions = self.installation.sessions().await;
        while state.wait_for(|state| state.pending_build.is_some()).await.is_ok() {
            let since = Instant::now();
            while self.is_pending() {
                let deadline = self.config.settings().upgrade.max_wait.map(|wait| since + wait);
                let may_go = || {
                    self.installation.holds().is_empty()
                        || deadline.is_some_and(|it| it <= Instant::now())
                };
                // Probe again, because the binary or the settings may have changed during the wait.
                // Then check the turns again, because one may have begun during the probe.
                if may_go() && self.probe().await && may_go() {
                    self.exit.leave(Exit::Upgrading);
                    return std::future::pending().await;
                }
                self.update(|_| {});
                tokio::select! {
                    _ = sessions.changed() => {}
                    _ = state.changed() => {}
                    _ = reloads.changed() => {}
                    () = until(deadline) => {}
                    () = sleep(TURN_CHECK) => {}
                }
            }
        }
    }

    /// Makes the change, and brings the list of sessions that hold the upgrade back up to date.
    fn update(&self, change: impl FnOnce(&mut UpgradeState)) {
        self.state.send_if_modified(|state| {
            let before = state.clone();
            change(state);
            let is_pending = state.pending_build.is_some();
            state.held_by = if is_pending { self.installation.holds() } else { Vec::new() };
            series::UPGRADE_PENDING.only().gauge().set(u8::from(is_pending));
            series::UPGRADE_REFUSED.only().gauge().set(u8::from(state.refused.is_some()));
            *state != before
        });
    }
}

/// Returns once `check_every` has passed. A reload starts the wait over, with the new setting.
async fn next_check(config: &Config) {
    let mut reloads = config.subscribe();
    loop {
        let every = reloads.borrow_and_update().upgrade.check_every;
        tokio::select! {
            () = until(every.map(|every| Instant::now() + every)) => return,
            _ = reloads.changed() => {}
        }
    }
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
