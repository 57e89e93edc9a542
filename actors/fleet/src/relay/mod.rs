//! The relay: this machine on a NATS server, which it dials, so that it needs no open port.
//!
//! The [`actor`] keeps one connection, the [`Bus`], and makes a new one after any failure. Over it
//! [`presence`] says what is here and [`watch`] hears what is elsewhere. Requests are [`outgoing`] or
//! [`incoming`]; those that are mail wait in the [`outbox`] until the server has them.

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
mod watch;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::config::Config;
use canopy_common::exit::ExitSignal;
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
pub use outgoing::call;
pub use queue::{Delivery, Queue};
pub use spool::Spool;

/// How long a request waits for a connection that is being made again.
const TIMEOUT: Duration = Duration::from_secs(5);

/// What outlives the actor.
pub struct Relay {
    config: Config,
    machines: Rc<MachineTable>,
    status: Sender<Status>,
    known: RefCell<HashMap<Name, watch::Known>>,
    published: presence::Published,
    awaited: outgoing::Awaited,
    outbox: outbox::Outbox,
}

/// What the relay's actor uses to speak for this machine.
pub(crate) struct Member {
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
            config,
        }
    }

    fn is_online(&self, machine: &Name) -> bool {
        self.known.borrow().get(machine).is_some_and(watch::Known::is_online)
    }

    /// How many other machines are online and take jobs, if this one follows them.
    pub(crate) fn other_takers(&self) -> Option<usize> {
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

    /// For a client's request, which waits only briefly.
    pub async fn bus(&self) -> Result<Rc<Bus>, Refusal> {
        if self.state().is_none() {
            let message = "this machine is on no relay; set url under [relay] in config.toml";
            return Err(ErrorCode::Unsupported.because(message));
        }
        tokio::time::timeout(TIMEOUT, self.connected()).await.map_err(|_| {
            bus::down(self.state().and_then(|it| it.reason).unwrap_or("it is reconnecting".into()))
        })
    }

    /// However long that takes.
    pub async fn connected(&self) -> Rc<Bus> {
        let mut status = self.status.subscribe();
        loop {
            if let Some(bus) = self.current() {
                return bus;
            }
            // The sender is in `self`, so it cannot have gone.
            let _ = status.changed().await;
        }
    }
}
