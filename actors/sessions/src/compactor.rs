//! Compresses sessions' files in the background, one session at a time: an open session's whenever they have
//! grown and its agent pauses, and a stopped session's soon after the stop. Clients never wait for either.

use std::collections::HashMap;
use std::io;
use std::path::Path;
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
        if let Some((delay, job)) = self.table.get(key).and_then(|it| after_a_pause(&it)) {
            self.schedule(key, delay, job, context);
        }
    }
}

#[derive(Clone, Copy)]
enum Job {
    /// Seal a stopped session's journal and trim its events, if the test agrees.
    Archive(Test),
    /// Seal an open session's files, if its journal still ends at `head`.
    Seal { head: Seq },
}

/// A job for later, with its delay.
type NextJob = Option<(Duration, Job)>;

/// Says that a session's timer has run out.
struct Due(Uuid, Job);

impl Message for Due {
    type Result = ();
}

impl Handler<Due> for Compactor {
    type Result = ();

    fn handle(&mut self, Due(key, job): Due, context: &mut Context<Self>) {
        self.timers.remove(&key);
        let table = self.table.clone();
        let working = async move {
            match job {
                Job::Archive(test) => archive_stopped(table, key, test).await,
                Job::Seal { head } => seal_open(&*table.get(key)?, head).await,
            }
        };
        context.wait(working.into_actor(self).map(move |next, compactor, context| {
            if let Some((delay, job)) = next {
                compactor.schedule(key, delay, job, context);
            }
        }));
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

/// Plans to seal an open session's files if nothing is added to them for a moment.
fn after_a_pause(handle: &SessionHandle) -> NextJob {
    let session = handle.session().filter(|_| !handle.is_closed() && handle.can_seal())?;
    Some((PAUSE, Job::Seal { head: session.head() }))
}

/// Seals an open session's journal and event cache. The session works on meanwhile, and if it adds to them,
/// sealing continues at its next pause.
async fn seal_open(handle: &SessionHandle, head: Seq) -> NextJob {
    let view = handle.feed().view.clone()?;
    if view.session.head() != head {
        return after_a_pause(handle);
    }
    let has_ended = Arc::<AtomicBool>::default();
    let _on_exit = RaiseOnDrop(has_ended.clone());
    let folder = handle.folder.clone();
    let compressed = off_thread(move || {
        let should_stop = || has_ended.load(Ordering::Relaxed);
        let is_whole = view.history.compress(&folder, should_stop)?;
        let length = journal::compress(&folder, should_stop)?;
        Ok::<_, io::Error>(length.filter(|_| is_whole).map(|length| (length, view)))
    });
    let (length, view) = compressed
        .await
        .inspect_err(|error| warn!(session = %handle.key, %error, "cannot compress the journal; it is unchanged"))
        .ok()??;
    if let Err(refusal) = handle.drop_sealed(length).await {
        debug!(session = %handle.key, %refusal, "the journal was not sealed");
    }
    handle.actor.tell(FinishSealing(view));
    None
}

/// Archives the session if it is unused and `is_worth_it` agrees. If a reader has unpacked the session's events,
/// they are trimmed again later.
async fn archive_stopped(table: Table, key: Uuid, is_worth_it: Test) -> NextJob {
    let handle = table.handle(key);
    let _transition = handle.transition.lock().await;
    if handle.leases.get() > 0 || table.get(key).is_some() {
        return None;
    }
    handle.wanted.store(false, Ordering::Relaxed);
    let _on_exit = RaiseOnDrop(handle.wanted.clone());
    let (folder, wanted) = (handle.folder.clone(), handle.wanted.clone());
    let is_being_read = off_thread(move || {
        if !is_worth_it(&folder) {
            return archive::was_unpacked(&folder);
        }
        if let Err(error) = archive::archive(&folder, || wanted.load(Ordering::Relaxed)) {
            warn!(session = %key, %error, "cannot compress the journal; it is unchanged");
        }
        false
    });
    is_being_read.await.then_some((TRIM_AFTER, Job::Archive(needs_compaction)))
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
