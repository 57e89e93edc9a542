//! The upgrade watcher: follows the daemon's own binary, and its agents' programs.
//!
//! A new binary must be unchanged on two checks, so that it is not half written, and must pass a
//! [`probe`]. It then takes over once no turn is running. Taking over ends no agent, so the wait only
//! spares clients a pause.

mod agents;
pub mod probe;

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use canopy_common::config::Config;
use canopy_common::executable::Executable;
use canopy_common::exit::{Exit, ExitSignal};
use canopy_common::metrics::series;
use canopy_common::off_thread;
use canopy_sessions::Sessions;
use canopy_sessions::launch::{EnvCache, Launcher};
use canopy_sessions::registry::Registry;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::stamp::Stamp;
use canopy_wire::{ErrorCode, Hold, Refusal, UpgradeState};
use futures_util::future::{FutureExt, join};
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until};
use tracing::{info, warn};

/// A refused binary is tried again after this many checks: the settings may have been at fault.
const CHECKS_BETWEEN_TRIES: u32 = 10;

/// The handle of the upgrade watcher, with what it has found so far.
pub struct Upgrade {
    config: Config,
    executable: Arc<Executable>,
    registry: Registry,
    env_cache: EnvCache,
    exit: ExitSignal,
    /// A runner ends with its jobs, as the build that it began as.
    is_runner: bool,
    state: watch::Sender<UpgradeState>,
    /// The version of the binary that `state` speaks of.
    judged: Cell<Option<Stamp>>,
}

pub fn spec(upgrade: &Rc<Upgrade>) -> WorkerSpec<Routine> {
    let upgrade = upgrade.clone();
    ChildSpec::routine("upgrade_watcher", "upgrade_watcher", move || {
        join(keep_checking(upgrade.clone()), hand_over_when_idle(upgrade.clone())).map(drop)
    })
}

impl Upgrade {
    pub fn new(sessions: &Sessions, exit: ExitSignal, is_runner: bool) -> Self {
        let Launcher { config, executable, env_cache, .. } = &*sessions.launcher;
        let state =
            UpgradeState { running_build: executable.build().into(), ..UpgradeState::default() };
        Self {
            config: config.clone(),
            executable: executable.clone(),
            registry: sessions.registry.clone(),
            env_cache: env_cache.clone(),
            exit,
            is_runner,
            state: watch::Sender::new(state),
            judged: Cell::new(None),
        }
    }

    /// Whether a new binary waits, and for which sessions.
    pub fn state(&self) -> watch::Receiver<UpgradeState> {
        self.state.subscribe()
    }

    /// Whether `stamp` is of the binary that passed the last probe.
    pub fn approves(&self, stamp: Option<Stamp>) -> bool {
        self.is_pending() && stamp == self.judged.get()
    }

    fn is_pending(&self) -> bool {
        self.state.borrow().pending_build.is_some()
    }

    fn update(&self, change: impl FnOnce(&mut UpgradeState)) {
        self.state.send_if_modified(|state| {
            let before = state.clone();
            change(state);
            series::UPGRADE_PENDING.only().gauge().set(u8::from(state.pending_build.is_some()));
            series::UPGRADE_REFUSED.only().gauge().set(u8::from(state.refused.is_some()));
            *state != before
        });
    }
}

async fn keep_checking(upgrade: Rc<Upgrade>) {
    let (mut reloads, mut agents) = (upgrade.config.subscribe(), agents::Updates::default());
    let (mut seen, mut checks) = (None, 0u32);
    loop {
        let every = reloads.borrow_and_update().upgrade.check_every;
        tokio::select! {
            () = until(every.map(|every| Instant::now() + every)) => checks += 1,
            _ = reloads.changed() => continue,
        }
        let stamp = installed(&upgrade).await;
        let settled = std::mem::replace(&mut seen, stamp) == stamp;
        let try_again =
            upgrade.state.borrow().refused.is_some() && checks.is_multiple_of(CHECKS_BETWEEN_TRIES);
        if settled && (stamp != upgrade.judged.get() || try_again) {
            judge(&upgrade).await;
        }
        agents.check(&upgrade).await;
    }
}

