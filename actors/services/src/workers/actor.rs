//! The actor for one worker. It watches the worker holder while one is running, and otherwise
//! decides when to start the next.

use std::fs::{self, File};
use std::io;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_config::settings::Worker;
use canopy_journal::worker::{Ending, Run};
use canopy_shim::{now, process, provenance};
use canopy_supervisor::{ChildSpec, Node, Routine, WorkerSpec, telemetry};
use canopy_wire::Millis;
use tokio::sync::watch;
use tracing::{info, warn};

use super::holder::{self, Found, Link};
use super::state::{Phase, State, fingerprint};
use super::{Entry, KIND};
use crate::workers::Workers;

/// The pause after an error. It is also the longest single sleep in a backoff, because timers stop
/// while the machine sleeps.
const RETRY: Duration = Duration::from_secs(5);

pub(super) fn spec(workers: &Rc<Workers>, entry: &Rc<Entry>) -> WorkerSpec<Routine> {
    let (workers, kept, described) = (workers.clone(), entry.clone(), entry.clone());
    let work = move || {
        let changes = workers.changes.subscribe();
        WorkerActor { workers: workers.clone(), entry: kept.clone(), changes, parked: None }.run()
    };
    ChildSpec::routine(&entry.name, KIND, work).describe(move |node| show(&described, node))
}

/// Fills in the worker's node in `canopy tree`. While the actor is healthy, the node shows the
/// state of the worker's command.
fn show(entry: &Entry, node: &mut Node) {
    if node.state != "running" {
        return;
    }
    let state = entry.state.borrow();
    let (name, reason) = match &state.phase {
        Phase::Due => ("starting", None),
        Phase::Running => ("running", None),
        Phase::Backoff { reason, .. } => ("backoff", Some(reason.clone())),
        Phase::Parked { reason } => ("parked", Some(reason.clone())),
    };
    (node.state, node.reason) = (name.into(), reason);
    node.restarts += state.launches.saturating_sub(1);
}

struct WorkerActor {
    workers: Rc<Workers>,
    entry: Rc<Entry>,
    changes: watch::Receiver<()>,
    parked: Option<telemetry::Parked>,
}

impl WorkerActor {
    async fn run(mut self) {
        while !self.entry.retired.get() {
            let served = match holder::find(&self.entry.place).await {
                Ok(Found::WorkerHolder(link)) => self.watch(link).await,
                Ok(Found::Nobody(lock)) => self.replace(lock).await,
                Err(error) => Err(error),
            };
            if let Err(error) = served {
                warn!(worker = self.entry.name, %error, "cannot look after the worker");
                // This phase is only for display in the tree. The state on disk is unchanged, and
                // is read again.
                let phase = Phase::Backoff { until: 0, reason: error.to_string() };
                self.entry.state.borrow_mut().phase = phase;
                tokio::time::sleep(RETRY).await;
            }
        }
    }

    /// Watches a running worker holder, telling it to stop if necessary. Returns when the holder has exited.
    async fn watch(&mut self, mut link: Link) -> io::Result<()> {
        self.load().await;
        let mut told = false;
        loop {
            // Check the phase too: an earlier daemon may have decided to stop the worker, and died
            // before telling the worker holder.
            if !told && (self.is_outdated() || self.state().phase != Phase::Running) {
                // Save the phase first, so that no daemon mistakes this exit for a failure. Ignore
                // errors, because a full disk must not prevent the stop.
                let _ = self.save(State { phase: Phase::Due, ..self.state() }).await;
                link.stop().await;
                told = true;
            }
            tokio::select! {
                () = link.closed() => return Ok(()),
                _ = self.changes.changed() => {}
            }
        }
    }

    /// Cleans up after the last run and starts the next one when it is due. Returns once a launch
    /// has been attempted or the worker is retired.
    async fn replace(&mut self, lock: File) -> io::Result<()> {
        let place = self.entry.place.clone();
        let run = off_thread(move || holder::clean_up(&place)).await?;
        self.entry.gone.set(true);
        self.load().await;
        if self.state().phase == Phase::Running {
            match self.ending_of(run) {
                Some(ending) => self.judge(ending).await?,
                None => self.publish(State { phase: Phase::Due, ..self.state() }),
            }
        }
        loop {
            let Some(worker) = self.wanted() else {
                self.retire().await;
                return Ok(());
            };
            let wait = match self.state().phase {
                _ if self.workers.closing.get() => None,
                _ if self.is_outdated() => return self.launch(worker, 0, lock).await,
                Phase::Parked { .. } => None,
                Phase::Backoff { until, .. } if let Some(wait) = self.time_until(until) => {
                    Some(wait.min(RETRY))
                }
                Phase::Due | Phase::Running | Phase::Backoff { .. } => {
                    return self.launch(worker, self.state().streak, lock).await;
                }
            };
            let _ =
                tokio::time::timeout(wait.unwrap_or(Duration::MAX), self.changes.changed()).await;
        }
    }

