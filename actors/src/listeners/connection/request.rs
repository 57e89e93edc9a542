//! One request, and its place in line among the others of its connection.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use canopy_config::settings::Settings;
use canopy_session::fold::{Decision, Session};
use canopy_wire::verbs::{Done, SessionRef};
use canopy_wire::{FromDaemon, Refusal};
use tokio::sync::{Mutex, OwnedMutexGuard, RwLock, RwLockReadGuard, watch};
use uuid::Uuid;

use super::Client;
use crate::daemon::Daemon;
use crate::registry::Lease;

/// How long a verb that waits does so before it answers with things as they are.
pub const LONGEST_WAIT: Duration = Duration::from_secs(60);
const BETWEEN_REPORTS: Duration = Duration::from_millis(100);

/// A connection's requests go through each lane one at a time, in order. A request keeps its lane
/// until its answer is sent, so a client that does not read is owed one answer for each.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Where a client's requests begin. No line is read while one is here.
    Main,
    /// The same for those that an agent's page makes.
    Page,
    /// A session that can take long: it is on an SSH host, or its worktree is being made.
    Session(Uuid),
    /// The files of an SSH host, or of this machine.
    Files(Option<String>),
    /// Those that have done waiting, which many may at once.
    Reply,
}

#[derive(Default)]
pub struct Lanes {
    /// Those that have a request in them.
    open: RefCell<HashMap<Lane, Weak<Mutex<()>>>>,
    /// Read by each request that is carried out even if its client leaves.
    commitments: RwLock<()>,
}

impl Lanes {
    /// Returns once the requests that are left may be dropped.
    pub async fn settled(&self) {
        drop(self.commitments.write().await);
    }

    fn get(&self, lane: &Lane) -> Option<Arc<Mutex<()>>> {
        self.open.borrow().get(lane)?.upgrade()
    }

    async fn enter(&self, lane: &Lane) -> OwnedMutexGuard<()> {
        let line = self.get(lane).unwrap_or_else(|| {
            let (line, mut lanes) = (Arc::default(), self.open.borrow_mut());
            lanes.retain(|_, line| line.strong_count() > 0);
            lanes.insert(lane.clone(), Arc::downgrade(&line));
            line
        });
        line.lock_owned().await
    }
}

pub struct Request<'a> {
    pub client: &'a Client,
    pub daemon: &'a Daemon,
    lane: RefCell<Option<(Lane, OwnedMutexGuard<()>)>>,
    commitment: RefCell<Option<RwLockReadGuard<'a, ()>>>,
}

impl<'a> Request<'a> {
    /// Returns once those ahead of it have left `lane`.
    pub async fn begin(client: &'a Client, lane: Lane) -> Self {
        let place = client.lanes.enter(&lane).await;
        let commitment = client.lanes.commitments.try_read().ok().into();
        Self { client, daemon: &client.daemon, lane: Some((lane, place)).into(), commitment }
    }

    pub async fn move_to(&self, lane: Lane) {
        if self.lane.borrow().as_ref().is_none_or(|(current, _)| *current != lane) {
            self.lane.take();
            let place = self.client.lanes.enter(&lane).await;
            self.lane.replace(Some((lane, place)));
        }
    }

    /// For a request that changes nothing, and so need not outlive its client.
    pub async fn move_to_read(&self, lane: Lane) {
        self.end_with_client();
        self.move_to(lane).await;
    }

    /// From here on this request only waits, so it holds up no other.
    pub fn step_aside(&self) {
        self.lane.take();
        self.end_with_client();
    }

    /// From here on this request is dropped if its client leaves.
    pub fn end_with_client(&self) {
        self.commitment.take();
    }

    /// Running out of time is no error: the caller answers with things as they are.
    pub async fn wait_for(
        &self,
        lease: &Lease,
        reached: impl Fn(&Session) -> bool,
    ) -> Result<(), Refusal> {
        self.step_aside();
        let waiting = lease.until(|session| reached(session).then_some(()));
        let outcome = tokio::time::timeout(LONGEST_WAIT, waiting).await;
        self.move_to(Lane::Reply).await;
        outcome.unwrap_or(Ok(()))
    }

    /// Passes on to the client the latest that `work` says of how it is getting on.
    pub async fn reporting<F: Future>(
        &self,
        key: Option<Uuid>,
        work: impl FnOnce(watch::Sender<String>) -> F,
    ) -> F::Output {
        let (progress, mut latest) = watch::channel(String::new());
        let report = async {
            while latest.changed().await.is_ok() {
                let message = latest.borrow_and_update().clone();
                let _ = self.client.outbox.send(&FromDaemon::Progress { key, message }).await;
                tokio::time::sleep(BETWEEN_REPORTS).await;
            }
        };
        tokio::join!(work(progress), report).0
    }

    /// The id of the logged-in browser that asks, if one does.
    pub fn device(&self) -> Option<&str> {
        self.client.identity.device_id()
    }

    /// Someone who has just edited the settings expects them to hold for the next session. A fault in them is logged.
    pub async fn fresh_settings(&self) -> Arc<Settings> {
        let _ = self.daemon.reload_with(Settings::keeping_services_of).await;
        self.daemon.settings()
    }

    /// On a session connection, a request that names no session means the attached one.
    pub fn named_session(&self, named: &SessionRef) -> Option<SessionRef> {
        let is_named = named.key.is_some() || named.session_id.is_some();
        is_named.then(|| named.clone()).or(self.client.attached.get().map(Into::into))
    }

    /// Moves to the session's own lane if it needs one, or has one.
    pub async fn session(&self, named: &SessionRef) -> Result<Lease, Refusal> {
        let named = self.named_session(named).unwrap_or_default();
        // Before it is looked up, since a request ahead may be opening or removing it.
        let lane = named.key.as_ref().and_then(|key| key.parse().ok()).map(Lane::Session);
        if let Some(lane) = lane.filter(|lane| self.client.lanes.get(lane).is_some()) {
            self.move_to(lane).await;
        }
        let lease = self.daemon.registry.resolve(&named).await?;
        if lease.session().is_some_and(|session| session.origin().host.is_some()) {
            self.move_to(Lane::Session(lease.key)).await;
        }
        Ok(lease)
    }

    /// For a verb that is one decision, and no more.
    pub async fn decide(&self, named: &SessionRef, decision: Decision) -> Result<Done, Refusal> {
        self.session(named).await?.propose(decision, None).await.map(|_| Done::default())
    }
}
