//! Claude Code, over its stream-json protocol.
//!
//! The CLI adds fields and line types with every release, so lines are read as loose JSON.

mod bill;
mod control;
mod launch;
mod limits;
mod lines;
mod messages;
mod meter;
mod notices;
mod previews;
mod prompts;
mod requests;
mod side_queries;
mod system;
pub mod tasks;
pub mod terminal;
mod todos;
mod tools;
pub mod transcript;
mod turns;
mod worktrees;

use std::collections::VecDeque;
use std::path::{Path, PathBuf};

use canopy_wire::Refusal;
use canopy_wire::acp::Content;
use canopy_wire::choices::Route;
use canopy_wire::money::Micros;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::auto_replies::AutoReplies;
use super::loose::{UNREADABLE_REQUEST, count, items, owned, text};
use super::{Background, Engine, Gauge, Input, Invocation, Signal, forms, prompt_id};
use crate::launch::{Launch, Origin};

pub use launch::{PROFILE, STREAM_FLAGS};

/// The model named in messages that Claude Code writes by itself, such as errors and the output of commands.
const SYNTHETIC_MODEL: &str = "<synthetic>";
const COMPACTED: &str = "the conversation was compacted";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Claude {
    key: Uuid,
    cwd: PathBuf,
    /// The worktree that Claude has entered by itself. Claude enters it again when it resumes the conversation.
    worktree: Option<PathBuf>,
    /// What the user chose to always allow. The CLI forgets its per-session grants when it exits.
    grants: requests::Grants,
    todos: todos::Todos,
    meter: meter::Meter,
    /// The average cost of one reply from the model, according to Claude's latest report.
    reply_cost: Micros,
    run: ClaudeProcessState,
}

/// The state of one agent process. Each launch resets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct ClaudeProcessState {
    trusted: bool,
    bypass: bool,
    auto_replies: AutoReplies,
    /// How many of the requests that canopy sent at launch have no answer yet. Claude is ready once none is left.
    greetings_unanswered: u8,
    turn: Option<turns::Turn>,
    /// The message that is being streamed as deltas.
    streaming: Option<messages::Streaming>,
    /// The latest messages of this turn, each as its line's `uuid` and its message id.
    said: VecDeque<(String, String)>,
    /// Whether a prompt has been sent whose turn has not begun.
    prompted: bool,
    /// Whether a cancel has been sent since the last prompt.
    cancelled: bool,
    tools: Vec<tools::OpenToolCall>,
    asks: Vec<requests::AlwaysOffer>,
    /// Requests to write a file that are waiting for their preview. `None` if this launch shows no previews.
    previews: Option<Vec<previews::HeldRequest>>,
    background: Background,
    timers: Vec<tasks::Timer>,
    /// The task ids of the subagents that work in the background.
    subagents: Vec<String>,
    /// The MCP servers and plugins whose failure has been reported.
    failures_reported: Vec<String>,
    /// The last thing that `/goal` reported.
    goal: Option<String>,
    route: Route,
    bill: bill::Bill,
}

impl Claude {
    pub fn new(origin: &Origin) -> Self {
        Self::blank(origin.key, origin.cwd.clone())
    }

    fn blank(key: Uuid, cwd: PathBuf) -> Self {
        Self {
            key,
            cwd,
            worktree: None,
            grants: requests::Grants::default(),
            todos: todos::Todos::default(),
            meter: meter::Meter::default(),
            reply_cost: 0,
            run: ClaudeProcessState::default(),
        }
    }

    /// Replaces the state of the last process with that of the one that `launch` starts.
    fn forget_process(&mut self, launch: &Launch) {
        self.run = ClaudeProcessState {
            trusted: launch.trusted,
            bypass: launch.offers_bypass,
            route: launch.route.clone(),
            bill: bill::Bill::new(launch),
            previews: launch.previews_writes.then(Vec::new),
            ..ClaudeProcessState::default()
        };
    }
}

impl Engine for Claude {
    fn invocation(&self, origin: &Origin, launch: &Launch) -> Invocation {
        launch::invocation(origin, launch)
    }

    fn launching(&mut self, launch: &Launch) {
        self.forget_process(launch);
        self.greet(launch);
    }

    fn moved(&mut self, cwd: &Path) {
        self.cwd = cwd.into();
        self.worktree = None;
    }

    fn read(&mut self, line: &[u8], out: &mut Vec<Signal>) {
        let Some(line) = super::loose::parse(self, line, out) else { return };
        let background = self.run.background.clone();
        self.read_line(&line, out);
        if self.run.background != background {
            out.push(Signal::Background(self.run.background.clone()));
        }
    }

    fn skipped(&mut self, head: &str) {
        let id = head.split_once(r#""request_id":""#).and_then(|(_, rest)| rest.split_once('"'));
        if let Some((id, _)) = id.filter(|_| head.contains(r#""type":"control_request""#)) {
            self.refuse(id, UNREADABLE_REQUEST);
        }
    }

    fn unfinished_text(&self) -> Option<(String, usize)> {
        self.run.streaming.as_ref()?.unfinished_text()
    }

    fn check_prompt(&self, content: &[Content]) -> Result<(), Refusal> {
        content.iter().try_for_each(|it| prompts::block(it).map(drop))
    }

    fn encode(&self, input: &Input) -> Result<Vec<String>, Refusal> {
        Ok(vec![match *input {
            Input::Prompt { ticket, content } => {
                prompts::encode(prompt_id(self.key, ticket), content)?
            }
            Input::Answer { handle, request, answer } => {
                control::response(handle, self.reply(handle, request, answer)?)
            }
            Input::Cancel => return Ok(self.cancel()),
            Input::Change { number, change } => control::change(number, change),
            Input::AutoReply => return Ok(self.run.auto_replies.due()),
            Input::SideQuery { number, side_query, said } => {
                side_queries::ask(number, side_query, said)
            }
            Input::DropSideQuery { number } => side_queries::cancel(number),
            Input::StopTask { id } => tasks::stop(id),
            Input::Quit => control::quit(),
        }])
    }

    fn sent(&mut self, input: &Input, out: &mut Vec<Signal>) {
        match *input {
            Input::Answer { handle, answer, .. } => self.answered(handle, answer, out),
            Input::AutoReply => self.run.auto_replies.sent(),
            Input::Prompt { .. } => {
                self.run.prompted = true;
                self.run.cancelled = false;
            }
            Input::Cancel => self.run.cancelled = true,
            Input::Change { .. }
            | Input::SideQuery { .. }
            | Input::DropSideQuery { .. }
            | Input::StopTask { .. }
            | Input::Quit => {}
        }
    }

    fn mcp_servers(&self, servers: Vec<Value>) -> Value {
        servers.iter().map(control::mcp_server).collect()
    }

    fn backlog(&self) -> usize {
        let held = self.run.previews.as_ref().map_or(0, Vec::len);
        self.run.auto_replies.len().max(held) + self.run.asks.len()
    }

    fn gauge(&self) -> Gauge {
        self.meter.gauge()
    }

    fn allowance_left(&self) -> Option<Micros> {
        self.run.bill.allowance_left()
    }

    fn has_running_tool(&self) -> bool {
        self.run.tools.iter().any(|tool| tool.running)
    }

    fn exited(&mut self, out: &mut Vec<Signal>) {
        self.estimate_unreported(out);
    }

    fn has_auto_reply(&self) -> bool {
        !self.run.auto_replies.is_empty()
    }
}
