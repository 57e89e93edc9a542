//! The relay: a NATS server that this machine dials, so that other machines can reach it without an
//! open port.
//!
//! The [`actor`] keeps one connection, the [`Bus`], and makes a new one after any failure. Over that
//! connection, [`presence`] publishes this machine's state and [`watch`] follows the other machines. Requests
//! are [`outgoing`] or [`incoming`]. Prompts and answers are sent as *mail*, which the server holds for an
//! offline machine. Mail waits in the [`outbox`] until the server has stored it. A [`tunnel`] carries a
//! whole client connection.

mod actor;
pub mod bus;
mod connect;
mod incoming;
mod outbox;
mod outgoing;
mod presence;
mod queue;
mod spool;
mod streams;
pub mod tunnel;
mod watch;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::config::Config;
use canopy_common::exit::ExitSignal;
use canopy_common::mailbox::Mailbox;
use canopy_sessions::registry::Registry;
use canopy_wire::relay::Name;
use canopy_wire::verbs::RelayState;
use canopy_wire::{ErrorCode, Refusal};
use tokio::sync::watch::Sender;

use crate::job_status::JobStatus;
use crate::local::LocalVerbs;
use crate::table::MachineTable;

pub(crate) use actor::spec;
pub use bus::Bus;
pub use outgoing::{call, carries};
pub use queue::{Delivery, Queue};
pub use spool::Spool;

/// How long a client's request waits for the relay to reconnect.
const TIMEOUT: Duration = Duration::from_secs(5);

/// The relay's state. It is kept outside the relay actor so that it survives the actor's restarts.
pub struct Relay {
    config: Config,
    machines: Rc<MachineTable>,
    status: Sender<Status>,
    /// The other machines whose heartbeats have been heard.
    known: RefCell<HashMap<Name, watch::KnownMachine>>,
    published: presence::Published,
    awaited: outgoing::Awaited,
    outbox: outbox::Outbox,
    /// The tunnels that this machine has opened to others.
    dialled: tunnel::Tunnels,
    /// The tunnels that other machines have opened to this one.
    accepted: tunnel::Tunnels,
    /// The tunnels that other machines have opened, until the daemon's listener takes them.
    pub arrivals: Mailbox<tunnel::Tunnel>,
}

/// The handles that the relay actor needs to publish this machine's state and to serve requests.
pub(crate) struct RelayContext {
    pub relay: Rc<Relay>,
    pub machine_id: String,
    pub registry: Registry,
    pub jobs: Rc<JobStatus>,
    pub verbs: Rc<dyn LocalVerbs>,
    pub exit: ExitSignal,
}

#[derive(Default)]
enum Status {
    #[default]
    Off,
    Down {
        me: Name,
        reason: String,
    },
    Up(Rc<Bus>),
}

impl Relay {
    pub(crate) fn new(config: Config, machines: Rc<MachineTable>) -> Self {
        Self {
            machines,
            status: Sender::default(),
            known: RefCell::default(),
            published: presence::Published::default(),
            awaited: outgoing::Awaited::default(),
            outbox: outbox::Outbox::new(&config.home),
            dialled: tunnel::Tunnels::default(),
            accepted: tunnel::Tunnels::default(),
            arrivals: Mailbox::default(),
            config,
        }
    }

    /// Ends the calls and tunnels to `machine`, because the connection that they reached is gone.
    fn give_up_on(&self, machine: &Name) {
        self.awaited.give_up_on(machine);
        self.dialled.close_all_with(machine);
    }

    pub(crate) fn is_online(&self, machine: &Name) -> bool {
        self.known.borrow().get(machine).is_some_and(watch::KnownMachine::is_online)
    }

    /// The id of the machine that is on the relay under this name.
    pub(crate) fn machine_id(&self, name: &str) -> Option<String> {
        Some(self.known.borrow().get(&name.parse().ok()?)?.machine_id().into())
    }

    /// How many other machines are online and accept jobs. Returns `None` if this machine is not
    /// watching them.
    pub(crate) fn other_job_consumers(&self) -> Option<usize> {
        self.current().filter(|bus| bus.settings.watch)?;
        Some(self.known.borrow().values().filter(|it| it.takes_jobs()).count())
    }

    pub fn state(&self) -> Option<RelayState> {
        let (me, reason) = match &*self.status.borrow() {
            Status::Off => return None,
            Status::Down { me, reason } => (me.to_string(), Some(reason.clone())),
            Status::Up(bus) => (bus.me.to_string(), None),
        };
        Some(RelayState { machine: me, connected: reason.is_none(), reason })
    }

    pub fn current(&self) -> Option<Rc<Bus>> {
        match &*self.status.borrow() {
            Status::Up(bus) => Some(bus.clone()).filter(|bus| !bus.is_closed()),
            Status::Off | Status::Down { .. } => None,
        }
    }

    /// Returns the connection for a client's request, waiting only briefly if the relay is down.
    pub async fn bus(&self) -> Result<Rc<Bus>, Refusal> {
        if self.state().is_none() {
            let message = "this machine is on no relay; set url under [relay] in config.toml";
            return Err(ErrorCode::Unsupported.because(message));
        }
        tokio::time::timeout(TIMEOUT, self.connected()).await.map_err(|_| {
            bus::down(self.state().and_then(|it| it.reason).unwrap_or("it is reconnecting".into()))
                .into()
        })
    }

    /// Returns the connection, waiting for as long as it takes to connect.
    pub async fn connected(&self) -> Rc<Bus> {
        let mut status = self.status.subscribe();
        loop {
            if let Some(bus) = self.current() {
                return bus;
            }
            // Waiting cannot fail, because `self` owns the channel's sender.
            let _ = status.changed().await;
        }
    }
}
