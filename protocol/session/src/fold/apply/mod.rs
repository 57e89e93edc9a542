//! The fold: one record in, new state and events out.

mod decisions;
mod facts;
mod output;

use canopy_journal::record::{Fact, Kind, Record};
use canopy_wire::acp::{ToolCall, ToolStatus, Update};
use canopy_wire::event::{Ending, Event, Severity, StopReason};
use canopy_wire::limits::remember_tool;
use canopy_wire::stop::StopCause;
use canopy_wire::{Millis, json};

use super::lifecycle::AgentEnd;
use super::{AfterStop, Decision, FoldError, LedgerEntry, Session, Step};
use crate::engine::Background;

impl Session {
    /// Folds the next record, and adds its events to `events`. On an error nothing has changed.
    pub fn apply(&mut self, record: &Record, events: &mut Vec<Event>) -> Result<(), FoldError> {
        if record.seq <= self.head {
            return Ok(());
        }
        // Treat a stopped or parked session as in use, so that its idle time counts from the record that
        // wakes it.
        let was_needed = self.is_needed() || self.phase().is_at_rest();
        let first_event = events.len();
        let had_paused_prompts = self.prompts.paused_count() > 0;
        let step = &mut Step { record, events };
        let mut gap_explained = false;
        match record.kind {
            Kind::Output => {
                // The missing records may hold the agent's acknowledgement of a prompt, which it never
                // repeats.
                if record.seq != self.head + 1 {
                    self.prompts.presume_begun(step);
                }
                if self.prompts.in_flight() && !(self.past.importing && self.runs_in_terminal()) {
                    self.past.spoke = record.at;
                    self.past.resume_at = None;
                }
                self.apply_output(step);
            }
            Kind::Diagnostic => self.life.add_diagnostic(&String::from_utf8_lossy(record.payload)),
            Kind::Decision => self.apply_decision(
                Decision::from_payload(record.payload).map_err(|_| FoldError::Newer)?,
                step,
            ),
            Kind::Fact => {
                let fact = json::parse_own(record.payload).map_err(|_| FoldError::Newer)?;
                gap_explained = matches!(fact, Fact::Jump { .. } | Fact::Void);
                self.apply_fact(fact, step);
            }
        }
        if record.seq != self.head + 1 && !gap_explained {
            let lost = record.seq - self.head - 1;
            self.prompts.damage = record.seq;
            step.notice(
                Severity::Warning,
                format!(
                    "{lost} bytes of this session's stored history are damaged and were skipped"
                ),
            );
        }
        self.end_orphaned_side_queries(step);
        let review_from = step.events.len();
        step.events[first_event..].iter().for_each(|event| self.observe(event, record));
        self.review_admission(step);
        step.events[review_from..].iter().for_each(|event| self.observe(event, record));
        if !had_paused_prompts && self.prompts.paused_count() > 0 {
            self.report_paused_queue(record.at);
        }
        self.track_work(step, first_event);
        self.announce_terminal(step);
        self.head = record.last();
        if record.kind != Kind::Output || !events[first_event..].iter().all(is_turn_output) {
            self.last_milestone = self.head;
        }
        if was_needed || self.is_needed() {
            self.clock.needed = record.at;
        }
        Ok(())
    }

    /// Updates the parts of the state that are derived from events, such as the ledger and the unread mark.
    fn observe(&mut self, event: &Event, record: &Record) {
        if matches!(event, Event::TurnStarted { .. }) {
            self.quota.turn_started();
            self.outage.retry_at = None;
            self.shows_merge = false;
            self.has_unreported_turns |= self.runs_in_terminal();
        }
        if !self.past.importing {
            self.ledger.observe(event, record.at);
        }
        self.side_queries.observe(event, record.at);
        match event {
            Event::TurnEnded { ending, .. } => {
                // Don't mark the turn unread if the user stopped the session, since they know how it ended.
                if StopCause::of(ending.message.as_deref()) != Some(StopCause::User) {
                    self.unread = !self.is_watched();
                }
                self.last_stop_reason = Some(ending.stop_reason);
                self.admission.grant = None;
                self.outage.is_retrying = false;
                self.clock.active = record.at;
            }
            Event::Queued { .. }
            | Event::TurnStarted { .. }
            | Event::Request(_)
            | Event::Answered { .. } => {
                self.clock.active = record.at;
                self.clock.heard = record.at;
            }
            _ => {}
        }
    }