    /// How much is left of the back-off that ends at `until`, if any.
    fn time_until(&self, until: Millis) -> Option<Duration> {
        let (time, since) = (self.workers.clock.read(), self.state().failed_at);
        let due = time.corrected(since) + until.saturating_sub(since);
        (due > time.now).then(|| Duration::from_millis(due - time.now))
    }

    /// Returns how the run ended, or `None` if the command is not to blame because it never ran or
    /// the machine went down.
    fn ending_of(&self, run: Run) -> Option<Ending> {
        run.ending.or_else(|| {
            run.processes.first().filter(|it| process::boot().is_ok_and(|boot| it.boot == boot))?;
            let ran_for = Duration::from_millis(now().saturating_sub(self.state().launched_at));
            Some(Ending { code: None, ran_for, reason: "its holder process was killed".into() })
        })
    }

    async fn launch(&mut self, worker: Worker, streak: u32, lock: File) -> io::Result<()> {
        self.entry.gone.set(false);
        let (asked, run) = (self.entry.restart_requested.get(), self.entry.place.run());
        let _ = off_thread(move || fs::remove_file(run)).await;
        let state = State {
            name: self.entry.name.clone(),
            settings: fingerprint(&worker),
            phase: Phase::Running,
            launches: self.state().launches + 1,
            launched_at: now(),
            failed_at: 0,
            streak,
        };
        self.save(state).await?;
        if self.state().launches > 1 {
            telemetry::count_restart(KIND);
        }
        match holder::start(&self.workers.launcher, worker, &self.entry.place, &lock).await {
            Ok(()) => info!(worker = self.entry.name, "started"),
            Err(error) => {
                self.judge(Ending { reason: error.to_string(), ..Ending::default() }).await?
            }
        }
        if asked {
            self.entry.restart_requested.set(false);
            self.workers.announce();
        }
        Ok(())
    }

    async fn judge(&mut self, ending: Ending) -> io::Result<()> {
        let code = ending.code;
        let state = self.state().after(ending, self.workers.config.restart_policy(), now());
        // Don't log the reason, because it quotes the command's output, which may contain anything.
        let parked = matches!(state.phase, Phase::Parked { .. });
        warn!(worker = self.entry.name, code, parked, "ended");
        self.save(state).await
    }

    /// Deletes the files of a worker that was removed from the settings. Its logs are kept, because
    /// they may be all that is left of its work.
    async fn retire(&self) {
        let place = self.entry.place.clone();
        let forget = move || {
            [place.run(), place.state(), place.lock()]
                .iter()
                .for_each(|it| drop(fs::remove_file(it)));
            provenance::remove_stamp(&place.lock());
            // This succeeds only if the worker wrote no log.
            let _ = fs::remove_dir(&place.folder);
        };
        off_thread(forget).await;
        info!(worker = self.entry.name, "removed");
        self.entry.retired.set(true);
        self.workers.announce();
    }

    fn wanted(&self) -> Option<Worker> {
        self.workers.config.settings().workers.get(&self.entry.name).cloned()
    }

    /// Whether the last launch should end: the daemon is closing, a restart was requested, or the
    /// worker's settings were changed or removed.
    fn is_outdated(&self) -> bool {
        self.workers.closing.get()
            || self.entry.restart_requested.get()
            || self.wanted().is_none_or(|it| fingerprint(&it) != self.entry.state.borrow().settings)
    }

    fn state(&self) -> State {
        self.entry.state.borrow().clone()
    }

    async fn load(&mut self) {
        let place = self.entry.place.clone();
        self.publish(off_thread(move || State::read(&place)).await);
    }

    async fn save(&mut self, state: State) -> io::Result<()> {
        let place = self.entry.place.clone();
        self.publish(off_thread(move || state.write(&place).map(|()| state)).await?);
        Ok(())
    }

    fn publish(&mut self, state: State) {
        let parked = matches!(state.phase, Phase::Parked { .. });
        self.parked = parked.then(|| telemetry::Parked::new(KIND));
        self.entry.state.replace(state);
        self.workers.announce();
    }
}
