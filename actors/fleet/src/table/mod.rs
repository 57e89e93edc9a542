//! The other machines: what each was last heard to have open, and the way to it.
//!
//! The two kinds of link, [`peers`](crate::peers) and the [`relay`](crate::relay), fill the table in
//! with [`MachineTable::report`], and carry the calls that routing hands them.

mod owners;
mod recall;

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use canopy_config::home::Home;
use canopy_sessions::registry::Registry;
use canopy_wire::limits::RUNNING_SESSIONS;
use canopy_wire::relay::Dropped;
use canopy_wire::verbs::{Machine, Reply, Via};
use canopy_wire::{Millis, PendingRequest, Row};
use tokio::sync::watch;
use tokio::time::Instant;
use uuid::Uuid;

pub(crate) use owners::key_in;
pub use owners::{needs_direct_link, offline, strip_local_params, unknown};
pub(crate) use recall::recall;

/// Of one machine: more than a daemon runs at once.
pub const MOST_ROWS: usize = 2 * RUNNING_SESSIONS;
/// How long after its start a daemon lets listings wait for the first word from its links.
const JOINING_TIME: Duration = Duration::from_secs(2);
const REPLY_BYTES: usize = 2048;

/// What one link knows of one machine. Its sessions stay while it is offline.
#[derive(Default)]
pub struct Sighting {
    pub online: bool,
    pub last_seen: Option<Millis>,
    pub reason: Option<String>,
    /// Its own open sessions, as it lists them.
    pub sessions: Vec<Row>,
    pub requests: Vec<PendingRequest>,
    /// How each session's last turn ended, with the beginning of its text.
    pub replies: HashMap<Uuid, Reply>,
    /// What this machine mailed it in vain, the latest last.
    pub dropped: Vec<Dropped>,
}

type Sightings = BTreeMap<Via, Sighting>;

pub struct MachineTable {
    machines: RefCell<BTreeMap<String, Sightings>>,
    /// Sessions that a client has lately asked a machine for, which covers the stopped ones.
    found: RefCell<VecDeque<(Uuid, String)>>,
    changes: watch::Sender<()>,
    joining: watch::Sender<()>,
    started: Instant,
}

impl MachineTable {
    pub(crate) fn new() -> Self {
        Self {
            machines: RefCell::default(),
            found: RefCell::default(),
            changes: watch::Sender::default(),
            joining: watch::Sender::default(),
            started: Instant::now(),
        }
    }

    /// Enters the machine if it is new.
    pub(crate) fn report(&self, name: &str, via: Via, amend: impl FnOnce(&mut Sighting)) {
        amend(self.machines.borrow_mut().entry(name.into()).or_default().entry(via).or_default());
        self.changes.send_replace(());
    }

    /// Drops the machines that were reached `via`, but for those to `keep`.
    pub(crate) fn retain(&self, via: Via, keep: impl Fn(&str) -> bool) {
        self.machines.borrow_mut().retain(|name, sightings| {
            sightings.retain(|way, _| *way != via || keep(name));
            !sightings.is_empty()
        });
        self.found.borrow_mut().retain(|(_, name)| self.knows(name));
        self.changes.send_replace(());
    }

    /// A link holds this until it has first reported or failed, so that the command which started
    /// the daemon does not list half of the fleet.
    pub(crate) fn joining(&self) -> impl Sized + use<> {
        self.joining.subscribe()
    }

    pub async fn joined(&self) {
        if self.joining.receiver_count() > 0 {
            let _ =
                tokio::time::timeout_at(self.started + JOINING_TIME, self.joining.closed()).await;
        }
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changes.subscribe()
    }

    pub fn machines(&self) -> Vec<Machine> {
        let mut machines = Vec::new();
        self.each(|name, via, seen| machines.push(described(name, via, seen)));
        machines
    }

    /// As one link sees it, whether or not that is the best.
    pub fn machine(&self, name: &str, via: Via) -> Option<Machine> {
        self.look_via(name, via, |seen| described(name, via, seen))
    }

    pub fn look_via<T>(
        &self,
        name: &str,
        via: Via,
        look: impl FnOnce(&Sighting) -> T,
    ) -> Option<T> {
        Some(look(self.machines.borrow().get(name)?.get(&via)?))
    }

