//! Any agent that speaks the Agent Client Protocol (v1), with canopy as its client.
//!
//! Each request's id says what the request was, so the JSON-RPC state is all in the journal, and a new
//! daemon needs no second `initialize`.

mod attachments;
mod chunks;
mod handshake;
mod options;
mod requests;
mod rpc;
mod turns;

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use canopy_wire::acp::Content;
use canopy_wire::environment::AccountVariables;
use canopy_wire::event::Severity;
use canopy_wire::{ErrorCode, Refusal};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::auto_replies::AutoReplies;
use super::loose::text;
use super::{Engine, Gauge, Input, Invocation, Profile, Signal, claude};
use crate::launch::{Launch, Origin};

pub static PROFILE: LazyLock<Profile> = LazyLock::new(|| {
    let selectors = [
        "CODEX_HOME",
        "OPENAI_BASE_URL",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_GEMINI_BASE_URL",
        "GOOGLE_GENAI_USE_VERTEXAI",
    ];
    let credentials = ["CODEX_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY", "GOOGLE_API_KEY"];
    let of_claude = claude::PROFILE.account;
    Profile {
        modes: &[],
        efforts: &[],
        account: AccountVariables {
            selectors: [of_claude.selectors, &selectors].concat().leak(),
            credentials: [of_claude.credentials, &credentials].concat().leak(),
        },
        takes_side_queries: false,
        exits_when_asked: false,
        has_page: false,
        bypasses_by_launch: false,
        keeps_to_allowance: false,
        vet_args: |_| Ok(None),
        version_flag: None,
        login_status: None,
        how_to_install: "install it (npm has @google/gemini-cli and @agentclientprotocol/codex-acp)",
    }
});

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acp {
    cwd: PathBuf,
    /// The agent's running total, in millionths of a dollar.
    cost: u64,
    /// The number of tokens in the context window, and the window's size.
    context: (u64, u64),
    /// The attachments that the agent last said it accepts. `None` until it has said.
    takes: Option<attachments::Attachments>,
    /// Whether the last launch failed to resume the conversation, for a reason that may be temporary.
    failed_to_resume: bool,
    /// Whether the agent last said that it takes a prompt in mid-turn.
    steers: bool,
    forks: bool,
    /// The conversation that this session began as a copy of, until the agent has made the copy.
    fork_of: Option<String>,
    run: AcpProcessState,
}

/// The state of one agent process. Each launch resets it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct AcpProcessState {
    auto_replies: AutoReplies,
    handshake: handshake::Handshake,
    session_id: Option<String>,
    options: options::Options,
    #[serde(skip)]
    chunks: chunks::Chunks,
    in_turn: bool,
    /// Whether the running turn has been cancelled.
    cancelled: bool,
    /// Whether a prompt has joined the running turn.
    was_steered: bool,
    /// The tool calls that have not ended. They are kept because a permission request may give only an id.
    tools: Vec<std::sync::Arc<Value>>,
    /// Open requests: each one's id as JSON, and whether it is a form.
    asks: Vec<(String, bool)>,
}

impl Acp {
    pub fn new(origin: &Origin) -> Self {
        Self {
            cwd: origin.cwd.clone(),
            cost: 0,
            context: (0, 0),
            takes: None,
            failed_to_resume: false,
            steers: false,
            forks: false,
            fork_of: origin.fork_of.clone(),
            run: AcpProcessState::default(),
        }
    }

    fn lacks(&self, content: &[Content]) -> Option<&'static str> {
        content.iter().find_map(|block| self.takes?.lacks(block))
    }

    fn response(&mut self, id: &str, outcome: Result<&Value, &Value>, out: &mut Vec<Signal>) {
        if id.starts_with(turns::PROMPT) {
            self.turn_ended(outcome, out);
        } else if let Some(ticket) = id.strip_prefix(turns::STEER).and_then(|it| it.parse().ok()) {
            self.steered(ticket, outcome, out);
        } else if let Some(change) = id.strip_prefix(options::CHANGE) {
            self.changed(change, outcome, out);
        } else {
            self.handshake_step(id, outcome, out);
        }
    }
}

impl Engine for Acp {
    fn invocation(&self, origin: &Origin, _: &Launch) -> Invocation {
        Invocation { args: origin.args.clone(), env: Vec::new() }
    }

    fn launching(&mut self, launch: &Launch) {
        self.run = AcpProcessState {
            options: options::Options::for_launch(launch),
            ..AcpProcessState::default()
        };
        self.greet(launch);
    }

    fn moved(&mut self, cwd: &Path) {
        self.cwd = cwd.into();
    }

