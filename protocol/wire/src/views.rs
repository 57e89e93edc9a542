//! The descriptions of sessions and of the daemon that clients are sent.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use crate::acp::{Selectable, SlashCommand};
use crate::changes::{ChangeTotal, Comment, Conflict, MergeStatus};
use crate::event::{Activity, Request, StopReason};

/// A session in a listing.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct Row {
    /// The session's key. It is nil, and absent on the wire, for a Claude transcript that is not a canopy
    /// session.
    #[serde(skip_serializing_if = "Uuid::is_nil")]
    #[cfg_attr(test, ts(as = "Option<Uuid>"))]
    pub key: Uuid,
    /// The agent's own id for the conversation.
    pub resume_id: String,
    pub session_id: String,
    pub title: String,
    /// A person chose the title, so nothing but a rename will change it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub named: bool,
    pub project: String,
    /// The folder that the agent is working in.
    pub cwd: PathBuf,
    /// The session's own folder, while its agent works in a worktree that it has entered by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub opened_in: Option<PathBuf>,
    pub state: Activity,
    /// Whether the session is waiting for an answer, has a fault, or has a turn that nobody has seen. This
    /// can be true of a stopped session too.
    pub needs_you: bool,
    /// How the session's last turn ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_stop_reason: Option<StopReason>,
    /// In the results of a search, the line that has the text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub matching_line: Option<String>,
    /// The agent's process is alive.
    pub running: bool,
    pub clients: usize,
    /// When the session was opened, in Unix seconds.
    pub started_at: u64,
    pub last_active_at: u64,
    /// The time of the last activity in milliseconds, which is precise enough to order sessions.
    pub last_active_ms: u64,
    pub first_prompt: String,
    pub model: String,
    pub message_count: usize,
    pub turns_ended: usize,
    pub permission_mode: String,
    pub agent: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub holder_pid: Option<u32>,
    pub parked: bool,
    pub stalled: bool,
    /// The last turn was cut off, and nothing has been sent since.
    pub interrupted: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The session runs in Claude's own terminal interface.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub in_terminal: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub account_id: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_id: Option<String>,
    /// The agent is finishing its work on the account that the session has left.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub switching: bool,
    /// When the usage limit that the last turn hit resets, in Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limit_resets_at: Option<u64>,
    /// Whether the session will continue by itself when that usage limit resets, or after an outage.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub continues_at_reset: bool,
    /// When the session may try again, in Unix seconds, if its last turn failed because the model's service was down.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub retry_at: Option<u64>,
    /// A request to the model has failed, and the agent is sending it again.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub retrying: bool,
    /// What the session has spent, as its agent estimates at API prices. This is absent if the agent reports no cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost_usd: Option<f64>,
    /// Some turns ran where no cost is reported, so the session has spent more than `cost_usd`.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub cost_incomplete: bool,
    /// The session's budget, with what people have added to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget_usd: Option<f64>,
    /// The settings have a budget, and this session's agent cannot be held to it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub uncounted: bool,
    /// Why the session's next prompt cannot begin yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    /// When the earliest prompt for later is due, in Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_prompt_at: Option<u64>,
    /// The schedule that opened the session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub worktree_branch: Option<String>,
    /// The main checkout, for a session in a worktree that canopy made.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repository: Option<PathBuf>,
    /// What the session's turns have changed, all told.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<ChangeTotal>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[cfg_attr(test, ts(as = "Option<Vec<Conflict>>"))]
    pub conflicts: Vec<Conflict>,
    /// The session's latest merge.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge: Option<MergeStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh_host: Option<String>,
    /// Whether the session's agent has a web page of its own. An `attach` without `events` joins that page.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub page: bool,
    /// The other machine that the session is on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub via: Option<super::verbs::Via>,
    /// The session's machine cannot be reached, so the row is as it was last seen.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub offline: bool,
}

impl Row {
    /// Sets `needs_you` if the row's state calls for it.
    pub fn with_needs_you(mut self) -> Self {
        let waits = matches!(self.state, Activity::Error | Activity::Asking | Activity::Unread);
        self.needs_you |= waits || self.stalled;
        self
    }

    /// The folder that the session was opened in, and that its agent is launched in.
    pub fn own_folder(&self) -> &Path {
        self.opened_in.as_deref().unwrap_or(&self.cwd)
    }

