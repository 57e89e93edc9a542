//! The tasks that the dashboard asks a daemon to do, and their results.

use std::path::PathBuf;

use canopy_client::Error;
use canopy_wire::changes::Comment;
use canopy_wire::verbs::{
    Accounts, Agents, Changes, Digest, Events, OpenSession, Opened, Providers, SessionRef,
};
use canopy_wire::{AccountUsage, Row, Seq, TreeNode};
use uuid::Uuid;

use super::machines::{MachineId, SessionId};
use crate::conversation::command_queue::{Command, Reply};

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
    /// Opens a session. If its folder has untrusted settings and `trust` is `None`, nothing is
    /// opened, and the result asks the person to decide.
    Open {
        open: Box<OpenSession>,
        trust: Option<bool>,
    },
    Fork(SessionRef),
    /// Lists the sessions that stopped most recently.
    Stopped,
    Limits,
    Search(String),
    LaunchOptions,
    /// Lists the subfolders of `parent`, which is the path as it was typed.
    Browse {
        parent: String,
        ssh_host: Option<String>,
    },
    Tree,
    /// Reads the digest, and marks it as read.
    Digest,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SessionCommand {
    Conversation(Command),
    Older { before: Seq },
    Files { query: String },
    Changes(Span),
    SaveComment(Comment),
    SendReview,
    MarkLooked(usize),
    Restart,
    Remove,
    SwitchAccount(String),
    ContinueAtReset { cancel: bool },
}

/// Which changes a diff shows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Span {
    All,
    SinceLooked,
    LastTurn,
}

pub struct TaskResult {
    pub machine_task: MachineTask,
    pub outcome: Result<TaskOutput, Error>,
}

pub enum TaskOutput {
    Nothing,
    Remark(String),
    Reply(Reply),
    Page(Events),

    Names(Vec<String>),
    Changes(Changes, Vec<Comment>),
    Rows(Vec<Row>),
    Limits(Vec<AccountUsage>),
    LaunchOptions(Box<LaunchOptions>),
    Tree(TreeNode),
    Digest(Box<Digest>),
    Opened(Opened),
    /// The folder is not trusted, and has these settings files.
    Untrusted(Vec<PathBuf>),
}

/// The choices that the form for a new session offers.
#[derive(Default)]
pub struct LaunchOptions {
    pub folders: Vec<PathBuf>,
    pub agents: Agents,
    pub accounts: Accounts,
    pub providers: Providers,
    pub hosts: Vec<String>,
}
