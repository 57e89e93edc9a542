//! Multi-step work, which is recorded on disk before it starts so that it is always finished.
//!
//! A request records an [`Operation`] and then runs it. If the request is dropped halfway, this module's
//! actor runs the operation again, and if the daemon dies, the next daemon does. Every step must therefore be
//! safe to repeat. Work that should be rolled back after an interruption records the operation that undoes
//! it, and cancels that operation on success.

mod steps;
pub mod worktrees;

use std::cell::RefCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;
use std::{fs, io};

use canopy_common::{off_thread, storage_refusal};
use canopy_shim::{crash, private};
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::verbs::Removed;
use canopy_wire::{ErrorCode, Refusal, json};
use futures_util::future::join_all;
use serde::{Deserialize, Serialize};
use tokio::sync::Notify;
use tracing::warn;
use uuid::Uuid;

use crate::activity::ActivityLog;
use crate::launch::Planner;
use crate::registry::Registry;

pub use self::steps::await_end;

/// How long to wait before retrying an operation that failed on a full disk or a busy worktree.
const RETRY: Duration = Duration::from_secs(5);

/// A piece of multi-step work. Operations are stored on disk, so every later release must be able to read
/// them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "operation", rename_all = "snake_case")]
pub enum Operation {
    /// Deletes a session that has been told to stop, and then its worktree unless the worktree holds work.
    RemoveSession {
        key: Uuid,
        /// The folder that the session was opened in, if that is on this machine.
        folder: Option<PathBuf>,
        /// If set, the session is removed only if this is still the time of its last activity. `prune` sets
        /// it.
        last_active_ms: Option<u64>,
    },
    /// Removes a worktree that no session uses. This also cleans up a worktree that was only partly created.
    RemoveWorktree { path: PathBuf, force: bool },
}

pub struct Operations {
    planner: Rc<Planner>,
    registry: Registry,
    activity: ActivityLog,
    /// The files of the operations that a request or the actor is handling in this daemon.
    claimed: RefCell<HashSet<PathBuf>>,
    abandoned: Notify,
}

impl Operations {
    pub(crate) fn new(planner: Rc<Planner>, registry: Registry, activity: ActivityLog) -> Self {
        Self { planner, registry, activity, claimed: RefCell::default(), abandoned: Notify::new() }
    }
}

/// An operation that is recorded on disk. If this value is dropped unfinished, the actor runs the operation.
pub struct Recorded<'a> {
    operations: &'a Operations,
    operation: Operation,
    file: PathBuf,
    /// Whether dropping this value wakes the actor. This is false for the actor's own runs, which it retries
    /// on a timer.
    wakes_actor: bool,
}

impl Operation {
    pub async fn record(self, operations: &Operations) -> Result<Recorded<'_>, Refusal> {
        let file = folder(operations).join(format!("{}.json", Uuid::new_v4()));
        operations.claimed.borrow_mut().insert(file.clone());
        let content = json::to_vec(&self);
        let recorded =
            Recorded { operations, operation: self, file: file.clone(), wakes_actor: true };
        match off_thread(move || write(&file, &content)).await {
            Ok(()) => crash::point("operation.recorded"),
            // Continue without the record on a full disk, because removing things is how the user frees
            // space.
            Err(error) if is_disk_full(&error) => {}
            Err(error) => return Err(storage_refusal(error)),
        }
        Ok(recorded)
    }
}

impl Recorded<'_> {
    pub async fn run(self) -> Result<Removed, Refusal> {
        let outcome = Box::pin(steps::run(self.operations, &self.operation)).await;
        let is_temporary =
            |it: &Refusal| matches!(it.code, ErrorCode::Storage | ErrorCode::Unavailable);
        if !outcome.as_ref().is_err_and(is_temporary) {
            self.cancel().await;
        }
        outcome
    }

    pub async fn cancel(mut self) {
        self.wakes_actor = false;
        let _ = tokio::fs::remove_file(&self.file).await;
    }
}

impl Drop for Recorded<'_> {
    fn drop(&mut self) {
        self.operations.claimed.borrow_mut().remove(&self.file);
        if self.wakes_actor {
            self.operations.abandoned.notify_one();
        }
    }
}

pub fn spec(operations: &Rc<Operations>) -> WorkerSpec<Routine> {
    let operations = operations.clone();
    ChildSpec::routine("operations", "operations", move || finish_abandoned(operations.clone()))
}

async fn finish_abandoned(operations: Rc<Operations>) {
    let Operations { claimed, abandoned, .. } = &*operations;
    operations.registry.loaded().await;
    loop {
        let folder = folder(&operations);
        let mut unclaimed = off_thread(move || read_all(&folder)).await;
        // Check that each file still exists. An operation that was cancelled during the read has lost both
        // its file and its claim.
        unclaimed.retain(|(file, _)| file.exists() && claimed.borrow_mut().insert(file.clone()));
        let recorded = unclaimed.into_iter().map(|(file, operation)| Recorded {
            operations: &operations,
            operation,
            file,
            wakes_actor: false,
        });
        let mut retry = Duration::MAX;
        for refusal in
            join_all(recorded.map(Recorded::run)).await.into_iter().filter_map(Result::err)
        {
            warn!(%refusal, "cannot finish an operation that was cut off");
            retry = RETRY;
        }
        let _ = tokio::time::timeout(retry, abandoned.notified()).await;
    }
}

fn folder(operations: &Operations) -> PathBuf {
    operations.planner.config.home.data().join("operations")
}

fn write(file: &Path, content: &[u8]) -> io::Result<()> {
    private::create_folder(file.parent().unwrap_or(file))?;
    private::replace(file, content)?;
    private::sync_entry(file)
}

/// Reads the recorded operations. An operation that only a newer release can parse is left for that release.
fn read_all(folder: &Path) -> Vec<(PathBuf, Operation)> {
    let files = folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let files = files.filter(|file| file.extension().is_some_and(|it| it == "json"));
    files
        .filter_map(|file| Some((file.clone(), json::parse_own(&fs::read(file).ok()?).ok()?)))
        .collect()
}

fn is_disk_full(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}
