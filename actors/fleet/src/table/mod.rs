//! The machine table: the sessions that each other machine last reported as open, and how to reach it.
//!
//! The two kinds of link, [`peers`](crate::peers) and the [`relay`](crate::relay), fill in the
//! table with [`MachineTable::report`], and carry the calls that the `routing` module hands them.

mod cached_answers;
mod owners;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, VecDeque};
use std::time::Duration;

use canopy_config::home::Home;
use canopy_sessions::registry::Registry;
use canopy_wire::limits::{RECENT_KEYS, RUNNING_SESSIONS};
use canopy_wire::verbs::{Machine, Reply, Via};
use canopy_wire::{Millis, PendingRequest, Row};
use tokio::sync::watch;
use tokio::time::Instant;
use uuid::Uuid;

use crate::formats::Dropped;

pub(crate) use cached_answers::cached_answer;
pub(crate) use owners::key_in;
pub use owners::{needs_direct_link, offline, strip_local_params, unknown};

/// The most session rows that are kept for one machine. This is more than a daemon can run at once.
pub const MAX_ROWS: usize = 2 * RUNNING_SESSIONS;
/// For how long after the daemon starts a listing may wait for the links' first reports.
const JOINING_TIME: Duration = Duration::from_secs(2);
const REPLY_BYTES: usize = 2048;

/// What one link knows about one machine. The machine's sessions stay listed while it is offline.
#[derive(Default)]
pub struct MachineReport {
    pub online: bool,
    pub last_seen: Option<Millis>,
    pub reason: Option<String>,
    /// Whether the machine accepts tunnels through the relay.
    pub streams: bool,
    /// The [revision](canopy_wire::revision) of the machine's daemon, once the link has heard from it.
    pub revision: Option<u32>,
    /// The address that the machine has published for pairing.
    pub address: Option<String>,
    /// The machine's own open sessions, as the machine lists them.
    pub sessions: Vec<Row>,
    pub requests: Vec<PendingRequest>,
    /// The sessions that were most recently removed there.
    pub removed: Vec<Uuid>,
    /// How each session's last turn ended, with the beginning of the reply's text.
    pub replies: HashMap<Uuid, Reply>,
    /// The mail from this machine to that one that was dropped, oldest first.
    pub dropped: Vec<Dropped>,
}

impl MachineReport {
    /// Whether a client connection can be opened to the machine over the link `via`, which made this report.
    fn is_live(&self, via: Via) -> bool {
        self.online && (via == Via::Direct || self.streams)
    }
}

type MachineReports = BTreeMap<Via, MachineReport>;

pub struct MachineTable {
    machines: RefCell<BTreeMap<String, MachineReports>>,
    /// The machine of each session that a client recently found, opened or forked elsewhere. Unlike
    /// the rosters, this also covers stopped sessions.
    found: RefCell<VecDeque<(Uuid, String)>>,
    changes: watch::Sender<()>,
    joining: watch::Sender<()>,
    started: Instant,
    /// Whether the settings name a relay whose machines this daemon has yet to hear of.
    pub(crate) is_incomplete: Cell<bool>,
}

impl MachineTable {
    pub(crate) fn new() -> Self {
        Self {
            machines: RefCell::default(),
            found: RefCell::default(),
            changes: watch::Sender::default(),
            joining: watch::Sender::default(),
            started: Instant::now(),
            is_incomplete: Cell::new(false),
        }
    }

    /// Updates what the link `via` knows about a machine, adding the machine to the table if it is new.
    pub(crate) fn report(&self, name: &str, via: Via, amend: impl FnOnce(&mut MachineReport)) {
        amend(self.machines.borrow_mut().entry(name.into()).or_default().entry(via).or_default());
        self.changes.send_replace(());
    }

    /// Forgets what the link `via` knows about every machine for which `keep` returns false.
    pub(crate) fn retain(&self, via: Via, keep: impl Fn(&str) -> bool) {
        self.machines.borrow_mut().retain(|name, reports| {
            reports.retain(|way, _| *way != via || keep(name));
            !reports.is_empty()
        });
        self.found.borrow_mut().retain(|(_, name)| self.knows(name));
        self.changes.send_replace(());
    }

    /// Returns a guard that a link holds until it has first reported or failed. Listings wait for these
    /// guards, so that the command that started the daemon does not list only some of the machines.
    pub(crate) fn joining(&self) -> impl Sized + use<> {
        self.joining.subscribe()
    }

