//! What a session is doing, and since when.

use canopy_wire::Millis;
use canopy_wire::event::{Activity, RequestKind};
use canopy_wire::verbs::TurnState;

use super::{Phase, Session};

impl Session {
    pub fn is_asking(&self) -> bool {
        !self.requests.open.is_empty()
    }

    /// Whether a turn is running and no prompt is about to join it. In this state a short line from the agent yields
    /// only short events, since none of them repeats a prompt.
    pub fn is_streaming(&self) -> bool {
        self.prompts.turn.is_some() && self.prompts.sent_to_agent.is_empty()
    }

    /// Whether a turn is under way, background subagents are working, or a request is open.
    pub fn is_in_turn(&self) -> bool {
        self.prompts.in_flight() || self.background.thinking || self.is_asking()
    }

    /// Whether a turn is running, or a prompt is about to run.
    pub fn is_working(&self) -> bool {
        self.prompts.in_flight()
            || self.background.thinking
            || self.lent_to().is_some()
            || (self.prompts.runnable() && !self.phase().is_at_rest())
    }

    /// Whether ending the agent at this moment would lose work.
    pub fn is_busy(&self) -> bool {
        self.is_working() || self.is_asking() || self.has_tasks()
    }

    /// Whether removing the session would destroy work under way, or a prompt that has not run.
    pub fn has_unfinished_work(&self) -> bool {
        self.is_busy()
            || !self.prompts.queue.is_empty()
            || self.continues_at_reset()
            || self.is_merging()
    }

    pub fn is_unread(&self) -> bool {
        self.unread
    }

    /// Whether a client or a terminal is attached.
    pub(super) fn is_watched(&self) -> bool {
        self.watched || self.terminal_used().is_some()
    }

    /// Whether the session is in use, which keeps its agent from counting as idle.
    pub(super) fn is_needed(&self) -> bool {
        self.is_watched()
            || self.is_busy()
            || self.continues_at_reset()
            || self.next_prompt_at().is_some()
            || self.side_queries.recap.is_awaited
    }

    /// Since when the agent has run with nothing to do and nobody attached.
    pub fn idle_since(&self) -> Option<Millis> {
        (self.phase().listens() && !self.is_needed()).then_some(self.clock.needed)
    }

    /// Since when the agent has been silent although it has work. `None` while a tool call or request is
    /// open.
    pub fn silent_since(&self) -> Option<Millis> {
        let expected = self.prompts.in_flight()
            || (self.prompts.runnable() && *self.phase() == Phase::Starting);
        let has_cause =
            !self.open_tools.is_empty() || self.is_asking() || self.wait_cause().is_some();
        (expected && !has_cause).then_some(self.clock.heard)
    }

    /// When the oldest open request was made.
    pub fn asking_since(&self) -> Option<Millis> {
        self.requests.open.first().map(|open| open.since)
    }

    /// When the running agent was started.
    pub fn running_since(&self) -> Option<Millis> {
        self.life.run.as_ref().map(|run| run.since)
    }

    /// A value that changes whenever a turn or a tool has begun or ended, and so files may have changed.
    pub fn file_change_marker(&self) -> (Millis, usize, u64) {
        (self.clock.active, self.turns_ended(), self.tools_ended)
    }

    pub fn activity(&self) -> Activity {
        match self.phase() {
            Phase::Stopped { .. } => Activity::Closed,
            Phase::Crashed { .. } | Phase::Backoff { .. } | Phase::Parked { .. } => Activity::Error,
            _ if self.is_asking() => Activity::Asking,
            _ if self.queue_hold().is_some() || self.wait_cause().is_some() => Activity::Idle,
            _ if self.prompts.in_flight() || self.prompts.runnable() => Activity::Working,
            // Nothing reports what a Claude does that was lent the conversation, so it may be at work.
            _ if self.lent_to().is_some() => Activity::Working,
            _ if self.is_busy() => Activity::Background,
            _ if self.unread => Activity::Unread,
            _ => Activity::Idle,
        }
    }

    pub fn turn_state(&self) -> TurnState {
        match self.requests().next().map(|request| request.kind) {
            Some(RequestKind::Question) => TurnState::Asking,
            Some(RequestKind::Permission | RequestKind::Plan | RequestKind::Budget) => {
                TurnState::Permission
            }
            None if self.is_working() || self.is_riding_out_outage() => TurnState::Working,
            None => TurnState::Idle,
        }
    }
}
