//! The actor that writes the activity log. It runs one round at a time, and each round covers every session
//! that may have new events.

use std::cell::RefCell;
use std::collections::HashSet;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;
use std::{fs, io};

use actix::prelude::*;
use canopy_common::{off_thread, storage_refusal};
use canopy_config::home::Home;
use canopy_shim::private;
use canopy_supervisor::{ChildSpec, WorkerSpec};
use canopy_wire::Refusal;
use tokio::sync::{Mutex, watch};
use tracing::warn;
use uuid::Uuid;

use super::Cursor;
use super::extract::{ReadPosition, extract};
use super::log::{Log, Synced};
use crate::events::history::View;
use crate::store::Store;
use crate::table::Table;

const LOG_FILE: &str = "chronicle";
/// The file in a stopped session's folder that stores its [`ReadPosition`], so that the log's
/// header need not keep it.
const POSITION_FILE: &str = "chronicled";
const RETRY: Duration = Duration::from_secs(1);

/// Asks for every session's new events to be logged. The reply is the end of the log.
pub struct CatchUp;
/// Asks for a stopped session's last events to be logged. The reply says whether they all were.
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

/// Says that a session may have new events.
pub struct Changed(pub Uuid);

impl Message for Changed {
    type Result = ();
}

/// Says that a reader found the log damaged, so that it must be opened again.
pub struct Reopen;

impl Message for Reopen {
    type Result = ();
}

pub struct ActivityWriter {
    parts: Rc<Parts>,
    /// The log, which is opened on first use and again after an error.
    log: Rc<Mutex<Option<Log>>>,
    retrying: bool,
}

/// State shared by the actor and its unfinished rounds. Each restart of the actor gets a new one.
struct Parts {
    home: Home,
    store: Store,
    table: Table,
    /// The sessions that may have new events.
    unread: RefCell<HashSet<Uuid>>,
    synced: watch::Sender<Option<Synced>>,
}

pub fn spec(
    home: Home,
    table: Table,
    synced: watch::Sender<Option<Synced>>,
) -> WorkerSpec<ActivityWriter> {
    ChildSpec::worker("chronicler", "chronicler", move |_| {
        let parts = Parts {
            home: home.clone(),
            store: Store::new(home.clone()),
            table: table.clone(),
            unread: RefCell::default(),
            synced: synced.clone(),
        };
        ActivityWriter { parts: parts.into(), log: Rc::default(), retrying: false }
    })
}

impl Handler<Changed> for ActivityWriter {
    type Result = ();

    fn handle(&mut self, Changed(key): Changed, context: &mut Context<Self>) {
        let mut unread = self.parts.unread.borrow_mut();
        if unread.insert(key) && unread.len() == 1 {
            context.notify(CatchUp);
        }
    }
}

impl Handler<Reopen> for ActivityWriter {
    type Result = ();

    fn handle(&mut self, _: Reopen, _: &mut Context<Self>) {
        self.parts.synced.send_replace(None);
    }
}

impl Actor for ActivityWriter {
    type Context = Context<Self>;

    /// Rereads every session that has actors, because an earlier writer may have crashed during a round.
    fn started(&mut self, context: &mut Context<Self>) {
        let parts = &self.parts;
        let mut unread = parts.unread.borrow_mut();
        unread.extend(parts.table.resident().iter().map(|handle| handle.key));
        if !unread.is_empty() {
            context.notify(CatchUp);
        }
    }
}

