//! Where a turn begins, and how it ends.

use canopy_wire::Seq;
use canopy_wire::choices::Route;
use canopy_wire::event::{Ending, ErrorKind, Severity, StopReason};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use uuid::Uuid;

use super::{Claude, count, items, owned, text};
use crate::engine::{Signal, ticket_of};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Turn {
    /// The ticket of the prompt that began this turn, if canopy sent it.
    opener: Option<Seq>,
    /// A reason for failure that came before the result, which does not repeat it.
    pub failure: Option<ErrorKind>,
    pub compacted: bool,
}

impl Claude {
    fn ticket_of(&self, uuid: &Value) -> Option<Seq> {
        ticket_of(self.key, Uuid::try_parse(text(uuid)).ok()?)
    }

    pub(super) fn lifecycle(&mut self, line: &Value, out: &mut Vec<Signal>) {
        let Some(ticket) = self.ticket_of(&line["command_uuid"]) else {
            if line["state"] == "started" {
                self.note_own_message(&line["command_uuid"], out);
            }
            return;
        };
        self.run.prompted &= line["state"] == "queued";
        let opened_turn = self.run.turn.as_ref().is_some_and(|turn| turn.opener == Some(ticket));
        match text(&line["state"]) {
            "started" => self.began(ticket, out),
            "completed" | "cancelled" | "discarded" | "refused" => {
                if opened_turn {
                    self.ended_without_result(out);
                } else {
                    out.push(Signal::Dropped(ticket));
                }
            }
            _ => {}
        }
    }

    fn began(&mut self, ticket: Seq, out: &mut Vec<Signal>) {
        self.run.turn.get_or_insert(Turn { opener: Some(ticket), ..Turn::default() });
        self.run.prompted = false;
        out.push(Signal::Began(Some(ticket)));
    }

    /// Handles the `system/init` line that opens every turn. The line names the turn's prompts, if it has any.
    pub(super) fn turn_opened(&mut self, init: &Value, out: &mut Vec<Signal>) {
        for uuid in items(&init["user_message_uuids"]) {
            if let Some(ticket) = self.ticket_of(uuid) {
                self.began(ticket, out);
            }
        }
        self.run.turn.get_or_insert_default();
    }

    /// Signals that a turn without a prompt has begun, once the main conversation shows activity. An `init`
    /// alone is not enough, because a resume may send an empty turn.
    pub(super) fn note_activity(&mut self, out: &mut Vec<Signal>) {
        if self.run.turn.as_ref().is_some_and(|turn| turn.opener.is_none()) {
            out.push(Signal::Began(None));
        }
    }

    pub(super) fn went_idle(&mut self, out: &mut Vec<Signal>) {
        self.run.background.thinking = false;
        // A turn that canopy prompted is closed by its `command_lifecycle` line, because this `idle` may
        // belong to the previous turn.
        if self.run.turn.as_ref().is_some_and(|turn| turn.opener.is_none()) {
            self.ended_without_result(out);
        }
    }

    fn ended_without_result(&mut self, out: &mut Vec<Signal>) {
        self.run.turn = None;
        out.push(Signal::Ended(Ending::error(
            ErrorKind::Execution,
            "the agent ended the turn without a readable result",
        )));
    }

    pub(super) fn result(&mut self, result: &Value, out: &mut Vec<Signal>) {
        let turn = self.run.turn.take().unwrap_or_default();
        self.run.said.clear();
        let ending = ending(result, turn.failure, &self.run.route);
        if result["startup_failure_reason"].is_string() {
            return out.extend(ending.message.map(Signal::Diagnostic));
        }
        if count(&result["num_turns"]) > 0 && ending.stop_reason != StopReason::Error {
            out.push(Signal::Remembered);
        }
        let (spent, usage) = self.meter.turn_ended(result);
        self.settle_bill(spent, result, out);
        out.push(Signal::Update(usage));
        let used_allowance = ending.error_kind == Some(ErrorKind::Budget)
            && self.run.bill.allowance_left() == Some(0);
        out.push(match used_allowance {
            false => Signal::Ended(ending),
            // Claude reports the limit even if the reply that reached it was the turn's last.
            true if result["stop_reason"] == "end_turn" && self.run.subagents.is_empty() => {
                Signal::Ended(Ending::plain(StopReason::EndTurn))
            }
            true => Signal::AllowanceUsedUp,
        });
        if self.run.background.tasks.is_empty() && !used_allowance {
            self.run.tools.clear();
        }
        if !self.run.timers.is_empty() {
            self.count_timers();
        }
    }

    /// Handles `/clear`. The new conversation's id comes with the next `init`.
    pub(super) fn reset(&mut self, out: &mut Vec<Signal>) {
        self.meter.cleared();
        self.run.bill.cleared();
        out.push(Signal::CacheOutdated);
        out.extend(self.todos.clear().map(Signal::Update));
        out.push(Signal::Notice(Severity::Info, "the conversation was cleared".into()));
    }
}

fn ending(result: &Value, failure: Option<ErrorKind>, route: &Route) -> Ending {
    let reasons =
        (text(&result["terminal_reason"]), text(&result["subtype"]), text(&result["stop_reason"]));
    let kind = match reasons {
        (aborted, ..) if aborted.starts_with("aborted") => {
            return Ending::plain(StopReason::Cancelled);
        }
        (_, "error_max_turns", _) => return Ending::plain(StopReason::MaxTurnRequests),
        (.., "refusal") => return Ending::plain(StopReason::Refusal),
        (.., "max_tokens") => return Ending::plain(StopReason::MaxTokens),
        (_, "error_max_budget_usd", _) => ErrorKind::Budget,
        _ if result["is_error"] != true && failure != Some(ErrorKind::Execution) => {
            return Ending::plain(StopReason::EndTurn);
        }
        ("api_error", ..) => match (failure, result["api_error_status"].as_u64()) {
            (_, Some(529)) => ErrorKind::Overloaded,
            (Some(ErrorKind::Server) | None, None) => ErrorKind::Network,
            (failure, _) => failure.unwrap_or(ErrorKind::Other),
        },
        _ => failure.unwrap_or(ErrorKind::Execution),
    };
    let errors = items(&result["errors"]).iter().map(text).collect::<Vec<_>>().join("; ");
    let cause = owned(&result["result"]).unwrap_or(errors);
    match kind {
        ErrorKind::Auth => {
            let cause = cause.trim_end_matches(" · Please run /login");
            let advice = match route {
                Route::Default => "sign in with `claude auth login` and try again, or set ANTHROPIC_API_KEY and run `canopy restart --fresh-env` on this session".into(),
                Route::Account(id) => format!("sign in with `canopy account add {id}`, and `canopy restart` this session"),
                Route::Provider(id) => format!("check the token of [providers.{id}]; `canopy restart --fresh-env` on this session fetches it anew"),
            };
            Ending::error(kind, format!("{cause}; {advice}"))
        }
        _ => Ending::error(kind, cause),
    }
}

/// Classifies the `error` of an `assistant` line for a failed API call. `None` if it names no cause.
pub(super) fn failure(error: &str) -> Option<ErrorKind> {
    Some(match error {
        "" | "unknown" => return None,
        "authentication_failed" | "oauth_org_not_allowed" => ErrorKind::Auth,
        "rate_limit" => ErrorKind::RateLimit,
        "billing_error" | "account_on_hold" => ErrorKind::Billing,
        "overloaded" => ErrorKind::Overloaded,
        "server_error" => ErrorKind::Server,
        _ => ErrorKind::Other,
    })
}
