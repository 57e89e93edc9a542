//! Opens sessions at the times that `[schedules]` gives. Each schedule is an [`actor`] of its own.

mod actor;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::config::Config;
use canopy_common::json_file::JsonFile;
use canopy_common::mailbox::Mailbox;
use canopy_common::off_thread;
use canopy_config::settings::Schedule;
use canopy_supervisor::{ChildSpec, Node, Policy, Strategy, Supervisor, telemetry};
use canopy_wire::environment::Environment;
use canopy_wire::verbs::{OpenSession, ScheduleRow};
use canopy_wire::{Millis, Refusal, seconds_of};
use futures_util::future::LocalBoxFuture;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedRwLockWriteGuard, RwLock, watch};
use uuid::Uuid;

const KIND: &str = "schedule";
/// The restart policy of a schedule's actor. The actor exits after each failed run, and every exit
/// counts as a failure however long the actor has lived. The fifth failure in a row parks the
/// schedule.
const POLICY: Policy = Policy {
    initial: Duration::from_millis(10),
    max: Duration::from_secs(1),
    fast_fail: Duration::MAX,
    park_after: 5,
};

/// What a schedule needs from the sessions.
pub trait Runs {
    /// Opens the session. Repeating this with the same key opens no second one.
    fn open(&self, request: OpenSession) -> LocalBoxFuture<'_, Result<(), Refusal>>;

    /// Waits until the session has nothing more to do. The error says why its work failed.
    fn ended(&self, key: Uuid) -> LocalBoxFuture<'_, Result<(), String>>;
}

/// A failure of a schedule that no session reports, and that a person should be notified of.
#[derive(Clone, Debug, PartialEq)]
pub struct ScheduleAlert {
    pub kind: AlertKind,
    /// The schedule's name.
    pub schedule: String,
    /// Why the schedule's last run failed.
    pub reason: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AlertKind {
    RunNotOpened,
    Parked,
}

/// How far a schedule has got. `schedules.json` has one for each.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// The expression that `done_until` was worked out under. Editing it starts the schedule afresh.
    cron: String,
    /// Every due time up to and including this one has had its run.
    done_until: Millis,
    last_run: Option<ScheduledRun>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct ScheduledRun {
    key: Uuid,
    began: Millis,
    stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    /// The run has been decided on, and its session may or may not exist.
    Opening,
    Running,
    Succeeded,
    Failed(String),
}

/// The handle through which the rest of the daemon reads the schedules.
pub struct Schedules {
    config: Config,
    clock: Rc<Clock>,
    time_zone: fn() -> TimeZone,
    branch: Supervisor,
    file: JsonFile<BTreeMap<String, Progress>>,
    /// A copy of the file's content for `canopy tree`, which cannot wait for it to be read.
    progress: std::cell::OnceCell<watch::Receiver<BTreeMap<String, Progress>>>,
    /// The schedules that have succeeded. Their actors are replaced, so that earlier failures no longer count.
    succeeded: Mailbox<String>,
    alerts: Rc<Mailbox<ScheduleAlert>>,
    /// Each actor holds this for reading while it opens a run.
    opening: Arc<RwLock<()>>,
}

impl Schedules {
    pub fn new(config: Config, clock: Rc<Clock>, alerts: Rc<Mailbox<ScheduleAlert>>) -> Self {
        telemetry::declare(KIND);
        Self {
            file: JsonFile::at(config.home.data().join("schedules.json")),
            branch: Supervisor::new(Strategy::OneForOne),
            time_zone: TimeZone::system,
            progress: Default::default(),
            succeeded: Mailbox::default(),
            opening: Arc::default(),
            config,
            clock,
            alerts,
        }
    }

    /// Returns two children for the supervision tree: the supervisor of the schedules' actors, and an actor that
    /// starts and stops those as `[schedules]` changes.
    pub fn specs(self: &Rc<Self>, runs: Rc<dyn Runs>) -> [ChildSpec; 2] {
        let schedules = self.clone();
        let reconcile = move || schedules.clone().reconcile(runs.clone());
        [
            ChildSpec::supervisor("schedules", "supervisor", &self.branch),
            ChildSpec::routine("schedule_reconciler", "reconciler", reconcile).into(),
        ]
    }

    pub async fn rows(&self) -> Result<Vec<ScheduleRow>, Refusal> {
        let settings = self.config.settings();
        let tree = self.branch.snapshot();
        if settings.schedules().next().is_some() {
            self.load().await?;
        }
        let mut rows = Vec::new();
        for (name, schedule) in settings.schedules() {
            let parked = tree.children.iter().any(|it| it.name == name && it.state == "parked");
            let mut row = self.row(name, schedule, parked);
            // Report a missing folder now, so that the person can fix it before the run is due.
            let folder = folder_of(schedule);
            let checked = folder.clone();
            if off_thread(move || checked.try_exists().is_ok_and(|exists| !exists)).await {
                row.problem = Some(format!("its folder {} does not exist", folder.display()));
            }
            rows.push(row);
        }
        Ok(rows)
    }

