//! The actor for one worker. It watches the worker holder while one is running, and otherwise
//! decides when to start the next.

use std::fs::{self, File};
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::mailbox::{Inbox, Mailbox};
use canopy_common::off_thread;
use canopy_config::settings::{Settings, Worker};
use canopy_journal::worker::{Ending, Run, WorkerFiles};
use canopy_sessions::launch::Planner;
use canopy_shim::{now, process, provenance};
use canopy_supervisor::{ChildSpec, Node, Routine, WorkerSpec, telemetry};
use canopy_wire::{ErrorCode, Millis, Refusal};
use tokio::sync::{oneshot, watch};
use tracing::{info, warn};

use super::KIND;
use super::holder::{self, Found, Link};
use super::state::{Phase, State, fingerprint};

/// The pause after an error. It is also the longest single sleep in a backoff, because timers stop
/// while the machine sleeps.
const RETRY: Duration = Duration::from_secs(5);

/// What every worker's actor uses besides its own handle.
pub(super) struct Dependencies {
    pub planner: Rc<Planner>,
    pub clock: Rc<Clock>,
    pub is_closing: watch::Receiver<bool>,
    /// The reconciler's mailbox. An actor sends its worker's name once that worker is removed and has ended.
    pub retired: Mailbox<String>,
}

/// A request to restart the worker, which is answered once the next run has begun.
type Restart = oneshot::Sender<Result<(), Refusal>>;

pub(super) struct WorkerHandle {
    name: String,
    pub files: WorkerFiles,
    restarts: Mailbox<Restart>,
    /// What the worker's actor last found. Only that actor writes this.
    status: watch::Sender<Status>,
}

struct Status {
    /// The worker's state file, as it was last read or written.
    state: State,
    /// Whether any of the worker's processes may be running. This is false only while it is certain
    /// that none is.
    may_be_running: bool,
}

impl WorkerHandle {
    pub fn new(name: String, files: WorkerFiles, state: State) -> Self {
        let status = watch::Sender::new(Status { state, may_be_running: true });
        Self { name, files, restarts: Mailbox::default(), status }
    }

    /// Asks for a restart. Returns the outcome of the next launch, or `None` if the actor stopped
    /// before launching.
    pub async fn restart(self: Rc<Self>) -> Option<Result<(), Refusal>> {
        let (request, outcome) = oneshot::channel();
        self.restarts.send(request);
        // Let go of the mailbox, so that the request is dropped if the worker is removed.
        drop(self);
        outcome.await.ok()
    }

    pub fn may_be_running(&self) -> bool {
        self.status.borrow().may_be_running
    }

    pub async fn ended(&self) {
        let _ = self.status.subscribe().wait_for(|status| !status.may_be_running).await;
    }
}

pub(super) fn spec(deps: &Rc<Dependencies>, handle: &Rc<WorkerHandle>) -> WorkerSpec<Routine> {
    let (deps, owned, described) = (deps.clone(), handle.clone(), handle.clone());
    let work = move || {
        let (deps, handle) = (deps.clone(), owned.clone());
        async move { WorkerActor::new(&deps, &handle).await.run().await }
    };
    ChildSpec::routine(&handle.name, KIND, work).describe(move |node| show(&described, node))
}

/// Fills in the worker's node in `canopy tree`. While the actor is healthy, the node shows the
/// state of the worker's command.
fn show(handle: &WorkerHandle, node: &mut Node) {
    if node.state != "running" {
        return;
    }
    let state = &handle.status.borrow().state;
    let (name, reason) = match &state.phase {
        Phase::Due => ("starting", None),
        Phase::Running => ("running", None),
        Phase::Backoff { reason, .. } => ("backoff", Some(reason.clone())),
        Phase::Parked { reason } => ("parked", Some(reason.clone())),
    };
    node.state = name.into();
    node.reason = reason;
    node.restarts += state.launches.saturating_sub(1);
}

struct WorkerActor<'a> {
    deps: &'a Dependencies,
    handle: &'a WorkerHandle,
    inbox: Inbox<'a, Restart>,
    /// The requests that the next launch answers.
    restarts: Vec<Restart>,
    settings: watch::Receiver<Arc<Settings>>,
    is_closing: watch::Receiver<bool>,
    parked: Option<telemetry::Parked>,
}

impl<'a> WorkerActor<'a> {
    async fn new(deps: &'a Dependencies, handle: &'a WorkerHandle) -> Self {
        Self {
            deps,
            handle,
            inbox: handle.restarts.open().await,
            restarts: Vec::new(),
            settings: deps.planner.config.subscribe(),
            is_closing: deps.is_closing.clone(),
            parked: None,
        }
    }

    async fn run(mut self) {
        loop {
            let served = match holder::find(&self.handle.files).await {
                Ok(Found::WorkerHolder(link)) => self.watch(link).await,
                Ok(Found::Nobody(lock)) => self.replace(lock).await,
                Err(error) => Err(error),
            };
            if let Err(error) = served {
                warn!(worker = self.handle.name, %error, "cannot look after the worker");
                // This phase is only for display in the tree. The state on disk is unchanged, and
                // is read again.
                let phase = Phase::Backoff { until: 0, reason: error.to_string() };
                self.handle.status.send_modify(|status| status.state.phase = phase);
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
                () = self.next_change() => {}
            }
        }
    }

    /// Waits for anything that may change whether the worker should run. This method is cancel safe.
    async fn next_change(&mut self) {
        tokio::select! {
            Some(request) = self.inbox.recv() => self.restarts.push(request),
            Ok(()) = self.settings.changed() => {}
            Ok(()) = self.is_closing.changed() => {}
        }
    }

