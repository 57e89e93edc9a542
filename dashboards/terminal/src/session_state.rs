//! A session's current state, as the daemon last sent it.

use std::collections::HashSet;
use std::sync::Arc;

use canopy_client::{Error, SessionUpdate};
use canopy_wire::acp::{Cost, Update};
use canopy_wire::event::{Event, Request};
use canopy_wire::{ErrorCode, Snapshot, StatusLine};

#[derive(Debug, Default)]
pub struct SessionState {
    pub snapshot: Snapshot,
    /// Whether `snapshot` is current, because the history has been read and the daemon is
    /// connected.
    pub live: bool,
    /// The share of the context window in use, in percent.
    pub context: Option<u64>,
    pub cost: Option<Cost>,
    /// The status line, if the follower asked for it.
    pub status: Option<StatusLine>,
    /// The requests answered in this client. They stay in the snapshot until the daemon confirms
    /// the answer.
    answered: HashSet<String>,
}

impl SessionState {
    pub fn apply(&mut self, update: &SessionUpdate) {
        match update {
            SessionUpdate::Events { events, .. } => {
                events.iter().for_each(|event| self.apply_event(event))
            }
            SessionUpdate::CaughtUp { state, .. } => {
                self.snapshot = (**state).clone();
                self.live = true;
            }
            SessionUpdate::State(state) => self.snapshot = (**state).clone(),
            SessionUpdate::Status(status) => self.status = Some(status.clone()),
            SessionUpdate::Disconnected { .. } => self.live = false,
            SessionUpdate::Attached { .. } => {}
        }
        let open = &self.snapshot.requests;
        self.answered.retain(|id| open.iter().any(|request| request.request_id == *id));
    }

    /// Whether a turn is running, or a queued prompt is about to.
    pub fn is_working(&self) -> bool {
        self.snapshot.turn_running
            || (self.snapshot.queue.iter().any(|prompt| prompt.at.is_none())
                && !self.snapshot.queue_paused
                && self.snapshot.queue_held.is_none())
    }

    pub fn is_open(&self, request_id: &str) -> bool {
        self.snapshot.requests.iter().any(|request| request.request_id == request_id)
    }

    /// The request to show to the person now.
    pub fn next_request(&self) -> Option<&Arc<Request>> {
        let waits = |request: &&Arc<Request>| !self.answered.contains(&request.request_id);
        self.snapshot.requests.iter().find(waits).filter(|_| self.live)
    }

    pub fn on_answer_sent(&mut self, request_id: &str) {
        self.answered.insert(request_id.into());
    }

    /// Shows the request again, unless the answer failed only because it came too late.
    pub fn on_answer_failed(&mut self, request_id: &str, error: &Error) {
        if !matches!(error.code(), Some(ErrorCode::AlreadyAnswered | ErrorCode::RequestWithdrawn)) {
            self.answered.remove(request_id);
        }
    }

    /// Takes the context and cost from `event`, since the snapshot has neither.
    ///
    /// Open requests and `turn_running` follow their events too. A peer, or a daemon that awaits its
    /// upgrade, may be an older build that pushes no state, and its requests must still be answerable.
    fn apply_event(&mut self, event: &Event) {
        let snapshot = &mut self.snapshot;
        match event {
            Event::TurnStarted { .. } => snapshot.turn_running = true,
            Event::TurnEnded { .. } => snapshot.turn_running = false,
            Event::Request(request) => snapshot.requests.push(request.clone()),
            Event::Answered { request_id, .. } => {
                snapshot.requests.retain(|open| open.request_id != *request_id)
            }
            Event::Update { update: Update::UsageUpdate { used, size, cost } } => {
                self.context = used.saturating_mul(100).checked_div(*size);
                self.cost = cost.clone().or(self.cost.take());
            }
            _ => {}
        }
    }
}
