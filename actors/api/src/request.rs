//! One request, and its place in line among its caller's others.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::Duration;

use canopy_config::settings::Settings;
use canopy_session::fold::{Decision, Session};
use canopy_sessions::registry::Lease;
use canopy_wire::verbs::{Done, OpenSession, SessionRef, Verb};
use canopy_wire::{FromDaemon, Refusal};
use serde_json::Value;
use tokio::sync::{RwLockReadGuard, watch};
use uuid::Uuid;

use crate::Api;
use crate::caller::Caller;
use crate::lanes::{Lane, Place};

/// How long a verb that waits does so before it answers with things as they are.
pub const LONGEST_WAIT: Duration = Duration::from_secs(60);
const BETWEEN_REPORTS: Duration = Duration::from_millis(100);

pub struct Request<'a> {
    pub caller: &'a Caller,
    pub api: &'a Api,
    lane: RefCell<Option<(Lane, Place)>>,
    /// A fork also holds the lane of the session that it opens.
    new_sessions_lane: RefCell<Option<Place>>,
    commitment: RefCell<Option<RwLockReadGuard<'a, ()>>>,
}

impl<'a> Request<'a> {
    /// Returns once the requests ahead of this one have left `entry`.
    pub async fn begin(api: &'a Api, caller: &'a Caller, entry: Lane) -> Self {
        let place = caller.lanes.enter(&entry).await;
        let commitment = caller.lanes.commit().into();
        Self {
            caller,
            api,
            lane: Some((entry, place)).into(),
            new_sessions_lane: None.into(),
            commitment,
        }
    }

    /// Moves to the lane of the session that the params are about, so that no other session's requests wait.
    pub(crate) async fn join_lane(&self, verb: &str, params: &Value) {
        let registry = &self.api.sessions.registry;
        let id_in = |field: &str| params[field].as_str().and_then(|id| Uuid::try_parse(id).ok());
        let mut key = id_in("key").or(id_in("query"));
        if key.is_none()
            && let Some(id) = params["sessionId"].as_str().or(params["resumeSessionId"].as_str())
        {
            // A conversation that is no session yet has its own id for a lane.
            key = registry.key_of(id).await.ok().or(Uuid::try_parse(id).ok());
        }
        let new_key = id_in("newKey");
        if verb == OpenSession::NAME {
            key = key.or(new_key).or_else(|| Some(Uuid::new_v4()));
        }
        key = key.or(self.caller.attached.get());
        if key.is_none()
            && let Some(id) = params["requestId"].as_str()
        {
            key = registry.asker_of(id).await;
        }
        if let Some(new_key) = new_key.filter(|new_key| Some(*new_key) != key) {
            self.new_sessions_lane.replace(self.caller.lanes.try_enter(&Lane::Session(new_key)));
        }
        self.move_to(key.map_or(Lane::General, Lane::Session)).await;
    }

    pub async fn move_to(&self, lane: Lane) {
        if self.lane.borrow().as_ref().is_none_or(|(current, _)| *current != lane) {
            self.lane.take();
            let place = self.caller.lanes.enter(&lane).await;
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
                self.caller.report(FromDaemon::Progress { key, message }).await;
                tokio::time::sleep(BETWEEN_REPORTS).await;
            }
        };
        tokio::join!(work(progress), report).0
    }

    /// The id of the logged-in browser that asks, if one does.
    pub fn device(&self) -> Option<&str> {
        self.caller.identity.device_id()
    }

    /// Someone who has just edited the settings expects them to hold for the next session. A fault in them is logged.
    pub async fn fresh_settings(&self) -> Arc<Settings> {
        let _ = self.api.config.reload_with(Settings::keeping_services_of).await;
        self.api.config.settings()
    }

    /// On a session connection, a request that names no session means the attached one.
    pub fn named_session(&self, named: &SessionRef) -> Option<SessionRef> {
        let is_named = named.key.is_some() || named.session_id.is_some();
        is_named.then(|| named.clone()).or(self.caller.attached.get().map(Into::into))
    }

    pub async fn session(&self, named: &SessionRef) -> Result<Lease, Refusal> {
        self.api.sessions.registry.resolve(&self.named_session(named).unwrap_or_default()).await
    }

    /// For a verb that is one decision, and no more.
    pub async fn decide(&self, named: &SessionRef, decision: Decision) -> Result<Done, Refusal> {
        self.session(named).await?.propose(decision, None).await.map(|_| Done::default())
    }
}
