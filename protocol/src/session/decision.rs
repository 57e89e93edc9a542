//! What the daemon decides, as the journal keeps it. Every later release must read these.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Passage, Route};
use crate::acp::Content;
use crate::engine::{Answer, Aside, Change};
use crate::environment::Account;
use crate::event::Answerer;
use crate::record::Process;
use crate::settings::Protocol;
use crate::stamp::Stamp;
use crate::wire::Activity;
use crate::{Millis, Seq, json};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Decision {
    /// The first record, and only that.
    Open(Box<Origin>),
    Rename {
        title: String,
    },
    /// The first client attached, or the last one left.
    Watch {
        watched: bool,
    },
    /// The last turn was read while no agent ran.
    Seen,
    /// The session's folder is now at `cwd`.
    Move {
        cwd: PathBuf,
        worktree: Option<Worktree>,
    },
    /// The session's worktree was found to be on another branch.
    Branch {
        name: String,
    },
    /// Another Claude added these `prompts` to the conversation, on a branch that this session's agent
    /// does not have. That branch was saved as a `conversation` of its own.
    Diverged {
        prompts: Vec<Uuid>,
        conversation: Uuid,
        /// The last record of this session's own branch.
        resume_at: Option<Uuid>,
    },
    /// A client gave the session's environment anew.
    Reaccount {
        account: Account,
    },
    /// The next launch is on this account or provider, and comes as soon as it loses no work.
    Switch {
        route: Route,
    },
    /// Whether to go on once the limit that the last turn hit has reset.
    ContinueAtReset {
        wanted: bool,
    },
    /// It has, so a prompt to go on is queued.
    Continue,

    Queue {
        reply_id: String,
        content: Arc<[Content]>,
        steer: bool,
    },
    Withdraw {
        reply_id: String,
    },
    /// A prompt that waits gets this text in place of its own.
    Edit {
        reply_id: String,
        text: String,
    },
    /// A prompt that waits goes to the agent at once, into the running turn if there is one.
    Steer {
        reply_id: String,
    },
    ResumeQueue,
    /// The prompt that was queued at `ticket` goes to the agent.
    Hand {
        ticket: Seq,
    },
    Cancel,
    Answer {
        request_id: String,
        answer: Answer,
        answer_id: Option<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        by: Option<Answerer>,
    },
    Change {
        change: Change,
    },
    Reflex,

    /// Someone asked for a recap, which is worth a launch.
    WantRecap,
    Aside {
        aside: Aside,
    },
    /// It has had no reply in time.
    DropAside {
        number: u64,
    },

    /// Launch the agent unless it runs.
    Wake,
    Launch(Box<Launch>),
    Stop {
        reason: String,
    },
    Restart {
        reason: String,
    },
    /// The holder is gone and recorded no exit. Its agent has been ended.
    Lost {
        reason: String,
    },
    BackOff {
        streak: u32,
        until: Millis,
    },
    Park {
        reason: String,
    },

    /// Something that was said outside canopy.
    Import(Box<Passage>),
    /// Ends a run of those. `title` is the agent's own.
    Imported {
        title: Option<String>,
    },
    /// The agent ends, and `process` has the conversation until it has gone.
    HandOff {
        process: Process,
    },
    /// What that process is doing now.
    InTerminal {
        state: Activity,
        conversation: String,
    },
    /// It has gone.
    TakeBack {
        relaunch: bool,
    },
}

/// What a session was opened with. Only [`Decision::Move`] changes it afterwards.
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
    /// Stands until the agent names its own.
    pub conversation: String,
    pub choices: Choices,
    pub account: Account,
    #[serde(default, skip_serializing_if = "Route::is_default")]
    pub route: Route,
    /// The names of the variables that its client gave it, so that one that is lost can be named.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub variables: Vec<String>,
}

impl Origin {
    /// Where to run what this machine does for the session. A host's path means nothing here.
    pub fn folder_here(&self) -> &Path {
        if self.host.is_some() { Path::new("/") } else { &self.cwd }
    }
}

/// A worktree that canopy made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    /// The main checkout.
    pub repository: PathBuf,
    /// The checkout that its ignored files were copied from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<PathBuf>,
    pub branch: String,
    /// The commit from which its changes count.
    pub base: String,
}

/// What the user picked. `None` leaves it to the agent.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Choices {
    pub mode: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
}

/// The terms on which one agent process starts.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Launch {
    pub program: Program,
    pub conversation: String,
    /// The agent has the conversation stored, and must continue it.
    pub resume: bool,
    #[serde(default, skip_serializing_if = "Route::is_default")]
    pub route: Route,
    pub choices: Choices,
    /// The folder's own hooks, servers and permission settings may load.
    pub trusted: bool,
    /// The folder's permission rules that hold, and that the agent would not load by itself.
    pub rules: Rules,
    /// The names of the editor's MCP servers. Their settings are kept in memory only.
    pub mcp_servers: Vec<String>,
    /// Bypassing permissions is allowed here, so the user may be offered it.
    #[serde(default)]
    pub offers_bypass: bool,
    /// It is allowed, and was asked for.
    pub bypass: bool,
    /// The record to resume from, if the conversation's latest is on another Claude's branch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub resume_at: Option<Uuid>,
    /// Before a request to overwrite a file is shown, the agent is asked for the file's present text.
    #[serde(default)]
    pub previews_writes: bool,
    /// What the user should know about these terms.
    pub notices: Vec<String>,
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
    /// As found on PATH: an update may repoint a symlink.
    pub path: PathBuf,
    pub stamp: Option<Stamp>,
}

/// A decision with its lines to the agent: one record, so neither exists without the other.
#[derive(Clone, Debug, PartialEq)]
pub struct Entry {
    pub decision: Decision,
    pub lines: Vec<String>,
}

impl Entry {
    pub fn payload(&self) -> Bytes {
        let mut payload = json::to_vec(&self.decision);
        for line in &self.lines {
            payload.push(b'\t');
            payload.extend(line.as_bytes());
        }
        payload.into()
    }
}

impl From<Decision> for Entry {
    fn from(decision: Decision) -> Self {
        Self { decision, lines: Vec::new() }
    }
}

impl Decision {
    pub(super) fn from_payload(payload: &[u8]) -> serde_json::Result<Self> {
        json::parse_own(&payload[..memchr::memchr(b'\t', payload).unwrap_or(payload.len())])
    }
}
