//! Compresses sessions' files in the background, one session at a time: an open session's whenever they have
//! grown and its agent pauses, and a stopped session's soon after the stop. Clients never wait for either.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use actix::prelude::*;
use canopy_common::config::Config;
use canopy_common::off_thread;
use canopy_shim::journal;
use canopy_supervisor::{ChildSpec, WorkerSpec};
use canopy_wire::Seq;
use tracing::{debug, warn};
use uuid::Uuid;

use crate::events::history::View;
use crate::journal::{archive, stored_row};
use crate::launch::transcripts::{Folders, backup};
use crate::session::{FinishSealing, SessionHandle};
use crate::store::Store;
use crate::table::Table;

/// How long after a stop the journal is sealed (compressed). A session that has just stopped is often read or
/// woken right away.
const SEAL_AFTER: Duration = Duration::from_secs(3);
/// How long an open session's journal must be still before it is sealed. Sealing can finish only in a pause, and
/// would slow a burst of output.
const PAUSE: Duration = Duration::from_secs(1);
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

/// Says that an open session's files have grown enough to be sealed.
pub(crate) struct Grown(pub Uuid);

impl Message for Grown {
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
        self.schedule(key, SEAL_AFTER, Job::Archive(archive::is_worth_sealing), context);
    }
}

impl Handler<Grown> for Compactor {
    type Result = ();

    fn handle(&mut self, Grown(key): Grown, context: &mut Context<Self>) {
        self.seal_after_a_pause(key, context);
    }
}

#[derive(Clone, Copy)]
enum Job {
    /// Seal a stopped session's journal and trim its events, if the test agrees.
    Archive(Test),
    /// Seal an open session's files, if its journal still ends at `head`.
    Seal { head: Seq },
}

/// Says that a session's timer has run out.
struct Due(Uuid, Job);

impl Message for Due {
    type Result = ();
}

impl Handler<Due> for Compactor {
    type Result = ();

    fn handle(&mut self, Due(key, job): Due, context: &mut Context<Self>) {
        self.timers.remove(&key);
        match job {
            Job::Archive(test) => self.archive(key, test, context),
            Job::Seal { head } => self.seal(key, head, context),
        }
    }
}

impl Compactor {
    fn schedule(&mut self, key: Uuid, delay: Duration, job: Job, context: &mut Context<Self>) {
        // The timer goes through the mailbox, so that only one session is compacted at a time.
        let timer =
            context.run_later(delay, move |_, context| context.address().do_send(Due(key, job)));
        if let Some(earlier) = self.timers.insert(key, timer) {
            context.cancel_future(earlier);
        }
    }

    /// Plans to seal an open session's files if nothing is added to them for a moment.
    fn seal_after_a_pause(&mut self, key: Uuid, context: &mut Context<Self>) {
        let handle = self.table.get(key).filter(|it| !it.is_closed() && it.can_seal());
        if let Some(session) = handle.and_then(|it| it.session()) {
            self.schedule(key, PAUSE, Job::Seal { head: session.head() }, context);
        }
    }

    /// Seals an open session's journal and event cache. The session works on meanwhile, and if it adds to them,
    /// sealing continues at its next pause.
    fn seal(&mut self, key: Uuid, head: Seq, context: &mut Context<Self>) {
        let Some(handle) = self.table.get(key) else { return };
        let Some(view) = handle.feed().view.clone().filter(|it| it.session.head() == head) else {
            return self.seal_after_a_pause(key, context);
        };
        let compressing = compress_open(handle.clone(), view.clone()).into_actor(self);
        context.wait(compressing.map(move |length, compactor, context| {
            // The holder may be frozen, so other sessions do not wait for its answer.
            if let Some(length) = length {
                context.spawn(free_live_files(handle, view, length).into_actor(compactor));
            }
        }));
    }

    fn archive(&mut self, key: Uuid, test: Test, context: &mut Context<Self>) {
        let archiving = archive_stopped(self.table.clone(), key, test).into_actor(self);
        context.wait(archiving.map(move |is_being_read, compactor, context| {
            if is_being_read {
                compactor.schedule(key, TRIM_AFTER, Job::Archive(needs_compaction), context);
            }
        }));
    }

    /// Finds the work that an earlier daemon, or an earlier run of this actor, left undone.
    fn sweep(&mut self, context: &mut Context<Self>) {
        let store = Store::new(self.config.home.clone());
        let untidy = off_thread(move || store.stopped_where(needs_compaction)).into_actor(self);
        context.spawn(untidy.map(|keys, compactor, context| {
            for key in keys {
                if !compactor.timers.contains_key(&key) {
                    compactor.schedule(
                        key,
                        Duration::ZERO,
                        Job::Archive(needs_compaction),
                        context,
                    );
                }
            }
        }));
        context.spawn(back_up_transcripts(self.config.clone()).into_actor(self));
    }
}

fn needs_compaction(folder: &Path) -> bool {
    archive::is_worth_sealing(folder) || archive::was_unpacked(folder)
}

/// Copies the events of `view` and the whole journal into their sealed files. Returns the journal's length up to
/// there, or `None` if that failed.
async fn compress_open(handle: Rc<SessionHandle>, view: View) -> Option<u64> {
    let (folder, events) = (handle.folder.clone(), view.history.clone());
    if off_thread(move || events.is_outdated(&folder)).await {
        // The event cache's file has been deleted. Rebuild the cache, after which the session asks for sealing again.
        handle.request_rebuild();
        return None;
    }
    let has_ended = Arc::<AtomicBool>::default();
    let _on_exit = RaiseOnDrop(has_ended.clone());
    let folder = handle.folder.clone();
    let compressed = off_thread(move || {
        let should_stop = || has_ended.load(Ordering::Relaxed);
        if !view.history.compress(&folder, should_stop)? {
            return Ok(None);
        }
        journal::compress(&folder, should_stop)
    });
    compressed.await.unwrap_or_else(|error| {
        warn!(session = %handle.key, %error, "cannot compress the journal; it is unchanged");
        None
    })
}

async fn free_live_files(handle: Rc<SessionHandle>, compressed: View, journal_length: u64) {
    if let Err(refusal) = handle.start_new_file(journal_length).await {
        debug!(session = %handle.key, %refusal, "the journal was not sealed");
    }
    handle.actor.tell(FinishSealing(compressed));
}

/// Archives the session if it is unused and `is_worth_it` agrees. Returns whether a reader has unpacked the
/// session's events, which should be trimmed again later.
async fn archive_stopped(table: Table, key: Uuid, is_worth_it: Test) -> bool {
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
