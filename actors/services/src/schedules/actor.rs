//! The actor for one schedule. Each step is saved before it is taken, so each due time gets exactly
//! one run, no matter when the daemon dies.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::metrics::series;
use canopy_config::settings::Schedule;
use canopy_shim::crash;
use canopy_supervisor::{Node, Verdict};
use canopy_wire::money::to_dollars;
use canopy_wire::verbs::OpenSession;
use canopy_wire::{Millis, Refusal, millis_of};
use tracing::{info, warn};
use uuid::Uuid;

use super::{
    AlertKind, POLICY, Progress, Runs, ScheduleAlert, ScheduledRun, Schedules, Stage, folder_of,
};

/// The longest wait before the clock is read again. Timers stand still while the machine sleeps.
const LONGEST_WAIT: Millis = 30_000;
const RETRY: Duration = Duration::from_secs(10);

pub(super) struct ScheduleActor {
    pub schedules: Rc<Schedules>,
    pub runs: Rc<dyn Runs>,
    pub name: String,
    pub schedule: Schedule,
    /// How many runs have failed in a row since the schedule was started or revived.
    pub failures: Cell<u32>,
}

impl ScheduleActor {
    /// Opens the schedule's runs, one after another. This returns after a failed run, so that the
    /// supervisor counts the failure and in the end parks the schedule.
    pub async fn run(self: Rc<Self>) {
        loop {
            match self.step().await {
                Ok(Some(Stage::Failed(why))) => {
                    warn!(schedule = self.name, why, "a scheduled run failed");
                    self.count_failure(&why);
                    return series::SCHEDULED_RUNS.of("failed").counter().increment(1);
                }
                Ok(Some(Stage::Succeeded)) => {
                    series::SCHEDULED_RUNS.of("succeeded").counter().increment(1);
                    self.schedules.succeeded.send(self.name.clone());
                }
                Ok(_) => {}
                Err(refusal) => {
                    warn!(schedule = self.name, %refusal, "cannot save the schedule's progress");
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    /// Counts a failed run as the supervisor does, and alerts if this failure parks the schedule.
    fn count_failure(&self, reason: &str) {
        match POLICY.judge(self.failures.take(), Duration::ZERO) {
            Verdict::Restart { streak, .. } => self.failures.set(streak),
            Verdict::Park => self.alert(AlertKind::Parked, reason),
        }
    }

    fn alert(&self, kind: AlertKind, reason: &str) {
        let alert = ScheduleAlert { kind, schedule: self.name.clone(), reason: reason.into() };
        self.schedules.alerts.send(alert);
    }

    /// Takes the next step, and returns the stage that it brought a run to.
    async fn step(&self) -> Result<Option<Stage>, Refusal> {
        self.schedules.load().await?;
        let Progress { done_until, last_run, .. } = self.update(|_| {}).await?;
        let (run, stage) = match last_run {
            Some(run @ ScheduledRun { stage: Stage::Opening, .. }) => {
                let _unless_paused = self.schedules.opening.read().await;
                let opened = self.runs.open(self.request(&run)).await;
                crash::point("schedule.opened");
                (
                    run,
                    opened
                        .map_or_else(|refusal| Stage::Failed(refusal.message), |()| Stage::Running),
                )
            }
            Some(run @ ScheduledRun { stage: Stage::Running, .. }) => {
                let ended = self.runs.ended(run.key).await;
                (run, ended.map_or_else(Stage::Failed, |()| Stage::Succeeded))
            }
            Some(_) | None => return self.begin_when_due(done_until).await.map(|()| None),
        };
        self.update(|it| it.last_run = Some(ScheduledRun { stage: stage.clone(), ..run })).await?;
        // A run that fails after it has opened needs no alert, because its session is notified.
        if let (Stage::Opening, Stage::Failed(why)) = (&run.stage, &stage) {
            self.alert(AlertKind::RunNotOpened, why);
        }
        Ok(Some(stage))
    }

    /// Waits for the first due time after `done_until`, and records a new run. If several due times
    /// have passed, they share that one run. Returns early if the clock has jumped or the time zone
    /// has changed, so that the due time is worked out again.
    async fn begin_when_due(&self, done_until: Millis) -> Result<(), Refusal> {
        let Schedules { clock, time_zone, .. } = &*self.schedules;
        let zone = time_zone();
        let jumped = clock.read().jumped;
        let due = self.schedules.next_after(&self.schedule, done_until).unwrap_or(Millis::MAX);
        let mut now = clock.read().now;
        while now < due {
            tokio::time::sleep(Duration::from_millis((due - now).min(LONGEST_WAIT))).await;
            let time = clock.read();
            if time.jumped != jumped || time_zone() != zone {
                return Ok(());
            }
            now = time.now;
        }
        let run = ScheduledRun { key: Uuid::new_v4(), began: now, stage: Stage::Opening };
        info!(schedule = self.name, session = %run.key, "a scheduled run is due");
        self.update(|it| (it.done_until, it.last_run) = (now, Some(run))).await?;
        crash::point("schedule.decided");
        Ok(())
    }

    /// Changes the schedule's progress, saves it, and returns it.
    async fn update(&self, change: impl FnOnce(&mut Progress)) -> Result<Progress, Refusal> {
        let schedules = &self.schedules;
        let edit = schedules.file.edit(|all| {
            let mut progress = schedules.current(all.remove(&self.name), &self.schedule);
            change(&mut progress);
            all.insert(self.name.clone(), progress.clone());
            Ok(progress)
        });
        edit.await
    }

    fn request(&self, run: &ScheduledRun) -> OpenSession {
        let Schedule { prompt, worktree, agent, model, permission_mode, budget, .. } =
            self.schedule.clone();
        let name = &self.name;
        let began = self.schedules.local(run.began);
        // Add part of the key to the branch's name, so that two runs get different branches when
        // the clocks go back and an hour is repeated.
        let branch =
            format!("{name}-{}-{:04x}", began.strftime("%Y%m%d-%H%M"), run.key.as_fields().0 >> 16);
        OpenSession {
            new_key: Some(run.key),
            cwd: folder_of(&self.schedule),
            title: Some(format!("{name} {}", began.strftime("%Y-%m-%d %H:%M"))),
            initial_prompt: Some(prompt),
            worktree_branch: worktree.then_some(branch),
            budget_usd: budget.map(to_dollars),
            schedule: Some(name.clone()),
            agent,
            model,
            permission_mode,
            ..OpenSession::default()
        }
    }

    /// Says in `canopy tree` when the schedule is next due, and why its last run failed.
    pub fn describe(&self, node: &mut Node) {
        let row = self.schedules.row(&self.name, &self.schedule, node.state == "parked");
        let next = row.next_at.map(|at| {
            let time = self.schedules.local(millis_of(at));
            format!("next due {}", time.strftime("%Y-%m-%d %H:%M"))
        });
        let remarks = Vec::from_iter(next.into_iter().chain(row.problem));
        if !remarks.is_empty() {
            node.reason = Some(remarks.join("; "));
        }
    }
}
