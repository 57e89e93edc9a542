//! Listens to the other machines' heartbeats and rosters, and keeps the machine table up to date.

use std::convert::Infallible;
use std::time::Duration;

use canopy_wire::relay::Name;
use canopy_wire::verbs::Via;
use canopy_wire::{Millis, json};
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, MissedTickBehavior};

use super::bus::BusError;
use super::streams::MACHINES_KEPT;
use super::{Bus, Relay};
use crate::formats::subject::{self, HEARTBEAT, HEARTBEATS, ROSTER, ROSTERS};
use crate::formats::{Departure, Heartbeat, Roster, hash};
use crate::table::{MachineReport, without_local_sessions};

const READS_AT_ONCE: usize = 64;

pub struct KnownMachine {
    heartbeat: Heartbeat,
    /// When the last heartbeat was heard, by this machine's clock.
    heard_at: Millis,
    /// When the last heartbeat expires, or `None` while the machine is offline. This is an
    /// `Instant` because that clock stops while this machine sleeps.
    online_until: Option<Instant>,
    /// The hash of the last roster that was received from the machine.
    roster_hash: u64,
}

impl KnownMachine {
    pub fn is_online(&self) -> bool {
        self.online_until.is_some()
    }

    pub fn machine_id(&self) -> &str {
        &self.heartbeat.machine_id
    }

    pub fn takes_jobs(&self) -> bool {
        self.is_online() && self.heartbeat.takes_jobs
    }
}

/// Follows the other machines until the connection fails. Calls `caught_up` once the machine table has every
/// machine whose heartbeat the server had stored.
pub async fn watch(
    relay: &Relay,
    bus: &Bus,
    caught_up: impl FnOnce(),
) -> Result<Infallible, BusError> {
    let mut heartbeats = bus.subscribe(format!("{HEARTBEAT}*")).await?;
    let mut rosters = bus.subscribe(format!("{ROSTER}*")).await?;
    let read_stored = async |subject: String| match bus.last(HEARTBEATS, &subject).await? {
        Some(it) => {
            on_heartbeat(relay, bus, &subject, &it.payload, bus.now().saturating_sub(it.at)).await
        }
        None => Ok(()),
    };
    let stored = stream::iter(bus.subjects(HEARTBEATS).await?).map(read_stored);
    stored.buffer_unordered(READS_AT_ONCE).try_collect::<()>().await?;
    caught_up();
    let mut checks = tokio::time::interval(bus.settings.heartbeat);
    checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        // Handle messages before checking deadlines, so that a backlog here does not make another
        // machine look silent.
        tokio::select! {
            biased;
            Some(it) = rosters.next() => {
                if let Some(name) = subject::sender(&it.subject, ROSTER) {
                    on_roster(relay, &name, &it.payload).await;
                }
            }
            Some(it) = heartbeats.next() => on_heartbeat(relay, bus, &it.subject, &it.payload, 0).await?,
            _ = checks.tick() => {
                let is_late = |known: &KnownMachine| known.online_until.is_some_and(|it| it < Instant::now());
                names(relay, is_late).iter().for_each(|name| mark_offline(relay, name, None));
                forget_long_offline(relay);
            }
        }
    }
}

/// Updates a machine from a heartbeat that was sent `age` ago, and fetches its roster if that may have been missed.
async fn on_heartbeat(
    relay: &Relay,
    bus: &Bus,
    subject: &str,
    payload: &[u8],
    age: Millis,
) -> Result<(), BusError> {
    let sender = subject::sender(subject, HEARTBEAT).filter(|name| *name != bus.me);
    let Some((name, heartbeat)) = sender.zip(json::parse::<Heartbeat>(payload).ok()) else {
        return Ok(());
    };
    let earlier = relay.known.borrow_mut().remove(&name);
    if heartbeat.departure.is_some()
        || earlier.as_ref().is_some_and(|it| it.heartbeat.connection != heartbeat.connection)
    {
        relay.give_up_on(&name);
    }
    if heartbeat.departure == Some(Departure::ForGood) {
        if earlier.is_some() {
            relay.machines.retain(Via::Relay, |known| known != name.as_str());
        }
        return Ok(());
    }
    let left = heartbeat.valid_for().checked_sub(age).filter(|_| heartbeat.departure.is_none());
    let online_until =
        left.and_then(|left| Instant::now().checked_add(Duration::from_millis(left)));
    if earlier.as_ref().is_none_or(|it| it.heartbeat.streams != heartbeat.streams) {
        report(relay, &name, |seen| seen.streams = heartbeat.streams);
    }
    if earlier.as_ref().is_none_or(|it| it.heartbeat.revision != heartbeat.revision) {
        report(relay, &name, |seen| seen.revision = Some(heartbeat.revision));
    }
    let was_online = earlier.as_ref().is_some_and(KnownMachine::is_online);
    let roster_hash = earlier.map_or(0, |it| it.roster_hash);
    let is_stale = roster_hash != heartbeat.roster;
    let heard_at = canopy_shim::now().saturating_sub(age);
    let reason = heartbeat.departure.map(|_| "its daemon was stopped");
    let known = KnownMachine { heartbeat, heard_at, online_until, roster_hash };
    relay.known.borrow_mut().insert(name.clone(), known);
    if online_until.is_none() {
        mark_offline(relay, &name, reason);
    } else if !was_online {
        report(relay, &name, |seen| (seen.online, seen.reason) = (true, None));
    }
    if (is_stale || !was_online)
        && let Some(stored) = bus.last(ROSTERS, &subject::roster(&name)).await?
    {
        on_roster(relay, &name, &stored.payload).await;
    }
    show_dropped(relay, bus, &name);
    Ok(())
}