    /// The id that names the session in a command: its key or, if it has none, Claude's id.
    pub fn handle(&self) -> String {
        if self.key.is_nil() { self.session_id.clone() } else { self.key.to_string() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Waiting {
    pub cause: WaitCause,
    /// The session's position in line, from 1.
    pub position: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum WaitCause {
    /// As many sessions are working as `max_working` allows.
    Place,
    /// What is left of the day's budget is reserved for the sessions that are working.
    Allowance,
    /// The day's budget is used up, and another session asks to raise it or has been refused.
    Budget,
}

impl WaitCause {
    pub fn description(self) -> &'static str {
        match self {
            Self::Place => {
                "this session waits until another has finished, because of max_working under [limits]"
            }
            Self::Allowance => {
                "this session waits until another has finished, because the rest of today's budget is reserved for sessions that are working"
            }
            Self::Budget => "this session waits until today's budget is raised, or until midnight",
        }
    }
}

/// What this machine's sessions have spent since midnight, removed ones included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct Today {
    pub cost_usd: f64,
    /// The day's budget, with what people have added to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget_usd: Option<f64>,
}

/// A session's state at the `seq` of a `caught_up`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct Snapshot {
    pub title: String,
    pub cwd: PathBuf,
    pub state: Activity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub mode: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub modes: Vec<Selectable>,
    pub models: Vec<Selectable>,
    pub efforts: Vec<Selectable>,
    /// The agent runs, and has said what it offers.
    pub ready: bool,
    pub commands: Vec<SlashCommand>,
    pub turn_running: bool,
    pub queue: Vec<QueuedPrompt>,
    pub queue_paused: bool,
    /// Why the next prompt is not being typed into Claude's own interface, although Claude is idle.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub queue_held: Option<QueueHold>,
    /// Why the next prompt cannot begin yet.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waits_for: Option<WaitCause>,
    pub requests: Vec<Arc<Request>>,
    pub tasks: Vec<super::verbs::BackgroundTask>,
    pub comments: Vec<Comment>,
}

/// What keeps a queued prompt from being typed into Claude's own interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum QueueHold {
    /// Someone has pressed a key in Claude's terminal since the last prompt, so its input box may hold a draft.
    /// `steer_message` sends the held prompt anyway.
    Draft,
    Dialog,
}

impl QueueHold {
    /// Says why the next prompt of the session `key` is held, and what a person can do about it.
    pub fn explain(self, key: Uuid) -> String {
        let short_key = &key.to_string()[..8];
        let next_step = match self {
            Self::Draft => {
                format!("`canopy queue {short_key} --steer 1` sends it anyway, and keeps the draft")
            }
            Self::Dialog => format!("`canopy claude {short_key}` shows it"),
        };
        format!("{}; {next_step}", self.description())
    }

    pub fn description(self) -> &'static str {
        match self {
            Self::Draft => {
                "the next prompt is held, because someone may be writing a draft in Claude's terminal"
            }
            Self::Dialog => {
                "the next prompt is held until the dialog in Claude's terminal is closed"
            }
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct QueuedPrompt {
    pub reply_id: String,
    pub text: String,
    /// Whether `text` was truncated. The `queued` event has the full prompt.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub text_truncated: bool,
    /// The time that the prompt waits for, in Unix seconds.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[cfg_attr(test, ts(optional))]
    pub at: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct PendingRequest {
    pub key: Uuid,
    /// The other machine that the session is on.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    #[serde(flatten)]
    pub request: Arc<Request>,
    /// The tool's input.
    pub input: Value,
}

/// A supervisor or an actor in the daemon's tree.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct TreeNode {
    pub name: String,
    pub kind: String,
    pub state: String,
    pub restarts: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    pub children: Vec<TreeNode>,
}

/// Whether a new binary waits to take over, and for what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct UpgradeState {
    pub running_build: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pending_build: Option<String>,
    pub held_by: Vec<Hold>,
    /// Always false, because handing over to a new binary needs no service manager.
    pub not_under_launchd: bool,
    /// Why the daemon will not upgrade to the binary that is installed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<String>,
}

/// A session that an upgrade waits for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct Hold {
    pub key: Uuid,
    pub title: String,
    pub reason: String,
}
