//! The transitions of a session: starting its actors, retiring them, and removing the session.
//!
//! The registry's actor runs many transitions at once. Each holds its session's `transition` lock,
//! so that two transitions of one session never overlap.

use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use canopy_common::{off_thread, storage_refusal};
use canopy_session::fold::Session;
use canopy_supervisor::{ChildSpec, Handle, Supervisor};
use canopy_wire::event::Activity;
use canopy_wire::{ErrorCode, Millis, Refusal, Row};
use tokio::sync::watch;
use tracing::{error, info, warn};
use uuid::Uuid;

use super::{Registry, no_such_session};
use crate::compactor::{Compactor, Stopped};
use crate::journal::stored_row;
use crate::session::{Dependencies, Feed, Registrar, SessionHandle};
use crate::table::{Contents, Resident};

/// State shared by the actor and its unfinished transitions.
pub(super) struct Parts {
    pub registry: Registry,
    /// The writing end of the table of sessions. Every other actor can only read that table.
    pub table: watch::Sender<Contents>,
    pub branches: Supervisor,
    pub deps: Rc<Dependencies>,
    pub compactor: Handle<Compactor>,
}

/// Starts the actors of each session that was open, which then find the session's holder. Every start of the
/// registry is treated as a recovery.
pub(super) async fn recover(parts: Rc<Parts>) {
    let registry = &parts.registry;
    let store = parts.registry.store.clone();
    let open = off_thread(move || store.open_sessions()).await.unwrap_or_else(|error| {
        error!(%error, "cannot list the open sessions");
        Vec::new()
    });
    for key in open {
        let handle = registry.handle(key);
        let _transition = handle.transition.lock().await;
        handle.marked_open.set(true);
        start_branch(&parts, &handle).await;
        registry.changed(key);
    }
    let store = registry.store.clone();
    let unread = off_thread(move || store.unread_rows()).await;
    parts.table.send_modify(|table| {
        table.add_stored(unread);
        table.is_recovered = true;
    });
}

pub(super) async fn wake(
    parts: Rc<Parts>,
    key: Uuid,
    first_record: Option<Bytes>,
) -> Result<(), Refusal> {
    let handle = parts.registry.handle(key);
    let store = parts.registry.store.clone();
    let _transition = handle.transition.lock().await;
    let marked_open = off_thread(move || {
        if !store.exists(key) {
            store
                .create(key, &first_record.ok_or_else(no_such_session)?)
                .map_err(storage_refusal)?;
            info!(session = %key, "opened");
        }
        Ok::<_, Refusal>(store.is_marked_open(key))
    });
    handle.marked_open.set(marked_open.await?);
    start_branch(&parts, &handle).await;
    Ok(())
}

async fn start_branch(parts: &Rc<Parts>, handle: &Rc<SessionHandle>) {
    let registry = &parts.registry;
    let name = handle.key.to_string();
    if registry.get(handle.key).is_some() {
        return;
    }
    // An earlier registry actor may have crashed while retiring this session, and left its branch running.
    parts.branches.stop_child(&name).await;
    if handle.feed().failure.is_some() {
        handle.publish(Feed::default());
    }
    let branch = crate::session::branch(&parts.deps, handle);
    if parts.branches.start_child(ChildSpec::supervisor(name, "supervisor", &branch)).is_ok() {
        parts.table.send_modify(|table| {
            // A client chooses a new session's key, so a removed key can come back.
            table.removed.retain(|key| *key != handle.key);
            table.resident.insert(handle.key, Resident { handle: handle.clone(), branch });
        });
    }
}

