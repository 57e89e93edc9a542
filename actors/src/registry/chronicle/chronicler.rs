//! The actor that writes the chronicle: one round at a time, over every session that has news.

use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;
use std::{fs, io};

use actix::prelude::*;
use canopy_shim::private;
use canopy_supervisor::{ChildSpec, WorkerSpec};
use canopy_wire::Refusal;
use tokio::sync::Mutex;
use tracing::warn;
use uuid::Uuid;

use super::Cursor;
use super::digest::{Mark, digest};
use super::log::Log;
use crate::daemon::Daemon;
use crate::registry::{Registry, Store};
use crate::sessions::View;
use crate::{off_thread, storage_refusal};

const LOG_FILE: &str = "chronicle";
/// In a stopped session's folder: its mark, which the log is then free to forget.
const MARK_FILE: &str = "chronicled";
const RETRY: Duration = Duration::from_secs(1);

pub struct CatchUp;
pub struct Retire(pub Uuid);

/// Asks for the text of removed sessions to be taken out of the log.
pub struct EraseRemoved;

impl Message for EraseRemoved {
    type Result = Result<(), Refusal>;
}

impl Message for CatchUp {
    type Result = Result<Cursor, Refusal>;
}

impl Message for Retire {
    type Result = bool;
}

pub struct Chronicler {
    daemon: Rc<Daemon>,
    /// Opened on first use, and again after a fault.
    log: Rc<Mutex<Option<Log>>>,
    retrying: bool,
}

pub fn spec(daemon: &Rc<Daemon>) -> WorkerSpec<Chronicler> {
    let (daemon, handle) = (daemon.clone(), &daemon.registry.chronicle.chronicler);
    ChildSpec::worker("chronicler", "chronicler", move |_| Chronicler {
        daemon: daemon.clone(),
        log: Rc::default(),
        retrying: false,
    })
    .handle(handle)
}

impl Actor for Chronicler {
    type Context = Context<Self>;

    /// An earlier chronicler may have crashed in the middle of a round.
    fn started(&mut self, context: &mut Context<Self>) {
        let registry = &self.daemon.registry;
        let mut unread = registry.chronicle.unread.borrow_mut();
        unread.extend(registry.resident().iter().map(|slot| slot.key));
        if !unread.is_empty() {
            context.notify(CatchUp);
        }
    }
}

impl Chronicler {
    /// Runs in this actor's context, so that it goes on if whoever asked has gone.
    fn with_log<T: 'static>(
        &self,
        work: impl AsyncFnOnce(&Registry, &mut Option<Log>) -> T + 'static,
    ) -> ResponseActFuture<Self, T> {
        let (daemon, log) = (self.daemon.clone(), self.log.clone());
        let working = async move { work(&daemon.registry, &mut *log.lock().await).await };
        Box::pin(working.into_actor(self).map(|outcome, actor, context| {
            let is_behind = !actor.daemon.registry.chronicle.unread.borrow().is_empty();
            if is_behind && !std::mem::replace(&mut actor.retrying, true) {
                context.run_later(RETRY, |actor, context| {
                    actor.retrying = false;
                    context.notify(CatchUp);
                });
            }
            outcome
        }))
    }
}

impl Handler<CatchUp> for Chronicler {
    type Result = ResponseActFuture<Self, Result<Cursor, Refusal>>;

    fn handle(&mut self, _: CatchUp, _: &mut Context<Self>) -> Self::Result {
        crate::failpoint::pass("chronicler");
        self.with_log(async |registry, log| Ok(round(registry, log).await?.0))
    }
}

impl Handler<EraseRemoved> for Chronicler {
    type Result = ResponseActFuture<Self, Result<(), Refusal>>;

    fn handle(&mut self, _: EraseRemoved, _: &mut Context<Self>) -> Self::Result {
        self.with_log(async |registry, open_log| {
            round(registry, open_log).await?;
            let (Some(mut log), store) = (open_log.take(), registry.store.clone()) else {
                return Ok(());
            };
            let erase = move || log.erase_removed(|key| store.exists(key)).map(|()| log);
            let log = off_thread(erase).await.map_err(storage_refusal)?;
            registry.chronicle.synced.send_replace(Some(open_log.insert(log).synced.clone()));
            Ok(())
        })
    }
}

impl Handler<Retire> for Chronicler {
    type Result = ResponseActFuture<Self, bool>;