impl ActivityWriter {
    /// Runs `work` on the log in this actor's context, so that the work continues if the caller goes away.
    fn with_log<T: 'static>(
        &self,
        work: impl AsyncFnOnce(&Parts, &mut Option<Log>) -> T + 'static,
    ) -> ResponseActFuture<Self, T> {
        let (parts, log) = (self.parts.clone(), self.log.clone());
        let working = async move { work(&parts, &mut *log.lock().await).await };
        Box::pin(working.into_actor(self).map(|outcome, actor, context| {
            let is_behind = !actor.parts.unread.borrow().is_empty();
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

impl Handler<CatchUp> for ActivityWriter {
    type Result = ResponseActFuture<Self, Result<Cursor, Refusal>>;

    fn handle(&mut self, _: CatchUp, _: &mut Context<Self>) -> Self::Result {
        canopy_common::failpoint::pass("chronicler");
        self.with_log(async |parts, log| Ok(round(parts, log).await?.0))
    }
}

impl Handler<EraseRemoved> for ActivityWriter {
    type Result = ResponseActFuture<Self, Result<(), Refusal>>;

    fn handle(&mut self, _: EraseRemoved, _: &mut Context<Self>) -> Self::Result {
        self.with_log(async |parts, open_log| {
            round(parts, open_log).await?;
            let (Some(mut log), store) = (open_log.take(), parts.store.clone()) else {
                return Ok(());
            };
            let erase = move || log.erase_removed(|key| store.exists(key)).map(|()| log);
            let log = off_thread(erase).await.map_err(storage_refusal)?;
            parts.synced.send_replace(Some(open_log.insert(log).synced.clone()));
            Ok(())
        })
    }
}

impl Handler<Retire> for ActivityWriter {
    type Result = ResponseActFuture<Self, bool>;

    fn handle(&mut self, Retire(key): Retire, _: &mut Context<Self>) -> Self::Result {
        self.with_log(async move |parts, log| {
            parts.unread.borrow_mut().insert(key);
            if !round(parts, log).await.is_ok_and(|(_, skipped)| !skipped.contains(&key)) {
                return false;
            }
            let Some(marks) = log.as_mut().map(|log| &mut log.header.marks) else {
                return false;
            };
            // A position at which the session is still open must stay in the log. The session has
            // either been woken since, or stopped without a record of the stop.
            let Some(mark) = marks.get(&key).copied().filter(|mark| !mark.open) else {
                return true;
            };
            let file = parts.home.session(key).join(POSITION_FILE);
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
    /// Whether the session is marked open. If not, the session is stopped and a client is only reading it.
    marked_open: bool,
}

/// Logs the new events of every changed session. Returns the end of the activity log, and the sessions that
/// must wait for a later round.
async fn round(parts: &Parts, open_log: &mut Option<Log>) -> Result<(Cursor, Vec<Uuid>), Refusal> {
    let keys = parts.unread.take();
    let handles = Vec::from_iter(keys.iter().filter_map(|key| parts.table.get(*key)));
    let sources = handles.iter().filter_map(|handle| {
        let view = handle.feed().view.clone()?;
        let marked_open = handle.marked_open.get();
        Some(Source { key: handle.key, folder: handle.folder.clone(), view, marked_open })
    });
    let sources: Vec<_> = sources.collect();
    let log = open_log.take().filter(|_| parts.synced.borrow().is_some());
    let was_open = log.is_some();
    let path = parts.home.data().join(LOG_FILE);
    let store = parts.store.clone();
    let written = off_thread(move || write(log, &path, &store, sources)).await;
    let (log, skipped) = written.map_err(|error| {
        if was_open {
            warn!(%error, "cannot write the chronicle; listeners and notifications wait until it can be");
        }
        parts.unread.borrow_mut().extend(keys);
        storage_refusal(error)
    })?;
    for handle in handles.iter().filter(|handle| skipped.contains(&handle.key)) {
        handle.request_rebuild();
        parts.unread.borrow_mut().insert(handle.key);
    }
    let synced = &open_log.insert(log).synced;
    parts.synced.send_if_modified(|published| {
        published.replace(synced.clone()).is_none_or(|before| before.end != synced.end)
    });
    Ok((synced.end.clone(), skipped))
}

/// Appends the new activity of `sources` to the log. Sessions whose event cache is damaged are skipped, and
/// their keys are returned. This function blocks.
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
            // A log written by canopy's first release may still hold the text of removed sessions.
            log.erase_removed(|key| store.exists(key))?;
            log
        }
    };
    let mut batches = Vec::new();
    let mut skipped = Vec::new();
    for Source { key, folder, view, marked_open } in sources {
        let (mark, oldest) = match log.header.marks.get(&key) {
            Some(mark) => (*mark, 0),
            None if marked_open => (saved_position(&folder), log.header.begun),
            None => continue,
        };
        match extract(&view, mark, oldest) {
            Ok(batch) => batches.push(batch),
            Err(_) => skipped.push(key),
        }
    }
    log.add(batches)?;
    if log.needs_trim() {
        log.header.marks.retain(|key, _| store.is_marked_open(*key));
        log.trim()?;
    }
    Ok((log, skipped))
}

fn saved_position(folder: &Path) -> ReadPosition {
    let saved = fs::read_to_string(folder.join(POSITION_FILE)).unwrap_or_default();
    let through = saved.lines().next().and_then(|line| line.parse().ok());
    ReadPosition { through: through.unwrap_or(0), ..ReadPosition::default() }
}
