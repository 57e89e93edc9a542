//! Keeps one actor running for each worker that is named in the settings or still has files on disk.

use std::rc::Rc;

use canopy_common::off_thread;
use canopy_config::home::Home;
use canopy_journal::worker::WorkerFiles;
use canopy_supervisor::{ChildSpec, Supervisor};
use tokio::sync::watch;

use super::Table;
use super::actor::{self, Dependencies, WorkerHandle};
use super::state::State;

struct Reconciler {
    deps: Rc<Dependencies>,
    branch: Supervisor,
    table: watch::Sender<Table>,
}

pub(super) fn spec(
    deps: Dependencies,
    branch: Supervisor,
    table: watch::Sender<Table>,
) -> ChildSpec {
    let reconciler = Rc::new(Reconciler { deps: deps.into(), branch, table });
    ChildSpec::routine("worker_reconciler", "reconciler", move || reconciler.clone().run()).into()
}

impl Reconciler {
    async fn run(self: Rc<Self>) {
        let config = &self.deps.planner.config;
        let mut reloads = config.subscribe();
        let mut retired = self.deps.retired.open().await;
        // A worker that was removed from the settings also needs an actor, which stops it.
        let home = config.home.clone();
        for (name, files, state) in off_thread(move || on_disk(&home)).await {
            self.add(name, files, state);
        }
        loop {
            let names: Vec<_> = reloads.borrow_and_update().workers.keys().cloned().collect();
            for name in names {
                let (home, named) = (config.home.clone(), name.clone());
                self.add(name, off_thread(move || home.worker(&named)).await, State::default());
            }
            self.table.send_modify(|table| table.is_recovered = true);
            tokio::select! {
                _ = reloads.changed() => {}
                Some(name) = retired.recv() => {
                    self.branch.stop_child(&name).await;
                    self.table.send_modify(|table| drop(table.workers.remove(&name)));
                }
            }
        }
    }

    /// Starts an actor for a worker, unless a worker with the same files already has one.
    fn add(&self, name: String, files: WorkerFiles, state: State) {
        if self.table.borrow().workers.values().any(|worker| worker.files == files) {
            return;
        }
        let worker = Rc::new(WorkerHandle::new(name.clone(), files, state));
        if self.branch.start_child(actor::spec(&self.deps, &worker)).is_ok() {
            self.table.send_modify(|table| drop(table.workers.insert(name, worker)));
        }
    }
}

/// Lists the workers that have files on disk. If a folder does not record its worker's name, the
/// folder's id is used instead. No settings have that name, so the worker gets cleaned up.
fn on_disk(home: &Home) -> Vec<(String, WorkerFiles, State)> {
    let folders = home.workers().read_dir().into_iter().flatten().flatten();
    let found = folders.filter(|folder| folder.path().is_dir()).filter_map(|folder| {
        let id = folder.file_name().into_string().ok()?;
        let files = home.worker_with_id(&id);
        // Skip a folder with no lock file: its worker was removed, and only the logs are left.
        if !files.lock().exists() {
            return None;
        }
        let state = State::read(&files);
        let name = if home.worker(&state.name) == files { state.name.clone() } else { id };
        Some((name, files, state))
    });
    found.collect()
}
