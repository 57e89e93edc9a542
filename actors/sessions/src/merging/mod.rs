//! Lands sessions' work, one session at a time for each repository.
//!
//! A merge is in its session's journal from the start, and each step is recorded there before it is
//! taken. This module's actor runs every merge that it finds, so one that a dead daemon began goes
//! on in the same way as a new one.

mod checks;
mod landing;

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use canopy_common::{off_thread, storage_refusal};
use canopy_session::fold::{Decision, Merge, Session};
use canopy_shim::{now, process};
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::changes::{MergeStage, MergeStatus};
use canopy_wire::environment::Environment;
use canopy_wire::verbs::{MergePlan, MergeSession};
use canopy_wire::{ErrorCode, Millis, Refusal};
use canopy_workspace::Place;
use canopy_workspace::merge::{Source, cannot_merge};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tracing::warn;
use uuid::Uuid;

use crate::launch::{self, Planner, trust};
use crate::registry::{Lease, Registry};

pub use checks::failure_prompt;

const RETRY: Duration = Duration::from_secs(5);

pub struct Merges {
    planner: Rc<Planner>,
    registry: Registry,
    /// The environment of the client that asked for each merge, for a session whose own is no longer in memory.
    /// A merge is identified by its session's key and its `asked_at`.
    environments: RefCell<HashMap<(Uuid, Millis), Environment>>,
    /// The `asked_at` of the latest merge, which keeps two merges of one millisecond apart.
    last_asked_at: Cell<Millis>,
}

/// A merge that is being run.
struct RunningMerge<'a> {
    merges: &'a Merges,
    lease: Lease,
    /// The merge as it will next be recorded.
    merge: Merge,
    /// What the agent is asked to fix, for progress messages. Only the daemon that found the problem knows it.
    problem: Option<String>,
}

impl Merges {
    pub(crate) fn new(planner: Rc<Planner>, registry: Registry) -> Self {
        Self { planner, registry, environments: RefCell::default(), last_asked_at: Cell::new(0) }
    }

    pub(crate) fn spec(self: &Rc<Self>) -> WorkerSpec<Routine> {
        let merges = self.clone();
        ChildSpec::routine("merges", "merges", move || merges.clone().run_all())
    }

    /// Checks a request to merge and, unless it is a preview, records it.
    pub async fn begin(&self, lease: &Lease, ask: MergeSession) -> Result<MergePlan, Refusal> {
        let session = lease.view().await?.session;
        let (place, trusted) = self.worktree(&session, ask.env.clone()).await?;
        let source = Source::open(&place, trusted, ask.into.as_deref()).await?;
        let check = match ask.check.filter(|line| !line.trim().is_empty()) {
            Some(line) => vec!["sh".into(), "-c".into(), line],
            None => {
                source
                    .configured_check(
                        &self.planner.config.settings().worktrees,
                        &main_checkout(&session),
                    )
                    .await?
            }
        };
        let earlier = session.merge();
        let (marked, check_outputs) =
            earlier.map(|it| (it.marked.clone(), it.check_outputs.clone())).unwrap_or_default();
        let mut plan =
            MergePlan { check: check_text(&check), ..source.plan(&check_outputs).await? };
        plan.remarks.extend(remark_on_waiting(&session));
        let check_is_repeat = |running: &Merge| {
            let is_repeat =
                (&running.status.into, &running.check, running.squash, running.as_pull_request)
                    == (&source.into, &check, ask.squash, ask.pull_request);
            if is_repeat {
                Ok(())
            } else {
                Err(ErrorCode::Busy
                    .because("this session is being merged in another way; cancel that first"))
            }
        };
        if let Some(running) = earlier.filter(|it| it.status.stage.is_under_way()) {
            return check_is_repeat(running).map(|()| plan);
        }
        if ask.preview {
            return Ok(plan);
        }
        let message = format!("waiting to merge into {}", source.into);
        let asked_at = now().max(self.last_asked_at.get() + 1);
        self.last_asked_at.set(asked_at);
        let merge = Merge {
            asked_at,
            boot: process::boot().map_err(storage_refusal)?.into(),
            repository: source.repository().await?,
            squash: ask.squash,
            check: check.clone(),
            as_pull_request: ask.pull_request,
            status: MergeStatus {
                stage: MergeStage::Waiting,
                into: source.into.clone(),
                message,
                pull_request: None,
            },
            rounds: 0,
            fix: None,
            marked,
            check_outputs,
            turns_before_check: 0,
            candidate: None,
            follows_checks_until: None,
        };
        self.registry.mark_open(lease).await?;
        let id = (lease.key, asked_at);
        self.environments.borrow_mut().extend(ask.env.map(|env| (id, env)));
        let is_free =
            |it: &Session| it.merge().is_none_or(|merge| !merge.status.stage.is_under_way());
        if lease.propose_if(Decision::Merge { merge: merge.into() }, is_free).await?.is_none() {
            // Another request has begun a merge since this one looked at the session.
            self.environments.borrow_mut().remove(&id);
            if let Some(running) = lease.view().await?.session.merge() {
                check_is_repeat(running)?;
            }
        }
        Ok(plan)
    }

