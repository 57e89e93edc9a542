//! Tracks how much of each account's rate limits is used. Sessions pass on what their agents report. This
//! actor saves the latest reports in a file, because the session that got a report may be stopped when a new
//! daemon starts.

mod reports;

use std::rc::Rc;
use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::config::Config;
use canopy_common::off_thread;
use canopy_config::settings::Settings;
use canopy_session::fold::Session;
use canopy_shim::private;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::{AccountUsage, json};
use reports::Reports;
use tokio::sync::{SetOnce, watch};
use tracing::warn;

/// The longest single wait for a limit to reset, in seconds. Timers stand still while the machine sleeps, so
/// a long wait is split into steps.
const LONGEST_STEP: u64 = 60;

pub struct Limits {
    config: Config,
    clock: Rc<Clock>,
    reports: watch::Sender<Reports>,
    loaded: SetOnce<()>,
}

impl Limits {
    pub fn new(config: Config, clock: Rc<Clock>) -> Self {
        Self { config, clock, reports: watch::Sender::default(), loaded: SetOnce::new() }
    }

    pub fn note(&self, session: &Session) {
        // Ignore sessions on an SSH host, because the host has its own login.
        let is_here = session.origin().host.is_none();
        if let Some(account) = session.launched_route().account_id().filter(|_| is_here) {
            self.reports.send_if_modified(|reports| reports.note(account, session.report()));
        }
    }
}

pub fn spec(limits: &Rc<Limits>) -> WorkerSpec<Routine> {
    let limits = limits.clone();
    ChildSpec::routine("limits", "limits", move || keep(limits.clone()))
}

async fn keep(limits: Rc<Limits>) {
    let file = limits.config.home.data().join("limits.json");
    let path = file.clone();
    // Without the file, limits are unknown until each account's next turn.
    let stored = off_thread(move || json::parse_own(&std::fs::read(path).ok()?).ok()).await;
    let mut saved: Reports = stored.unwrap_or_default();
    limits.reports.send_modify(|reports| reports.absorb(&saved));
    let _ = limits.loaded.set(());
    let mut changes = limits.reports.subscribe();
    while let Ok(reports) =
        changes.wait_for(|reports| *reports != saved).await.map(|reports| reports.clone())
    {
        let path = file.clone();
        let content = json::to_vec(&reports);
        if let Err(error) = off_thread(move || private::replace(&path, &content)).await {
            warn!(%error, "cannot store the accounts' limits");
        }
        saved = reports;
    }
}

/// Returns the current usage of every account in the settings.
pub async fn usage(limits: &Limits) -> Vec<AccountUsage> {
    limits.loaded.wait().await;
    let reports = limits.reports.borrow();
    let now = canopy_shim::now() / 1000;
    limits.config.settings().accounts().map(|(id, name)| reports.usage(id, name, now)).collect()
}

/// Returns the first account that has quota left, among those that the user listed for automatic selection.
/// If all are used up, returns the first of them.
pub async fn first_with_room<'a>(limits: &Limits, settings: &'a Settings) -> &'a str {
    let accounts = usage(limits).await;
    let has_room = |id: &&str| accounts.iter().any(|it| it.id == *id && !it.is_exhausted());
    settings.account_order().find(has_room).unwrap_or(settings.default_account())
}

/// Waits for changes in the result of [`usage`].
pub struct Follower<'a> {
    limits: &'a Limits,
    reports: watch::Receiver<Reports>,
    settings: watch::Receiver<std::sync::Arc<Settings>>,
}

impl<'a> Follower<'a> {
    pub fn new(limits: &'a Limits) -> Self {
        Self { limits, reports: limits.reports.subscribe(), settings: limits.config.subscribe() }
    }

    /// Returns when the current usage may differ from `accounts`.
    pub async fn outdated(&mut self, accounts: &[AccountUsage]) {
        let resets = accounts.iter().flat_map(|it| &it.limits).filter_map(|limit| limit.resets_at);
        let wait =
            resets.min().map(|reset| reset.saturating_sub(self.limits.clock.read().now / 1000));
        let step = Duration::from_secs(wait.unwrap_or_default().min(LONGEST_STEP));
        tokio::select! {
            _ = self.reports.changed() => {}
            _ = self.settings.changed() => {}
            () = tokio::time::sleep(step), if wait.is_some() => {}
        }
    }
}
