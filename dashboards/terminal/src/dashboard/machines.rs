//! Which machine each session is on, and what the daemon has said of each machine.

use std::ops::{Index, IndexMut};

use canopy_wire::verbs;
use canopy_wire::{AccountUsage, Row, Today};
use uuid::Uuid;

/// An index into the list of machines, which only grows. The default is this machine.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct MachineId(pub usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SessionId {
    pub machine: MachineId,
    pub key: Uuid,
}

/// A session's row in a listing, and the machine that the session is on.
#[derive(Clone, Debug)]
pub struct Listed {
    pub machine: MachineId,
    pub row: Row,
}

impl Listed {
    pub fn all(machine: MachineId, rows: Vec<Row>) -> Vec<Self> {
        rows.into_iter().map(|row| Self { machine, row }).collect()
    }

    pub fn id(&self) -> SessionId {
        SessionId { machine: self.machine, key: self.row.key }
    }
}

#[derive(Default)]
pub struct Machine {
    /// The machine's name, or `None` for this machine.
    pub name: Option<String>,
    /// How the daemon reaches the machine, or `None` if the daemon no longer knows it.
    pub link: Option<verbs::Machine>,
    /// The open sessions, or `None` until the daemon has listed them.
    pub open: Option<Vec<Listed>>,
    /// The few sessions that stopped most recently.
    pub stopped: Vec<Listed>,
    pub limits: Vec<AccountUsage>,
    pub today: Today,
    /// The message to show while the daemon is disconnected.
    pub outage: Option<String>,
}

impl Machine {
    /// Whether the machine can be searched, and can open a session.
    pub fn is_online(&self) -> bool {
        self.open.is_some()
            && self.outage.is_none()
            && (self.name.is_none() || self.link.iter().any(|link| link.live))
    }
}

pub struct Machines(Vec<Machine>);

impl Machines {
    pub fn new() -> Self {
        Self(vec![Machine::default()])
    }

    /// Returns the id of the machine with this name, adding the machine if it is new.
    pub fn named(&mut self, name: Option<&str>) -> MachineId {
        let known = self.0.iter().position(|machine| machine.name.as_deref() == name);
        MachineId(known.unwrap_or_else(|| {
            self.0.push(Machine { name: name.map(Into::into), ..Machine::default() });
            self.0.len() - 1
        }))
    }

    pub fn set_links(&mut self, links: Vec<verbs::Machine>) {
        self.0.iter_mut().for_each(|machine| machine.link = None);
        for link in links {
            let id = self.named(Some(&link.name));
            self[id].link = Some(link);
        }
        for gone in self.0.iter_mut().filter(|it| it.name.is_some() && !it.is_online()) {
            gone.stopped.clear();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (MachineId, &Machine)> {
        self.0.iter().enumerate().map(|(place, machine)| (MachineId(place), machine))
    }

    pub fn online(&self) -> Vec<MachineId> {
        self.iter().filter(|(_, machine)| machine.is_online()).map(|(id, _)| id).collect()
    }

    pub fn open(&self) -> impl Iterator<Item = &Listed> {
        self.0.iter().flat_map(|machine| machine.open.iter().flatten())
    }

    pub fn stopped(&self) -> impl Iterator<Item = &Listed> {
        // A stopped session that needs the person is also listed among the open ones, so skip it
        // here.
        let is_open = |stopped: &Listed| self.open().any(|open| open.id() == stopped.id());
        self.0.iter().flat_map(|machine| &machine.stopped).filter(move |it| !is_open(it))
    }

    /// Prefixes `what` with the session's machine and SSH host, if it has them.
    pub fn place(&self, listed: &Listed, what: &str) -> String {
        let hosts = [&self[listed.machine].name, &listed.row.ssh_host];
        hosts.into_iter().flatten().map(|host| format!("{host}:")).chain([what.into()]).collect()
    }
}

impl Index<MachineId> for Machines {
    type Output = Machine;

    fn index(&self, id: MachineId) -> &Machine {
        &self.0[id.0]
    }
}

impl IndexMut<MachineId> for Machines {
    fn index_mut(&mut self, id: MachineId) -> &mut Machine {
        &mut self.0[id.0]
    }
}
