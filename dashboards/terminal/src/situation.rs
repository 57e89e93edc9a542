//! A session's current state, as the daemon last sent it.

use std::collections::HashSet;
use std::sync::Arc;

use canopy_client::{Error, News};
use canopy_wire::acp::{Cost, Update};
use canopy_wire::event::{Event, Request};
use canopy_wire::{ErrorCode, Snapshot, StatusLine};

#[derive(Debug, Default)]
pub struct Situation {
    pub session: Snapshot,
    /// History has been read and the daemon is there, so `session` is the present.
    pub live: bool,
    /// The share of the context window in use, in percent.
    pub context: Option<u64>,
    pub cost: Option<Cost>,
    /// From a follower that asked for it.
    pub status: Option<StatusLine>,
    /// Requests answered here, which stay open until the daemon says otherwise.
    answered: HashSet<String>,
}

impl Situation {
    pub fn learn(&mut self, news: &News) {
        match news {
            News::Events { events, .. } => events.iter().for_each(|event| self.apply(event)),
            News::CaughtUp { state, .. } => (self.session, self.live) = ((**state).clone(), true),
            News::State(state) => self.session = (**state).clone(),
            News::Status(status) => self.status = Some(status.clone()),
            News::Disconnected { .. } => self.live = false,
            News::Attached { .. } => {}
        }
        let open = &self.session.requests;
        self.answered.retain(|id| open.iter().any(|request| request.request_id == *id));
    }

    /// A turn runs, or a prompt is about to.
    pub fn is_working(&self) -> bool {
        self.session.turn_running || (!self.session.queue.is_empty() && !self.session.queue_paused)
    }

    pub fn is_open(&self, request_id: &str) -> bool {
        self.session.requests.iter().any(|request| request.request_id == request_id)
    }

    /// The request to put to the person now.
    pub fn next_request(&self) -> Option<&Arc<Request>> {
        let waits = |request: &&Arc<Request>| !self.answered.contains(&request.request_id);
        self.session.requests.iter().find(waits).filter(|_| self.live)
    }

    pub fn on_answer_sent(&mut self, request_id: &str) {
        self.answered.insert(request_id.into());
    }

    /// The request is put again, unless the answer only came too late.
    pub fn on_answer_failed(&mut self, request_id: &str, error: &Error) {
        if !matches!(error.code(), Some(ErrorCode::AlreadyAnswered | ErrorCode::RequestWithdrawn)) {
            self.answered.remove(request_id);
        }
    }

    /// Takes the context and cost from `event`, since the snapshot has neither.
    ///
    /// Open requests and `turn_running` follow their events too. A peer, or a daemon that awaits its
    /// upgrade, may be an older build that pushes no state, and its requests must still be answerable.
    fn apply(&mut self, event: &Event) {
        let session = &mut self.session;
        match event {
            Event::TurnStarted { .. } => session.turn_running = true,
            Event::TurnEnded { .. } => session.turn_running = false,
            Event::Request(request) => session.requests.push(request.clone()),
            Event::Answered { request_id, .. } => {
                session.requests.retain(|open| open.request_id != *request_id)
            }
            Event::Update { update: Update::UsageUpdate { used, size, cost } } => {
                self.context = used.saturating_mul(100).checked_div(*size);
                self.cost = cost.clone().or(self.cost.take());
            }
            _ => {}
        }
    }
}