    /// Cancels the session's merge if it is under way. Whatever the merge has committed in the
    /// worktree stays committed.
    pub async fn cancel(&self, lease: &Lease) -> Result<(), Refusal> {
        loop {
            let Some(earlier) = lease.view().await?.session.merge().cloned() else { return Ok(()) };
            match earlier.status.stage {
                MergeStage::Landing => {
                    return Err(ErrorCode::Busy.because(
                        "the merge is landing at this moment, so it cannot be cancelled",
                    ));
                }
                stage if !stage.is_under_way() => return Ok(()),
                _ => {}
            }
            let message = format!(
                "the merge was cancelled, and {} is as it was{}",
                earlier.status.into,
                leftover_warning(&earlier)
            );
            let status =
                MergeStatus { stage: MergeStage::Cancelled, message, ..earlier.status.clone() };
            let merge = Arc::new(Merge { status, ..Merge::clone(&earlier) });
            let is_unchanged = move |it: &Session| it.merge() == Some(&earlier);
            if lease.propose_if(Decision::Merge { merge }, is_unchanged).await?.is_some() {
                return Ok(());
            }
        }
    }

    /// Returns the top of the session's worktree, and whether its repository is trusted.
    async fn worktree(
        &self,
        session: &Session,
        supplied: Option<Environment>,
    ) -> Result<(Place, bool), Refusal> {
        if let Some(host) = &session.origin().host {
            return Err(cannot_merge(format!(
                "this session's files are on {host}, and canopy merges only on its own machine"
            )));
        }
        let key = session.origin().key;
        let folder = session.folder().to_owned();
        canopy_mac::folders::check_access(&folder).await?;
        let checkout = off_thread(move || {
            let root = trust::git_root(&folder)?;
            let is_worktree = !trust::equivalent_folders(root).is_empty();
            Some((root.to_owned(), is_worktree))
        });
        let Some((root, is_worktree)) = checkout.await else {
            return Err(ErrorCode::NotARepository.because(format!(
                "{} is not in a git repository, so there is nothing to merge",
                session.folder().display()
            )));
        };
        if !is_worktree {
            return Err(cannot_merge(
                "this session has no worktree of its own, so its work is already in your checkout; start a session with --worktree to have it merged",
            ));
        }
        let env = match self.planner.env_cache.get(key).or(supplied) {
            Some(env) => env,
            None => launch::own_environment(&self.planner, &root).await,
        };
        let place = Place::here(root, env);
        let trusted = launch::is_trusted(&self.planner, &place).await;
        Ok((place, trusted))
    }

    async fn run_all(self: Rc<Self>) {
        self.registry.loaded().await;
        let mut changes = self.registry.changes();
        let mut keys = HashSet::new();
        let mut running = FuturesUnordered::new();
        loop {
            for handle in self.registry.resident() {
                let is_active =
                    |it: Arc<Session>| it.merge().is_some_and(|merge| merge.is_active());
                if handle.session().is_some_and(is_active) && keys.insert(handle.key) {
                    running.push(self.run(handle.key));
                }
            }
            tokio::select! {
                _ = changes.changed() => {}
                Some(key) = running.next() => drop(keys.remove(&key)),
            }
        }
    }

