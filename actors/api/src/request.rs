//! One request, and its position in the order of its caller's requests.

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
use crate::lanes::{Lane, LaneGuard};

/// The longest that a waiting verb waits before it answers with the current state.
pub const LONGEST_WAIT: Duration = Duration::from_secs(60);
const BETWEEN_REPORTS: Duration = Duration::from_millis(100);

pub struct Request<'a> {
    pub caller: &'a Caller,
    pub api: &'a Api,
    lane: RefCell<Option<(Lane, LaneGuard)>>,
    /// The lane of the new session that a fork opens. A fork holds this in addition to its source's lane.
    new_sessions_lane: RefCell<Option<LaneGuard>>,
    completion_guard: RefCell<Option<RwLockReadGuard<'a, ()>>>,
}

impl<'a> Request<'a> {
    /// Starts a request in the lane `entry`, after waiting for the earlier requests to leave that lane.
    pub async fn begin(api: &'a Api, caller: &'a Caller, entry: Lane) -> Self {
        let place = caller.lanes.enter(&entry).await;
        let completion_guard = caller.lanes.completion_guard().into();
        Self {
            caller,
            api,
            lane: Some((entry, place)).into(),
            new_sessions_lane: None.into(),
            completion_guard,
        }
    }

    /// Moves this request to the lane of the session that `params` refer to, so that it does not
    /// delay requests for other sessions.
    pub(crate) async fn join_lane(&self, verb: &str, params: &Value) {
        let registry = &self.api.sessions.registry;
        let id_in = |field: &str| params[field].as_str().and_then(|id| Uuid::try_parse(id).ok());
        let mut key = id_in("key").or(id_in("query"));
        if key.is_none()
            && let Some(id) = params["sessionId"].as_str().or(params["resumeSessionId"].as_str())
        {
            // A conversation that is not yet a session has no key, so its own id names its lane.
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

    /// Moves a read-only request to `lane`. Since the request changes nothing, it is dropped if its
    /// client leaves.
    pub async fn move_to_read(&self, lane: Lane) {
        self.end_with_client();
        self.move_to(lane).await;
    }

    /// Leaves the current lane, so that this request delays no other, and lets the request be
    /// dropped if its client leaves. Call this when the request has nothing left to do but wait.
    pub fn release_lane(&self) {
        self.lane.take();
        self.end_with_client();
    }

    /// Lets this request be dropped if its client leaves. By default, a request runs to its end.
    pub fn end_with_client(&self) {
        self.completion_guard.take();
    }

    /// Waits until `reached` is true of the session, for at most [`LONGEST_WAIT`]. A timeout is not
    /// an error, because the verb then answers with the current state.
    pub async fn wait_for(
        &self,
        lease: &Lease,
        reached: impl Fn(&Session) -> bool,
    ) -> Result<(), Refusal> {
        self.release_lane();
        let waiting = lease.until(|session| reached(session).then_some(()));
        let outcome = tokio::time::timeout(LONGEST_WAIT, waiting).await;
        self.move_to(Lane::Reply).await;
        outcome.unwrap_or(Ok(()))
    }

    /// Runs `work`, and meanwhile sends its latest progress message to the client.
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

    /// Returns the device id of the caller, if the caller is a logged-in browser.
    pub fn device(&self) -> Option<&str> {
        self.caller.identity.device_id()
    }

    /// Reloads and returns the settings, because a user who has just edited them expects them to apply to the
    /// next session. If the file is invalid, the error is logged and the old settings stay.
    pub async fn fresh_settings(&self) -> Arc<Settings> {
        let _ = self.api.config.reload_with(Settings::keeping_services_of).await;
        self.api.config.settings()
    }

    /// Returns `named` if it names a session. Otherwise returns the session that the caller is attached to.
    pub fn named_session(&self, named: &SessionRef) -> Option<SessionRef> {
        let is_named = named.key.is_some() || named.session_id.is_some();
        is_named.then(|| named.clone()).or(self.caller.attached.get().map(Into::into))
    }

    pub async fn session(&self, named: &SessionRef) -> Result<Lease, Refusal> {
        self.api.sessions.registry.resolve(&self.named_session(named).unwrap_or_default()).await
    }

    /// Proposes `decision` to the named session. This is the whole handler of a verb that does nothing else.
    pub async fn decide(&self, named: &SessionRef, decision: Decision) -> Result<Done, Refusal> {
        self.session(named).await?.propose(decision, None).await.map(|_| Done::default())
    }
}
