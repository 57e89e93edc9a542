//! Direct peers: the machines listed under `[peers]` in the settings, which this machine dials with a token.
//!
//! Each peer has an [`actor`] that follows its roster (its list of open sessions) and tracks whether it is
//! up. Each client's requests travel on a separate [`channel`], and each session stream on a separate
//! [`Wire`], so that the peer sees one ordinary network client for each client of this daemon. Both also work
//! over the relay, for a machine that allows it: a [`Link`] is either way to a machine.

mod actor;
mod cache;
mod channel;
mod link;
mod member;
pub mod pairing;
mod reconciler;
mod roster;
mod wire;

use std::any::Any;
use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use canopy_client::Remote;
use canopy_common::config::Config;
use canopy_config::home::Home;
use canopy_config::settings;
use canopy_supervisor::{ChildSpec, Strategy, Supervisor, telemetry};
use canopy_wire::Refusal;
use canopy_wire::verbs::{PeerRow, Via};
use serde_json::Value;
use tokio::sync::{Mutex, Notify, watch};
use tokio::time::{Instant, timeout_at};
use uuid::Uuid;

use crate::relay::Relay;
use crate::table::{self, MachineReport, MachineTable};

pub use channel::PeerChannels;
pub use link::Link;
pub use wire::{Wire, unpacked};

const KIND: &str = "peer";
/// How long requests wait for a peer that has just gone down. A daemon that restarts or upgrades is
/// back within this time.
const RECONNECT_GRACE: Duration = Duration::from_secs(3);

pub struct Peers {
    config: Config,
    machine_id: String,
    machines: Rc<MachineTable>,
    relay: Rc<Relay>,
    /// The supervisor of each peer's actor.
    branch: Supervisor,
    /// The supervisor of the connections that carry clients' requests to peers.
    channels: Supervisor,
    /// The supervisor of the tasks that each serve one socket or tunnel to a peer.
    sockets: Supervisor,
    table: reconciler::PeerTable,
    /// For each session on a peer, how many clients of this daemon are attached to it.
    attached_clients: RefCell<HashMap<Uuid, usize>>,
    /// Held while the peers in the settings, or their actors, are being changed.
    changing: Mutex<()>,
}

/// A peer's state. It is kept outside the peer's actor so that it survives the actor's restarts.
pub struct Peer {
    pub name: String,
    settings: settings::Peer,
    sockets: Supervisor,
    status: watch::Sender<Status>,
    /// Notified when someone needs the peer, so that its actor redials without waiting out the backoff.
    wanted: Notify,
    /// A guard that makes session listings wait until the first attempt to dial this peer has finished.
    joining: RefCell<Option<Box<dyn Any>>>,
}

enum Status {
    /// `lost_at` is when a working connection last ended, if there has been one.
    Down {
        lost_at: Option<Instant>,
    },
    /// The token or the address is wrong, so dialling again will not help.
    Refused,
    Up {
        remote: Rc<Remote>,
        machine_id: String,
    },
}

impl Peers {
    pub(crate) fn new(
        config: Config,
        machine_id: String,
        machines: Rc<MachineTable>,
        relay: Rc<Relay>,
    ) -> Self {
        let [branch, channels, sockets] =
            [(); 3].map(|()| Supervisor::new(Strategy::OneForOne).stop_together());
        Self {
            config,
            machine_id,
            machines,
            relay,
            branch,
            channels,
            sockets,
            table: Default::default(),
            attached_clients: RefCell::default(),
            changing: Mutex::new(()),
        }
    }

    pub fn get(&self, name: &str) -> Option<Rc<Peer>> {
        self.table.read().get(name).cloned()
    }

    pub fn all(&self) -> Vec<Rc<Peer>> {
        self.table.read().values().cloned().collect()
    }

