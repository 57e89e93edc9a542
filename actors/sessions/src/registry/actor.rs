//! The registry's actor and its messages. The actor runs the [`transitions`](super::transitions)
//! that start, retire and remove sessions, and keeps the roster (the list of sessions that
//! subscribers get) up to date.

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;

use actix::prelude::*;
use bytes::Bytes;
use canopy_common::{failpoint, off_thread, storage_refusal};
use canopy_supervisor::{ChildSpec, Handle, Strategy, Supervisor};
use canopy_wire::changes::Conflict;
use canopy_wire::{Millis, Refusal, Roster, Today};
use tokio::sync::watch;
use uuid::Uuid;

use super::Registry;
use super::transitions::{Parts, recover, remove, review, wake};
use crate::compactor::Compactor;
use crate::session::Dependencies;
use crate::table::Contents;

/// Starts a session's actors. A session that does not exist is first created from `first_record`.
pub struct Wake {
    pub key: Uuid,
    pub first_record: Option<Bytes>,
}

/// Retires the session (stops its actors) if nothing needs it, and tells subscribers what changed.
pub struct Review(pub Uuid);
/// Removes a session. If a time is given, the session must be stopped, unused, and last active at that time.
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

/// Reads the row of every session from disk into the table. Rows that the table already has are kept.
pub struct Scan;

impl Message for Scan {
    type Result = Result<(), Refusal>;
}

/// Stores something in the table that another actor has worked out, and shows it to subscribers.
pub enum Update {
    /// This session was stopped for being idle.
    Reaped(Uuid),
    /// The conflicts of every session, which replace the earlier ones.
    Conflicts(HashMap<Uuid, Vec<Conflict>>),
    /// The position in line of every waiting session, which replaces the earlier positions.
    Positions(HashMap<Uuid, usize>),
    Today(Today),
}

impl Message for Update {
    type Result = ();
}

pub struct RegistryActor {
    parts: Rc<Parts>,
    /// Whether an [`Announce`] is in the mailbox already.
    announcing: bool,
}

/// The registry's actor, and the supervisor of the sessions' branches.
pub(crate) fn specs(
    registry: &Registry,
    table: watch::Sender<Contents>,
    deps: Dependencies,
    compactor: Handle<Compactor>,
) -> [ChildSpec; 2] {
    let branches = Supervisor::new(Strategy::OneForOne).stop_together();
    let sessions = ChildSpec::supervisor("sessions", "supervisor", &branches);
    let parts = Rc::new(Parts {
        registry: registry.clone(),
        table,
        branches,
        deps: deps.into(),
        compactor,
    });
    let start = move |_: &mut _| RegistryActor { parts: parts.clone(), announcing: false };
    let actor = ChildSpec::worker("registry", "registry", start).handle(&registry.actor);
    [actor.critical().into(), sessions.critical()]
}

impl Actor for RegistryActor {
    type Context = Context<Self>;

    fn started(&mut self, context: &mut Context<Self>) {
        context.spawn(recover(self.parts.clone()).into_actor(self));
    }
}

impl RegistryActor {
    /// Runs `work` in this actor's context, so that the work continues if the caller goes away.
    fn transition<T: 'static>(
        &self,
        work: impl Future<Output = T> + 'static,
    ) -> ResponseActFuture<Self, T> {
        failpoint::pass("registry");
        Box::pin(work.into_actor(self).map(|outcome, actor, context| {
            // Queue at most one `Announce`, so that a burst of changes produces a single roster.
            if actor.parts.registry.roster.receiver_count() > 0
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
        self.transition(wake(self.parts.clone(), key, first_record))
    }
}

impl Handler<Review> for RegistryActor {
    type Result = ResponseActFuture<Self, ()>;

    fn handle(&mut self, Review(key): Review, _: &mut Context<Self>) -> Self::Result {
        self.transition(review(self.parts.clone(), key))
    }
}

impl Handler<Remove> for RegistryActor {
    type Result = ResponseActFuture<Self, Result<(), Refusal>>;

    fn handle(&mut self, Remove(key, seen): Remove, _: &mut Context<Self>) -> Self::Result {
        self.transition(remove(self.parts.clone(), key, seen))
    }
}

impl Handler<Scan> for RegistryActor {
    type Result = ResponseActFuture<Self, Result<(), Refusal>>;

    fn handle(&mut self, _: Scan, _: &mut Context<Self>) -> Self::Result {
        let store = self.parts.registry.store.clone();
        Box::pin(off_thread(move || store.rows()).into_actor(self).map(|rows, actor, _| {
            let rows = rows.map_err(storage_refusal)?;
            actor.parts.table.send_modify(|table| {
                table.add_stored(rows);
                table.is_scanned = true;
            });
            Ok(())
        }))
    }
}

impl Handler<Update> for RegistryActor {
    type Result = ();

    fn handle(&mut self, update: Update, _: &mut Context<Self>) {
        self.parts.table.send_modify(|table| match update {
            Update::Reaped(key) => table.note_reaped(key),
            Update::Conflicts(conflicts) => table.set_conflicts(conflicts),
            Update::Positions(positions) => table.positions = positions,
            Update::Today(today) => table.today = today,
        });
        self.parts.registry.refresh_roster();
    }
}

impl Handler<Announce> for RegistryActor {
    type Result = ();

    fn handle(&mut self, _: Announce, _: &mut Context<Self>) {
        self.announcing = false;
        let registry = &self.parts.registry;
        let now = Arc::new(Roster {
            sessions: registry.roster_rows(),
            reaped: registry.reaped_rows(),
            removed: registry.removed_keys(),
            today: registry.today(),
        });
        registry.roster.send_if_modified(|roster| std::mem::replace(roster, now) != *roster);
    }
}
