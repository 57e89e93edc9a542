//! The registry's actor: starts, retires and removes sessions' branches, and keeps the roster current.

use std::rc::Rc;

use actix::prelude::*;
use bytes::Bytes;
use canopy_supervisor::{ChildSpec, WorkerSpec};
use canopy_wire::event::Activity;
use canopy_wire::limits::WIRE_PAYLOAD;
use canopy_wire::{ErrorCode, FromDaemon, Millis, Refusal, Row, json};
use tracing::{error, info};
use uuid::Uuid;

use super::{Registry, Resident, no_such_session};
use crate::daemon::Daemon;
use crate::sessions::session::stored_row;
use crate::sessions::{self, Feed, Slot};
use crate::{failpoint, off_thread, storage_refusal};

pub struct Wake {
    pub key: Uuid,
    pub first_record: Option<Bytes>,
}

/// Retires the session if nothing needs it, and tells subscribers what changed.
pub struct Review(pub Uuid);
/// With a time, only if the session is stopped, unused, and was last active then.
pub struct Remove(pub Uuid, pub Option<Millis>);
/// Brings the roster up to date.
pub struct Announce;

impl Message for Wake {
    type Result = Result<(), Refusal>;
}

impl Message for Review {
    type Result = ();
}

impl Message for Remove {
    type Result = Result<(), Refusal>;
}

impl Message for Announce {
    type Result = ();
}

pub struct RegistryActor {
    daemon: Rc<Daemon>,
    announcing: bool,
}

pub fn spec(daemon: &Rc<Daemon>) -> WorkerSpec<RegistryActor> {
    let (daemon, handle) = (daemon.clone(), &daemon.registry.actor);
    ChildSpec::worker("registry", "registry", move |_| RegistryActor {
        daemon: daemon.clone(),
        announcing: false,
    })
    .handle(handle)
}

impl Actor for RegistryActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(recover(self.daemon.clone()).into_actor(self));
    }
}

impl RegistryActor {
    /// Runs `work` in this actor's context, so that it goes on if whoever asked has gone.
    fn transition<T: 'static>(
        &self,
        work: impl Future<Output = T> + 'static,
    ) -> ResponseActFuture<Self, T> {
        failpoint::pass("registry");
        Box::pin(work.into_actor(self).map(|outcome, actor, context| {
            // Many changes at once make one roster.
            if actor.daemon.registry.roster.receiver_count() > 0
                && !std::mem::replace(&mut actor.announcing, true)
            {
                context.notify(Announce);
            }
            outcome
        }))
    }
}

impl Handler<Wake> for RegistryActor {
    type Result = ResponseActFuture<Self, Result<(), Refusal>>;

    fn handle(&mut self, Wake { key, first_record }: Wake, _: &mut Context<Self>) -> Self::Result {
        self.transition(wake(self.daemon.clone(), key, first_record))
    }
}

impl Handler<Review> for RegistryActor {
    type Result = ResponseActFuture<Self, ()>;

    fn handle(&mut self, Review(key): Review, _: &mut Context<Self>) -> Self::Result {
        self.transition(review(self.daemon.clone(), key))
    }
}

impl Handler<Remove> for RegistryActor {
    type Result = ResponseActFuture<Self, Result<(), Refusal>>;

    fn handle(&mut self, Remove(key, seen): Remove, _: &mut Context<Self>) -> Self::Result {
        self.transition(remove(self.daemon.clone(), key, seen))
    }
}

impl Handler<Announce> for RegistryActor {
    type Result = ();

    fn handle(&mut self, _: Announce, _: &mut Context<Self>) {
        self.announcing = false;
        let registry = &self.daemon.registry;
        let frame = FromDaemon::SessionState {
            sessions: registry.roster_rows(),
            reaped: registry.reaped_rows(),
        };
        let frame = Bytes::from(json::fit(&frame, WIRE_PAYLOAD));
        registry
            .roster
            .send_if_modified(|roster| std::mem::replace(roster, frame.clone()) != frame);
    }
}

/// Every start is a recovery: each session that was open gets its branch, which finds its holder.
async fn recover(daemon: Rc<Daemon>) {
    let (registry, store) = (&daemon.registry, daemon.registry.store.clone());
    let open = off_thread(move || store.open_sessions()).await.unwrap_or_else(|error| {
        error!(%error, "cannot list the open sessions");
        Vec::new()
    });
    for key in open {
        let slot = registry.slot(key);
        let _transition = slot.transition.lock().await;
        slot.marked_open.set(true);
        start_branch(&daemon, &slot).await;
        registry.changed(key);
    }
    let store = registry.store.clone();
    for row in off_thread(move || store.unread_rows()).await {
        registry.stored.borrow_mut().entry(row.key).or_insert(row);
    }
    registry.recovered.send_replace(true);
}

