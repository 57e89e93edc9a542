//! What became of a prompt, read from a session's events or from the result of `wait_turn`.

use crate::acp::Update;
use crate::event::{AgentState, Ending, Event, StopReason};
use crate::verbs::{Reply, TurnState};

#[derive(Clone, Debug, PartialEq)]
pub enum PromptOutcome {
    Ended(Ending),
    Withdrawn,
    /// The prompt is still queued, and will not run until someone acts.
    Stranded(Obstacle),
}

/// Why a queued prompt will not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Parked,
    Stopped,
    QueuePaused,
}

impl PromptOutcome {
    /// Returns `None` while the prompt is running, or will run by itself.
    pub fn of_reply(Reply { status, ending, .. }: &Reply) -> Option<Self> {
        match ending {
            Some(ending) => Some(Self::Ended(ending.clone())),
            None if status.withdrawn => Some(Self::Withdrawn),
            None if status.parked => Some(Self::Stranded(Obstacle::Parked)),
            None if status.queue_paused => Some(Self::Stranded(Obstacle::QueuePaused)),
            None if status.state == TurnState::Idle => Some(Self::Stranded(Obstacle::Stopped)),
            None => None,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    /// No event has named the prompt yet, so the events so far say nothing about it.
    Unseen,
    Queued,
    Running,
}

/// Follows one prompt through a session's events.
#[derive(Debug)]
pub struct PromptTracker {
    reply_id: String,
    progress: Progress,
}

impl PromptTracker {
    pub fn new(reply_id: String) -> Self {
        Self { reply_id, progress: Progress::Unseen }
    }

    pub fn reply_id(&self) -> &str {
        &self.reply_id
    }

    /// Whether the running turn is the prompt's own, or one that the prompt joined.
    pub fn is_running(&self) -> bool {
        self.progress == Progress::Running
    }

    /// Returns the outcome if `event` decides it. A stranded prompt may still run or be withdrawn later.
    pub fn observe(&mut self, event: &Event) -> Option<PromptOutcome> {
        self.progress = match (self.progress, event) {
            (_, Event::Queued { reply_id, .. }) if *reply_id == self.reply_id => Progress::Queued,
            _ if started_by(event) == Some(self.reply_id()) => Progress::Running,
            (_, Event::Withdrawn { reply_id }) if *reply_id == self.reply_id => {
                return Some(PromptOutcome::Withdrawn);
            }
            (Progress::Running, Event::TurnEnded { ending, .. }) => {
                return Some(PromptOutcome::Ended(ending.clone()));
            }
            (Progress::Queued, event) => return obstacle(event).map(PromptOutcome::Stranded),
            (progress @ (Progress::Unseen | Progress::Running), _) => progress,
        };
        None
    }
}

/// The id of the prompt that `event` starts, in a turn of its own or as part of the running turn.
pub fn started_by(event: &Event) -> Option<&str> {
    match event {
        Event::TurnStarted { reply_id, .. } => reply_id.as_deref(),
        Event::Update { update: Update::UserMessageChunk(chunk) } => chunk.message_id.as_deref(),
        _ => None,
    }
}

fn obstacle(event: &Event) -> Option<Obstacle> {
    match event {
        Event::Agent { state: AgentState::Parked, .. } => Some(Obstacle::Parked),
        Event::Agent { state: AgentState::Stopped, .. } => Some(Obstacle::Stopped),
        Event::TurnEnded {
            ending: Ending { stop_reason: StopReason::Interrupted | StopReason::Error, .. },
            ..
        } => Some(Obstacle::QueuePaused),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, from_value, json};

    use super::*;

    #[track_caller]
    fn check(events: &[&Value], expected: PromptOutcome) {
        let mut tracker = PromptTracker::new("ours".into());
        let mut outcomes: Vec<_> =
            events.iter().map(|it| tracker.observe(&from_value((*it).clone()).unwrap())).collect();
        assert_eq!(outcomes.pop(), Some(Some(expected)));
        assert!(outcomes.iter().all(Option::is_none), "{outcomes:?}");
    }

    #[test]
    fn only_events_about_the_tracked_prompt_decide_its_outcome() {
        let queued = json!({"event": "queued", "replyId": "ours", "content": []});
        let started = json!({"event": "turn_started", "replyId": "ours"});
        let joined = json!({"event": "update", "update": {
            "sessionUpdate": "user_message_chunk",
            "messageId": "ours",
            "content": {"type": "text", "text": "and this"},
        }});
        let ended = json!({"event": "turn_ended", "replyId": "theirs", "stopReason": "end_turn"});
        let failed = json!({"event": "turn_ended", "replyId": "theirs", "stopReason": "error"});
        let parked = json!({"event": "agent", "state": "parked"});
        let withdrawn = json!({"event": "withdrawn", "replyId": "ours"});
        let success = PromptOutcome::Ended(Ending::plain(StopReason::EndTurn));

        check(&[&parked, &failed, &queued, &ended, &started, &ended], success.clone());
        check(&[&queued, &joined, &ended], success);
        check(&[&queued, &failed], PromptOutcome::Stranded(Obstacle::QueuePaused));
        check(&[&queued, &parked], PromptOutcome::Stranded(Obstacle::Parked));
        check(&[&queued, &withdrawn], PromptOutcome::Withdrawn);
    }
}
