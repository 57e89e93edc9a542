//! Compresses stopped sessions in the background, one at a time, and steps aside for any client.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use futures_util::future::{FutureExt, join};
use tokio::sync::Notify;
use tokio::time::{Instant, sleep_until};
use tracing::warn;
use uuid::Uuid;

use crate::catalog::{Folders, backup};
use crate::daemon::Daemon;
use crate::off_thread;
use crate::sessions::session::{archive, stored_row};

/// A session that was only just stopped is often read or woken at once.
const SEAL_AFTER: Duration = Duration::from_secs(3);
/// Someone who reads an old session reads on for a while.
const TRIM_AFTER: Duration = Duration::from_mins(10);
/// What an earlier daemon left undone can wait until this one has settled.
const SWEEP_AFTER: Duration = Duration::from_mins(1);

/// When each stopped session is next looked at, and what would make it worth the work.
#[derive(Default)]
pub struct Schedule {
    due: RefCell<HashMap<Uuid, (Instant, Test)>>,
    grew: Notify,
}

type Test = fn(&Path) -> bool;

impl Schedule {
    pub fn retired(&self, key: Uuid) {
        self.add(key, SEAL_AFTER, archive::is_worth_sealing);
    }

    fn add(&self, key: Uuid, delay: Duration, test: Test) {
        self.due.borrow_mut().insert(key, (Instant::now() + delay, test));
        self.grew.notify_one();
    }

    async fn next(&self) -> (Uuid, Test) {
        loop {
            let first = self
                .due
                .borrow()
                .iter()
                .map(|(key, (at, test))| (*at, *key, *test))
                .min_by_key(|(at, ..)| *at);
            let Some((at, key, test)) = first else {
                self.grew.notified().await;
                continue;
            };
            tokio::select! {
                biased;
                () = self.grew.notified() => {}
                () = sleep_until(at) => {
                    self.due.borrow_mut().remove(&key);
                    return (key, test);
                }
            }
        }
    }
}

pub fn spec(daemon: &Rc<Daemon>) -> WorkerSpec<Routine> {
    let daemon = daemon.clone();
    ChildSpec::routine("archivist", "archivist", move || {
        join(work(daemon.clone()), sweep(daemon.clone())).map(drop)
    })
}

fn is_untidy(folder: &Path) -> bool {
    archive::is_worth_sealing(folder) || archive::was_unpacked(folder)
}

async fn sweep(daemon: Rc<Daemon>) {
    tokio::time::sleep(SWEEP_AFTER).await;
    let (store, schedule) = (daemon.registry.store.clone(), &daemon.registry.archiving);
    for key in off_thread(move || store.stopped_where(is_untidy)).await {
        if !schedule.due.borrow().contains_key(&key) {
            schedule.add(key, Duration::ZERO, is_untidy);
        }
    }
    back_up_transcripts(&daemon).await;
}

/// A session copies its transcript as it stops. This is for those that could not, or did not yet do so.
async fn back_up_transcripts(daemon: &Daemon) {
    let (store, home, folders) =
        (daemon.registry.store.clone(), daemon.home.clone(), Folders::of(daemon));
    for key in off_thread(move || store.stopped_where(backup::is_missing)).await {
        let (folder, folders) = (home.session(key), folders.clone());
        let back_up = move || {
            let transcript = folders.locate(stored_row(&folder).ok()?.session_id.parse().ok()?)?;
            backup::save(&folder, &transcript).err()
        };
        if let Some(error) = off_thread(back_up).await {
            warn!(session = %key, %error, "cannot keep a copy of the transcript");
        }
    }
}

async fn work(daemon: Rc<Daemon>) {
    let registry = &daemon.registry;
    loop {
        let (key, is_worth_it) = registry.archiving.next().await;
        let slot = registry.slot(key);
        let _transition = slot.transition.lock().await;
        if slot.leases.get() > 0 || registry.resident.borrow().contains_key(&key) {
            continue;
        }
        slot.wanted.store(false, Ordering::Relaxed);
        let (folder, wanted, _on_exit) =
            (slot.folder.clone(), slot.wanted.clone(), RaiseOnDrop(slot.wanted.clone()));
        let archived = off_thread(move || {
            if is_worth_it(&folder) {
                archive::archive(&folder, || wanted.load(Ordering::Relaxed)).map(|()| false)
            } else {
                Ok(archive::was_unpacked(&folder))
            }
        });
        match archived.await {
            Ok(true) => registry.archiving.add(key, TRIM_AFTER, is_untidy),
            Ok(false) => {}
            Err(error) => {
                warn!(session = %key, %error, "cannot compress the journal; it is unchanged")
            }
        }
    }
}

/// Keeps a long compression from holding up the daemon's exit.
struct RaiseOnDrop(Arc<AtomicBool>);

impl Drop for RaiseOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