    /// Each session once, under the machine that calls for it go to.
    pub fn rows(&self, here: &Registry) -> Vec<Row> {
        let (claims, mut rows) = (self.claims(), Vec::new());
        self.each(|name, via, seen| {
            let is_its = |row: &&Row| claims[&row.key].0 == via && !here.is_open(row.key);
            let own = seen.sessions.iter().filter(is_its);
            rows.extend(own.map(|row| placed(row.clone(), name, via, seen.online)));
        });
        rows
    }

    /// Adds the other machines' open sessions to `rows`, and sorts the most recently active first.
    pub fn add_rows(&self, mut rows: Vec<Row>, here: &Registry) -> Vec<Row> {
        rows.extend(self.rows(here));
        rows.sort_by_key(|row| std::cmp::Reverse(row.last_active_ms));
        rows
    }

    /// A machine can word only its own requests: one about a session that another machine has too,
    /// or has instead, is left out.
    pub fn requests(&self, here: &Registry) -> Vec<PendingRequest> {
        let (claims, mut requests) = (self.claims(), Vec::new());
        self.each(|name, via, seen| {
            let is_its = |pending: &&PendingRequest| {
                claims.get(&pending.key) == Some(&(via, 1))
                    && seen.sessions.iter().any(|row| row.key == pending.key)
                    && !here.is_open(pending.key)
            };
            let own = seen.requests.iter().filter(is_its).cloned();
            requests.extend(own.map(|it| PendingRequest { machine: Some(name.into()), ..it }));
        });
        requests
    }

    /// For each key, the best way by which it is listed, and how many machines list it so.
    fn claims(&self) -> HashMap<Uuid, (Via, usize)> {
        let mut claims = HashMap::new();
        self.each(|_, via, seen| {
            for row in &seen.sessions {
                let claim = claims.entry(row.key).or_insert((via, 0));
                if via < claim.0 {
                    *claim = (via, 0);
                }
                claim.1 += usize::from(via == claim.0);
            }
        });
        claims
    }

    /// Every machine, as its best link sees it.
    fn each(&self, mut look: impl FnMut(&str, Via, &Sighting)) {
        for (name, sightings) in &*self.machines.borrow() {
            if let Some((via, seen)) = best(sightings) {
                look(name, via, seen);
            }
        }
    }
}

/// A direct link if it is up. With both down the relay is the better, since it can hold a prompt.
fn best(sightings: &Sightings) -> Option<(Via, &Sighting)> {
    let chosen = sightings.iter().find(|(_, seen)| seen.online).or(sightings.last_key_value());
    chosen.map(|(via, seen)| (*via, seen))
}

/// The rows of a roster that can be its machine's own. A key that this machine has, even of a
/// stopped session, means the session here, whatever another says.
pub async fn vetted(home: &Home, mut rows: Vec<Row>) -> Vec<Row> {
    rows.truncate(MOST_ROWS);
    let home = home.clone();
    let is_theirs = move |row: &Row| !row.key.is_nil() && !home.session(row.key).exists();
    canopy_common::off_thread(move || rows.into_iter().filter(is_theirs).collect()).await
}

pub(crate) fn placed(row: Row, machine: &str, via: Via, online: bool) -> Row {
    Row { machine: Some(machine.into()), via: Some(via), offline: !online, ..row }.with_needs_you()
}

fn described(name: &str, via: Via, seen: &Sighting) -> Machine {
    let dropped = seen.dropped.iter().rev().map(ToString::to_string);
    Machine {
        name: name.into(),
        via,
        online: seen.online,
        last_seen_at: seen.last_seen.filter(|_| !seen.online).map(|at| at / 1000),
        reason: seen.reason.iter().cloned().chain(dropped).reduce(|all, it| all + "; " + &it),
    }
}

/// As much of a reply as the table keeps.
pub fn abridged(mut reply: Reply) -> Reply {
    reply.text_truncated |= reply.text.len() > REPLY_BYTES;
    reply.text = reply.text[..reply.text.floor_char_boundary(REPLY_BYTES)].into();
    reply.status.queue.clear();
    reply
}
