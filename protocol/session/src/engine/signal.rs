//! What an agent's lines mean, in a form that is the same for every engine.

use std::path::PathBuf;
use std::sync::Arc;

use canopy_wire::acp::{Selectable, SlashCommand, Update};
use canopy_wire::event::{Ending, Request, Severity};
use canopy_wire::verbs::BackgroundTask;
use canopy_wire::{RateLimit, Seq};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq)]
pub enum Signal {
    /// The agent can take a prompt, and its mode has been signalled.
    Ready,
    /// The agent is running but cannot work, for this reason. Restarting it would not help.
    Unusable(String),
    /// The agent started on the prompt with this ticket or, with `None`, on work of its own. May repeat.
    Began(Option<Seq>),
    /// A person submitted this prompt in the agent's own interface. It begins a turn, or joins the running one.
    Prompted(String),
    /// The agent's own transcript knows the running turn's prompt by this id.
    PromptStored(Uuid),
    /// The agent will not run this prompt.
    Dropped(Seq),
    /// This prompt came too late to join the turn, and must be sent again for a turn of its own.
    Returned(Seq),
    Ended(Ending),
    Update(Update),
    /// The model's stream broke, and the agent is sending its request again.
    Retrying,
    /// The agent retracted all but the first `keep` characters of this message's text.
    TextRetracted {
        message_id: String,
        keep: usize,
    },
    /// The agent added a user message of its own to its record of the conversation.
    OwnMessage(Uuid),
    /// The line was a message that has this id in the agent's own transcript.
    Stored(Uuid),
    /// The agent now works in this worktree or, with no `root`, in the session's folder again.
    EnteredWorktree {
        root: Option<PathBuf>,
        branch: Option<String>,
    },
    /// The agent made a request. `handle` is the engine's name for it, and the session fills in its id.
    Asked {
        handle: String,
        request: Box<Request>,
    },
    Retracted {
        handle: String,
    },
    AnsweredInTerminal {
        handle: String,
    },
    /// This many terminals are attached to the agent's own interface.
    Viewers(usize),
    KeyPressed,
    Notice(Severity, String),
    /// Text that may explain why the agent exits. It is treated like a line of stderr.
    Diagnostic(String),
    /// The agent's id for the conversation. A new id means a conversation with no history.
    Conversation(String),
    /// The agent has opened this conversation, which may have turns that the session lacks.
    Resumed(String),
    /// The agent has stored a turn, so a relaunch must find the conversation again.
    Remembered,
    /// The user's answer to a request was to bypass permissions.
    BypassChosen,
    Mode(String),
    Model(String),
    /// The user picked a model by the agent's own command, so a relaunch must ask for it.
    ModelChosen(String),
    Effort(String),
    /// The agent's own title for the conversation. A title from the user takes precedence.
    Title(String),
    /// The user named the conversation by the agent's own command.
    Renamed(String),
    /// The reply to a side query, or why there is none.
    Replied {
        number: u64,
        reply: Result<String, String>,
    },
    /// The conversation was sent to the model. If that wrote to the prompt cache, `for_an_hour` says whether
    /// the entry lasts an hour.
    Cached {
        for_an_hour: Option<bool>,
    },
    /// What the model has cached is of no use to the next turn.
    CacheOutdated,
    Efforts(Vec<Selectable>),
    Modes(Vec<Selectable>),
    Models(Vec<Selectable>),
    Commands(Vec<SlashCommand>),
    Changed {
        number: u64,
        refused: Option<String>,
    },
    Background(Background),
    /// The email address of the account that is signed in.
    Email(String),
    /// How much of the account's limits is used.
    Limits(Vec<RateLimit>),
    /// What the agent has spent since it last signalled this.
    Spent(Spending),
    /// The agent has spent its allowance, and has left its work unfinished.
    AllowanceUsedUp,
    /// A request to the model has failed, and the agent will send it again.
    RequestFailed,
}

impl Signal {
    pub fn retracted(handle: String) -> Self {
        Self::Retracted { handle }
    }

    pub fn answered_in_terminal(handle: String) -> Self {
        Self::AnsweredInTerminal { handle }
    }
}

/// Work that outlives a turn, and dies with the agent.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Background {
    /// The commands and subagents that are running.
    pub tasks: Arc<Vec<BackgroundTask>>,
    pub timers: Arc<Vec<BackgroundTask>>,
    /// Whether subagents are working, on which the agent will report in a turn of its own.
    pub thinking: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Spending {
    pub input_tokens: u64,
    pub output_tokens: u64,
    pub cache_read_tokens: u64,
    pub cache_write_tokens: u64,
    pub micro_usd: u64,
}

impl std::ops::AddAssign for Spending {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens = self.input_tokens.saturating_add(more.input_tokens);
        self.output_tokens = self.output_tokens.saturating_add(more.output_tokens);
        self.cache_read_tokens = self.cache_read_tokens.saturating_add(more.cache_read_tokens);
        self.cache_write_tokens = self.cache_write_tokens.saturating_add(more.cache_write_tokens);
        self.micro_usd = self.micro_usd.saturating_add(more.micro_usd);
    }
}
