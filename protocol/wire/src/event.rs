//! What a session tells its clients, whichever agent runs in it.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::QueueHold;
use crate::acp::{Content, RequestOption, ToolCall, Update};
use crate::changes::ChangeSummary;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(tag = "event", rename_all = "snake_case", rename_all_fields = "camelCase")]
pub enum Event {
    Queued {
        reply_id: String,
        content: Arc<[Content]>,
    },
    /// A queued prompt's content was edited.
    Edited {
        reply_id: String,
        content: Arc<[Content]>,
    },
    Withdrawn {
        reply_id: String,
    },
    /// A turn began. Both fields are absent if the agent began it by itself.
    TurnStarted {
        #[serde(skip_serializing_if = "Option::is_none")]
        reply_id: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        content: Option<Arc<[Content]>>,
    },
    /// A prompt that joins a running turn is a `user_message_chunk` whose `messageId` is its `replyId`.
    Update {
        update: Update,
    },
    /// The agent retracted text that it had streamed. Only the message's first `keep` characters remain.
    Retracted {
        message_id: String,
        keep: usize,
    },
    Request(Arc<Request>),
    /// A request was closed. `optionId` is absent if it was withdrawn, or answered in Claude's own dialog.
    Answered {
        request_id: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        option_id: Option<String>,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Answerer>,
    },
    TurnEnded {
        #[serde(skip_serializing_if = "Option::is_none")]
        reply_id: Option<String>,
        #[serde(flatten)]
        ending: Ending,
    },
    Agent {
        state: AgentState,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    Notice {
        severity: Severity,
        message: String,
    },
    /// A short summary of the work so far. It is not part of the conversation.
    Recap {
        text: String,
    },
    /// The session's state while it runs in Claude's own interface; `closed` once that has gone.
    Terminal {
        state: Activity,
    },
    /// The next prompt cannot be typed into Claude's own interface until a person acts. A notice says so in words.
    QueueHeld {
        hold: QueueHold,
    },
    /// The session's merge has failed, for the reason in `message`. A notice has the same message.
    MergeFailed {
        message: String,
    },
    /// The conversation was rewound to before this prompt, so the agent no longer knows of its turn, or is told to disregard it.
    Undone {
        reply_id: String,
    },
    /// The undoing of this prompt's turn was itself undone.
    Redone {
        reply_id: String,
    },
    /// What a turn changed in its checkout. If `problem` is present, that is not known, and the turn cannot be undone.
    TurnChanges {
        #[serde(skip_serializing_if = "Option::is_none")]
        reply_id: Option<String>,
        #[serde(flatten)]
        changes: ChangeSummary,
        #[serde(skip_serializing_if = "Option::is_none")]
        problem: Option<String>,
    },
    /// An event that only a newer daemon knows.
    #[serde(other)]
    Unknown,
}

/// How a turn ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(rename_all = "camelCase")]
pub struct Ending {
    pub stop_reason: StopReason,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error_kind: Option<ErrorKind>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The turn did not just end. It is an earlier one of a conversation that Claude's interface switched to.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[cfg_attr(test, ts(as = "Option<bool>"))]
    pub imported: bool,
}

impl Ending {
    pub fn plain(stop_reason: StopReason) -> Self {
        Self { stop_reason, error_kind: None, message: None, imported: false }
    }

    pub fn error(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            error_kind: Some(kind),
            message: Some(message.into()),
            ..Self::plain(StopReason::Error)
        }
    }

    pub fn interrupted(message: impl Into<String>) -> Self {
        Self { message: Some(message.into()), ..Self::plain(StopReason::Interrupted) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    EndTurn,
    MaxTokens,
    MaxTurnRequests,
    Refusal,
    Cancelled,
    /// The agent stopped or died in mid-turn.
    Interrupted,
    Error,
}

impl StopReason {
    /// What people are told about a turn that ended this way, or `None` if it ended normally.
    pub fn description(self) -> Option<&'static str> {
        match self {
            Self::EndTurn => None,
            Self::MaxTokens => Some("the reply reached the model's length limit"),
            Self::MaxTurnRequests => Some("the turn reached its limit of steps"),
            Self::Refusal => Some("the model declined to go on"),
            Self::Cancelled => Some("the turn was cancelled"),
            Self::Interrupted => Some("the turn was interrupted"),
            Self::Error => Some("the turn failed"),
        }
    }

    /// Whether the turn ended short of its goal, and not because a person cancelled it.
    pub fn is_failure(self) -> bool {
        !matches!(self, Self::EndTurn | Self::Cancelled)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum ErrorKind {
    Auth,
    RateLimit,
    Billing,
    Overloaded,
    Network,
    Server,
    Budget,
    Execution,
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum AgentState {
    Started,
    Exited,
    Backoff,
    Parked,
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Info,
    Warning,
    Error,
}

/// Something that the agent waits for a person to decide.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub request_id: String,
    pub kind: RequestKind,
    pub tool_name: String,
    pub tool_call: ToolCall,
    pub options: Vec<RequestOption>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<Question>,
    /// If true, the refusal is the first option, and no option that allows may be preselected or have a
    /// shortcut.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub default_to_no: bool,
}

impl Request {
    /// Every request id begins with this, which tells it from a session's key.
    pub const ID_PREFIX: &str = "req-";
    /// The tool name of a request made from a form. Such a request has no real tool call, and accepts only
    /// the choices that it offers.
    pub const FORM: &str = "elicitation";

    pub fn is_allowed_by(&self, option_id: &str) -> bool {
        self.options.iter().any(|option| option.option_id == option_id && option.kind.allows())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum RequestKind {
    Permission,
    Question,
    Plan,
    /// The session has reached its own budget or the day's. canopy asks this, and not the agent.
    Budget,
}

/// One question of a request. An answer is a label, several joined by ", ", or free text.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default, rename_all = "camelCase")]
pub struct Question {
    pub question: String,
    pub header: String,
    pub multi_select: bool,
    pub options: Vec<Choice>,
    /// Whether the question may be left unanswered.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub optional: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(default)]
pub struct Choice {
    pub label: String,
    pub description: String,
}

/// Who answered a request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
pub struct Answerer {
    pub kind: AnswererKind,
    /// The name of the device, the token, the machine on the relay, or the agent's session.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum AnswererKind {
    /// A program of the user's on the Unix socket.
    Local,
    /// One of an agent's processes, which `agents_may_answer` permits.
    Agent,
    Device,
    Token,
    Relay,
    /// A person in Claude's own interface, which does not say what they chose.
    Terminal,
    /// A kind that only a newer daemon knows.
    #[serde(other)]
    Other,
}

/// The one state that a session shows everywhere. The variants are ordered with the most urgent first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    Error,
    Asking,
    Working,
    Background,
    /// A turn finished while nobody was attached.
    Unread,
    #[default]
    Idle,
    Closed,
}

impl Activity {
    pub const ALL: [Self; 7] = [
        Self::Error,
        Self::Asking,
        Self::Working,
        Self::Background,
        Self::Unread,
        Self::Idle,
        Self::Closed,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Asking => "asking",
            Self::Working => "working",
            Self::Background => "background",
            Self::Unread => "unread",
            Self::Idle => "idle",
            Self::Closed => "closed",
        }
    }
}