    fn read(&mut self, line: &[u8], out: &mut Vec<Signal>) {
        if let Some(chunk) = self.run.chunks.read(line) {
            if !self.run.handshake.is_replaying() {
                out.push(Signal::Update(chunk));
            }
            return;
        }
        let Some(mut message) = super::loose::parse(self, line, out) else { return };
        // Some libraries write out each field of a message, as null where it does not apply.
        let field = |name| message.get(name).filter(|value: &&Value| !value.is_null());
        match (message["method"].as_str(), field("id")) {
            (Some("session/update"), None) => {
                let update = message.pointer_mut("/params/update").map(Value::take);
                self.update(update.unwrap_or_default(), out);
            }
            (Some("$/cancel_request"), None) => self.retract(&message["params"]["requestId"], out),
            (Some(method), Some(id)) => self.request(id, method, &message["params"], out),
            (None, Some(id)) => {
                self.response(text(id), field("error").map_or(Ok(&message["result"]), Err), out)
            }
            // The agent could not read one of our lines, so its error has no request id.
            (None, None) if let Some(error) = field("error") => {
                let message = format!("the agent reports an error: {}", rpc::explain(error));
                out.push(Signal::Notice(Severity::Error, message));
            }
            (_, None) => {}
        }
    }

    fn skipped(&mut self, head: &str) {
        self.run.auto_replies.extend(rpc::refusal_of_unreadable(head));
    }

    fn check_prompt(&self, content: &[Content]) -> Result<(), Refusal> {
        self.lacks(content).map_or(Ok(()), |what| {
            Err(ErrorCode::InvalidParams
                .because(format!("this agent takes no {what}; name the file by its path instead")))
        })
    }

    fn steers(&self) -> bool {
        self.steers
    }

    fn forks(&self) -> bool {
        self.forks
    }

    fn encode(&self, input: &Input) -> Result<Vec<String>, Refusal> {
        Ok(match *input {
            Input::Prompt { ticket, content } => vec![self.prompt(ticket, content)],
            Input::Answer { handle, request, answer } => {
                vec![requests::reply(handle, request, answer)?]
            }
            // Closing stdin is how an ACP agent is told to quit.
            Input::Cancel | Input::Quit => self.cancel().into_iter().collect(),
            Input::Change { change, .. } => self.check_change(change).map(|()| Vec::new())?,
            Input::SideQuery { .. } | Input::DropSideQuery { .. } | Input::StopTask { .. } => {
                Vec::new()
            }
            Input::AutoReply => self.run.auto_replies.due(),
        })
    }

    fn sent(&mut self, input: &Input, out: &mut Vec<Signal>) {
        match *input {
            Input::Prompt { ticket, content } => {
                // An ACP agent does not acknowledge a prompt, so the turn begins as soon as the prompt is sent.
                if !self.would_steer() {
                    self.run.in_turn = true;
                    self.run.cancelled = false;
                    out.extend([Signal::Began(Some(ticket)), Signal::Remembered]);
                }
                // A prompt that was queued before the agent declared its capabilities may hold attachments
                // that the agent does not accept.
                out.extend(self.lacks(content).map(|what| {
                    let message =
                        format!("the agent takes no {what}, so the prompt was sent without them");
                    Signal::Notice(Severity::Warning, message)
                }));
            }
            Input::Answer { handle, .. } => self.run.asks.retain(|(id, _)| id != handle),
            // Cancel the open requests through automatic replies, so that a request which arrived while the
            // cancel was on its way is answered too.
            Input::Cancel | Input::Quit => {
                self.run.cancelled = true;
                self.run.auto_replies.extend(self.run.asks.drain(..).map(requests::cancellation))
            }
            Input::Change { number, change } => self.change_sent(number, change, out),
            Input::SideQuery { .. } | Input::DropSideQuery { .. } | Input::StopTask { .. } => {}
            Input::AutoReply => self.run.auto_replies.sent(),
        }
    }

    fn mcp_servers(&self, mut servers: Vec<Value>) -> Value {
        servers.retain(|server| self.run.handshake.takes_server(text(&server["type"])));
        servers.into()
    }

    fn backlog(&self) -> usize {
        self.run.auto_replies.len() + self.run.asks.len()
    }

    fn gauge(&self) -> Gauge {
        let (used, max) = self.context;
        Gauge {
            used,
            max,
            compacts_at: max,
            blocks_at: max,
            micro_usd: self.cost,
            ..Gauge::default()
        }
    }

    fn has_auto_reply(&self) -> bool {
        !self.run.auto_replies.is_empty()
    }
}