async fn wake(daemon: Rc<Daemon>, key: Uuid, first_record: Option<Bytes>) -> Result<(), Refusal> {
    let (slot, store) = (daemon.registry.slot(key), daemon.registry.store.clone());
    let _transition = slot.transition.lock().await;
    let marked_open = off_thread(move || {
        if !store.exists(key) {
            store
                .create(key, &first_record.ok_or_else(no_such_session)?)
                .map_err(storage_refusal)?;
            info!(session = %key, "opened");
        }
        Ok::<_, Refusal>(store.is_marked_open(key))
    });
    slot.marked_open.set(marked_open.await?);
    start_branch(&daemon, &slot).await;
    Ok(())
}

async fn start_branch(daemon: &Rc<Daemon>, slot: &Rc<Slot>) {
    let (registry, name) = (&daemon.registry, slot.key.to_string());
    if registry.resident.borrow().contains_key(&slot.key) {
        return;
    }
    // An earlier registry may have crashed while it was retiring this one.
    registry.branches.stop_child(&name).await;
    if slot.feed().trouble.is_some() {
        slot.publish(Feed::default());
    }
    let branch = sessions::branch(daemon, slot);
    if registry.branches.start_child(ChildSpec::supervisor(name, "supervisor", &branch)).is_ok() {
        registry.resident.borrow_mut().insert(slot.key, Resident { slot: slot.clone(), branch });
    }
}

async fn review(daemon: Rc<Daemon>, key: Uuid) {
    let (registry, slot) = (&daemon.registry, daemon.registry.slot(key));
    let _transition = slot.transition.lock().await;
    if !slot.may_retire() || !registry.resident.borrow().contains_key(&key) {
        return;
    }
    let head = || slot.session().map(|session| session.head());
    let (before, chronicled) = (head(), registry.chronicle.retire(key).await);
    // A client may have come meanwhile. Its leaving brings another review.
    if !slot.may_retire() || head() != before {
        return;
    }
    registry.resident.borrow_mut().remove(&key);
    // A passing want of descriptors must not be what listings remember of it.
    let passing = slot.feed().trouble.as_ref().is_some_and(|it| it.code == ErrorCode::Storage);
    let row = registry.row(&slot).filter(|_| !passing || slot.session().is_some());
    let is_unread = slot.session().is_some_and(|session| session.is_unread());
    registry.stored.borrow_mut().extend(row.map(|row| (key, Row { clients: 0, ..row })));
    registry.branches.stop_child(&key.to_string()).await;
    let store = registry.store.clone();
    slot.marked_open.set(false);
    off_thread(move || {
        // If either is not written down, the mark stays, so that the next daemon does what this one could not.
        if store.mark_unread(key, is_unread).is_ok() && chronicled {
            store.unmark_open(key);
        }
    })
    .await;
    registry.archiving.retired(key);
}

/// Nothing may be awaited between this and the session's leaving the residents.
async fn check_untouched(registry: &Registry, slot: &Slot, seen: Millis) -> Result<(), Refusal> {
    let folder = slot.folder.clone();
    let stored = off_thread(move || folder.exists().then(|| stored_row(&folder).ok())).await;
    // The request was sent again, and the first did the work.
    let Some(stored) = stored else { return Ok(()) };
    let is_resident = registry.resident.borrow().contains_key(&slot.key);
    let row = if is_resident { registry.row(slot) } else { stored };
    let is_same = row.is_some_and(|it| it.state == Activity::Closed && it.last_active_ms == seen);
    if is_same && slot.leases.get() == 0 {
        return Ok(());
    }
    Err(ErrorCode::Busy.because("it is in use, or has been since it was listed"))
}

async fn remove(daemon: Rc<Daemon>, key: Uuid, seen: Option<Millis>) -> Result<(), Refusal> {
    let (registry, slot) = (&daemon.registry, daemon.registry.slot(key));
    let _transition = slot.transition.lock().await;
    registry.chronicle.retire(key).await;
    if let Some(seen) = seen {
        check_untouched(registry, &slot, seen).await?;
    }
    // On a full disk the stop cannot be recorded, and removing is what makes room.
    if registry.resident.borrow().contains_key(&key) && !slot.is_closed() && !slot.stop_owed.get() {
        return Err(ErrorCode::Busy
            .because("another client has just woken this session, so it was not removed"));
    }
    registry.resident.borrow_mut().remove(&key);
    registry.branches.stop_child(&key.to_string()).await;
    let store = registry.store.clone();
    off_thread(move || store.remove(key)).await.map_err(storage_refusal)?;
    registry.stored.borrow_mut().remove(&key);
    registry.vault.forget(key);
    slot.publish(Feed {
        view: None,
        trouble: Some(ErrorCode::NoSuchSession.because("the session was removed")),
    });
    info!(session = %key, "removed");
    Ok(())
}
