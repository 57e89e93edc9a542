//! What the dashboard asks of a daemon, and what comes of it.

use std::path::PathBuf;

use canopy_client::Error;
use canopy_wire::verbs::{
    Accounts, Agents, Changes, Events, OpenSession, Opened, Providers, SessionRef,
};
use canopy_wire::{AccountUsage, Row, Seq, TreeNode};
use uuid::Uuid;

use super::machines::{MachineId, SessionId};
use crate::conversation::courier::Errand;

#[derive(Clone, Debug)]
pub struct Order {
    pub machine: MachineId,
    pub task: Task,
}

impl Order {
    pub fn on(session: SessionId, chore: Chore) -> Self {
        Self { machine: session.machine, task: Task::Session(session.key, chore) }
    }
}

#[derive(Clone, Debug)]
pub enum Task {
    Session(Uuid, Chore),
    /// Until the person has said whether to `trust` a folder with settings of its own, it only asks.
    Open {
        open: Box<OpenSession>,
        trust: Option<bool>,
    },
    Fork(SessionRef),
    Stopped,
    Limits,
    Search(String),
    Offers,
    /// The folders in one, which is named as it was typed.
    Browse {
        parent: String,
        ssh_host: Option<String>,
    },
    Tree,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Chore {
    Errand(Errand),
    Older {
        before: Seq,
    },
    Files {
        query: String,
    },
    /// Fails with `no_such_session` if the session has been removed.
    CheckExists,
    Changes,
    Restart,
    Remove,
    SwitchAccount(String),
    ContinueAtReset {
        cancel: bool,
    },
}

pub struct Report {
    pub order: Order,
    pub outcome: Result<Found, Error>,
}

pub enum Found {
    Nothing,
    Remark(String),
    Page(Events),

    Names(Vec<String>),
    Changes(Changes),
    Rows(Vec<Row>),
    Limits(Vec<AccountUsage>),
    Offers(Box<Offers>),
    Tree(TreeNode),
    Opened(Opened),
    /// The folder's own settings files.
    Untrusted(Vec<PathBuf>),
}

/// What a session can be opened with.
#[derive(Default)]
pub struct Offers {
    pub folders: Vec<PathBuf>,
    pub agents: Agents,
    pub accounts: Accounts,
    pub providers: Providers,
    pub hosts: Vec<String>,
}
