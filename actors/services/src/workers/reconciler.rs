//! Keeps one actor running for each worker that is named in the settings or still has files on disk.

use std::rc::Rc;

use canopy_common::off_thread;
use canopy_config::home::Home;
use canopy_journal::worker::WorkerFiles;
use canopy_supervisor::{ChildSpec, telemetry};

use super::state::State;
use super::{Entry, KIND, actor};
use crate::workers::Workers;

/// Returns the specs of the workers' supervisor, and of the reconciler that starts its children.
pub fn specs(workers: &Rc<Workers>) -> [ChildSpec; 2] {
    telemetry::declare(KIND);
    let reconciled = workers.clone();
    [
        ChildSpec::supervisor("workers", "supervisor", &workers.branch),
        ChildSpec::routine("worker_reconciler", "reconciler", move || {
            reconcile(reconciled.clone())
        })
        .into(),
    ]
}

async fn reconcile(workers: Rc<Workers>) {
    let home = workers.config.home.clone();
    let (mut reloads, mut changes) = (workers.config.subscribe(), workers.changes.subscribe());
    // A worker that was removed from the settings also needs an actor, which stops it.
    let mut known = off_thread(move || on_disk(&home)).await;
    loop {
        let retired: Vec<_> =
            workers.entries.borrow_mut().extract_if(.., |_, entry| entry.retired.get()).collect();
        for (name, _) in retired {
            workers.branch.stop_child(&name).await;
        }
        let mut names: Vec<_> = reloads.borrow_and_update().workers.keys().cloned().collect();
        names.retain(|name| !workers.entries.borrow().contains_key(name));
        if !names.is_empty() {
            let home = workers.config.home.clone();
            let place = move |name: String| (name.clone(), home.worker(&name), State::default());
            known.extend(off_thread(move || Vec::from_iter(names.into_iter().map(place))).await);
        }
        known.drain(..).for_each(|(name, place, state)| add(&workers, name, place, state));
        if !workers.recovered.replace(true) {
            workers.announce();
        }
        tokio::select! {
            _ = reloads.changed() => workers.announce(),
            _ = changes.changed() => {}
        }
    }
}

/// Adds an entry and an actor for a worker, unless an entry with the same files already exists.
fn add(workers: &Rc<Workers>, name: String, place: WorkerFiles, state: State) {
    let mut entries = workers.entries.borrow_mut();
    if entries.values().any(|entry| entry.place == place) {
        return;
    }
    let entry = Rc::new(Entry {
        name: name.clone(),
        place,
        state: state.into(),
        gone: false.into(),
        restart_requested: false.into(),
        retired: false.into(),
    });
    if workers.branch.start_child(actor::spec(workers, &entry)).is_ok() {
        entries.insert(name, entry);
    }
}

/// Lists the workers that have files on disk. If a folder does not record its worker's name, the
/// folder's id is used instead. No settings have that name, so the worker gets cleaned up.
fn on_disk(home: &Home) -> Vec<(String, WorkerFiles, State)> {
    let folders = home.workers().read_dir().into_iter().flatten().flatten();
    let found = folders.filter(|folder| folder.path().is_dir()).filter_map(|folder| {
        let id = folder.file_name().into_string().ok()?;
        let place = home.worker_with_id(&id);
        // Skip a folder with no lock file: its worker was removed, and only the logs are left.
        place.lock().exists().then_some(())?;
        let state = State::read(&place);
        let name = if home.worker(&state.name) == place { state.name.clone() } else { id };
        Some((name, place, state))
    });
    found.collect()
}
