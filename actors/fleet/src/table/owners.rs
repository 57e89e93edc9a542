//! Which machine a session is on, and what to say when a machine cannot be reached.

use canopy_wire::verbs::Via;
use canopy_wire::{ErrorCode, Refusal, is_served_by_url};
use serde_json::{Value, json};
use uuid::Uuid;

use super::{MachineReport, MachineTable, best};

const FOUND_KEPT: usize = 1024;

impl MachineTable {
    /// Returns the best link to a machine, or the refusal for a machine that is not known.
    pub fn best_via(&self, machine: &str) -> Result<Via, Refusal> {
        if let Some((via, _)) = self.machines.borrow().get(machine).and_then(best) {
            return Ok(via);
        }
        self.check_complete(machine)?;
        Err(unknown(machine))
    }

    /// Whether no link is set up, in which case every call is for this machine.
    pub fn is_empty(&self) -> bool {
        self.machines.borrow().is_empty()
            && self.joining.receiver_count() == 0
            && !self.is_incomplete.get()
    }

    /// Refuses to say that a machine or a session does not exist while the relay may have it. Clients try again after
    /// this refusal, so one that was following a session outlasts a restart of this daemon while the relay is down.
    pub fn check_complete(&self, sought: &str) -> Result<(), Refusal> {
        if !self.is_incomplete.get() {
            return Ok(());
        }
        Err(ErrorCode::MachineOffline.because(format!(
            "{sought} is not known here, and may be on the relay, which cannot be reached; `canopy machines` says why"
        )))
    }

    pub fn knows(&self, machine: &str) -> bool {
        self.machines.borrow().contains_key(machine)
    }

    /// Returns the machine that has the session `key`. Call this only for a key that does not exist
    /// locally, because no other machine may take over a local session.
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

    /// Forgets on which machine the session `key` was found.
    pub fn forget(&self, key: Uuid) {
        self.found.borrow_mut().retain(|(found, _)| *found != key);
    }

    /// Calls `look` with what the best link to `machine` knows about it. Returns `None` for an unknown machine.
    pub fn look<T>(&self, machine: &str, look: impl FnOnce(&MachineReport) -> T) -> Option<T> {
        Some(look(best(self.machines.borrow().get(machine)?)?.1))
    }

    /// Returns the key and machine of the recently found session whose key starts with `prefix`, if
    /// there is exactly one.
    pub fn lately_found(&self, prefix: &str) -> Option<(Uuid, String)> {
        let found = self.found.borrow();
        let mut fitting = found.iter().filter(|(key, _)| key.to_string().starts_with(prefix));
        fitting.next().filter(|_| fitting.next().is_none()).cloned()
    }

    pub fn was_found_on(&self, key: Uuid, machine: &str) -> bool {
        self.found.borrow().iter().any(|found| found.0 == key && found.1 == machine)
    }

    /// Notes that the session `key` was found on `machine`, so that later requests for it go there.
    pub(crate) fn remember(&self, key: Uuid, machine: &str) {
        let mut found = self.found.borrow_mut();
        found.retain(|(known, _)| *known != key);
        found.push_front((key, machine.into()));
        found.truncate(FOUND_KEPT);
    }
}

/// Removes the parameters that must not leave this machine: secrets, and those that would make the
/// receiver forward the call again.
pub fn strip_local_params(params: &mut Value) {
    let Some(params) = params.as_object_mut() else { return };
    params.retain(|name, _| !["env", "token", "machine", "machines"].contains(&name.as_str()));
    // Blank out MCP servers that run as programs. The other machine refuses them anyway, and they
    // carry environment variables of their own.
    if let Some(Value::Array(servers)) = params.get_mut("mcpServers") {
        servers.iter_mut().filter(|it| !is_served_by_url(it)).for_each(|it| *it = json!({}));
    }
}

pub(crate) fn key_in(value: &Value) -> Option<Uuid> {
    value["key"].as_str()?.parse().ok()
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
        "{what} needs a direct link, because {machine} does not stream through the relay; set stream = true under [relay] there, or pair the two machines with `canopy peer add`"
    ))
}
