//! Compresses stopped sessions in the background, one at a time. A compression is abandoned as soon as a
//! client needs the session.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix::prelude::*;
use canopy_common::config::Config;
use canopy_common::off_thread;
use canopy_supervisor::{ChildSpec, WorkerSpec};
use tracing::warn;
use uuid::Uuid;

use crate::journal::{archive, stored_row};
use crate::launch::transcripts::{Folders, backup};
use crate::store::Store;
use crate::table::Table;

/// How long after a stop the journal is sealed (compressed). A session that has just stopped is often read or
/// woken right away.
const SEAL_AFTER: Duration = Duration::from_secs(3);
/// How long to wait before trimming an event cache that was rebuilt for a reader. Someone who opens an old
/// session usually keeps reading for a while.
const TRIM_AFTER: Duration = Duration::from_mins(10);
/// How long after startup to look for work that an earlier daemon left undone. That work can wait until this
/// daemon has settled.
const SWEEP_AFTER: Duration = Duration::from_mins(1);

/// Says that a session's actors have been stopped.
pub(crate) struct Stopped(pub Uuid);

impl Message for Stopped {
    type Result = ();
}

/// A check of whether a session's folder is worth compacting. The check blocks.
type Test = fn(&Path) -> bool;

pub(crate) struct Compactor {
    config: Config,
    table: Table,
    /// The timer of each session that is waiting to be looked at.
    timers: HashMap<Uuid, SpawnHandle>,
}

pub(crate) fn spec(config: Config, table: Table) -> WorkerSpec<Compactor> {
    ChildSpec::worker("archivist", "archivist", move |_| Compactor {
        config: config.clone(),
        table: table.clone(),
        timers: HashMap::new(),
    })
}

impl Actor for Compactor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.run_later(SWEEP_AFTER, Self::sweep);
    }
}

impl Handler<Stopped> for Compactor {
    type Result = ();

    fn handle(&mut self, Stopped(key): Stopped, context: &mut Context<Self>) {
        self.schedule(key, SEAL_AFTER, archive::is_worth_sealing, context);
    }
}

/// Says that a session's timer has run out.
struct Due(Uuid, Test);

impl Message for Due {
    type Result = ();
}

impl Handler<Due> for Compactor {
    type Result = ();

    fn handle(&mut self, Due(key, test): Due, context: &mut Context<Self>) {
        self.timers.remove(&key);
        let compacting = compact(self.table.clone(), key, test).into_actor(self);
        context.wait(compacting.map(move |is_being_read, compactor, context| {
            if is_being_read {
                compactor.schedule(key, TRIM_AFTER, needs_compaction, context);
            }
        }));
    }
}

impl Compactor {
    fn schedule(&mut self, key: Uuid, delay: Duration, test: Test, context: &mut Context<Self>) {
        // The timer goes through the mailbox, so that only one session is compacted at a time.
        let timer =
            context.run_later(delay, move |_, context| context.address().do_send(Due(key, test)));
        if let Some(earlier) = self.timers.insert(key, timer) {
            context.cancel_future(earlier);
        }
    }

    /// Finds the work that an earlier daemon, or an earlier run of this actor, left undone.
    fn sweep(&mut self, context: &mut Context<Self>) {
        let store = Store::new(self.config.home.clone());
        let untidy = off_thread(move || store.stopped_where(needs_compaction)).into_actor(self);
        context.spawn(untidy.map(|keys, compactor, context| {
            for key in keys {
                if !compactor.timers.contains_key(&key) {
                    compactor.schedule(key, Duration::ZERO, needs_compaction, context);
                }
            }
        }));
        context.spawn(back_up_transcripts(self.config.clone()).into_actor(self));
    }
}

fn needs_compaction(folder: &Path) -> bool {
    archive::is_worth_sealing(folder) || archive::was_unpacked(folder)
}

/// Compacts the session if it is unused and `is_worth_it` agrees. Returns whether a reader has unpacked the
/// session's events, which should be trimmed again later.
async fn compact(table: Table, key: Uuid, is_worth_it: Test) -> bool {
    let handle = table.handle(key);
    let _transition = handle.transition.lock().await;
    if handle.leases.get() > 0 || table.get(key).is_some() {
        return false;
    }
    handle.wanted.store(false, Ordering::Relaxed);
    let _on_exit = RaiseOnDrop(handle.wanted.clone());
    let (folder, wanted) = (handle.folder.clone(), handle.wanted.clone());
    off_thread(move || {
        if !is_worth_it(&folder) {
            return archive::was_unpacked(&folder);
        }
        if let Err(error) = archive::archive(&folder, || wanted.load(Ordering::Relaxed)) {
            warn!(session = %key, %error, "cannot compress the journal; it is unchanged");
        }
        false
    })
    .await
}

/// Backs up the transcript of each stopped session that has no backup. A session normally backs up its
/// transcript when it stops, so this covers the sessions that could not or did not.
async fn back_up_transcripts(config: Config) {
    let (home, folders) = (&config.home, Folders::of(&config));
    let store = Store::new(home.clone());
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

/// Sets the flag that cancels a compression when dropped, so that a long compression does not delay the
/// daemon's exit.
struct RaiseOnDrop(Arc<AtomicBool>);

impl Drop for RaiseOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}