/// Updates the machine table with the mail from this machine to `name` that either end has dropped.
/// Mail whose client was already told of the refusal is left out.
pub fn show_dropped(relay: &Relay, bus: &Bus, name: &Name) {
    let Relay { known, published, awaited, .. } = relay;
    let Some(mut dropped) = known.borrow().get(name).map(|it| it.heartbeat.dropped.clone()) else {
        return;
    };
    dropped.extend(published.dropped.borrow().iter().cloned());
    dropped.retain(|it| it.from == bus.me && it.to == *name && !awaited.client_hears_of(it.id));
    if relay.machines.look_via(name.as_str(), Via::Relay, |seen| seen.dropped != dropped)
        == Some(true)
    {
        report(relay, name, |seen| seen.dropped = dropped);
    }
}

async fn on_roster(relay: &Relay, name: &Name, payload: &[u8]) {
    // Ignore the roster of an unknown machine. It is fetched when that machine's first heartbeat arrives.
    match relay.known.borrow_mut().get_mut(name) {
        Some(known) => known.roster_hash = hash(payload),
        None => return,
    }
    let mut roster = json::parse::<Roster>(payload);
    if let Ok(Roster { sessions, .. }) = &mut roster {
        *sessions = without_local_sessions(&relay.config.home, std::mem::take(sessions)).await;
    }
    report(relay, name, |seen| {
        let problem = match roster {
            Ok(Roster { sessions, requests, replies, removed, left_out, address }) => {
                seen.sessions = sessions;
                seen.requests = requests;
                seen.removed = removed;
                seen.replies = replies.into_iter().collect();
                seen.address = address;
                (left_out > 0).then(|| {
                    format!(
                        "{left_out} of its sessions are not listed; raise the server's max_payload"
                    )
                })
            }
            Err(_) => Some(
                "its list of sessions cannot be read; run the same version of canopy on both"
                    .into(),
            ),
        };
        if seen.online {
            seen.reason = problem;
        }
    });
}

pub fn mark_offline(relay: &Relay, name: &Name, reason: Option<&str>) {
    let heard_at = match relay.known.borrow_mut().get_mut(name) {
        Some(known) => {
            known.online_until = None;
            known.heard_at
        }
        None => return,
    };
    report(relay, name, |seen| {
        seen.online = false;
        seen.last_seen = Some(heard_at);
        seen.reason = reason.map(Into::into);
    });
    relay.give_up_on(name);
}

/// Marks every machine on the relay as offline, because this machine's own connection has ended.
pub fn mark_all_offline(relay: &Relay) {
    for name in names(relay, KnownMachine::is_online) {
        mark_offline(relay, &name, Some("this machine cannot reach the relay"));
    }
}

/// Forgets machines that have been offline for `MACHINES_KEPT`, as the server does. Otherwise every
/// runner that was ever killed would stay listed.
fn forget_long_offline(relay: &Relay) {
    let horizon = canopy_shim::now().saturating_sub(MACHINES_KEPT.as_millis() as Millis);
    for name in names(relay, |known| !known.is_online() && known.heard_at < horizon) {
        relay.known.borrow_mut().remove(&name);
        relay.machines.retain(Via::Relay, |known| known != name.as_str());
    }
}

pub fn forget_all(relay: &Relay) {
    relay.known.take();
    relay.machines.retain(Via::Relay, |_| false);
}

fn names(relay: &Relay, chosen: impl Fn(&KnownMachine) -> bool) -> Vec<Name> {
    let known = relay.known.borrow();
    known.iter().filter(|(_, known)| chosen(known)).map(|(name, _)| name.clone()).collect()
}

fn report(relay: &Relay, name: &Name, amend: impl FnOnce(&mut MachineReport)) {
    relay.machines.report(name.as_str(), Via::Relay, amend);
}
