//! The daemon's decisions, as the journal stores them. Every later release must be able to read them.

use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use canopy_journal::record::Process;
use canopy_journal::worktree::Worktree;
use canopy_wire::acp::Content;
use canopy_wire::changes::{ChangeTotal, Comment};
use canopy_wire::choices::{Answer, Change, Route};
use canopy_wire::environment::Account;
use canopy_wire::event::Answerer;
use canopy_wire::{Millis, Seq, WaitCause, json};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Grant, Measurement, Merge, Rewind, Shortfall};
use crate::engine::SideQuery;
use crate::imported::ImportedTurn;
use crate::launch::{Launch, Origin, TerminalOptions};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case")]
pub enum Decision {
    /// Opens the session. This is always the first record, and appears nowhere else.
    Open(Box<Origin>),
    Rename {
        title: String,
    },
    /// The first client attached, or the last one left.
    Watch {
        watched: bool,
    },
    /// A client saw the last turn while no agent ran, so the session is no longer unread.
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
    /// Another Claude added these `prompts` to the conversation, on a branch that this session's agent does
    /// not have. That branch was saved as the separate `conversation`.
    Diverged {
        prompts: Vec<Uuid>,
        conversation: Uuid,
        /// The last record of this session's own branch.
        resume_at: Option<Uuid>,
    },
    /// A client replaced the session's environment, which sets its account.
    #[serde(rename = "reaccount")]
    SetAccount {
        account: Account,
    },
    /// Moves the session to this account or provider. The agent is relaunched as soon as that loses no work.
    Switch {
        route: Route,
    },
    /// Sets whether the session continues once the usage limit that the last turn hit has reset, or after an outage.
    ContinueAtReset {
        wanted: bool,
    },
    /// The usage limit has reset, or the outage may be over: queue a prompt that tells the agent to continue.
    Continue,

    /// The session may launch its agent and begin its next turn.
    Admit(Grant),
    /// The session may not begin its work yet.
    Wait {
        cause: WaitCause,
    },
    /// Opens the request to raise a budget.
    AskToRaise(Shortfall),
    /// The tool calls that a suspended turn had begun are taken to have finished.
    ToolsFinished,
    /// Tells an agent that has a new allowance to go on with the suspended turn.
    ResumeTurn,

    Queue {
        reply_id: String,
        content: Arc<[Content]>,
        steer: bool,
        /// The prompt waits until this time.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        at: Option<Millis>,
    },
    /// The time has come for the prompts that wait until `due` or earlier.
    Release {
        due: Millis,
    },
    Withdraw {
        reply_id: String,
    },
    /// Replaces the text of a queued prompt.
    Edit {
        reply_id: String,
        text: String,
    },
    /// Sends a queued prompt to the agent at once, into the running turn if there is one.
    Steer {
        reply_id: String,
    },
    ResumeQueue,
    /// The prompt that was queued at `ticket` goes to the agent.
    #[serde(rename = "hand")]
    SendPrompt {
        ticket: Seq,
    },
    Cancel,
    /// Ends the turn as `Cancel` does, but leaves the queue to run.
    Interrupt,
    StopTask {
        task_id: String,
    },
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
    #[serde(rename = "reflex")]
    AutoReply,

    /// Someone asked for a recap. The agent is launched for it if necessary.
    WantRecap,
    #[serde(rename = "aside")]
    SideQuery {
        #[serde(rename = "aside")]
        side_query: SideQuery,
    },
    /// Gives up on a side query that got no reply in time.
    #[serde(rename = "drop_aside")]
    DropSideQuery {
        number: u64,
    },

    /// Launches the agent, unless it is already running.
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

    /// Records a turn, or part of one, that took place outside canopy.
    Import(Box<ImportedTurn>),
    /// Records, from the agent's own transcript, a part of what it did while nothing recorded it.
    Repair(Box<ImportedTurn>),
    /// Ends a series of `Import` records. `title` is the agent's own title for the conversation.
    Imported {
        title: Option<String>,
    },
    /// The conversation was rewound to before these prompts.
    Undone {
        reply_ids: Vec<String>,
    },

    /// Says whether the session's folder is in a checkout, and so whether each turn's changes are to be measured.
    TakeSnapshots {
        wanted: bool,
    },
    Measured(Box<Measurement>),
    Rewind(Box<Rewind>),
    /// The files of the latest `Rewind` have been changed, apart from those that `problem` names.
    Restored {
        total: Option<ChangeTotal>,
        problem: Option<String>,
    },
    Comment {
        comment: Comment,
    },
    /// These comments have been queued as a prompt, and are deleted. A comment that was edited meanwhile is kept.
    CommentsSent {
        comments: Vec<Comment>,
    },
    /// A person has seen this many changesets.
    Looked {
        mark: usize,
    },
    /// Records the new state of a merge that has begun or advanced.
    Merge {
        merge: Arc<Merge>,
    },

    /// Relaunches the agent in its own terminal interface. If the agent has background tasks, this is refused
    /// unless `stops_tasks` is set.
    OpenTerminal {
        options: TerminalOptions,
        stops_tasks: bool,
    },

    /// Ends the agent, and lends the conversation to the Claude `process` until that exits.
    #[serde(rename = "hand_off")]
    Lend {
        process: Process,
    },
    /// The Claude that the conversation is lent to has switched to this conversation.
    #[serde(rename = "in_terminal")]
    FollowLent {
        conversation: String,
    },
    /// The Claude that the conversation was lent to has exited, so canopy may run an agent again.
    TakeBack {
        relaunch: bool,
    },
}

/// A decision and the lines that it sends to the agent. They are one record, so neither exists alone.
#[derive(Clone, Debug, PartialEq)]
pub struct DecisionRecord {
    pub decision: Decision,
    pub lines: Vec<String>,
}

impl DecisionRecord {
    /// Parses what [`Self::payload`] wrote.
    pub fn parse(payload: &[u8]) -> serde_json::Result<Self> {
        let lines = payload.split(|byte| *byte == b'\t').skip(1);
        let lines = lines.map(|line| String::from_utf8_lossy(line).into()).collect();
        Ok(Self { decision: Decision::from_payload(payload)?, lines })
    }

    pub fn payload(&self) -> Bytes {
        let mut payload = json::to_vec(&self.decision);
        for line in &self.lines {
            payload.push(b'\t');
            payload.extend(line.as_bytes());
        }
        payload.into()
    }
}

impl From<Decision> for DecisionRecord {
    fn from(decision: Decision) -> Self {
        Self { decision, lines: Vec::new() }
    }
}

impl Decision {
    pub(super) fn from_payload(payload: &[u8]) -> serde_json::Result<Self> {
        json::parse_own(&payload[..memchr::memchr(b'\t', payload).unwrap_or(payload.len())])
    }
}