    /// Cleans up after the last run and starts the next one when it is due. Returns once a launch
    /// has been attempted.
    async fn replace(&mut self, lock: File) -> io::Result<()> {
        let files = self.handle.files.clone();
        let run = off_thread(move || holder::clean_up(&files)).await?;
        self.handle.status.send_modify(|status| status.may_be_running = false);
        self.load().await;
        if self.state().phase == Phase::Running {
            match self.ending_of(run) {
                Some(ending) => self.judge(ending).await?,
                None => self.publish(State { phase: Phase::Due, ..self.state() }),
            }
        }
        loop {
            let Some(worker) = self.wanted() else {
                self.retire(lock).await;
                // The reconciler now stops this actor.
                return std::future::pending().await;
            };
            let wait = match self.state().phase {
                _ if *self.is_closing.borrow() => None,
                _ if self.is_outdated() => return self.launch(worker, 0, lock).await,
                Phase::Parked { .. } => None,
                Phase::Backoff { until, .. } if let Some(wait) = self.time_until(until) => {
                    Some(wait.min(RETRY))
                }
                Phase::Due | Phase::Running | Phase::Backoff { .. } => {
                    return self.launch(worker, self.state().streak, lock).await;
                }
            };
            let _ = tokio::time::timeout(wait.unwrap_or(Duration::MAX), self.next_change()).await;
        }
    }

    /// How much is left of the back-off that ends at `until`, if any.
    fn time_until(&self, until: Millis) -> Option<Duration> {
        let time = self.deps.clock.read();
        let since = self.state().failed_at;
        let due = time.corrected(since) + until.saturating_sub(since);
        (due > time.now).then(|| Duration::from_millis(due - time.now))
    }

    /// Returns how the run ended, or `None` if the command is not to blame because it never ran or
    /// the machine went down.
    fn ending_of(&self, run: Run) -> Option<Ending> {
        run.ending.or_else(|| {
            run.processes.first().filter(|it| process::boot().is_ok_and(|boot| it.boot == boot))?;
            let ran_for = Duration::from_millis(now().saturating_sub(self.state().launched_at));
            Some(Ending {
                code: None,
                ran_for,
                reason: "the canopy process that ran it was killed".into(),
            })
        })
    }

    async fn launch(&mut self, worker: Worker, streak: u32, lock: File) -> io::Result<()> {
        self.handle.status.send_modify(|status| status.may_be_running = true);
        let run = self.handle.files.run();
        let _ = off_thread(move || fs::remove_file(run)).await;
        let state = State {
            name: self.handle.name.clone(),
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
        match holder::start(&self.deps.planner, worker, &self.handle.files, &lock).await {
            Ok(()) => info!(worker = self.handle.name, "started"),
            Err(error) => {
                self.judge(Ending { reason: error.to_string(), ..Ending::default() }).await?
            }
        }
        let outcome = match self.state().phase {
            Phase::Backoff { reason, .. } | Phase::Parked { reason } => {
                let name = &self.handle.name;
                Err(ErrorCode::StartFailed.because(format!("`{name}` did not start: {reason}")))
            }
            Phase::Due | Phase::Running => Ok(()),
        };
        self.restarts.drain(..).for_each(|request| drop(request.send(outcome.clone())));
        Ok(())
    }

    async fn judge(&mut self, ending: Ending) -> io::Result<()> {
        let code = ending.code;
        let state = self.state().after(ending, self.deps.planner.config.restart_policy(), now());
        // Don't log the reason, because it quotes the command's output, which may contain anything.
        let parked = matches!(state.phase, Phase::Parked { .. });
        warn!(worker = self.handle.name, code, parked, "ended");
        self.save(state).await
    }

    /// Deletes the files of a worker that was removed from the settings. Its logs are kept, because
    /// they may be all that is left of its work.
    async fn retire(&self, _lock: File) {
        let files = self.handle.files.clone();
        let forget = move || {
            [files.run(), files.state(), files.lock()]
                .iter()
                .for_each(|it| drop(fs::remove_file(it)));
            provenance::remove_stamp(&files.lock());
            // This succeeds only if the worker wrote no log.
            let _ = fs::remove_dir(&files.folder);
        };
        off_thread(forget).await;
        info!(worker = self.handle.name, "removed");
        self.deps.retired.send(self.handle.name.clone());
    }

    fn wanted(&self) -> Option<Worker> {
        self.settings.borrow().workers.get(&self.handle.name).cloned()
    }

    /// Whether the last launch should end: the daemon is closing, a restart was requested, or the
    /// worker's settings were changed or removed.
    fn is_outdated(&self) -> bool {
        *self.is_closing.borrow()
            || !self.restarts.is_empty()
            || self.wanted().is_none_or(|it| fingerprint(&it) != self.state().settings)
    }

    fn state(&self) -> State {
        self.handle.status.borrow().state.clone()
    }

    async fn load(&mut self) {
        let files = self.handle.files.clone();
        self.publish(off_thread(move || State::read(&files)).await);
    }

    async fn save(&mut self, state: State) -> io::Result<()> {
        let files = self.handle.files.clone();
        self.publish(off_thread(move || state.write(&files).map(|()| state)).await?);
        Ok(())
    }

    fn publish(&mut self, state: State) {
        let parked = matches!(state.phase, Phase::Parked { .. });
        self.parked = parked.then(|| telemetry::Parked::new(KIND));
        self.handle.status.send_modify(|status| status.state = state);
    }
}
