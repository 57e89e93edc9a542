//! Under `[limits]` or a budget, a session must be admitted before it launches an agent or begins a turn.
//!
//! The daemon considers all sessions together, and records its decision in the journal of each. A turn that has begun
//! needs nothing more from the daemon.

use canopy_wire::event::{Ending, Severity};
use canopy_wire::money::Micros;
use canopy_wire::{Millis, WaitCause};
use serde::{Deserialize, Serialize};

use super::{AfterStop, Phase, Session, Step};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Admission {
    /// The daemon's go-ahead for the next launch and turn. It is dropped when that turn ends, or when the session has
    /// no work left to begin.
    pub grant: Option<Grant>,
    pub wait: Option<WaitCause>,
    /// The value that [`Session::waiting_since`] had when the session was last admitted.
    last_rank: Millis,
}

/// The daemon's permission for a session to launch its agent and begin a turn.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Grant {
    /// What the agent may spend from now on. `None` is no limit.
    pub allowance: Option<Micros>,
    /// Whether the agent must be relaunched. That is so if it runs with a different allowance, because only a new
    /// process can be given a new one.
    pub relaunches: bool,
    /// Whether this allowance is only a part of what the budgets leave, so that it will be renewed when it runs out.
    pub is_share: bool,
}

impl Session {
    /// Whether the session has work that it may not begin until it is admitted. `has_limits` says whether the settings
    /// have any limits.
    pub fn awaits_admission(&self, has_limits: bool) -> bool {
        let is_limited = has_limits
            || self.origin.budget.is_some()
            // A suspended turn, an allowance or a wait can remain after the limits have been removed from the settings.
            || self.budget.is_suspended
            || self.allowance_left().is_some()
            || self.is_held_by_limits();
        // Don't admit a session whose agent is stopping, because that agent may have more cost to report.
        let is_stopping = matches!(self.phase(), Phase::Stopping { .. });
        is_limited && self.admission.grant.is_none() && self.has_work_to_begin() && !is_stopping
    }

    /// Since when the session has had work to begin. Sessions that have waited longer are admitted first, and a
    /// suspended turn keeps the time with which it was last admitted.
    pub fn waiting_since(&self) -> Millis {
        match self.prompts.next() {
            _ if self.budget.is_suspended => self.admission.last_rank,
            Some(prompt) => prompt.ready_at,
            None => self.clock.active,
        }
    }

    /// Whether the daemon has found that the session may not begin its work yet.
    pub fn is_held_by_limits(&self) -> bool {
        self.admission.wait.is_some() || self.asks_to_raise().is_some()
    }

    pub fn wait_cause(&self) -> Option<WaitCause> {
        self.admission.wait
    }

    /// Whether the session takes up one of the places that the setting `max_working` allows. A session that waits for
    /// an answer gives its place up.
    pub fn holds_place(&self) -> bool {
        let is_at_work = self.is_agent_at_work() || self.admission.grant.is_some();
        is_at_work && !self.is_asking()
    }

    /// How much the session can spend without being admitted again.
    pub fn reserved(&self) -> Micros {
        let allowance = match self.admission.grant {
            Some(grant) if self.is_launch_due() => grant.allowance,
            Some(_) => self.allowance_left(),
            // A timer, or the end of a background command, makes the agent begin a turn by itself.
            None if self.is_agent_at_work() || self.has_tasks() => self.allowance_left(),
            None => self.allowance_left().filter(|_| !self.phase().listens()),
        };
        allowance.unwrap_or(0)
    }

    /// The allowance for the next launch.
    pub fn granted_allowance(&self) -> Option<Micros> {
        self.admission.grant?.allowance.filter(|_| self.keeps_to_allowance())
    }

    /// Whether ending the agent now would lose nothing, and would disturb nobody.
    pub fn can_spare_agent(&self) -> bool {
        let is_in_use = self.is_watched() || self.is_agent_at_work() || self.has_tasks();
        let will_be_used = self.admission.grant.is_some() || self.side_queries.any_open();
        *self.phase() == Phase::Running && !is_in_use && !will_be_used && !self.runs_in_terminal()
    }

    /// Whether the session has nothing to do but wait for the time of a prompt.
    pub fn only_waits_for_later(&self) -> bool {
        let has_work = self.is_working() || self.has_tasks() || self.side_queries.recap.is_awaited;
        self.next_prompt_at().is_some() && !has_work
    }

    /// Whether the agent can spend without limit, because it cannot keep to an allowance or was launched with none.
    pub fn is_uncapped(&self) -> bool {
        let can_spend = self.is_agent_at_work() || self.has_tasks();
        !self.keeps_to_allowance() || (can_spend && self.allowance_left().is_none())
    }

    pub fn has_tasks(&self) -> bool {
        self.tasks().next().is_some()
    }

    pub fn is_agent_at_work(&self) -> bool {
        let is_paused = self.budget.is_suspended && !self.budget.awaits_tools;
        (self.prompts.in_flight() && !is_paused) || self.background.thinking
    }

    fn is_launch_due(&self) -> bool {
        use Phase::{Backoff, Crashed, Due, Launching, Stopping};
        matches!(
            self.phase(),
            Due | Launching
                | Crashed { .. }
                | Backoff { .. }
                | Stopping { then: AfterStop::Relaunch, .. }
        )
    }

    fn has_work_to_begin(&self) -> bool {
        let has_prompt = self.prompts.runnable() && !self.prompts.in_flight();
        match self.phase() {
            // A person is waiting to see Claude's own interface, so its launch is never held.
            _ if self.is_launch_due() => self.terminal.options.is_none(),
            _ if self.budget.awaits_tools => false,
            Phase::Starting | Phase::Running => {
                self.budget.is_suspended || (has_prompt && self.queue_hold().is_none())
            }
            _ => false,
        }
    }

    pub(super) fn admit_work(&mut self, grant: Grant, step: &mut Step) {
        self.withdraw_budget_request("the budget has room again", step);
        self.admission =
            Admission { grant: Some(grant), wait: None, last_rank: self.waiting_since() };
        if grant.relaunches && self.phase().listens() {
            self.stop("it is restarting with a new allowance".into(), AfterStop::Relaunch, step);
        }
    }

    pub(super) fn wait_for_admission(&mut self, cause: WaitCause, step: &mut Step) {
        self.withdraw_budget_request("the budget has room again", step);
        self.admission.wait = Some(cause);
        step.notice(Severity::Info, cause.description());
    }

    /// Stops a session that was waiting for admission to launch its agent, if its last prompt has been withdrawn.
    pub(super) fn stop_if_no_prompt_is_left(&mut self, was_waiting: bool, step: &mut Step) {
        if was_waiting
            && self.is_launch_due()
            && self.prompts.queue.is_empty()
            && !self.budget.is_suspended
        {
            self.stop("its prompt was withdrawn while it waited".into(), AfterStop::Rest, step);
        }
    }

    /// Clears the suspended turn, the wait, the budget request and the grant, each if it no longer applies. This runs
    /// after every record.
    pub(super) fn review_admission(&mut self, step: &mut Step) {
        if self.phase().is_at_rest() {
            let why = self.phase().reason().unwrap_or_default().to_owned();
            self.end_suspended_turn(Ending::interrupted(why), step);
        }
        if self.has_work_to_begin() {
            return;
        }
        self.admission.wait = None;
        self.withdraw_budget_request("the session has nothing left to do", step);
        // A grant outlasts the launch, because a client sends its first prompt just after opening a session.
        if !self.prompts.in_flight() && *self.phase() != Phase::Starting {
            self.admission.grant = None;
        }
    }
}
