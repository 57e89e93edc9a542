//! What the dashboard asks of a daemon, and what comes of it.

use std::path::PathBuf;

use canopy_client::Error;
use canopy_wire::verbs::{
    Accounts, Agents, Changes, Events, OpenSession, Opened, Providers, SessionRef,
};
use canopy_wire::{AccountUsage, Row, Seq, TreeNode};
use uuid::Uuid;

use super::machines::{MachineId, SessionId};
use crate::conversation::command_queue::Command;

#[derive(Clone, Debug)]
pub struct MachineTask {
    pub machine: MachineId,
    pub task: Task,
}

impl MachineTask {
    pub fn on(session: SessionId, session_command: SessionCommand) -> Self {
        Self { machine: session.machine, task: Task::Session(session.key, session_command) }
    }
}

#[derive(Clone, Debug)]
pub enum Task {
    Session(Uuid, SessionCommand),
    /// Until the person has said whether to `trust` a folder with settings of its own, it only asks.
    Open {
        open: Box<OpenSession>,
        trust: Option<bool>,
    },
    Fork(SessionRef),
    Stopped,
    Limits,
    Search(String),
    LaunchOptions,
    /// The folders in one, which is named as it was typed.
    Browse {
        parent: String,
        ssh_host: Option<String>,
    },
    Tree,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SessionCommand {
    Conversation(Command),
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

pub struct TaskResult {
    pub machine_task: MachineTask,
    pub outcome: Result<TaskOutput, Error>,
}

pub enum TaskOutput {
    Nothing,
    Remark(String),
    Page(Events),

    Names(Vec<String>),
    Changes(Changes),
    Rows(Vec<Row>),
    Limits(Vec<AccountUsage>),
    LaunchOptions(Box<LaunchOptions>),
    Tree(TreeNode),
    Opened(Opened),
    /// The folder's own settings files.
    Untrusted(Vec<PathBuf>),
}

/// What a session can be opened with.
#[derive(Default)]
pub struct LaunchOptions {
    pub folders: Vec<PathBuf>,
    pub agents: Agents,
    pub accounts: Accounts,
    pub providers: Providers,
    pub hosts: Vec<String>,
}