    fn handle(&mut self, Retire(key): Retire, _: &mut Context<Self>) -> Self::Result {
        self.with_log(async move |registry, log| {
            registry.chronicle.unread.borrow_mut().insert(key);
            if !round(registry, log).await.is_ok_and(|(_, skipped)| !skipped.contains(&key)) {
                return false;
            }
            let Some(marks) = log.as_mut().map(|log| &mut log.header.marks) else {
                return false;
            };
            // Woken since, or stopped with no record of it: either way its mark is still needed.
            let Some(mark) = marks.get(&key).copied().filter(|mark| !mark.open) else {
                return true;
            };
            let file = registry.home.session(key).join(MARK_FILE);
            let line = format!("{}\n", mark.through);
            let save = move || private::file().open(file)?.write_all_at(line.as_bytes(), 0);
            off_thread(save).await.is_ok() && marks.remove(&key).is_some()
        })
    }
}

/// A session as it was when a round began.
struct Source {
    key: Uuid,
    folder: PathBuf,
    view: View,
    /// Else it is stopped, and someone is only reading it.
    marked_open: bool,
}

/// Returns the chronicle's end, and the sessions that must wait for a later round.
async fn round(
    registry: &Registry,
    open_log: &mut Option<Log>,
) -> Result<(Cursor, Vec<Uuid>), Refusal> {
    let chronicle = &registry.chronicle;
    let keys = chronicle.unread.take();
    let slots: Vec<_> = {
        let resident = registry.resident.borrow();
        keys.iter().filter_map(|key| Some(resident.get(key)?.slot.clone())).collect()
    };
    let sources = slots.iter().filter_map(|slot| {
        let (view, marked_open) = (slot.feed().view.clone()?, slot.marked_open.get());
        Some(Source { key: slot.key, folder: slot.folder.clone(), view, marked_open })
    });
    let sources: Vec<_> = sources.collect();
    let log = open_log.take().filter(|_| chronicle.synced.borrow().is_some());
    let (was_open, path, store) =
        (log.is_some(), registry.home.data().join(LOG_FILE), registry.store.clone());
    let written = off_thread(move || write(log, &path, &store, sources)).await;
    let (log, skipped) = written.map_err(|error| {
        if was_open {
            warn!(%error, "cannot write the chronicle; listeners and notifications wait until it can be");
        }
        chronicle.unread.borrow_mut().extend(keys);
        storage_refusal(error)
    })?;
    for slot in slots.iter().filter(|slot| skipped.contains(&slot.key)) {
        slot.rebuild_owed.set(true);
        slot.nudge.notify_one();
        chronicle.unread.borrow_mut().insert(slot.key);
    }
    let synced = &open_log.insert(log).synced;
    chronicle.synced.send_if_modified(|published| {
        published.replace(synced.clone()).is_none_or(|before| before.end != synced.end)
    });
    Ok((synced.end.clone(), skipped))
}

/// Skips a session whose cache of events is damaged. Blocks.
fn write(
    log: Option<Log>,
    path: &Path,
    store: &Store,
    sources: Vec<Source>,
) -> io::Result<(Log, Vec<Uuid>)> {
    let mut log = match log {
        Some(log) => log,
        None => {
            let mut log = Log::open(path)?;
            // The first release left the text of removed sessions here.
            log.erase_removed(|key| store.exists(key))?;
            log
        }
    };
    let (mut digests, mut skipped) = (Vec::new(), Vec::new());
    for Source { key, folder, view, marked_open } in sources {
        let (mark, oldest) = match log.header.marks.get(&key) {
            Some(mark) => (*mark, 0),
            None if marked_open => (saved_mark(&folder), log.header.begun),
            None => continue,
        };
        match digest(&view, mark, oldest) {
            Ok(digest) => digests.push(digest),
            Err(_) => skipped.push(key),
        }
    }
    log.add(digests)?;
    if log.is_overgrown() {
        log.header.marks.retain(|key, _| store.is_marked_open(*key));
        log.cut_down()?;
    }
    Ok((log, skipped))
}

fn saved_mark(folder: &Path) -> Mark {
    let saved = fs::read_to_string(folder.join(MARK_FILE)).unwrap_or_default();
    let through = saved.lines().next().and_then(|line| line.parse().ok());
    Mark { through: through.unwrap_or(0), ..Mark::default() }
}
