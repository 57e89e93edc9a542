//! The interface between a session and whichever agent runs in it.
//!
//! An [`Engine`] is part of the fold: pure, cloneable and stored in checkpoints. It turns the agent's
//! lines into [`Signal`]s and a session's [`Input`]s into lines. To add one, implement the trait and
//! name it in [`AnyEngine`] and [`profile`].

pub mod acp;
mod auto_replies;
pub mod claude;
mod forms;
mod gauge;
mod input;
mod loose;
mod profile;
mod signal;
mod vscode;

pub use gauge::Gauge;
pub use input::{Input, SideQuery};
pub use profile::Profile;
use std::path::Path;

use canopy_wire::acp::Content;
use canopy_wire::choices::Protocol;
use canopy_wire::money::Micros;
use canopy_wire::{QueueHold, Refusal, Seq};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::launch::{Launch, Origin};

pub use signal::{Background, Signal, Spending};

/// The placeholder for the session's MCP servers in a recorded line, since their settings may hold secrets.
const MCP_SERVERS: &str = "$canopy:mcp-servers";

pub trait Engine {
    /// What to add to the agent's command and environment.
    fn invocation(&self, origin: &Origin, launch: &Launch) -> Invocation;

    /// Called before a new agent process starts, to forget the state of the last one.
    fn launching(&mut self, launch: &Launch);

    /// Called when the session's folder has moved to `cwd`.
    fn moved(&mut self, cwd: &Path);

    /// Reads a line of the agent's stdout. This never fails, whatever the line holds.
    fn read(&mut self, line: &[u8], signals: &mut Vec<Signal>);

    /// Called for a line from the agent that could not be read. `head` is the start of that line.
    fn skipped(&mut self, head: &str);

    /// The message whose text was being streamed, and how many of its characters came before that text.
    fn unfinished_text(&self) -> Option<(String, usize)> {
        None
    }

    /// Refuses a prompt that the agent is known not to accept. A prompt that passes can always be encoded.
    fn check_prompt(&self, content: &[Content]) -> Result<(), Refusal>;

    /// Whether the agent can be sent a prompt now. `overrides_hold` is true if a person has said to send it anyway.
    fn readiness(&self, _overrides_hold: bool) -> Readiness {
        Readiness::Ready
    }

    /// Whether a prompt can join a running turn. If not, a steering prompt waits like any other.
    fn steers(&self) -> bool {
        true
    }

    /// Whether the agent has offered to copy a conversation into a new one.
    fn forks(&self) -> bool {
        false
    }

    /// The lines that carry `input` to the agent.
    fn encode(&self, input: &Input) -> Result<Vec<String>, Refusal>;

    /// Called once the lines for `input` are in the journal, which means that the agent has them.
    fn sent(&mut self, input: &Input, signals: &mut Vec<Signal>);

    /// Converts an editor's MCP servers from ACP's format into the agent's.
    fn mcp_servers(&self, servers: Vec<Value>) -> Value;

    /// Whether there are lines to send that nobody asked for; see [`Input::AutoReply`].
    fn has_auto_reply(&self) -> bool;

    /// How many of the agent's requests the engine is holding state for.
    fn backlog(&self) -> usize;

    fn gauge(&self) -> Gauge;

    /// How much the agent's latest process may still spend before it stops by itself. Returns `None` if that process
    /// was launched with no spending limit.
    fn allowance_left(&self) -> Option<Micros> {
        None
    }

    /// Whether a tool call is known to be running, although its turn has stopped at the allowance.
    fn has_running_tool(&self) -> bool {
        false
    }

    /// Called once the agent's process has exited and all of its output has been read.
    fn exited(&mut self, _signals: &mut Vec<Signal>) {}
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Readiness {
    Ready,
    /// The agent will become ready by itself.
    Busy,
    /// The agent will not become ready until a person acts.
    Held(QueueHold),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Invocation {
    pub args: Vec<String>,
    /// The variables to set. `None` removes a variable.
    pub env: Vec<(String, Option<String>)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AnyEngine {
    Claude(Box<claude::Claude>),
    ClaudeTerminal(Box<claude::terminal::ClaudeTerminal>),
    Acp(Box<acp::Acp>),
}

impl AnyEngine {
    pub fn new(origin: &Origin) -> Self {
        match origin.protocol {
            Protocol::Claude | Protocol::Vscode => Self::Claude(claude::Claude::new(origin).into()),
            Protocol::Acp => Self::Acp(acp::Acp::new(origin).into()),
        }
    }

    /// Returns the engine for the same agent with or without its own terminal interface. The state that outlives a
    /// launch is carried over.
    pub fn for_interface(&self, in_terminal: bool) -> Self {
        match self.clone() {
            Self::Claude(engine) if in_terminal => {
                Self::ClaudeTerminal(claude::terminal::ClaudeTerminal::new(*engine).into())
            }
            Self::ClaudeTerminal(engine) if !in_terminal => Self::Claude(engine.claude.into()),
            same => same,
        }
    }

    /// Replaces the placeholder in one of the engine's own lines with the real `servers`. The journal keeps
    /// only the placeholder.
    pub fn reveal(&self, line: &str, servers: Vec<Value>) -> String {
        line.replacen(&format!("{MCP_SERVERS:?}"), &self.mcp_servers(servers).to_string(), 1)
    }
}

impl std::ops::Deref for AnyEngine {
    type Target = dyn Engine;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::Claude(engine) => &**engine,
            Self::ClaudeTerminal(engine) => &**engine,
            Self::Acp(engine) => &**engine,
        }
    }
}

impl std::ops::DerefMut for AnyEngine {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::Claude(engine) => &mut **engine,
            Self::ClaudeTerminal(engine) => &mut **engine,
            Self::Acp(engine) => &mut **engine,
        }
    }
}

pub fn profile(protocol: Protocol) -> &'static Profile {
    match protocol {
        Protocol::Claude => &claude::PROFILE,
        Protocol::Acp => &acp::PROFILE,
        Protocol::Vscode => &vscode::PROFILE,
    }
}

/// A prompt's id in the agent's own files. It is the session's key XOR the ticket, so no table is needed.
pub(crate) fn prompt_id(key: Uuid, ticket: Seq) -> Uuid {
    Uuid::from_u128(key.as_u128() ^ u128::from(ticket))
}

/// The reverse of [`prompt_id`]. `None` for a prompt that the session `key` did not send.
pub(crate) fn ticket_of(key: Uuid, id: Uuid) -> Option<Seq> {
    (key.as_u128() ^ id.as_u128()).try_into().ok().filter(|ticket| *ticket < 1 << 53)
}