    /// Stops every schedule from opening a session until the returned guard is dropped. If a
    /// schedule is opening one right now, this first waits for it.
    pub async fn pause(&self) -> OwnedRwLockWriteGuard<()> {
        self.opening.clone().write_owned().await
    }

    fn row(&self, name: &str, schedule: &Schedule, parked: bool) -> ScheduleRow {
        let known = self.progress.get().and_then(|all| all.borrow().get(name).cloned());
        let Progress { cron, done_until, last_run } = self.current(known, schedule);
        ScheduleRow {
            name: name.into(),
            cron,
            next_at: self.next_after(schedule, done_until).filter(|_| !parked).map(seconds_of),
            last_key: last_run.as_ref().map(|run| run.key),
            problem: last_run.and_then(|run| match run.stage {
                Stage::Failed(why) => Some(format!("its last run failed: {why}")),
                Stage::Opening | Stage::Running | Stage::Succeeded => None,
            }),
            parked,
        }
    }

    async fn load(&self) -> Result<(), Refusal> {
        let progress = self.file.watch().await?;
        self.progress.get_or_init(|| progress);
        Ok(())
    }

    /// Returns the progress to continue from. A new or edited schedule starts from now, so it has
    /// no missed run to catch up on.
    fn current(&self, stored: Option<Progress>, schedule: &Schedule) -> Progress {
        /// The furthest that the clock can be set back without any run being repeated. If
        /// `done_until` is further in the future than this, the clock was wrong then, and the
        /// schedule starts afresh.
        const LONGEST_SETBACK: Millis = 25 * 3_600_000;
        let stored = stored.unwrap_or_default();
        let cron = schedule.cron.to_string();
        let now = self.clock.read().now;
        if stored.cron == cron && stored.done_until <= now + LONGEST_SETBACK {
            stored
        } else {
            Progress { cron, done_until: now, ..stored }
        }
    }

    fn next_after(&self, schedule: &Schedule, time: Millis) -> Option<Millis> {
        let next = schedule.cron.next_after(&self.local(time - time % 1000))?;
        next.timestamp().as_millisecond().try_into().ok()
    }

    fn local(&self, time: Millis) -> jiff::ZonedDateTime {
        Timestamp::from_millisecond(time as i64)
            .unwrap_or_default()
            .to_zoned_datetime((self.time_zone)())
    }

    /// Keeps one actor running for each schedule. An edited schedule gets a new actor, so editing
    /// also revives a parked schedule.
    async fn reconcile(self: Rc<Self>, runs: Rc<dyn Runs>) {
        let mut reloads = self.config.subscribe();
        let mut succeeded = self.succeeded.open().await;
        let mut started = BTreeMap::<String, Schedule>::new();
        loop {
            let settings = reloads.borrow_and_update().clone();
            let wanted = BTreeMap::from_iter(
                settings.schedules().map(|(name, it)| (name.to_owned(), it.clone())),
            );
            for Node { name, .. } in self.branch.snapshot().children {
                if !wanted.contains_key(&name) || started.get(&name) != wanted.get(&name) {
                    self.branch.stop_child(&name).await;
                }
            }
            for (name, schedule) in wanted.iter().filter(|(name, _)| !self.branch.contains(name)) {
                let _ = self.branch.start_child(self.spec(name, schedule, &runs));
            }
            // Clear the expression of each schedule that was removed, so that it has no missed run
            // to catch up on if it is added again.
            let forget_others = |all: &mut BTreeMap<String, Progress>| {
                all.iter_mut()
                    .filter(|(name, _)| !wanted.contains_key(*name))
                    .for_each(|(_, it)| it.cron.clear());
                Ok(())
            };
            let _ = self.file.edit(forget_others).await;
            started = wanted;
            tokio::select! {
                _ = reloads.changed() => {}
                Some(name) = succeeded.recv() => drop(started.remove(&name)),
            }
        }
    }

    fn spec(self: &Rc<Self>, name: &str, schedule: &Schedule, runs: &Rc<dyn Runs>) -> ChildSpec {
        let actor = Rc::new(actor::ScheduleActor {
            schedules: self.clone(),
            runs: runs.clone(),
            name: name.into(),
            schedule: schedule.clone(),
            failures: Default::default(),
        });
        let described = actor.clone();
        let spec = ChildSpec::routine(name, KIND, move || actor.clone().run());
        spec.policy(POLICY).describe(move |node| described.describe(node)).into()
    }
}

fn folder_of(schedule: &Schedule) -> PathBuf {
    Environment::current().expand_home(&schedule.cwd)
}
