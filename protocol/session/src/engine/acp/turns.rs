//! Prompts, their updates and their ends. Updates are already in canopy's vocabulary, so most pass through.

use std::sync::Arc;

use canopy_wire::Seq;
use canopy_wire::acp::{Content, SlashCommand, Update};
use canopy_wire::event::{Ending, ErrorKind, Severity, StopReason};
use canopy_wire::limits::{TEXT_PIECE, remember_tool};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Acp, rpc};
use crate::engine::loose::{count, items, owned, text};
use crate::engine::{Signal, Spending};

/// The prefix of a prompt's request id.
pub const PROMPT: &str = "prompt-";
/// The prefix of the request id of a prompt that joins a running turn.
pub const STEER: &str = "steer-";

impl Acp {
    pub(super) fn prompt(&self, ticket: Seq, content: &[Content]) -> String {
        let block = |block| self.takes.unwrap_or_default().fit(block);
        let mut params = json!({"sessionId": self.run.session_id, "prompt": content.iter().map(block).collect::<Value>()});
        if !self.would_steer() {
            return rpc::request(&format!("{PROMPT}{ticket}"), "session/prompt", params);
        }
        // Ask the agent to return the prompt if the turn has just ended. Otherwise it would start a new turn, whose
        // end canopy could not see, because only the answer to `session/prompt` reports that.
        params["_meta"] = json!({"steering": {"idleBehavior": "promptRequired"}});
        rpc::request(&format!("{STEER}{ticket}"), "_session/steering", params)
    }

    /// Whether a prompt that is sent now joins the running turn.
    pub(super) fn would_steer(&self) -> bool {
        self.run.in_turn && self.steers
    }

    pub(super) fn steered(
        &mut self,
        ticket: Seq,
        outcome: Result<&Value, &Value>,
        out: &mut Vec<Signal>,
    ) {
        match outcome.map(|result| text(&result["outcome"])) {
            Ok("injected" | "startedNewTurn") => {
                self.run.was_steered = self.run.in_turn;
                out.push(Signal::Began(Some(ticket)));
                // If the turn ended before this answer arrived, no other end will come, so end the prompt's turn now.
                if !self.run.in_turn {
                    out.push(Signal::Ended(Ending::plain(StopReason::EndTurn)));
                }
            }
            _ if self.run.cancelled => out.push(Signal::Dropped(ticket)),
            _ => out.push(Signal::Returned(ticket)),
        }
    }

    pub(super) fn cancel(&self) -> Option<String> {
        self.run
            .in_turn
            .then(|| rpc::notification("session/cancel", json!({"sessionId": self.run.session_id})))
    }

    pub(super) fn turn_ended(&mut self, outcome: Result<&Value, &Value>, out: &mut Vec<Signal>) {
        self.run.in_turn = false;
        self.run.tools = Vec::new();
        // Warn that a prompt which joined this turn may be lost. Codex keeps such a prompt until its next request to
        // the model, and drops it on a cancel.
        if std::mem::take(&mut self.run.was_steered) && self.run.cancelled {
            let message = "the agent may not have read the prompt that joined this turn; send it again if it still matters";
            out.push(Signal::Notice(Severity::Warning, message.into()));
        }
        out.push(Signal::Ended(match outcome {
            Ok(result) => Ending::plain(
                StopReason::deserialize(&result["stopReason"]).unwrap_or(StopReason::EndTurn),
            ),
            Err(error) if error["code"] == rpc::CANCELLED => Ending::plain(StopReason::Cancelled),
            Err(error) if error["code"] == rpc::AUTH_REQUIRED => {
                Ending::error(ErrorKind::Auth, self.run.handshake.how_to_log_in(error))
            }
            Err(error) => Ending::error(ErrorKind::Other, rpc::explain(error)),
        }));
    }

    pub(super) fn update(&mut self, update: Value, out: &mut Vec<Signal>) {
        match text(&update["sessionUpdate"]) {
            "current_mode_update" | "config_option_update" => {
                return self.options_updated(&update, out);
            }
            "available_commands_update" => {
                let commands = items(&update["availableCommands"])
                    .iter()
                    .filter_map(|it| SlashCommand::deserialize(it).ok());
                return out.push(Signal::Commands(commands.collect()));
            }
            "session_info_update" => return out.extend(owned(&update["title"]).map(Signal::Title)),
            "" => return,
            _ if self.run.handshake.is_replaying() => return,
            // The agent is echoing the prompt, which clients already have.
            "user_message_chunk" if self.run.in_turn => return,
            // Parse a long chunk into its type, so that the event cache can split it instead of truncating
            // it.
            "agent_message_chunk" | "agent_thought_chunk"
                if text(&update["content"]["text"]).len() > TEXT_PIECE =>
            {
                return out.extend(Update::deserialize(update).map(Signal::Update));
            }
            "tool_call" | "tool_call_update" => self.track_tool(&update),
            "usage_update" => self.track_usage(&update, out),
            _ => {}
        }
        out.push(Signal::Update(Update::Other(update)));
    }

    fn track_usage(&mut self, update: &Value, out: &mut Vec<Signal>) {
        self.context = (count(&update["used"]), count(&update["size"]));
        if update["cost"]["currency"] == "USD" {
            let total = canopy_wire::money::to_micros(
                update["cost"]["amount"].as_f64().unwrap_or_default(),
            );
            let micro_usd = total.saturating_sub(std::mem::replace(&mut self.cost, total));
            out.push(Signal::Spent(Spending { micro_usd, ..Spending::default() }));
        }
    }

    fn track_tool(&mut self, update: &Value) {
        let merged = self.whole_call(update);
        self.run.tools.retain(|call| call["toolCallId"] != update["toolCallId"]);
        if !matches!(text(&merged["status"]), "completed" | "failed") {
            remember_tool(&mut self.run.tools, Arc::new(merged));
        }
    }

    /// Returns the known fields of a tool call, overridden by the fields of `update`.
    pub(super) fn whole_call(&self, update: &Value) -> Value {
        let known = self.run.tools.iter().find(|call| call["toolCallId"] == update["toolCallId"]);
        let fields = [known.map(|call| &**call), Some(update)]
            .into_iter()
            .flatten()
            .filter_map(Value::as_object)
            .flatten();
        fields
            .filter(|(_, value)| !value.is_null())
            .map(|(name, value)| (name.clone(), value.clone()))
            .collect()
    }
}
