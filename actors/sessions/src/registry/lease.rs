//! Leases, which keep a session's actors running, and the commands that are sent through a lease.

use std::fs::File;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use canopy_common::unavailable;
use canopy_session::fold::{Decision, Phase, Session};
use canopy_shim::holder::Pipes;
use canopy_shim::provenance::{self, Provenance};
use canopy_shim::{journal, process};
use canopy_supervisor::Handle;
use canopy_wire::{ErrorCode, Refusal};
use rustix::process::Signal;

use super::Registry;
use super::actor::{RegistryActor, Review};
use crate::launch::Supplied;
use crate::session::{CatchUp, JournalOwner, Propose, Registrar, SessionHandle, orphan};

/// How long to wait for an agent to stop. This is well past the holder's own deadlines for TERM and KILL.
const STOP_TIMEOUT: Duration = Duration::from_secs(30);

/// Keeps a session's actors alive.
pub struct Lease {
    handle: Rc<SessionHandle>,
    registry: Handle<RegistryActor>,
}

impl Lease {
    pub(super) fn new(handle: Rc<SessionHandle>, registry: Handle<RegistryActor>) -> Self {
        handle.leases.update(|leases| leases + 1);
        handle.wanted.store(true, std::sync::atomic::Ordering::Relaxed);
        Self { handle, registry }
    }

    /// Returns the session's handle, which keeps its feed available but does not keep its actors alive.
    pub fn handle(&self) -> Rc<SessionHandle> {
        self.handle.clone()
    }

    /// Proposes `decision`. Once the decision is on disk and in the feed, returns the state that it was made
    /// on.
    pub async fn propose(
        &self,
        decision: Decision,
        supplied: impl Into<Supplied>,
    ) -> Result<Arc<Session>, Refusal> {
        self.actor
            .send(Propose { decision, supplied: supplied.into(), only_if: Box::new(|_| true) })
            .await
            .map_err(unavailable)?
    }

    /// Like [`Self::propose`], but records nothing and returns `None` if `precondition` is false by the time that
    /// the actor handles the proposal.
    pub async fn propose_if(
        &self,
        decision: Decision,
        precondition: impl Fn(&Session) -> bool + Clone + Send + 'static,
    ) -> Result<Option<Arc<Session>>, Refusal> {
        let proposal =
            Propose { decision, supplied: None.into(), only_if: Box::new(precondition.clone()) };
        let reply = self.actor.send(proposal).await.map_err(unavailable)?;
        Ok(Some(reply?).filter(|before| precondition(before)))
    }

    /// Proposes `decision` only if the session is still idle, and returns whether it was.
    pub async fn propose_if_idle(&self, decision: Decision) -> Result<bool, Refusal> {
        Ok(self
            .propose_if(decision, |session| session.phase().listens() && !session.is_busy())
            .await?
            .is_some())
    }

    /// Records the decision to stop. If that fails, as when the fold panics or the disk is full, the holder
    /// is told directly. Call [`Self::stopped`] afterward.
    pub async fn stop(&self, reason: &str) -> Result<(), Refusal> {
        self.stop_if(reason, |_| true).await.map(drop)
    }

    /// Like [`Self::stop`], but only if `condition` holds. Returns whether the session was told to stop.
    pub async fn stop_if(
        &self,
        reason: &str,
        condition: fn(&Session) -> bool,
    ) -> Result<bool, Refusal> {
        if self.session().is_some_and(|session| !condition(&session)) {
            return Ok(false);
        }
        // Send SIGCONT first, because a suspended holder could not receive the stop.
        if let Some(holder) = self.session().and_then(|session| session.holder().cloned()) {
            canopy_common::off_thread(move || process::signal(&holder, Signal::CONT)).await;
        }
        let refusal =
            match self.propose_if(Decision::Stop { reason: reason.into() }, condition).await {
                Ok(stopped) => return Ok(stopped.is_some()),
                Err(refusal) => refusal,
            };
        self.needs_stop.set(true);
        self.terminate().await?;
        self.end_if_orphaned().await;
        // If only the disk failed, the session stays open so that it can record the stop later.
        let recordable = refusal.code == ErrorCode::Storage && self.feed().view.is_some();
        self.marked_open.update(|open| open && recordable);
        self.report(refusal);
        Ok(true)
    }