async fn installed(upgrade: &Upgrade) -> Option<Stamp> {
    let path = upgrade.executable.path.clone();
    off_thread(move || path.metadata().ok().map(Into::into)).await
}

/// Probes whatever is installed now, and says whether it may take over.
async fn judge(upgrade: &Upgrade) -> bool {
    if upgrade.is_runner {
        return false;
    }
    let stamp = installed(upgrade).await;
    let (pending, refused) = match stamp.filter(|stamp| *stamp != upgrade.executable.stamp) {
        None => (None, None),
        Some(_) => match probe::run(&upgrade.executable.path, &upgrade.config.home).await {
            Ok(build) => (Some(build).filter(|build| build != upgrade.executable.build()), None),
            Err(why) => (None, Some(why)),
        },
    };
    upgrade.judged.set(stamp);
    upgrade.update(|state| {
        match (&pending, &refused) {
            (Some(build), _) if state.pending_build != pending => {
                info!(build, "a new build waits to take over")
            }
            (_, Some(why)) if state.refused != refused => warn!("the new build is refused: {why}"),
            _ => {}
        }
        state.held_by = if pending.is_some() { holds(upgrade) } else { Vec::new() };
        (state.pending_build, state.refused) = (pending, refused);
    });
    upgrade.is_pending()
}

async fn hand_over_when_idle(upgrade: Rc<Upgrade>) {
    let mut state = upgrade.state.subscribe();
    while state.wait_for(|state| state.pending_build.is_some()).await.is_ok() {
        let since = Instant::now();
        // The roster changes whenever a turn begins or ends.
        let Ok(mut roster) = upgrade.registry.subscribe().await else {
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        while upgrade.is_pending() {
            let deadline = upgrade.config.settings().upgrade.max_wait.map(|wait| since + wait);
            let may_go = || {
                holds(&upgrade).is_empty()
                    || deadline.is_some_and(|deadline| deadline <= Instant::now())
            };
            // The binary or the settings may have changed during the wait, and a turn begun during the probe.
            if may_go() && judge(&upgrade).await && may_go() {
                return upgrade.exit.leave(Exit::Upgrading);
            }
            upgrade.update(|state| {
                state.held_by = state.pending_build.iter().flat_map(|_| holds(&upgrade)).collect()
            });
            let mut reloads = upgrade.config.subscribe();
            tokio::select! {
                _ = roster.changed() => {}
                _ = state.changed() => {}
                _ = reloads.changed() => {}
                () = until(deadline) => {}
                // A subagent can finish without a change to any row.
                () = tokio::time::sleep(Duration::from_secs(5)) => {}
            }
        }
    }
}

/// `restart_now`. Whoever asks has finished installing, so one look is enough.
pub async fn hand_over_now(upgrade: &Upgrade) -> Result<(), Refusal> {
    if judge(upgrade).await {
        upgrade.exit.leave(Exit::Upgrading);
        return Ok(());
    }
    let why =
        upgrade.state.borrow().refused.as_ref().map_or(String::new(), |why| format!(": {why}"));
    Err(ErrorCode::NoUpdate.because(format!("no upgrade is waiting{why}")))
}

fn holds(upgrade: &Upgrade) -> Vec<Hold> {
    let sessions = upgrade.registry.resident().into_iter().filter_map(|handle| handle.session());
    let mut holds: Vec<_> = sessions
        .filter(|session| session.is_in_turn())
        .map(|session| Hold {
            key: session.origin().key,
            title: session.title(),
            reason: session.activity().name().into(),
        })
        .collect();
    holds.sort_by_key(|hold| hold.key);
    holds
}

async fn until(deadline: Option<Instant>) {
    match deadline {
        Some(deadline) => sleep_until(deadline).await,
        None => std::future::pending().await,
    }
}
