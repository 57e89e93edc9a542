//! The control requests that canopy sends to Claude, and those that Claude sends to canopy.

use canopy_wire::acp::{CommandInput, Selectable, SlashCommand};
use canopy_wire::choices::{BYPASS_MODE, Change};
use canopy_wire::event::Severity;
use canopy_wire::limits::NAME;
use serde_json::{Value, json};

use super::{Claude, PROFILE, count, items, owned, text};
use crate::engine::{MCP_SERVERS, Signal};
use crate::launch::Launch;

// The ids of our requests. An answer repeats the id, which says what to do with it.
const GREETING: &str = "canopy-greeting";
const GRANTS: &str = "canopy-grants";
const SERVERS: &str = "canopy-servers";
const TIMERS: &str = "canopy-timers";
const CHANGE: &str = "canopy-change-";

pub(super) fn request(id: &str, request: Value) -> String {
    json!({"type": "control_request", "request_id": id, "request": request}).to_string()
}

pub(super) fn response(id: &str, response: Value) -> String {
    json!({"type": "control_response", "response": {"subtype": "success", "request_id": id, "response": response}})
        .to_string()
}

/// Builds an `initialize` request. `perTaskStopAffordance` makes an interrupt end the turn without stopping
/// background subagents.
fn initialize(id: &str) -> String {
    request(id, json!({"subtype": "initialize", "perTaskStopAffordance": true}))
}

pub(super) fn quit() -> String {
    request("canopy-quit", json!({"subtype": "end_session"}))
}

pub(super) fn change(number: u64, change: &Change) -> String {
    let body = match change {
        Change::Mode(mode) => json!({"subtype": "set_permission_mode", "mode": mode}),
        Change::Model(model) => json!({"subtype": "set_model", "model": model}),
        Change::Effort(effort) => {
            json!({"subtype": "apply_flag_settings", "settings": {"effortLevel": effort}})
        }
    };
    request(&format!("{CHANGE}{number}"), body)
}

/// Converts an MCP server from ACP's format into the name and settings that Claude expects.
pub(super) fn mcp_server(server: &Value) -> (&str, Value) {
    let by_name = |list: &Value| {
        items(list).iter().map(|it| (text(&it["name"]), it["value"].clone())).collect::<Value>()
    };
    let settings = match text(&server["type"]) {
        kind @ ("http" | "sse") => {
            json!({"type": kind, "url": server["url"], "headers": by_name(&server["headers"])})
        }
        _ => {
            json!({"type": "stdio", "command": server["command"], "args": items(&server["args"]), "env": by_name(&server["env"])})
        }
    };
    (text(&server["name"]), settings)
}

impl Claude {
    pub(super) fn greet(&mut self, launch: &Launch) {
        self.run.auto_replies.push(initialize(GREETING));
        // Don't pass the rules with `--allowedTools`: it splits a rule at spaces, and so can grant a whole
        // tool.
        if let Some(permissions) = self.grants.as_settings(&launch.rules) {
            let body =
                json!({"subtype": "apply_flag_settings", "settings": {"permissions": permissions}});
            self.run.auto_replies.push(request(GRANTS, body));
        }
        if !launch.mcp_servers.is_empty() {
            self.run.auto_replies.push(request(
                SERVERS,
                json!({"subtype": "mcp_set_servers", "servers": MCP_SERVERS}),
            ));
        }
        self.run.greetings_unanswered = self.run.auto_replies.len() as u8;
    }

    /// The lines that cancel the turn. If there is no turn, they stop the background subagents.
    pub(super) fn cancel(&self) -> Vec<String> {
        let interrupt = json!({"subtype": "interrupt", "cancel_queued": true});
        let mut lines = vec![request("canopy-interrupt", interrupt)];
        if self.run.turn.is_none() && !self.run.prompted {
            lines.extend(self.run.subagents.iter().map(|id| super::tasks::stop(id)));
        }
        lines
    }

    /// Asks Claude how many timers it has. No line announces that a timer was set or has expired, but the
    /// response to a repeated `initialize` counts them.
    pub(super) fn count_timers(&mut self) {
        self.run.auto_replies.push(initialize(TIMERS));
    }

