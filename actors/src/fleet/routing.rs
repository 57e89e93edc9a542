//! Which machine a session is on, and calls to it.

use canopy_wire::verbs::{
    AnswerRequest, FindSession, ForkSession, ListSessions, OpenSession, PendingRequests, Requests,
    Sessions, Verb, Via,
};
use canopy_wire::{ErrorCode, Refusal, is_served_by_url, json};
use serde_json::{Value, json};
use uuid::Uuid;

use super::recall::recall;
use super::{Fleet, Sighting, best, placed};
use crate::daemon::Daemon;
use crate::peers::Caller;
use crate::relay;

const FOUND_KEPT: usize = 1024;

impl Fleet {
    /// No link is set up, so every call is for this machine.
    pub fn is_empty(&self) -> bool {
        self.machines.borrow().is_empty() && self.joining.receiver_count() == 0
    }

    pub fn knows(&self, machine: &str) -> bool {
        self.machines.borrow().contains_key(machine)
    }

    /// Ask only of a key that this machine lacks: no other may take over one of its sessions.
    pub fn owner(&self, key: Uuid) -> Result<Option<String>, Refusal> {
        if let Some((_, name)) = self.found.borrow().iter().find(|(found, _)| *found == key) {
            return Ok(Some(name.clone()));
        }
        let mut claimants = Vec::new();
        self.each(|name, via, seen| {
            if seen.sessions.iter().any(|row| row.key == key) {
                claimants.push((via, name.to_owned()));
            }
        });
        claimants.sort();
        match &claimants[..] {
            [(via, one), (also_via, other), ..] if via == also_via => {
                Err(ErrorCode::AmbiguousSession.because(format!(
                    "both {one} and {other} list that session; name the one you mean, as {one}:{key}"
                )))
            }
            _ => Ok(claimants.into_iter().next().map(|(_, name)| name)),
        }
    }

    pub fn forget(&self, key: Uuid) {
        self.found.borrow_mut().retain(|(found, _)| *found != key);
    }

    /// What cannot be asked of an offline machine is answered from the table, if it can be.
    pub async fn call(
        &self,
        daemon: &Daemon,
        caller: &Caller,
        machine: &str,
        verb: &str,
        mut params: Value,
    ) -> Result<Value, Refusal> {
        let via = self.machines.borrow().get(machine).and_then(best).map(|(via, _)| via);
        let via = via.ok_or_else(|| unknown(machine))?;
        strip_local_params(&mut params);
        let about =
            ["key", "query", "replyId", "requestId"].map(|name| (name, params[name].clone()));
        let about = Value::from_iter(about);
        let outcome = match via {
            Via::Direct => caller.call(&daemon.peers, machine, verb, params).await,
            Via::Relay => Box::pin(relay::call(daemon, machine, verb, params)).await,
        };
        let (mut result, online) = match outcome {
            Err(refusal) if refusal.code == ErrorCode::MachineOffline => {
                let recalled = self.look(machine, |seen| recall(seen, verb, &about));
                (recalled.flatten().unwrap_or(Err(refusal))?, false)
            }
            outcome => (outcome?, true),
        };
        if [FindSession::NAME, OpenSession::NAME, ForkSession::NAME].contains(&verb)
            && let Some(key) = key_in(&result).filter(|key| !key.is_nil())
        {
            // The client goes on by the key alone, which would then mean the session here.
            let folder = daemon.home.session(key);
            if crate::off_thread(move || folder.exists()).await {
                return Err(ErrorCode::AmbiguousSession.because(format!(
                    "both {machine} and this machine have the session {key}; use it at {machine}, or remove one copy"
                )));
            }
            self.remember(key, machine);
        }
        if verb == FindSession::NAME {
            result = json::to_value(&placed(parsed(machine, result)?, machine, via, online));
        } else if verb == ListSessions::NAME {
            let Sessions { sessions } = parsed(machine, result)?;
            let sessions =
                sessions.into_iter().map(|row| placed(row, machine, via, online)).collect();
            result = json::to_value(&Sessions { sessions });
        } else if verb == PendingRequests::NAME {
            let mut open: Requests = parsed(machine, result)?;
            open.requests.retain(|pending| key_in(&about).is_none_or(|key| key == pending.key));
            open.requests.iter_mut().for_each(|pending| pending.machine = Some(machine.into()));
            result = json::to_value(&open);
        } else if verb == AnswerRequest::NAME && result["held"] != true && self.knows(machine) {
            // The link will say so too, but later than the caller's next listing.
            self.report(machine, via, |seen| {
                seen.requests.retain(|it| about["requestId"] != it.request.request_id);
            });
        }
        Ok(result)
    }

    pub async fn find(
        &self,
        daemon: &Daemon,
        caller: &Caller,
        machine: &str,
        query: &str,
    ) -> Result<Value, Refusal> {
        self.call(daemon, caller, machine, FindSession::NAME, json!({"query": query})).await
    }

    pub fn look<T>(&self, machine: &str, look: impl FnOnce(&Sighting) -> T) -> Option<T> {
        Some(look(best(self.machines.borrow().get(machine)?)?.1))
    }

    /// The one session that a client has lately asked a machine for, and whose key begins so.
    pub fn lately_found(&self, prefix: &str) -> Option<(Uuid, String)> {
        let found = self.found.borrow();
        let mut fitting = found.iter().filter(|(key, _)| key.to_string().starts_with(prefix));
        fitting.next().filter(|_| fitting.next().is_none()).cloned()
    }

    pub fn was_found_on(&self, key: Uuid, machine: &str) -> bool {
        self.found.borrow().iter().any(|found| found.0 == key && found.1 == machine)
    }

    fn remember(&self, key: Uuid, machine: &str) {
        let mut found = self.found.borrow_mut();
        found.retain(|(known, _)| *known != key);
        found.push_front((key, machine.into()));
        found.truncate(FOUND_KEPT);
    }
}

/// Takes out what must not leave this machine: its secrets, and what would make a call hop again.
pub fn strip_local_params(params: &mut Value) {
    let Some(params) = params.as_object_mut() else { return };
    params.retain(|name, _| !["env", "token", "machine", "machines"].contains(&name.as_str()));
    // One that is a program will be refused there, and has variables of its own.
    if let Some(Value::Array(servers)) = params.get_mut("mcpServers") {
        servers.iter_mut().filter(|it| !is_served_by_url(it)).for_each(|it| *it = json!({}));
    }
}

pub(super) fn key_in(value: &Value) -> Option<Uuid> {
    value["key"].as_str()?.parse().ok()
}

fn parsed<T: serde::de::DeserializeOwned>(machine: &str, result: Value) -> Result<T, Refusal> {
    serde_json::from_value(result).map_err(|error| {
        let message = format!("the answer of {machine} makes no sense ({error}); upgrade both");
        ErrorCode::Internal.because(message)
    })
}

pub fn unknown(machine: &str) -> Refusal {
    ErrorCode::NoSuchMachine
        .because(format!("there is no machine {machine:?}; `canopy machines` lists them"))
}

pub fn offline(machine: &str) -> Refusal {
    ErrorCode::MachineOffline
        .because(format!("{machine} is offline; `canopy machines` says since when, and why"))
}

pub fn needs_direct_link(machine: &str, what: &str) -> Refusal {
    ErrorCode::NeedsDirectLink.because(format!(
        "{what} needs a direct link, and {machine} is reached through the relay; pair it with `canopy peer add`, or use `canopy send --wait` or `canopy job submit`"
    ))
}