    /// How many clients of this daemon are attached to the session `key`, which is on a peer.
    pub fn clients_from_here(&self, key: Uuid) -> usize {
        self.attached_clients.borrow().get(&key).copied().unwrap_or(0)
    }

    pub fn count_client(&self, key: Uuid) -> CountedClient<'_> {
        *self.attached_clients.borrow_mut().entry(key).or_default() += 1;
        CountedClient(self, key)
    }
}

/// A guard that counts one client in [`Peers::clients_from_here`] until it is dropped.
pub struct CountedClient<'a>(&'a Peers, Uuid);

impl Drop for CountedClient<'_> {
    fn drop(&mut self) {
        self.0.attached_clients.borrow_mut().retain(|key, clients| {
            *clients -= usize::from(*key == self.1);
            *clients > 0
        });
    }
}

impl Peer {
    /// The peer's state, as a metrics label.
    pub fn state(&self) -> &'static str {
        match *self.status.borrow() {
            Status::Down { .. } => "offline",
            Status::Refused => "refused",
            Status::Up { .. } => "online",
        }
    }

    pub fn is_up(&self) -> bool {
        matches!(*self.status.borrow(), Status::Up { .. })
    }

    /// Opens a new connection to the peer and sends `opening` first. A peer that is known to be
    /// down is not dialled.
    async fn connect(&self, opening: Value) -> Result<Wire, Refusal> {
        let offline = || table::offline(&self.name);
        let remote = self.remote().await.ok_or_else(offline)?;
        tokio::select! {
            wire = Wire::open(&self.sockets, &self.name, &remote, opening) => wire.map_err(|_| offline()),
            () = self.lost() => Err(offline()),
        }
    }

    /// Returns once the peer's actor has found the peer to be down. Every other connection to the
    /// peer waits on this, and so ends at the same time.
    async fn lost(&self) {
        let _ = self.status.subscribe().wait_for(|it| !matches!(it, Status::Up { .. })).await;
    }

    /// Returns the address to dial if the peer is up, after waiting briefly for one that has only just gone down.
    async fn remote(&self) -> Option<Rc<Remote>> {
        let mut status = self.status.subscribe();
        loop {
            let lost_at = match &*status.borrow_and_update() {
                Status::Up { remote, .. } => return Some(remote.clone()),
                Status::Down { lost_at } => *lost_at,
                Status::Refused => None,
            };
            self.wanted.notify_one();
            timeout_at(lost_at? + RECONNECT_GRACE, status.changed()).await.ok()?.ok()?;
        }
    }

    fn report(&self, peers: &Peers, amend: impl FnOnce(&mut MachineReport)) {
        peers.machines.report(&self.name, Via::Direct, amend);
    }
}

pub fn status(peers: &Peers) -> Vec<PeerRow> {
    let row = |peer: Rc<Peer>| {
        let machine = peers.machines.machine(&peer.name, Via::Direct)?;
        Some(PeerRow { machine, url: peer.settings.url.to_string() })
    };
    peers.all().into_iter().filter_map(row).collect()
}

/// Returns the supervisors for peers, and a reconciler that keeps one actor for each peer in the settings.
pub(crate) fn specs(peers: &Rc<Peers>) -> [ChildSpec; 4] {
    telemetry::declare(KIND);
    let followed = peers.clone();
    [
        // The sockets come first so that they stop last, after everything that writes to them.
        ChildSpec::supervisor("peer_sockets", "supervisor", &peers.sockets),
        ChildSpec::supervisor("peers", "supervisor", &peers.branch),
        ChildSpec::routine("peer_reconciler", "reconciler", move || {
            reconciler::run(followed.clone())
        })
        .into(),
        ChildSpec::supervisor("peer_channels", "supervisor", &peers.channels),
    ]
}

/// The path of one of a peer's files. A peer's name is always a valid file name.
fn file(home: &Home, name: &str, extension: &str) -> PathBuf {
    home.data().join("peers").join(format!("{name}.{extension}"))
}
