//! A session's budget: the request that it makes at the limit, and a turn that is suspended until there is more money.
//!
//! An agent is launched with an allowance, which it keeps to by itself. When that runs out in mid-turn, the turn stays
//! open. It goes on in a new process, once the session has been [admitted](super::admission) with a new allowance.

use canopy_wire::Millis;
use canopy_wire::acp::{Content, OptionKind, RequestOption, ToolCall};
use canopy_wire::event::{Ending, ErrorKind, Request, RequestKind, Severity, StopReason};
use canopy_wire::money::{self, Micros, to_dollars};
use canopy_wire::stop::StopCause;
use serde::{Deserialize, Serialize};

use super::ledger::LedgerEntry;
use super::prompts::continuation_id;
use super::requests::OpenRequest;
use super::{AfterStop, Decision, NextAction, Session, Step};
use crate::clock::Reading;

/// Each open request is stored under a handle, which is the agent's own id for it. The request to raise a budget
/// comes from canopy and not from the agent, so it has this fixed handle.
const HANDLE: &str = "canopy-budget";
/// A note that goes with the first prompt of an agent whose allowance will be renewed. Claude tells the model how much
/// of the allowance is left, and without the note the model may cut its work short to fit.
pub(super) const SHARE_NOTE: &str = "<system-reminder>The USD budget that you are shown is an instalment of a larger one, and is renewed when it runs out. Do not shorten your work to fit it.</system-reminder>";
/// How long to wait for Claude to report that a command is still running. It does so three seconds after the start.
const TOOL_SHOWS_WITHIN: Millis = 5000;
/// A little more than the longest that Claude lets a command run.
const LONGEST_TOOL: Millis = 11 * 60_000;
const CONTINUE_PROMPT: &str = "A spending limit paused your work, and no longer applies. Any tool calls in your last reply have probably run, although their results were lost. Check what you had already done, then go on from there.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Budget {
    /// What people have added to the session's budget.
    raised: Micros,
    /// Whether the turn is open although its agent has stopped working on it, for lack of money.
    pub is_suspended: bool,
    /// Whether the agent may still be running the tools that the model called just before the money ran out. The
    /// agent is not restarted with a new allowance until they finish, because a restart would kill them.
    pub awaits_tools: bool,
    /// Whether the agent has yet to be told that its allowance is only a share of what it may spend.
    pub needs_share_note: bool,
    /// The budget that the open request asks to raise.
    asked: Option<Shortfall>,
}

/// A budget that has been reached.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shortfall {
    pub scope: BudgetScope,
    pub budget: Micros,
    pub spent: Micros,
    /// What allowing the request adds to the budget.
    pub raise: Micros,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum BudgetScope {
    Session,
    Day,
}

impl Shortfall {
    /// Describes a budget that was set to `amount`, and has become `budget` through raises. The next raise offered is
    /// another `amount`, plus the overspend if `amount` alone would not cover that.
    pub fn new(scope: BudgetScope, amount: Micros, budget: Micros, spent: Micros) -> Self {
        let over = spent.saturating_sub(budget);
        Self { scope, budget, spent, raise: if over < amount { amount } else { over + amount } }
    }

    fn request(self, tool_call_id: String) -> Request {
        let [budget, spent, raise] =
            [self.budget, self.spent, self.raise].map(|it| money::format(to_dollars(it)));
        let title = match self.scope {
            BudgetScope::Session => {
                format!("This session has spent {spent} of its budget of {budget}")
            }
            BudgetScope::Day if self.spent < self.budget => format!(
                "Sessions have spent {spent} of today's budget of {budget}, and the rest is reserved for sessions that wait for an answer or have background tasks; answering or stopping those would free it"
            ),
            BudgetScope::Day => {
                format!("Sessions have spent {spent} of today's budget of {budget}")
            }
        };

        Request {
            request_id: String::new(),
            kind: RequestKind::Budget,
            tool_name: "Budget".into(),
            tool_call: ToolCall { tool_call_id, title: Some(title), ..ToolCall::default() },
            options: vec![
                RequestOption::new(
                    "allow_once",
                    format!("Allow {raise} more"),
                    OptionKind::AllowOnce,
                ),
                RequestOption::new("reject_once", "Stop the work", OptionKind::RejectOnce),
            ],
            choices: Vec::new(),
            default_to_no: false,
        }
    }
}

impl OpenRequest {
    pub(super) fn is_for_budget(&self) -> bool {
        self.request.kind == RequestKind::Budget
    }
}

