//! Calls to other machines, by whichever link reaches them.

use canopy_wire::revision::{REVISION, Recipient};
use canopy_wire::verbs::{
    AnswerRequest, FindSession, ForkSession, ListSessions, OpenSession, PendingRequests,
    ReportPresence, Requests, Sessions, Verb, Via,
};
use canopy_wire::{ErrorCode, Refusal, json};
use serde_json::{Value, json};
use uuid::Uuid;

use crate::peers::{Link, PeerChannels};
use crate::table::{cached_answer, key_in, row_on_machine, strip_local_params};
use crate::{Fleet, relay};

impl Fleet {
    /// Runs a verb on `machine`. If that machine is offline, answers from the machine table where possible.
    pub async fn call(
        &self,
        caller: &PeerChannels,
        machine: &str,
        verb: &str,
        mut params: Value,
    ) -> Result<Value, Refusal> {
        let via = self.machines.best_via(machine)?;
        // A machine that has not been heard from is offline, and the call will say so.
        let revision = self.machines.look_via(machine, via, |seen| seen.revision).flatten();
        let recipient =
            Recipient { revision: revision.unwrap_or(REVISION), machine: Some(machine) };
        recipient.check(verb, &params)?;
        strip_local_params(&mut params);
        // Keep the params that say what the request is about, because `params` is moved into the call.
        let about =
            ["key", "query", "replyId", "requestId"].map(|name| (name, params[name].clone()));
        let about = Value::from_iter(about);
        let outcome = match self.link_for(machine, via, verb, &params) {
            Some(link) => caller.call(&self.peers, &link, verb, params).await,
            None => Box::pin(relay::call(&self.relay, machine, verb, params)).await,
        };
        let (mut result, online) = match outcome {
            Err(refusal) if refusal.code == ErrorCode::MachineOffline => {
                let cached = self.machines.look(machine, |seen| cached_answer(seen, verb, &about));
                (cached.flatten().unwrap_or(Err(refusal))?, false)
            }
            outcome => (outcome.map_err(|refusal| recipient.explain(refusal))?, true),
        };
        if [FindSession::NAME, OpenSession::NAME, ForkSession::NAME].contains(&verb)
            && let Some(key) = key_in(&result).filter(|key| !key.is_nil())
        {
            // Refuse a key that also exists on this machine. The client's later requests carry only
            // the key, and would reach the local session instead.
            let folder = self.config.home.session(key);
            if canopy_common::off_thread(move || folder.exists()).await {
                return Err(ErrorCode::AmbiguousSession.because(format!(
                    "both {machine} and this machine have the session {key}; use it at {machine}, or remove one copy"
                )));
            }
            self.machines.remember(key, machine);
        }
        if verb == FindSession::NAME {
            result =
                json::to_value(&row_on_machine(parsed(machine, result)?, machine, via, online));
        } else if verb == ListSessions::NAME {
            let Sessions { sessions, today } = parsed(machine, result)?;
            let sessions =
                sessions.into_iter().map(|row| row_on_machine(row, machine, via, online)).collect();
            result = json::to_value(&Sessions { sessions, today });
        } else if verb == PendingRequests::NAME {
            let mut open: Requests = parsed(machine, result)?;
            open.requests.retain(|pending| key_in(&about).is_none_or(|key| key == pending.key));
            open.requests.iter_mut().for_each(|pending| pending.machine = Some(machine.into()));
            result = json::to_value(&open);
        } else if verb == AnswerRequest::NAME
            && result["held"] != true
            && self.machines.knows(machine)
        {
            // Remove the answered request at once. The link reports the change too, but not in time
            // for the caller's next listing.
            self.machines.report(machine, via, |seen| {
                seen.requests.retain(|it| about["requestId"] != it.request.request_id);
            });
        }
        Ok(result)
    }

    /// Returns the link to send a request over, or `None` to send it as a single relay message. A single message is
    /// preferred to a tunnel, because the server keeps a prompt for a machine that has just gone offline.
    fn link_for(&self, machine: &str, via: Via, verb: &str, params: &Value) -> Option<Link> {
        match via {
            Via::Direct => self.peers.link(machine),
            Via::Relay => self
                .peers
                .relay_link(machine)
                .filter(|_| !relay::carries(&self.relay, verb, params)),
        }
    }

    pub async fn find(
        &self,
        caller: &PeerChannels,
        machine: &str,
        query: &str,
    ) -> Result<Value, Refusal> {
        self.call(caller, machine, FindSession::NAME, json!({"query": query})).await
    }

    /// Tells peers which of their sessions are being viewed here, so that they send no
    /// notifications for those.
    pub fn pass_on_presence(&self, caller: &PeerChannels, report: &ReportPresence) {
        let Self { machines, peers, .. } = self;
        for link in peers.live_links() {
            let is_on_machine = |key: &Uuid| {
                let lists = machines.look_via(link.machine(), link.via(), |seen| {
                    seen.sessions.iter().any(|row| row.key == *key)
                });
                lists == Some(true) || machines.was_found_on(*key, link.machine())
            };
            let visible: Vec<_> = report.visible.iter().copied().filter(is_on_machine).collect();
            let awaiting = report.awaiting.clone().filter(|it| is_on_machine(&it.key));
            if !visible.is_empty() || awaiting.is_some() || caller.has_called(&link) {
                let params = json::to_value(&ReportPresence { visible, awaiting });
                drop(caller.send(peers, &link, ReportPresence::NAME, params));
            }
        }
    }
}

fn parsed<T: serde::de::DeserializeOwned>(machine: &str, result: Value) -> Result<T, Refusal> {
    serde_json::from_value(result).map_err(|error| {
        let message = format!("the answer from {machine} cannot be read ({error}); run the same version of canopy on both machines");
        ErrorCode::Internal.because(message)
    })
}