    /// Makes sure that a person learns of prompts that will not run, unless they stopped the session themselves.
    fn report_paused_queue(&mut self, at: Millis) {
        self.ledger.add(at, LedgerEntry::QueuePaused);
        let cause = StopCause::of(self.phase().reason());
        self.unread |= cause.is_some_and(|it| it.is_outage() || it == StopCause::BudgetNotRaised);
    }

    pub(super) fn stop(&mut self, reason: String, then: AfterStop, step: &mut Step) {
        if then != AfterStop::Relaunch {
            self.end_suspended_turn(Ending::interrupted(&reason), step);
        }
        self.abandon_work(&reason, step);
        if then == AfterStop::Rest {
            // An idle agent is stopped only to save memory, so its prompts for later still run.
            if StopCause::of(Some(&reason)) != Some(StopCause::Reaped) {
                self.prompts.pause_unless_empty();
            }
            self.watched = false;
        }
        self.life.stop(reason, then, step);
    }

    fn agent_ended(&mut self, end: AgentEnd, step: &mut Step) {
        self.note_possible_gap();
        self.count_unreported_cost(step);
        if self.runs_in_terminal() {
            self.interface_ended(&end, step);
        }
        self.abandon_work(&self.life.explain(&end), step);
        self.setup.confirm_all(step);
        self.life.ended(&end, step);
    }

    fn count_unreported_cost(&mut self, step: &mut Step) {
        self.run_engine(|engine, signals| engine.exited(signals), step);
    }

    /// Ends everything that needs a live agent, so that no client waits for it. A suspended turn and a request about
    /// the budget stay open, because they need no agent.
    fn abandon_work(&mut self, why: &str, step: &mut Step) {
        // A tool that was still waiting for permission has certainly not run.
        let refused: Vec<_> =
            self.requests.open.iter().map(|it| it.request.tool_call.tool_call_id.clone()).collect();
        self.requests.withdraw(|open| !open.is_for_budget(), why, step);
        self.close_tools(|id| refused.contains(id), ToolStatus::Failed, step);
        self.close_open_tools(step);
        self.budget.awaits_tools = false;
        let cancelled = self.prompts.cancelled_at.map(|_| Ending::plain(StopReason::Cancelled));
        if self.budget.is_suspended {
            self.prompts.presume_begun(step);
        } else {
            self.prompts.interrupt(cancelled.unwrap_or_else(|| Ending::interrupted(why)), step);
        }
        self.background = Background::default();
    }

    /// Emits `update` as an event, and keeps track of which tool calls are open.
    pub(super) fn show(&mut self, update: Update, step: &mut Step) {
        if let Some((id, open)) = update.tool_boundary() {
            self.open_tools.retain(|known| known != id);
            self.tools_ended += u64::from(!open);
            if open {
                remember_tool(&mut self.open_tools, id.into());
            }
        }
        step.update(update);
    }

    /// Closes the tool calls whose results will never come. Each may or may not have had its effect.
    pub(super) fn close_open_tools(&mut self, step: &mut Step) {
        self.close_tools(|_| true, ToolStatus::Unknown, step);
    }

    fn close_tools(
        &mut self,
        chosen: impl Fn(&String) -> bool,
        status: ToolStatus,
        step: &mut Step,
    ) {
        for tool_call_id in self.open_tools.extract_if(.., |id| chosen(id)) {
            let closed = ToolCall { tool_call_id, status: Some(status), ..ToolCall::default() };
            step.update(Update::ToolCallUpdate(closed.into()));
        }
    }
}

/// Whether the event is one of the many that stream during a turn, and that no snapshot shows.
fn is_turn_output(event: &Event) -> bool {
    let Event::Update { update } = event else { return false };
    matches!(
        update,
        Update::AgentMessageChunk(_)
            | Update::AgentThoughtChunk(_)
            | Update::ToolCall(_)
            | Update::ToolCallUpdate(_)
    )
}
