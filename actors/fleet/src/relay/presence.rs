//! Publishes this machine's state on the relay: a regular heartbeat, and its roster (its open
//! sessions) whenever that changes.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use canopy_wire::verbs::{LatestReply, PeerAddress, PendingRequests, Reply};
use canopy_wire::{Millis, Row, json};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};
use uuid::Uuid;

use super::RelayContext;
use super::bus::{Bus, BusError, down};
use crate::formats::subject::{self, HEARTBEATS};
use crate::formats::{Departure, Dropped, Heartbeat, Roster, hash};
use crate::table::shorten_reply;

/// The pause after publishing a changed roster, so that a busy machine cannot flood the others.
const ROSTER_PAUSE: Duration = Duration::from_millis(100);
/// How often an unchanged roster is sent again. This is long before the stream would expire it.
const REFRESH: Duration = Duration::from_hours(1);

const DROPPED_KEPT: usize = 16;
const DROPPED_SHOWN_FOR: Duration = Duration::from_hours(24);

/// The state that is repeated in every heartbeat.
#[derive(Default)]
pub struct Published {
    /// The hash of the last roster.
    roster: Cell<u64>,
    pub dropped: RefCell<Vec<Dropped>>,
}

pub struct Publisher<'a> {
    relay_context: &'a Rc<RelayContext>,
    bus: &'a Bus,
    changes: watch::Receiver<()>,
    /// Each session's latest reply, with the number of turns that had ended when the reply was read.
    replies: HashMap<Uuid, (usize, Option<Reply>)>,
    sent_at: Instant,
    /// A hash of the last roster without its activity times, which change whenever an agent writes anything.
    hash_without_times: u64,
}

impl<'a> Publisher<'a> {
    /// Publishes the first roster and heartbeat of a connection, and learns the server's clock from the heartbeat.
    /// Fails if another machine is online under this machine's name.
    pub async fn announce(
        relay_context: &'a Rc<RelayContext>,
        bus: &'a Bus,
    ) -> Result<Self, BusError> {
        let subject = subject::heartbeat(&bus.me);
        if let Some(last) = bus.last(HEARTBEATS, &subject).await?
            && let Ok(heartbeat) = json::parse::<Heartbeat>(&last.payload)
        {
            let is_live = heartbeat.departure.is_none()
                && bus.now() < last.at.saturating_add(heartbeat.valid_for());
            if is_live && heartbeat.machine_id != relay_context.machine_id {
                let me = &bus.me;
                return Err(down(format!(
                    "another machine is on it as {me}; give this one another name, with machine under [relay] in config.toml"
                )));
            }
            // Keep reporting the mail that the previous daemon dropped.
            let mut dropped = relay_context.relay.published.dropped.borrow_mut();
            if dropped.is_empty() {
                *dropped = heartbeat.dropped;
            }
        }
        relay_context.relay.published.roster.take();
        let mut this = Self {
            relay_context,
            bus,
            changes: relay_context.registry.changes(),
            replies: HashMap::new(),
            sent_at: Instant::now(),
            hash_without_times: 0,
        };
        this.publish_roster(true).await?;
        // Wait for jobs to be recovered first. A heartbeat renews this machine's claim (its lease) on each
        // job that it lists, so one that omitted a running job would give the job up.
        relay_context.jobs.recovered().await;
        let before = canopy_shim::now();
        send_heartbeat(relay_context, bus, None).await?;
        let here = before.midpoint(canopy_shim::now());
        if let Some(stored) = bus.last(HEARTBEATS, &subject).await? {
            bus.set_clock(here, stored.at);
        }
        Ok(this)
    }

    /// Sends the regular heartbeats, and the roster whenever it changes, until the connection fails.
    pub async fn run(mut self) -> Result<Infallible, BusError> {
        let mut due = Instant::now() + self.bus.settings.heartbeat;
        loop {
            tokio::select! {
                biased;
                () = sleep_until(due) => {
                    due = Instant::now() + self.bus.settings.heartbeat;
                    send_heartbeat(self.relay_context, self.bus, None).await?;
                    self.publish_roster(true).await?;
                }
                _ = self.changes.changed() => {
                    self.publish_roster(false).await?;
                    sleep(ROSTER_PAUSE).await;
                }
            }
        }
    }

