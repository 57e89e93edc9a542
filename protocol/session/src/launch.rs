//! The settings that a session is opened with, and those that each of its agent processes starts with.

use std::path::{Path, PathBuf};

use canopy_journal::worktree::Worktree;
use canopy_wire::TerminalSize;
use canopy_wire::choices::{Protocol, Route};
use canopy_wire::environment::Account;
use canopy_wire::money::Micros;
use canopy_wire::stamp::Stamp;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// What a session was opened with. Only a move of its folder changes it afterwards.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    pub format: u32,
    pub key: Uuid,
    pub cwd: PathBuf,
    /// The SSH host that `cwd` is on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<Worktree>,
    pub agent: String,
    pub protocol: Protocol,
    pub args: Vec<String>,
    pub title: Option<String>,
    /// The conversation's id, which is used until the agent reports its own.
    pub conversation: String,
    pub choices: Choices,
    pub account: Account,
    #[serde(default, skip_serializing_if = "Route::is_default")]
    pub route: Route,
    /// The names of the variables that the client gave the session, so that a lost one can be reported.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
    /// Set if the session starts in the agent's own terminal interface.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terminal: Option<TerminalOptions>,
    /// The budget that the session was given, which replaces that of the settings.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub budget: Option<Micros>,
    /// The schedule that opened the session.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// The conversation that an ACP agent copies to begin this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fork_of: Option<String>,
}

impl Origin {
    /// The local folder in which to run commands for the session. This is `/` for a session on an SSH host,
    /// because its `cwd` is not a path on this machine.
    pub fn folder_here(&self) -> &Path {
        if self.host.is_some() { Path::new("/") } else { &self.cwd }
    }
}

/// The mode, model and effort that the user picked. `None` leaves the choice to the agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    pub mode: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
}

/// How to run the agent's own terminal interface.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TerminalOptions {
    pub size: TerminalSize,
    /// The variables that describe the terminal, such as `TERM`. `None` removes a variable.
    pub variables: Vec<(String, Option<String>)>,
    /// The agent's arguments for as long as the session stays in the terminal.
    pub args: Vec<String>,
    /// The arguments that choose a conversation, such as `--continue`. Only the first launch has them.
    pub conversation_args: Vec<String>,
}

/// The settings that one agent process starts with.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub program: Program,
    pub conversation: String,
    /// Whether the agent has the conversation stored, and must resume it.
    pub resume: bool,
    #[serde(default, skip_serializing_if = "Route::is_default")]
    pub route: Route,
    pub choices: Choices,
    /// Whether the folder's own hooks, servers and permission settings may load.
    pub trusted: bool,
    /// The folder's permission rules that apply, but that the agent would not load by itself.
    pub rules: Rules,
    /// The names of the editor's MCP servers. Their settings are kept in memory only.
    pub mcp_servers: Vec<String>,
    /// Whether bypassing permissions is allowed, so that the user may be offered it.
    #[serde(default)]
    pub offers_bypass: bool,
    /// Whether bypassing permissions is both allowed and requested.
    pub bypass: bool,
    /// The record to resume from, if the conversation's latest record is on another Claude's branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume_at: Option<Uuid>,
    /// Whether the agent is asked for a file's current text before a request to overwrite that file is shown.
    #[serde(default)]
    pub previews_writes: bool,
    /// Whether the agent is asked for its cost between the results of its turns.
    #[serde(default)]
    pub asks_for_cost: bool,
    /// Whether an ACP agent's model may be chosen from the list that it gives outside its config options.
    #[serde(default)]
    pub reads_model_list: bool,
    /// The most that this process may spend.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowance: Option<Micros>,
    /// Warnings to show the user about this launch.
    pub notices: Vec<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub terminal: Option<TerminalOptions>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rules {
    pub allow: Vec<String>,
    pub ask: Vec<String>,
    pub deny: Vec<String>,
}

/// An agent's program as it was at launch, to tell when it has been updated.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Program {
    /// The path as found on PATH. Symlinks are not resolved, because an update may repoint one.
    pub path: PathBuf,
    pub stamp: Option<Stamp>,
}