impl Session {
    /// Whether the agent stops by itself at a spending limit. This depends on how it is launched: Claude's own
    /// interface does not.
    pub fn keeps_to_allowance(&self) -> bool {
        self.profile().keeps_to_allowance
    }

    /// Returns the session's budget before and after raises. The budget is the one that the session was opened with, or
    /// else `default`.
    pub fn budget(&self, default: Option<Micros>) -> Option<(Micros, Micros)> {
        let amount = self.origin.budget.or(default).filter(|_| self.keeps_to_allowance())?;
        Some((amount, amount.saturating_add(self.budget.raised)))
    }

    /// What the running agent may still spend. `None` if no agent runs, or it has no limit.
    pub fn allowance_left(&self) -> Option<Micros> {
        self.engine.allowance_left().filter(|_| self.phase().is_held())
    }

    /// Which budget the session's open request is about, if it has one.
    pub fn asks_to_raise(&self) -> Option<BudgetScope> {
        let is_open = self.requests.open.iter().any(OpenRequest::is_for_budget);
        self.budget.asked.filter(|_| is_open).map(|it| it.scope)
    }

    pub(super) fn suspend_turn(&mut self, step: &mut Step) {
        if self.prompts.cancelled_at.is_some() {
            self.close_open_tools(step);
            return self.prompts.end(Ending::plain(StopReason::Cancelled), step);
        }
        self.prompts.began_unprompted(step);
        self.budget.is_suspended = true;
        self.budget.awaits_tools = !self.open_tools.is_empty();
        self.admission.grant = None;
    }

    /// Decides when the tool calls of a suspended turn count as finished. Claude runs the tools of the reply that used
    /// up its allowance, but reports no result. So canopy waits until Claude has been silent for a while, and much
    /// longer if a command is known to be running.
    pub(super) fn next_action_for_tools(&self, time: Reading) -> NextAction {
        if self.is_asking() {
            return NextAction::Nothing;
        }
        let silence = if self.engine.has_running_tool() {
            LONGEST_TOOL
        } else {
            (TOOL_SHOWS_WITHIN * self.open_tools.len() as Millis).min(LONGEST_TOOL)
        };
        let due = time.awake_since(self.clock.heard) + silence;
        NextAction::Decision(Decision::ToolsFinished).not_before(due, time.now)
    }

    pub(super) fn tools_finished(&mut self, step: &mut Step) {
        if std::mem::take(&mut self.budget.awaits_tools) {
            self.close_open_tools(step);
        }
    }

    /// Queues the prompt that tells the agent to go on. The prompt joins the suspended turn, so clients see a single
    /// turn across the restart.
    pub(super) fn resume_turn(&mut self, step: &mut Step) {
        if std::mem::take(&mut self.budget.is_suspended) {
            step.notice(
                Severity::Info,
                "the agent was restarted with a new allowance, and goes on",
            );
            let reply_id = continuation_id(step);
            self.prompts.enqueue_first(reply_id, [Content::text(CONTINUE_PROMPT)].into(), step);
        }
    }

    pub(super) fn end_suspended_turn(&mut self, ending: Ending, step: &mut Step) {
        if std::mem::take(&mut self.budget.is_suspended) {
            self.tools_finished(step);
            self.prompts.interrupt(ending, step);
        }
    }

    pub(super) fn ask_to_raise(&mut self, shortfall: Shortfall, step: &mut Step) {
        self.withdraw_budget_request("another budget was reached", step);
        let request = shortfall.request(format!("budget-{}", step.record.seq));
        self.requests.ask(self.origin.key, HANDLE.into(), request, step);
        self.budget.asked = Some(shortfall);
        self.admission.wait = None;
    }

    pub(super) fn withdraw_budget_request(&mut self, why: &str, step: &mut Step) {
        self.requests.withdraw(OpenRequest::is_for_budget, why, step);
    }

    pub(super) fn budget_answered(&mut self, allows: bool, step: &mut Step) {
        let Some(Shortfall { scope, raise, .. }) = self.budget.asked.take() else { return };
        if !allows {
            if scope == BudgetScope::Day {
                self.ledger.add(step.record.at, LedgerEntry::DeniedDailyRaise);
            }
            let reason = StopCause::BudgetNotRaised.reason();
            self.end_suspended_turn(Ending::error(ErrorKind::Budget, reason), step);
            self.stop(reason.into(), AfterStop::Rest, step);
            return;
        }
        match scope {
            BudgetScope::Session => self.budget.raised = self.budget.raised.saturating_add(raise),
            BudgetScope::Day => {
                self.ledger.add(step.record.at, LedgerEntry::RaisedDailyBudget(raise))
            }
        }
    }
}