    /// Ends an agent whose holder has died, and which no holder can adopt while the journal cannot be written.
    async fn end_if_orphaned(&self) {
        let (Some(session), folder) = (self.session(), self.folder.clone()) else { return };
        let end = move || {
            let path = folder.join(journal::FILE);
            let provenance = File::open(&path).and_then(|file| provenance::check(&path, &file));
            let is_ours = provenance.is_ok_and(|it| it == Provenance::Original);
            if is_ours && session.holder().is_some_and(|holder| !process::is_alive(holder)) {
                orphan::end(&session);
                let _ = Pipes::of(&folder).remove();
            }
        };
        canopy_common::off_thread(end).await;
    }

    /// Returns once the agent that was told to stop has gone, and the session has retired if it
    /// can.
    pub async fn stopped(self) -> Result<(), Refusal> {
        let gone = async {
            let _ = self
                .until(|session| (!matches!(session.phase(), Phase::Stopping { .. })).then_some(()))
                .await;
            let not_woken = || self.is_closed() || self.needs_stop.get();
            while not_woken() && self.journal_owner(STOP_TIMEOUT).await == Ok(JournalOwner::Holder)
            {
                tokio::time::sleep(Duration::from_millis(2)).await;
            }
        };
        let stuck = |_| {
            ErrorCode::Busy
                .because("the agent was told to stop and has not ended yet; see `canopy ls`")
        };
        tokio::time::timeout(STOP_TIMEOUT, gone).await.map_err(stuck)?;
        let registry = self.registry.clone();
        let key = self.key;
        drop(self);
        let _ = registry.send(Review(key)).await;
        Ok(())
    }

    /// Imports the turns that were made outside canopy, unless the session is in a turn. If the import fails,
    /// the session stays as it was.
    pub async fn catch_up(&self) {
        let is_between_turns =
            |it: &Session| it.phase().is_at_rest() || (it.remembered() && !it.is_in_turn());
        if self
            .session()
            .is_some_and(|it| is_between_turns(&it) && crate::launch::transcripts::covers(&it))
        {
            let _ = self.actor.send(CatchUp).await;
        }
    }

    /// Returns once the pending launch has been made or given up, or must wait because of a limit.
    pub async fn launched(&self) -> Result<(), Refusal> {
        let pending =
            |phase: &Phase| matches!(phase, Phase::Due | Phase::Launching | Phase::Stopping { .. });
        self.until(|it| (!pending(it.phase()) || it.is_held_by_limits()).then_some(())).await
    }
}

impl Deref for Lease {
    type Target = SessionHandle;

    fn deref(&self) -> &SessionHandle {
        &self.handle
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.handle.leases.update(|leases| leases - 1);
        if self.handle.may_retire() {
            self.registry.tell(Review(self.handle.key));
        }
    }
}

/// Counts as one of a session's attached clients until it is dropped. It keeps no actor alive.
pub struct Attached {
    handle: Rc<SessionHandle>,
    registry: Registry,
}

impl Registry {
    pub fn attach(&self, lease: &Lease) -> Attached {
        lease.count_client(1);
        self.changed(lease.key);
        Attached { handle: lease.handle(), registry: self.clone() }
    }
}

impl Deref for Attached {
    type Target = SessionHandle;

    fn deref(&self) -> &SessionHandle {
        &self.handle
    }
}

impl Drop for Attached {
    fn drop(&mut self) {
        self.handle.count_client(-1);
        self.registry.changed(self.handle.key);
    }
}
