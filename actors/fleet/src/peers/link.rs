//! A link opens client connections to another machine, either directly or through the relay.

use std::rc::Rc;

use canopy_wire::Refusal;
use canopy_wire::relay::Name;
use canopy_wire::verbs::Via;
use serde_json::Value;

use super::{Peer, Peers, Wire};
use crate::relay::tunnel::{self, Tunnel};

#[derive(Clone)]
pub enum Link {
    Direct(Rc<Peer>),
    /// A tunnel through the relay, to a machine that has `stream = true`.
    Relay(Rc<Peers>, Name),
}

impl Peers {
    /// Returns the best link to `machine`: a direct one if that is up, and otherwise the relay. If neither is up, the
    /// link says so when it is used. Returns `None` if the machine offers no link.
    pub fn link(self: &Rc<Self>, machine: &str) -> Option<Link> {
        let links = [self.get(machine).map(Link::Direct), self.relay_link(machine)];
        links.into_iter().flatten().min_by_key(|link| !link.is_up())
    }

    /// Returns the link to `machine` through the relay, or `None` if that machine accepts no tunnels.
    pub(crate) fn relay_link(self: &Rc<Self>, machine: &str) -> Option<Link> {
        let streams = self.machines.look_via(machine, Via::Relay, |seen| seen.streams)?;
        machine.parse().ok().filter(|_| streams).map(|name| Link::Relay(self.clone(), name))
    }

    /// Returns the best link to each machine, leaving out the machines that no link reaches at present.
    pub fn live_links(self: &Rc<Self>) -> Vec<Link> {
        let names = self.machines.live_names();
        names.iter().filter_map(|name| self.link(name)).filter(Link::is_up).collect()
    }
}

impl Link {
    pub fn machine(&self) -> &str {
        match self {
            Self::Direct(peer) => &peer.name,
            Self::Relay(_, machine) => machine.as_str(),
        }
    }

    pub fn via(&self) -> Via {
        match self {
            Self::Direct(_) => Via::Direct,
            Self::Relay(..) => Via::Relay,
        }
    }

    pub fn is_up(&self) -> bool {
        match self {
            Self::Direct(peer) => peer.is_up(),
            Self::Relay(peers, machine) => peers.relay.is_online(machine),
        }
    }

    /// Opens a new connection to the machine and sends `opening` first.
    pub async fn connect(&self, opening: Value) -> Result<Wire, Refusal> {
        match self {
            Self::Direct(peer) => peer.connect(opening).await,
            Self::Relay(peers, machine) => {
                let Tunnel { pipe, pump, .. } = tunnel::dial(&peers.relay, machine).await?;
                Ok(Wire::over(&peers.sockets, machine.as_str(), pipe, pump, opening).await)
            }
        }
    }

    /// Returns once a direct peer is known to be down, so that callers can drop their connections to it. For the
    /// relay this never returns, because each tunnel detects its own failure and closes its pipe.
    pub async fn lost(&self) {
        match self {
            Self::Direct(peer) => peer.lost().await,
            Self::Relay(..) => std::future::pending().await,
        }
    }

    /// Returns once a better link to the machine is up.
    pub async fn superseded(&self) {
        let Self::Relay(peers, machine) = self else { return std::future::pending().await };
        let mut changes = peers.machines.changes();
        while !peers.get(machine.as_str()).is_some_and(|peer| peer.is_up()) {
            // Waiting cannot fail, because `peers` owns the channel's sender.
            let _ = changes.changed().await;
        }
    }
}