    /// Publishes the roster if it has changed. A change to activity times alone counts only with
    /// `include_time_changes`.
    async fn publish_roster(&mut self, include_time_changes: bool) -> Result<(), BusError> {
        self.read_replies().await;
        let pending = self.relay_context.verbs.ask(&PendingRequests::default()).await;
        let requests = pending.map_err(BusError::Refused)?.requests;
        let sessions = self.relay_context.registry.roster_rows();
        let replies = self.replies.iter().filter_map(|(key, (_, it))| Some((*key, it.clone()?)));
        let removed = self.relay_context.registry.removed_keys();
        let replies = replies.collect();
        let address = self.address().await;
        let roster = Roster { sessions, requests, removed, replies, left_out: 0, address };
        let previous = std::mem::replace(&mut self.hash_without_times, hash_without_times(&roster));
        if previous == self.hash_without_times && !include_time_changes {
            return Ok(());
        }
        let roster = roster.fit(self.bus.max_payload());
        let earlier = self.relay_context.relay.published.roster.replace(hash(&roster));
        if hash(&roster) != earlier || self.sent_at.elapsed() > REFRESH {
            self.sent_at = Instant::now();
            self.bus.store(subject::roster(&self.bus.me), roster).await?;
        }
        Ok(())
    }

    async fn address(&self) -> Option<String> {
        if !self.bus.settings.stream {
            return None;
        }
        self.relay_context.verbs.ask(&PeerAddress {}).await.ok()?.url
    }

    async fn read_replies(&mut self) {
        let registry = &self.relay_context.registry;
        self.replies.retain(|key, _| registry.is_open(*key));
        for handle in registry.resident().into_iter().filter(|handle| !handle.is_closed()) {
            let ended = handle.session().map_or(0, |session| session.turns_ended());
            let (read_at, kept) = self.replies.entry(handle.key).or_default();
            if std::mem::replace(read_at, ended) == ended {
                continue;
            }
            // Ask for the reply by its id, because the next turn may already have begun.
            let reply_id = handle.session().and_then(|it| it.last_ended_prompt().map(Into::into));
            let latest = LatestReply { session: handle.key.into(), reply_id };
            let reply =
                self.relay_context.verbs.ask(&latest).await.ok().filter(|it| it.ending.is_some());
            *kept = reply.map(shorten_reply).or(kept.take());
        }
    }
}

/// Reports dropped mail in a heartbeat. Returns once the server has stored the heartbeat, so that
/// the mail's sender finds out whenever it next listens.
pub async fn report_dropped(
    relay_context: &RelayContext,
    bus: &Bus,
    dropped: Dropped,
) -> Result<(), BusError> {
    relay_context.relay.published.dropped.replace_with(|earlier| {
        earlier.retain(|it| it.id != dropped.id);
        let kept = earlier.split_off(earlier.len().saturating_sub(DROPPED_KEPT - 1));
        kept.into_iter().chain([dropped]).collect()
    });
    send_heartbeat(relay_context, bus, None).await
}

pub async fn send_heartbeat(
    relay_context: &RelayContext,
    bus: &Bus,
    departure: Option<Departure>,
) -> Result<(), BusError> {
    let published = &relay_context.relay.published;
    let horizon = bus.now().saturating_sub(DROPPED_SHOWN_FOR.as_millis() as Millis);
    published.dropped.borrow_mut().retain(|it| it.at > horizon);
    let heartbeat = Heartbeat {
        machine_id: relay_context.machine_id.clone(),
        connection: bus.id,
        every_ms: bus.settings.heartbeat.as_millis() as Millis,
        roster: published.roster.get(),
        dropped: published.dropped.borrow().clone(),
        runs: relay_context.jobs.runs(),
        takes_jobs: relay_context.jobs.capacity() > 0,
        streams: bus.settings.stream,
        revision: canopy_wire::revision::REVISION,
        departure,
    };
    bus.store(subject::heartbeat(&bus.me), json::to_vec(&heartbeat)).await.map(drop)
}

fn hash_without_times(roster: &Roster) -> u64 {
    let timeless = |row: &Row| Row { last_active_at: 0, last_active_ms: 0, ..row.clone() };
    let mut rows: Vec<_> = roster.sessions.iter().map(timeless).collect();
    rows.sort_by_key(|row| row.key);
    let mut requests: Vec<_> = roster.requests.iter().map(|it| &it.request.request_id).collect();
    requests.sort();
    hash(&json::to_vec(&(rows, requests, &roster.replies, &roster.removed)))
}
