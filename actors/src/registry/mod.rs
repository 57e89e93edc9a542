//! Which sessions exist, and which of them have actors.
//!
//! A session is *resident* while it is open or someone holds a [`Lease`] on it. The [`actor`] starts and
//! retires branches; the table lives here, beside it, so that its crash forgets nothing.

mod actor;
pub mod archivist;
pub mod chronicle;
mod lease;
mod lookup;
mod seat;
mod store;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::sync::Arc;

use bytes::Bytes;
use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_supervisor::{Handle, SendError, Strategy, Supervisor};
use canopy_wire::{ErrorCode, Millis, Refusal, Row};
use tokio::sync::{OnceCell, watch};
use uuid::Uuid;

use crate::clock::Clock;
use crate::sessions::launch::Vault;
use crate::sessions::{SESSION, Slot};
use crate::{off_thread, storage_refusal};

pub use actor::spec;
pub use lease::Lease;
pub use lookup::{by_recency, pick};
pub use store::Store;

pub struct Registry {
    pub chronicle: chronicle::Chronicle,
    actor: Handle<actor::RegistryActor>,
    home: Home,
    settings: watch::Receiver<Arc<Settings>>,
    clock: Rc<Clock>,
    store: Store,
    archiving: archivist::Schedule,
    vault: Vault,
    branches: Supervisor,
    /// Every slot that anything refers to: a client may stay attached to a stopped session.
    slots: RefCell<HashMap<Uuid, Weak<Slot>>>,
    resident: RefCell<HashMap<Uuid, Resident>>,
    /// Sessions that have been promised room to run.
    seated: RefCell<Vec<Uuid>>,
    /// Sessions that have retired since this daemon started, and, once `scanned`, all the others.
    stored: RefCell<HashMap<Uuid, Row>>,
    scanned: OnceCell<()>,
    /// The latest first.
    reaped: RefCell<Vec<Uuid>>,
    /// Set once every session that was open has a branch.
    recovered: watch::Sender<bool>,
    /// The `session_state` frame, serialized once for all subscribers.
    roster: watch::Sender<Bytes>,
    changes: watch::Sender<()>,
}

struct Resident {
    slot: Rc<Slot>,
    branch: Supervisor,
}

impl Registry {
    pub fn new(home: Home, settings: watch::Receiver<Arc<Settings>>, clock: Rc<Clock>) -> Self {
        Self {
            chronicle: chronicle::Chronicle::new(),
            actor: Handle::new(),
            store: Store::new(home.clone()),
            home,
            settings,
            clock,
            archiving: archivist::Schedule::default(),
            vault: Vault::default(),
            branches: Supervisor::new(Strategy::OneForOne).stop_together(),
            slots: RefCell::default(),
            resident: RefCell::default(),
            seated: RefCell::default(),
            stored: RefCell::default(),
            scanned: OnceCell::new(),
            reaped: RefCell::default(),
            recovered: watch::Sender::new(false),
            roster: watch::Sender::default(),
            changes: watch::Sender::default(),
        }
    }

    pub fn branches(&self) -> &Supervisor {
        &self.branches
    }

    pub fn vault(&self) -> &Vault {
        &self.vault
    }

    pub fn resident(&self) -> Vec<Rc<Slot>> {
        self.resident.borrow().values().map(|resident| resident.slot.clone()).collect()
    }

    /// Waits until the session is loaded, starting its actors if it has none. That starts no agent.
    pub async fn lease(&self, key: Uuid) -> Result<Lease, Refusal> {
        self.lease_or_create(key, None).await
    }

    /// Creates the session from `first_record` unless it exists.
    pub async fn lease_or_create(
        &self,
        key: Uuid,
        first_record: Option<Bytes>,
    ) -> Result<Lease, Refusal> {
        let lease = Lease::new(self.slot(key), self.actor.clone());
        if !self.resident.borrow().contains_key(&key) {
            self.actor.send(actor::Wake { key, first_record }).await.map_err(unavailable)??;
        }
        lease.feed_where(|feed| feed.is_loaded().then_some(())).await;
        Ok(lease)
    }

    /// Deletes a session that has been stopped. A repeat does no harm.
    pub async fn remove(&self, key: Uuid) -> Result<(), Refusal> {
        self.delete(key, None).await
    }

    /// Deletes a stopped session, unless it has been used since a listing gave `last_active`.
    pub async fn prune(&self, key: Uuid, last_active: Millis) -> Result<(), Refusal> {
        self.loaded().await;
        self.delete(key, Some(last_active)).await
    }

    async fn delete(&self, key: Uuid, seen: Option<Millis>) -> Result<(), Refusal> {
        self.slot(key).wanted.store(true, std::sync::atomic::Ordering::Relaxed);
        self.actor.send(actor::Remove(key, seen)).await.map_err(unavailable)?
    }

    /// Gives actors that were parked for panicking another try.
    pub fn revive(&self, key: Uuid) {
        if let Some(resident) = self.resident.borrow().get(&key) {
            [SESSION, "shim"].iter().for_each(|child| resident.branch.revive(child));
        }
    }

    /// The session's row may have changed.
    pub fn changed(&self, key: Uuid) {
        self.chronicle.note(key);
        self.actor.tell(actor::Review(key));
        self.changes.send_replace(());
    }

    /// Wakes when any row may have changed. Unlike [`Self::subscribe`], it has nothing serialized.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// A row may have changed with time alone.
    pub fn time_passed(&self) {
        if self.roster.receiver_count() > 0 {
            self.actor.tell(actor::Announce);
        }
    }

    /// The roster, now and whenever it changes.
    pub async fn subscribe(&self) -> Result<watch::Receiver<Bytes>, Refusal> {
        let mut roster = self.roster.subscribe();
        self.loaded().await;
        self.actor.send(actor::Announce).await.map_err(unavailable)?;
        roster.mark_changed();
        Ok(roster)
    }

    /// Must come before anything that leads to a launch, or a new daemon would not look for the agent.
    pub async fn mark_open(&self, slot: &Slot) -> Result<(), Refusal> {
        if !slot.marked_open.get() {
            let (store, key) = (self.store.clone(), slot.key);
            off_thread(move || store.mark_open(key)).await.map_err(storage_refusal)?;
            slot.marked_open.set(true);
        }
        Ok(())
    }

    pub fn is_open(&self, key: Uuid) -> bool {
        self.resident.borrow().get(&key).is_some_and(|resident| !resident.slot.is_closed())
    }

    fn slot(&self, key: Uuid) -> Rc<Slot> {
        let mut slots = self.slots.borrow_mut();
        if let Some(slot) = slots.get(&key).and_then(Weak::upgrade) {
            return slot;
        }
        if slots.len() == slots.capacity() {
            slots.retain(|_, slot| slot.strong_count() > 0);
        }
        let slot = Rc::new(Slot::new(&self.home, key, self.vault.clone()));
        slots.insert(key, Rc::downgrade(&slot));
        slot
    }
}

pub fn no_such_session() -> Refusal {
    ErrorCode::NoSuchSession.because("no such session")
}

pub fn unavailable(error: SendError) -> Refusal {
    ErrorCode::Unavailable
        .because(format!("a part of the daemon failed ({error}); try again, or see `canopy tree`"))
}
