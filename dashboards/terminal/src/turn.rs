//! Following a prompt to its end, and stepping in on the way.

use canopy_client::{Control, Error};
use canopy_wire::ErrorCode;
use canopy_wire::acp::Update;
use canopy_wire::choices::Answer;
use canopy_wire::event::{AgentState, Ending, ErrorKind, Event, StopReason};
use canopy_wire::verbs::{AnswerRequest, Cancel, SessionRef, WithdrawMessage};
use uuid::Uuid;

/// What became of a prompt.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Ended(Ending),
    Withdrawn,
    /// It still waits, and will not run until someone acts.
    Stranded(Obstacle),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Obstacle {
    Parked,
    Stopped,
    QueuePaused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// Events from before the prompt say nothing about it.
    Unseen,
    Waiting,
    Running,
}

#[derive(Debug)]
pub struct Watch {
    reply_id: String,
    stage: Stage,
}

impl Watch {
    pub fn new(reply_id: String) -> Self {
        Self { reply_id, stage: Stage::Unseen }
    }

    pub fn reply_id(&self) -> &str {
        &self.reply_id
    }

    /// Whether the running turn is the prompt's own, or one that it joined.
    pub fn is_running(&self) -> bool {
        self.stage == Stage::Running
    }

    pub fn see(&mut self, event: &Event) -> Option<Outcome> {
        let ours = |id: Option<&String>| id == Some(&self.reply_id);
        self.stage = match (self.stage, event) {
            (_, Event::Queued { reply_id, .. }) if ours(Some(reply_id)) => Stage::Waiting,
            (_, Event::TurnStarted { reply_id, .. }) if ours(reply_id.as_ref()) => Stage::Running,
            (_, Event::Update { update: Update::UserMessageChunk(joined) })
                if ours(joined.message_id.as_ref()) =>
            {
                Stage::Running
            }
            (_, Event::Withdrawn { reply_id }) if ours(Some(reply_id)) => {
                return Some(Outcome::Withdrawn);
            }
            (Stage::Running, Event::TurnEnded { ending, .. }) => {
                return Some(Outcome::Ended(ending.clone()));
            }
            (Stage::Waiting, event) => return obstacle(event).map(Outcome::Stranded),
            (stage @ (Stage::Unseen | Stage::Running), _) => stage,
        };
        None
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

/// Takes a prompt back or, once the agent has it, cancels its turn. Another client's turn goes on.
pub async fn call_off(control: &mut Control, key: Uuid, reply_id: String) -> Result<(), Error> {
    match control.call(&WithdrawMessage { session: key.into(), reply_id: reply_id.clone() }).await {
        Err(error) if error.code() == Some(ErrorCode::AlreadyStarted) => {
            control.call(&Cancel { session: key.into(), reply_id: Some(reply_id) }).await.map(drop)
        }
        withdrawn => withdrawn.map(drop),
    }
}

/// Succeeds only if this is the answer that won.
pub async fn answer(
    control: &mut Control,
    session: SessionRef,
    request_id: String,
    answer: Answer,
) -> Result<(), Error> {
    let (Answer { option_id, answers, message }, answer_id) =
        (answer, Some(Uuid::new_v4().to_string()));
    control
        .call(&AnswerRequest { session, request_id, option_id, answers, message, answer_id })
        .await
        .map(drop)
}

/// Why a turn did not end well and, where its cause has one, the remedy.
pub fn trouble(ending: &Ending) -> Option<String> {
    let what = match ending.stop_reason {
        StopReason::EndTurn => return None,
        StopReason::Cancelled => return Some("the turn was cancelled".into()),
        StopReason::MaxTokens => "the reply reached the model's length limit",
        StopReason::MaxTurnRequests => "the turn reached its limit of steps",
        StopReason::Refusal => "the model declined to go on",
        StopReason::Interrupted => "the turn was interrupted",
        StopReason::Error => "the turn failed",
    };
    let cause = ending
        .message
        .as_ref()
        .map_or(String::new(), |it| format!(": {}", it.trim_end_matches(['.', '\n'])));
    let remedy = match ending.error_kind {
        // Only the engine knows how its agent signs in, and its message says so.
        Some(ErrorKind::Auth) => "",
        Some(ErrorKind::RateLimit) => "; try again when the limit has reset",
        Some(ErrorKind::Billing) => "; check the account's plan or credit",
        Some(ErrorKind::Overloaded | ErrorKind::Server) => "; try again in a moment",
        Some(ErrorKind::Network) => "; check the connection and try again",
        Some(ErrorKind::Budget | ErrorKind::Execution | ErrorKind::Other) | None => "",
    };
    Some(format!("{what}{cause}{remedy}"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::samples::{chunk, event};

    #[track_caller]
    fn check(events: &[&Value], expected: Outcome) {
        let mut watch = Watch::new("ours".into());
        let mut outcomes: Vec<_> =
            events.iter().map(|it| watch.see(&event((*it).clone()))).collect();
        assert_eq!(outcomes.pop(), Some(Some(expected)));
        assert!(outcomes.iter().all(Option::is_none), "{outcomes:?}");
    }

    #[test]
    fn only_what_befalls_our_prompt_ends_the_watch() {
        let queued = json!({"event": "queued", "replyId": "ours", "content": []});
        let started = json!({"event": "turn_started", "replyId": "ours"});
        let joined = chunk("user_message_chunk", "ours", "and this");
        let ended = json!({"event": "turn_ended", "replyId": "theirs", "stopReason": "end_turn"});
        let failed = json!({"event": "turn_ended", "replyId": "theirs", "stopReason": "error"});
        let parked = json!({"event": "agent", "state": "parked"});
        let well = Outcome::Ended(Ending::plain(StopReason::EndTurn));

        check(&[&parked, &failed, &queued, &ended, &started, &ended], well.clone());
        check(&[&queued, &joined, &ended], well);
        check(&[&queued, &failed], Outcome::Stranded(Obstacle::QueuePaused));
        check(&[&queued, &parked], Outcome::Stranded(Obstacle::Parked));
        check(&[&queued, &json!({"event": "withdrawn", "replyId": "ours"})], Outcome::Withdrawn);
    }
}
