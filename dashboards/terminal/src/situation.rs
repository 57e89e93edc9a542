//! Where a session stands now: its last snapshot, kept current by the events since.

use std::collections::HashSet;
use std::sync::Arc;

use canopy_client::{Error, News};
use canopy_wire::acp::{Cost, Update, text_of};
use canopy_wire::event::{AgentState, Event, Request, StopReason};
use canopy_wire::{ErrorCode, QueuedPrompt, Snapshot, StatusLine};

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

    fn apply(&mut self, event: &Event) {
        let session = &mut self.session;
        match event {
            Event::Queued { reply_id, content } => {
                let place =
                    if std::mem::take(&mut session.queue_paused) { 0 } else { session.queue.len() };
                session.queue.insert(
                    place,
                    QueuedPrompt {
                        reply_id: reply_id.clone(),
                        text: text_of(content),
                        text_truncated: false,
                    },
                );
            }
            Event::Edited { reply_id, content } => {
                if let Some(prompt) = session.queue.iter_mut().find(|it| it.reply_id == *reply_id) {
                    (prompt.text, prompt.text_truncated) = (text_of(content), false);
                }
            }
            Event::Withdrawn { reply_id } => self.dequeue(Some(reply_id)),
            Event::TurnStarted { reply_id, .. } => {
                session.turn_running = true;
                session.queue_paused &= reply_id.is_none();
                self.dequeue(reply_id.as_ref());
            }
            Event::TurnEnded { ending, .. } => {
                session.turn_running = false;
                session.queue_paused |=
                    matches!(ending.stop_reason, StopReason::Interrupted | StopReason::Error);
            }
            Event::Request(request) => session.requests.push(request.clone()),
            Event::Answered { request_id, .. } => {
                session.requests.retain(|open| open.request_id != *request_id)
            }
            Event::Agent { state: AgentState::Stopped, .. } => session.queue_paused = true,
            Event::Update { update } => self.update(update),
            Event::Agent { .. }
            | Event::Notice { .. }
            | Event::Recap { .. }
            | Event::Terminal { .. }
            | Event::Retracted { .. }
            | Event::Unknown => {}
        }
    }

    fn update(&mut self, update: &Update) {
        let session = &mut self.session;
        match update {
            Update::UserMessageChunk(chunk) => self.dequeue(chunk.message_id.as_ref()),
            Update::AvailableCommandsUpdate { available_commands } => {
                session.commands.clone_from(available_commands)
            }
            Update::CurrentModeUpdate { current_mode_id } => {
                session.mode = Some(current_mode_id.clone())
            }
            Update::SessionInfoUpdate { title } => session.title.clone_from(title),
            Update::ConfigOptionUpdate { config_options } => {
                for option in config_options {
                    let value = option["currentValue"].as_str().map(Into::into);
                    match option["id"].as_str() {
                        Some("model") => session.model = value,
                        Some("effort") => session.effort = value,
                        _ => {}
                    }
                }
            }
            Update::UsageUpdate { used, size, cost } => {
                self.context = used.saturating_mul(100).checked_div(*size);
                self.cost = cost.clone().or(self.cost.take());
            }
            _ => {}
        }
    }

    fn dequeue(&mut self, reply_id: Option<&String>) {
        self.session.queue.retain(|prompt| Some(&prompt.reply_id) != reply_id);
    }
}
