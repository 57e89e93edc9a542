//! The handshake with a new agent process: `initialize`, then `session/resume`, `session/load` or
//! `session/new`, in that order of preference. A fork begins with `session/fork`.

use canopy_wire::event::Severity;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::attachments::Attachments;
use super::{Acp, rpc};
use crate::engine::loose::{items, owned, text};
use crate::engine::{MCP_SERVERS, Signal};
use crate::launch::Launch;

// Each of these methods is called at most once per agent process, so its name serves as the request's id.
const INITIALIZE: &str = "initialize";
const RESUME: &str = "session/resume";
const LOAD: &str = "session/load";
const NEW: &str = "session/new";
const FORK: &str = "session/fork";

const FORKED: &str =
    "this is a fork: the agent remembers the earlier turns, which the original session shows";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Handshake {
    /// The conversation to continue.
    earlier: Option<String>,
    has_servers: bool,
    loads: bool,
    takes_http: bool,
    takes_sse: bool,
    /// Whether `session/load` is under way. The agent is then repeating updates that the journal already has.
    replaying: bool,
    /// A description of each way to sign in that the agent offers.
    logins: Vec<String>,
}

impl Handshake {
    pub fn is_replaying(&self) -> bool {
        self.replaying
    }

    pub fn takes_server(&self, kind: &str) -> bool {
        match kind {
            "http" => self.takes_http,
            "sse" => self.takes_sse,
            _ => true,
        }
    }

    pub fn how_to_log_in(&self, error: &Value) -> String {
        let ways = if self.logins.is_empty() {
            String::new()
        } else {
            format!(". It offers: {}", self.logins.join("; "))
        };
        format!(
            "the agent needs a login ({}); sign in with its own command or set its API key, then try again{ways}",
            rpc::explain(error)
        )
    }
}

/// Whether an error from resuming the conversation means that a retry can never work.
fn is_permanent(error: &Value) -> bool {
    error["code"] == rpc::NOT_FOUND || error["code"] == rpc::METHOD_NOT_FOUND
}

fn describe_login(method: &Value) -> String {
    let mut way = text(&method["name"]).to_owned();
    way.extend(owned(&method["description"]).map(|description| format!(" ({description})")));
    if method["type"] == "terminal" {
        let args: Vec<_> = items(&method["args"]).iter().map(text).collect();
        way.push_str(format!(", by running the agent's command {}", args.join(" ")).trim_end());
    }
    way
}

impl Acp {
    pub(super) fn greet(&mut self, launch: &Launch) {
        let earlier = launch.resume.then(|| launch.conversation.clone());
        self.run.handshake = Handshake {
            earlier,
            has_servers: !launch.mcp_servers.is_empty(),
            ..Handshake::default()
        };
        // Offer the agent no file or terminal services, because a turn must not depend on any process but the
        // agent's own.
        let capabilities =
            json!({"elicitation": {"form": {}, "url": {}}, "auth": {"terminal": true}});
        let info = json!({"name": "canopy", "version": env!("CARGO_PKG_VERSION")});
        let params =
            json!({"protocolVersion": 1, "clientCapabilities": capabilities, "clientInfo": info});
        self.run.auto_replies.push(rpc::request(INITIALIZE, INITIALIZE, params));
    }

    pub(super) fn handshake_step(
        &mut self,
        id: &str,
        outcome: Result<&Value, &Value>,
        out: &mut Vec<Signal>,
    ) {
        if self.run.session_id.is_some() || ![INITIALIZE, RESUME, LOAD, NEW, FORK].contains(&id) {
            return;
        }
        self.run.handshake.replaying = false;
        match (id, outcome) {
            (_, Err(error)) if error["code"] == rpc::AUTH_REQUIRED => {
                out.push(Signal::Unusable(self.run.handshake.how_to_log_in(error)));
            }
            (INITIALIZE, Ok(result)) if result["protocolVersion"] == 1 => {
                self.initialized(result, out)
            }
            (INITIALIZE, Ok(result)) => {
                let version = &result["protocolVersion"];
                out.push(Signal::Unusable(format!(
                    "the agent speaks ACP version {version}, and canopy speaks 1"
                )));
            }
            (RESUME, Err(_)) if self.run.handshake.loads => self.open(LOAD),
            (RESUME | LOAD, Err(error)) if !self.failed_to_resume && !is_permanent(error) => {
                self.failed_to_resume = true;
                out.push(Signal::Unusable(format!(
                    "the agent could not resume the conversation ({}); a message or `canopy restart` tries once more, and begins a new conversation if that fails too",
                    rpc::explain(error)
                )));
            }
            (RESUME | LOAD, Err(error)) => self.start_afresh(&rpc::explain(error), out),
            (_, Err(error)) => out
                .push(Signal::Unusable(format!("the agent refused {id}: {}", rpc::explain(error)))),
            (_, Ok(result)) => {
                match self.run.handshake.earlier.clone().or_else(|| owned(&result["sessionId"])) {
                    Some(session_id) => {
                        out.push(Signal::Conversation(session_id.clone()));
                        if self.fork_of.take().is_some() {
                            out.extend([
                                Signal::Remembered,
                                Signal::Notice(Severity::Info, FORKED.into()),
                            ]);
                        }
                        self.run.session_id = Some(session_id);
                        self.failed_to_resume = false;
                        self.session_opened(result, out);
                    }
                    None => out.push(Signal::Unusable(format!(
                        "the agent's answer to {id} has no sessionId"
                    ))),
                }
            }
        }
    }

    fn initialized(&mut self, result: &Value, out: &mut Vec<Signal>) {
        let capabilities = &result["agentCapabilities"];
        let handshake = &mut self.run.handshake;
        self.takes = Some(Attachments::of(&capabilities["promptCapabilities"]));
        self.steers = result["_meta"]["steering"]["supported"] == true;
        self.forks = capabilities["sessionCapabilities"]["fork"].is_object();
        handshake.loads = capabilities["loadSession"] == true;
        handshake.takes_http = capabilities["mcpCapabilities"]["http"] == true;
        handshake.takes_sse = capabilities["mcpCapabilities"]["sse"] == true;
        handshake.logins = items(&result["authMethods"]).iter().map(describe_login).collect();
        match handshake.earlier {
            None if self.fork_of.is_some() => self.open(FORK),
            None => self.open(NEW),
            Some(_) if capabilities["sessionCapabilities"]["resume"].is_object() => {
                self.open(RESUME)
            }
            Some(_) if handshake.loads => self.open(LOAD),
            Some(_) => self.start_afresh("it does not support resuming", out),
        }
    }

    fn start_afresh(&mut self, why: &str, out: &mut Vec<Signal>) {
        let message = format!(
            "the agent cannot resume the conversation ({why}), so it remembers nothing from before this point"
        );
        out.push(Signal::Notice(Severity::Warning, message));
        self.run.handshake.earlier = None;
        self.cost = 0;
        self.open(NEW);
    }

    fn open(&mut self, method: &str) {
        let handshake = &mut self.run.handshake;
        let servers = if handshake.has_servers { json!(MCP_SERVERS) } else { json!([]) };
        let mut params = json!({"mcpServers": servers, "cwd": self.cwd});
        if let Some(earlier) = handshake.earlier.as_ref().or(self.fork_of.as_ref()) {
            params["sessionId"] = earlier.as_str().into();
        }
        handshake.replaying = method == LOAD;
        self.run.auto_replies.push(rpc::request(method, method, params));
    }
}