    /// Runs the session's merge to its end, and returns `key`.
    async fn run(&self, key: Uuid) -> Uuid {
        let outcome = async {
            let lease = self.registry.lease(key).await?;
            let Some(merge) = lease.view().await?.session.merge().map(|it| Merge::clone(it)) else {
                return Ok(());
            };
            let handle = lease.handle();
            let asked_at = merge.asked_at;
            let mut run = RunningMerge { merges: self, lease, merge, problem: None };
            tokio::select! {
                biased;
                over = handle.until(|it| (!is_running(it, asked_at)).then_some(())) => over?,
                outcome = Box::pin(run.finish()) => outcome?,
            }
            // Keep the environment of a later merge, which may be what ended this run.
            let mut environments = self.environments.borrow_mut();
            environments.retain(|&(session, time), _| session != key || time > asked_at);
            Ok::<(), Refusal>(())
        };
        if let Err(refusal) = outcome.await {
            warn!(session = %key, %refusal, "a merge cannot go on yet");
            tokio::time::sleep(RETRY).await;
        }
        key
    }
}

impl RunningMerge<'_> {
    async fn finish(&mut self) -> Result<(), Refusal> {
        if self.merge.status.stage.is_under_way() {
            match self.land().await {
                // These errors mean that the daemon is stopping or the disk is full. The merge
                // itself has not failed, so it is tried again later.
                Err(refusal)
                    if matches!(refusal.code, ErrorCode::Unavailable | ErrorCode::Storage) =>
                {
                    return Err(refusal);
                }
                Err(refusal) => {
                    self.record_stage(
                        MergeStage::Failed,
                        format!("not merged: {refusal}{}", leftover_warning(&self.merge)),
                    )
                    .await?
                }
                Ok(()) => {}
            }
        }
        self.follow_checks().await
    }

    /// Records the merge at a new stage. This fails if the merge has been cancelled.
    async fn record_stage(&mut self, stage: MergeStage, message: String) -> Result<(), Refusal> {
        self.merge.status.stage = stage;
        self.merge.status.message = message;
        let merge = Arc::new(self.merge.clone());
        let asked_at = self.merge.asked_at;
        let recorded = self
            .lease
            .propose_if(Decision::Merge { merge }, move |it| is_running(it, asked_at))
            .await?;
        recorded.map(drop).ok_or_else(|| ErrorCode::Unavailable.because("the merge was cancelled"))
    }

    fn environment(&self) -> Option<Environment> {
        self.merges.environments.borrow().get(&(self.lease.key, self.merge.asked_at)).cloned()
    }
}

/// Returns the preview's remark about what a merge of this session would wait for, if anything.
fn remark_on_waiting(session: &Session) -> Option<String> {
    match session.queue_hold() {
        Some(hold) if !session.is_in_turn() => Some(format!(
            "The merge waits for a queued prompt to run, and {}.",
            hold.explain(session.origin().key)
        )),
        _ if session.is_working() || session.is_asking() => Some(
            "The session is in a turn. The merge waits for its end, and commits whatever it adds too.".into(),
        ),
        _ => None,
    }
}

/// Returns a warning about the conflicts that an unfinished merge may have left in the worktree, to
/// be appended to a sentence. It is empty if there were none.
fn leftover_warning(merge: &Merge) -> &'static str {
    match merge.marked[..] {
        [] => "",
        _ => "; the worktree may still have conflicts, which `git merge --abort` there takes out",
    }
}

fn is_running(session: &Session, asked_at: u64) -> bool {
    session.merge().is_some_and(|merge| merge.asked_at == asked_at && merge.is_active())
}

/// Returns the main checkout of the session's repository. The settings assign a check to a
/// repository by this path.
fn main_checkout(session: &Session) -> std::path::PathBuf {
    let origin = session.origin();
    let linked = || {
        trust::git_root(session.folder())
            .and_then(|root| trust::equivalent_folders(root).into_iter().next())
    };
    origin
        .worktree
        .as_ref()
        .map(|it| it.repository.clone())
        .or_else(linked)
        .unwrap_or(origin.cwd.clone())
}

/// Returns the check's command as a person would type it, or `None` if there is no check.
fn check_text(words: &[String]) -> Option<String> {
    match words {
        [] => None,
        [sh, flag, line] if sh == "sh" && flag == "-c" => Some(line.clone()),
        words => Some(words.join(" ")),
    }
}
