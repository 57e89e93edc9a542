//! The registry starts, stops and removes sessions' actors, and is how the rest of the daemon finds them.
//!
//! A session has actors while it is open, or while someone holds a [`Lease`] on it. Other code starts or
//! stops them only by sending a message to the registry's [`actor`], and reads the result from the [`Table`].

mod actor;
mod lease;
mod lookup;
mod permit;
#[cfg(test)]
mod tests;
mod transitions;

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use canopy_common::unavailable;
use canopy_session::fold::{Decision, Session};
use canopy_supervisor::Handle;
use canopy_wire::changes::Conflict;
use canopy_wire::{ErrorCode, Millis, Refusal, Roster, Today};
use futures_util::future::LocalBoxFuture;
use tokio::sync::watch;
use tracing::warn;
use uuid::Uuid;

use self::actor::Update;
use crate::activity::ActivityLog;
use crate::ledger::Ledger;
use crate::session::{HOLDER_LINK, Registrar, SESSION, SessionHandle};
use crate::store::Store;
use crate::table::Table;

pub(crate) use self::actor::specs;
pub use self::lease::{Attached, Lease};
pub use self::lookup::pick;

/// A handle to the registry, which derefs to [`Table`]. Clones share all state.
#[derive(Clone)]
pub struct Registry {
    actor: Handle<actor::RegistryActor>,
    table: Table,
    store: Store,
    activity: ActivityLog,
    ledger: Rc<Ledger>,
    /// The sessions that hold a [`permit::RunPermit`].
    permits: Rc<RefCell<Vec<Uuid>>>,
    /// The list of sessions, made once for all subscribers. Only the actor sends on this.
    roster: watch::Sender<Arc<Roster>>,
    changes: watch::Sender<()>,
}

impl Deref for Registry {
    type Target = Table;

    fn deref(&self) -> &Table {
        &self.table
    }
}

impl Registry {
    pub(crate) fn new(
        table: Table,
        store: Store,
        activity: ActivityLog,
        ledger: Rc<Ledger>,
    ) -> Self {
        let roster = watch::Sender::default();
        let changes = watch::Sender::default();
        Self {
            actor: Handle::new(),
            table,
            store,
            activity,
            ledger,
            permits: Rc::default(),
            roster,
            changes,
        }
    }

    /// Takes a lease and waits until the session is loaded, starting its actors if it has none. This does not
    /// start an agent.
    pub async fn lease(&self, key: Uuid) -> Result<Lease, Refusal> {
        self.lease_or_create(key, None).await
    }

    /// Like [`Self::lease`], but first creates the session from `first_record` if it does not exist.
    pub async fn lease_or_create(
        &self,
        key: Uuid,
        first_record: Option<Bytes>,
    ) -> Result<Lease, Refusal> {
        let lease = Lease::new(self.handle(key), self.actor.clone());
        if self.get(key).is_none() {
            self.actor.send(actor::Wake { key, first_record }).await.map_err(unavailable)??;
        }
        lease.feed_where(|feed| feed.is_loaded().then_some(())).await;
        Ok(lease)
    }

    /// Deletes a session that has been stopped. Repeating the call does no harm.
    pub async fn remove(&self, key: Uuid) -> Result<(), Refusal> {
        self.delete(key, None).await
    }

    /// Deletes a stopped session, unless it has been used since a listing gave `last_active`.
    pub async fn prune(&self, key: Uuid, last_active: Millis) -> Result<(), Refusal> {
        self.loaded().await;
        self.delete(key, Some(last_active)).await
    }

    async fn delete(&self, key: Uuid, seen: Option<Millis>) -> Result<(), Refusal> {
        self.handle(key).wanted.store(true, std::sync::atomic::Ordering::Relaxed);
        self.actor.send(actor::Remove(key, seen)).await.map_err(unavailable)?
    }

    /// Restarts a session's actors if they were parked (no longer restarted) after repeated panics.
    pub fn revive(&self, key: Uuid) {
        if let Some(resident) = self.contents().resident.get(&key) {
            resident.branch.revive(SESSION);
            resident.branch.revive(HOLDER_LINK);
        }
    }

    /// Returns a receiver that wakes when any row may have changed. Unlike [`Self::subscribe`], this
    /// builds no list.
    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    /// Sends subscribers a new roster if any row has changed. Call this for a change that no
    /// session reports, as when a turn has stalled because time has passed.
    pub fn refresh_roster(&self) {
        if self.roster.receiver_count() > 0 {
            self.actor.tell(actor::Announce);
        }
    }

    /// Adds a session to the list, sent to subscribers, of sessions that the reaper stopped for being idle.
    pub fn note_reaped(&self, key: Uuid) {
        self.actor.tell(Update::Reaped(key));
    }

    pub(crate) fn set_conflicts(&self, conflicts: HashMap<Uuid, Vec<Conflict>>) {
        if self.contents().conflicts != conflicts {
            self.actor.tell(Update::Conflicts(conflicts));
        }
    }

    pub(crate) fn set_positions(&self, positions: HashMap<Uuid, usize>) {
        if self.contents().positions != positions {
            self.actor.tell(Update::Positions(positions));
        }
    }

    pub(crate) fn set_today(&self, today: Today) {
        if self.today() != today {
            self.actor.tell(Update::Today(today));
        }
    }

    /// Returns a receiver that yields the current list of sessions, and then each change to it.
    pub async fn subscribe(&self) -> Result<watch::Receiver<Arc<Roster>>, Refusal> {
        let mut roster = self.roster.subscribe();
        self.loaded().await;
        self.actor.send(actor::Announce).await.map_err(unavailable)?;
        roster.mark_changed();
        Ok(roster)
    }

    /// Marks the session as open, so that the next daemon loads it even if it is stopped.
    pub async fn mark_open(&self, handle: &SessionHandle) -> Result<(), Refusal> {
        handle.mark_open(&self.store).await
    }
}

impl Registrar for Registry {
    fn changed(&self, key: Uuid) {
        self.activity.changed(key);
        self.actor.tell(actor::Review(key));
        self.changes.send_replace(());
    }

    fn is_over_budget(&self, session: &Session) -> bool {
        self.table.is_over_budget(session)
    }

    fn run_permit(&self, key: Uuid) -> Result<Box<dyn Any>, Refusal> {
        Ok(Box::new(self.run_permit(key)?))
    }

    fn stop_others_on<'a>(
        &'a self,
        conversation: &'a str,
        key: Uuid,
    ) -> LocalBoxFuture<'a, Result<(), Refusal>> {
        Box::pin(async move {
            let rows = self.all_rows().await?;
            let others = rows.iter().filter(|row| row.session_id == conversation && row.key != key);
            for other in others.filter(|row| row.running && !row.in_terminal) {
                let reason = "its conversation was resumed in another session's terminal".into();
                let stop = async {
                    self.lease(other.key).await?.propose_if_idle(Decision::Stop { reason }).await
                };
                if let Err(refusal) = stop.await {
                    warn!(session = %other.key, %refusal, "cannot stop for another session's terminal");
                }
            }
            Ok(())
        })
    }
}

pub fn no_such_session() -> Refusal {
    ErrorCode::NoSuchSession.because("no such session")
}