pub(super) async fn review(parts: Rc<Parts>, key: Uuid) {
    let registry = &parts.registry;
    let handle = parts.registry.handle(key);
    let _transition = handle.transition.lock().await;
    if !handle.may_retire() || registry.get(key).is_none() {
        return;
    }
    let head = || handle.session().map(|session| session.head());
    let before = head();
    let is_logged = registry.activity.retire(key).await;
    let is_in_ledger = save_to_ledger(registry, &handle).await;
    // A client may have taken a lease during the await. Dropping that lease triggers another review.
    if !handle.may_retire() || head() != before {
        return;
    }
    // Don't keep a row that shows a temporary storage error, such as a lack of file descriptors.
    let has_storage_error =
        handle.feed().failure.as_ref().is_some_and(|it| it.code == ErrorCode::Storage);
    let row = registry.row(&handle).filter(|_| !has_storage_error || handle.session().is_some());
    let is_unread = handle.session().is_some_and(|session| session.is_unread());
    parts.table.send_modify(|table| {
        table.resident.remove(&key);
        table.stored.extend(row.map(|row| (key, Row { clients: 0, ..row })));
    });
    parts.branches.stop_child(&key.to_string()).await;
    let store = registry.store.clone();
    handle.marked_open.set(false);
    off_thread(move || {
        // If the unread marker, the activity log or the ledger could not be written, the session
        // stays marked open, so that the next daemon tries again.
        if store.mark_unread(key, is_unread).is_ok() && is_logged && is_in_ledger {
            store.unmark_open(key);
        }
    })
    .await;
    parts.compactor.tell(Stopped(key));
}

/// Copies the session's entries to the ledger, and returns false if that fails. A session that was
/// loaded only to be read has no new entries, and is skipped.
async fn save_to_ledger(registry: &Registry, handle: &SessionHandle) -> bool {
    let has_new_entries = |session: &Arc<Session>| {
        handle.marked_open.get() || handle.loaded_at.get() != Some(session.head())
    };
    match handle.session().filter(has_new_entries) {
        Some(session) => registry.ledger.save(&session).await.is_ok(),
        None => true,
    }
}

/// Fails if the session is in use, or has been active since the time `seen`. The caller must not await
/// anything between this check and removing the session from `resident`.
async fn check_untouched(
    registry: &Registry,
    handle: &SessionHandle,
    seen: Millis,
) -> Result<(), Refusal> {
    let folder = handle.folder.clone();
    let stored = off_thread(move || folder.exists().then(|| stored_row(&folder).ok())).await;
    // If the folder is gone, this request is a repeat, and the first one removed the session.
    let Some(stored) = stored else { return Ok(()) };
    let is_resident = registry.get(handle.key).is_some();
    let row = if is_resident { registry.row(handle) } else { stored };
    let is_same = row.is_some_and(|it| it.state == Activity::Closed && it.last_active_ms == seen);
    let has_work = handle.session().is_some_and(|it| it.has_work_for_daemon());
    if is_same && handle.leases.get() == 0 && !has_work {
        return Ok(());
    }
    Err(ErrorCode::Busy.because("it is in use, or has been since it was listed"))
}

pub(super) async fn remove(
    parts: Rc<Parts>,
    key: Uuid,
    seen: Option<Millis>,
) -> Result<(), Refusal> {
    let registry = &parts.registry;
    let handle = parts.registry.handle(key);
    let _transition = handle.transition.lock().await;
    registry.activity.retire(key).await;
    save_to_ledger(registry, &handle).await;
    if let Some(seen) = seen {
        check_untouched(registry, &handle, seen).await?;
    }
    // Allow removal when `needs_stop` is set. On a full disk the stop cannot be recorded, and removing the
    // session is what frees space.
    if registry.get(key).is_some() && !handle.is_closed() && !handle.needs_stop.get() {
        return Err(ErrorCode::Busy
            .because("another client has just woken this session, so it was not removed"));
    }
    parts.table.send_modify(|table| drop(table.resident.remove(&key)));
    parts.branches.stop_child(&key.to_string()).await;
    let store = registry.store.clone();
    off_thread(move || store.remove(key)).await.map_err(storage_refusal)?;
    if let Err(refusal) = registry.ledger.forget(key).await {
        warn!(session = %key, %refusal, "the ledger keeps the session's title until it is next opened");
    }
    parts.table.send_modify(|table| {
        table.stored.remove(&key);
        table.note_removed(key);
    });
    registry.changes.send_replace(());
    parts.deps.planner.env_cache.forget(key);
    handle.publish(Feed {
        view: None,
        failure: Some(ErrorCode::NoSuchSession.because("the session was removed")),
    });
    info!(session = %key, "removed");
    Ok(())
}