    /// Waits until every link has first reported or failed, but only during the daemon's first moments.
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
        self.each(|name, via, seen| machines.push(describe_machine(name, via, seen)));
        machines
    }

    /// The names of the machines to which a client connection can be opened now.
    pub(crate) fn live_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        self.each(|name, via, seen| {
            if seen.is_live(via) {
                names.push(name.to_owned());
            }
        });
        names
    }

    /// Describes a machine as the link `via` sees it, even if that is not the best link to the machine.
    pub fn machine(&self, name: &str, via: Via) -> Option<Machine> {
        self.look_via(name, via, |seen| describe_machine(name, via, seen))
    }

    /// Calls `look` with what the link `via` knows about a machine. Returns `None` if that link does not know it.
    pub fn look_via<T>(
        &self,
        name: &str,
        via: Via,
        look: impl FnOnce(&MachineReport) -> T,
    ) -> Option<T> {
        Some(look(self.machines.borrow().get(name)?.get(&via)?))
    }

    /// Lists the other machines' open sessions. Each appears under the machine to which calls for
    /// it are routed.
    pub fn rows(&self, here: &Registry) -> Vec<Row> {
        let claims = self.claims();
        let mut rows = Vec::new();
        self.each(|name, via, seen| {
            let belongs_to_it = |row: &&Row| claims[&row.key].0 == via && !here.is_open(row.key);
            let own = seen.sessions.iter().filter(belongs_to_it);
            rows.extend(own.map(|row| row_on_machine(row.clone(), name, via, seen.online)));
        });
        rows
    }

    /// Adds the other machines' open sessions to `rows`, and sorts the most recently active first.
    pub fn add_rows(&self, mut rows: Vec<Row>, here: &Registry) -> Vec<Row> {
        rows.extend(self.rows(here));
        rows.sort_by_key(|row| std::cmp::Reverse(row.last_active_ms));
        rows
    }

    /// Lists the sessions that were most recently removed, here or on another machine.
    pub fn removed_keys(&self, here: &Registry) -> Vec<Uuid> {
        let mut keys = here.removed_keys();
        self.each(|_, _, seen| {
            let theirs = seen.removed.iter().take(RECENT_KEYS);
            keys.extend(theirs.filter(|key| !here.is_open(**key)));
        });
        keys
    }

    /// Lists the other machines' pending requests. A machine is trusted only to describe requests of its own
    /// sessions, so a request is left out if another machine has its session too, or has it instead.
    pub fn requests(&self, here: &Registry) -> Vec<PendingRequest> {
        let claims = self.claims();
        let mut requests = Vec::new();
        self.each(|name, via, seen| {
            let belongs_to_it = |pending: &&PendingRequest| {
                claims.get(&pending.key) == Some(&(via, 1))
                    && seen.sessions.iter().any(|row| row.key == pending.key)
                    && !here.is_open(pending.key)
            };
            let own = seen.requests.iter().filter(belongs_to_it).cloned();
            requests.extend(own.map(|it| PendingRequest { machine: Some(name.into()), ..it }));
        });
        requests
    }

    /// For each session key, returns the best kind of link that lists it, and how many machines
    /// list it over that kind of link.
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

    /// Calls `look` for every machine, with what the best link to that machine knows.
    fn each(&self, mut look: impl FnMut(&str, Via, &MachineReport)) {
        for (name, reports) in &*self.machines.borrow() {
            if let Some((via, seen)) = best(reports) {
                look(name, via, seen);
            }
        }
    }
}

/// Picks the best link to a machine, which is the direct link if that is up. If both links are
/// down, the relay is better, because it can hold a prompt until the machine returns.
fn best(reports: &MachineReports) -> Option<(Via, &MachineReport)> {
    let chosen = reports.iter().find(|(_, seen)| seen.online).or(reports.last_key_value());
    chosen.map(|(via, seen)| (*via, seen))
}

/// Keeps only the rows of a roster that can belong to the machine that sent it. A key that exists on this
/// machine, even for a stopped session, always means the local session, whatever another machine claims.
pub async fn without_local_sessions(home: &Home, mut rows: Vec<Row>) -> Vec<Row> {
    rows.truncate(MAX_ROWS);
    let home = home.clone();
    let is_theirs = move |row: &Row| !row.key.is_nil() && !home.session(row.key).exists();
    canopy_common::off_thread(move || rows.into_iter().filter(is_theirs).collect()).await
}

/// Marks a row as that of a session on another machine.
pub(crate) fn row_on_machine(row: Row, machine: &str, via: Via, online: bool) -> Row {
    Row { machine: Some(machine.into()), via: Some(via), offline: !online, ..row }.with_needs_you()
}

fn describe_machine(name: &str, via: Via, seen: &MachineReport) -> Machine {
    let dropped = seen.dropped.iter().rev().map(ToString::to_string);
    Machine {
        name: name.into(),
        via,
        online: seen.online,
        live: seen.is_live(via),
        address: seen.address.clone(),
        last_seen_at: seen.last_seen.filter(|_| !seen.online).map(|at| at / 1000),
        reason: seen.reason.iter().cloned().chain(dropped).reduce(|all, it| all + "; " + &it),
    }
}

/// Shortens a reply to the part that the machine table keeps.
pub fn shorten_reply(mut reply: Reply) -> Reply {
    reply.text_truncated |= reply.text.len() > REPLY_BYTES;
    reply.text = reply.text[..reply.text.floor_char_boundary(REPLY_BYTES)].into();
    reply.status.queue.clear();
    reply
}