    pub(super) fn refuse(&mut self, id: &str, error: &str) {
        let response = json!({"subtype": "error", "request_id": id, "error": error});
        self.run
            .auto_replies
            .push(json!({"type": "control_response", "response": response}).to_string());
    }

    pub(super) fn control_request(&mut self, line: &Value, out: &mut Vec<Signal>) {
        let id = text(&line["request_id"]);
        let request = &line["request"];
        match text(&request["subtype"]) {
            "can_use_tool" => self.ask_to_use_tool(id, request, out),
            "elicitation" => self.ask_to_fill_form(id, request, out),
            other => self.refuse(id, &format!("canopy does not support the request `{other}`")),
        }
    }

    pub(super) fn control_response(&mut self, response: &Value, out: &mut Vec<Signal>) {
        let id = text(&response["request_id"]);
        let answer = &response["response"];
        let error = (response["subtype"] == "error").then(|| text(&response["error"]).to_owned());
        match id {
            GREETING => self.greeted(answer, out),
            GRANTS => out.extend(error.map(|error| {
                Signal::Notice(
                    Severity::Warning,
                    format!("the agent will ask again for what was allowed before: {error}"),
                )
            })),
            // A server that fails is reported by the next `init`.
            SERVERS => out.extend(error.map(|error| {
                Signal::Notice(
                    Severity::Warning,
                    format!("the editor's MCP servers were refused: {error}"),
                )
            })),
            super::bill::TOTAL => self.total_reported(answer, out),
            TIMERS => self.set_timer_count(timer_count(answer)),
            _ => {
                if let Some(number) = id.strip_prefix(CHANGE).and_then(|number| number.parse().ok())
                {
                    out.push(Signal::Changed { number, refused: error });
                }
                if let Some(reply) = super::side_queries::replied(response) {
                    out.push(reply);
                    self.ask_for_total();
                }
                self.previewed(id, answer, out);
            }
        }
        if matches!(id, GREETING | GRANTS | SERVERS) {
            self.run.greetings_unanswered = self.run.greetings_unanswered.saturating_sub(1);
            if self.run.greetings_unanswered == 0 {
                out.push(Signal::Ready);
            }
        }
    }

    fn greeted(&mut self, answer: &Value, out: &mut Vec<Signal>) {
        let modes = PROFILE.modes.iter().filter(|mode| **mode != BYPASS_MODE || self.run.bypass);
        let model = |model: &Value| {
            let value = owned(&model["value"])?;
            Some(Selectable {
                name: owned(&model["displayName"]).unwrap_or_else(|| value.clone()),
                value,
            })
        };
        out.push(Signal::Modes(
            modes
                .map(|mode| Selectable { value: mode.to_string(), name: mode_name(mode).into() })
                .collect(),
        ));
        out.push(Signal::Models(items(&answer["models"]).iter().filter_map(model).collect()));
        let effort =
            |effort: &&str| Selectable { value: effort.to_string(), name: effort.to_string() };
        out.push(Signal::Efforts(PROFILE.efforts.iter().map(effort).collect()));
        out.push(commands(&answer["commands"]));
        out.extend(
            owned(&answer["account"]["email"]).filter(|it| it.len() <= NAME).map(Signal::Email),
        );
        out.extend(owned(&answer["current_permission_mode"]).map(Signal::Mode));
        self.set_timer_count(timer_count(answer));
        self.begin_bill(&answer["account"]);
    }
}

fn timer_count(answer: &Value) -> usize {
    count(&answer["work_in_flight"]["session_crons"]) as usize
}

pub(super) fn commands(list: &Value) -> Signal {
    let command = |command: &Value| {
        Some(SlashCommand {
            name: owned(&command["name"])?,
            description: text(&command["description"]).into(),
            input: owned(&command["argumentHint"]).map(|hint| CommandInput { hint }),
        })
    };
    Signal::Commands(items(list).iter().filter_map(command).collect())
}

fn mode_name(mode: &str) -> &str {
    match mode {
        "default" => "Ask first",
        "acceptEdits" => "Accept edits",
        "auto" => "Auto",
        "plan" => "Plan",
        "dontAsk" => "Deny instead of asking",
        BYPASS_MODE => "Bypass permissions",
        other => other,
    }
}
