//! Tunnels carry whole client connections through the relay, to a machine that has `stream = true`.
//!
//! A tunnel is a [`Pipe`] of lines, as a socket to a peer is, so everything above it is the same for both.
//! Nothing is stored or sent again. A lost packet closes the tunnel, and the client attaches again after its cursor.
//!
//! Packets use the subjects of calls and replies. So only a machine that may call another can open a tunnel to it.

mod flow;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};

use canopy_client::Pipe;
use canopy_wire::Refusal;
use canopy_wire::relay::Name;
use futures_util::future::LocalBoxFuture;
use tokio::time::timeout;
use uuid::Uuid;

use self::flow::Flow;
use super::bus::{ANSWER_TIME, BusError};
use super::{Bus, Relay, watch};
use crate::formats::{Packet, PacketKind, subject};
use crate::table;

/// One end of a tunnel.
pub struct Tunnel {
    /// The machine at the other end.
    pub machine: Name,
    pub pipe: Pipe,
    /// Moves lines between `pipe` and the relay, so the owner must run it. It ends when the tunnel closes, or when
    /// `pipe` has been dropped and its last line has been sent.
    pub pump: LocalBoxFuture<'static, ()>,
}

/// The open tunnels of one direction, by the other machine and the tunnel's id.
#[derive(Default)]
pub struct Tunnels(RefCell<HashMap<(Name, Uuid), Weak<Flow>>>);

impl Tunnels {
    fn add(&self, machine: &Name, id: Uuid) -> Rc<Flow> {
        let flow = Rc::new(Flow::new(id));
        let mut open = self.0.borrow_mut();
        open.retain(|_, flow| flow.strong_count() > 0);
        open.insert((machine.clone(), id), Rc::downgrade(&flow));
        flow
    }

    /// Hands a packet to its tunnel, and never waits for the tunnel's reader. Returns the `Close` to answer with, if
    /// the sender has a tunnel that this machine does not.
    pub fn receive(&self, from: Name, packet: Packet) -> Option<Packet> {
        let flow = self.0.borrow().get(&(from, packet.tunnel)).and_then(Weak::upgrade);
        let Some(flow) = flow else {
            let close = Packet::bare(PacketKind::Close, packet.tunnel);
            return (packet.kind != PacketKind::Close).then_some(close);
        };
        flow.receive(packet);
        None
    }

    pub fn close_all_with(&self, machine: &Name) {
        let open = self.0.borrow();
        let theirs = open.iter().filter(|((other, _), _)| other == machine);
        theirs.filter_map(|(_, flow)| flow.upgrade()).for_each(|flow| flow.close());
    }
}

/// Opens a tunnel to `machine`, and returns once that machine has accepted it.
pub async fn dial(relay: &Relay, machine: &Name) -> Result<Tunnel, Refusal> {
    let offline = || table::offline(machine.as_str());
    if !relay.is_online(machine) {
        return Err(offline());
    }
    let bus = relay.bus().await.map_err(|_| offline())?;
    let id = Uuid::new_v4();
    let flow = relay.dialled.add(machine, id);
    let subject = subject::call(machine, &bus.me);
    let open = Packet::bare(PacketKind::Open, id).encode();
    let time_limit = super::incoming::BACKLOG_TIME + ANSWER_TIME;
    tokio::select! {
        biased;
        is_accepted = timeout(time_limit, flow.accepted()) => match is_accepted {
            Ok(true) => Ok(start(bus, machine.clone(), subject, flow)),
            Ok(false) | Err(_) => Err(offline()),
        },
        undelivered = bus.publish_and_await_failure(subject.clone(), open) => {
            match undelivered {
                Ok(()) => watch::mark_offline(relay, machine, None),
                Err(BusError::Refused(refusal)) => return Err(refusal),
                Err(BusError::Down(_)) => {}
            }
            Err(offline())
        }
    }
}

/// Answers a machine that asks for a tunnel. The daemon's listener takes the tunnel from [`Relay::arrivals`].
pub async fn accept(relay: &Relay, bus: &Rc<Bus>, from: Name, id: Uuid) -> Result<(), BusError> {
    let subject = subject::packet_back(&from, &bus.me);
    if !bus.settings.stream {
        return bus.publish(subject, Packet::bare(PacketKind::Close, id).encode()).await;
    }
    let flow = relay.accepted.add(&from, id);
    relay.arrivals.send(start(bus.clone(), from, subject, flow));
    Ok(())
}

fn start(bus: Rc<Bus>, machine: Name, subject: String, flow: Rc<Flow>) -> Tunnel {
    let (pipe, far) = Pipe::pair();
    let pump = async move {
        let publish = async |packet: Packet| bus.publish(subject.clone(), packet.encode()).await;
        tokio::select! {
            _ = flow.pump(far, bus.max_payload(), publish) => {}
            _ = bus.closed() => {}
        }
    };
    Tunnel { machine, pipe, pump: Box::pin(pump) }
}
