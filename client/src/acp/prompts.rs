//! The editor's prompts that have no reply yet, and how the session's events settle them.

use canopy_wire::acp::Update;
use canopy_wire::event::{AgentState, Event};
use serde_json::{Value, json};

use super::rpc::{self, Fault, Outcome};

#[derive(Default)]
pub struct Prompts(Vec<Prompt>);

struct Prompt {
    /// Of the editor's request.
    id: Value,
    reply_id: String,
    stage: Stage,
    /// Another client changed it, so the editor shows a text that the agent will not get.
    edited: bool,
}

#[derive(PartialEq)]
enum Stage {
    /// No event has named it yet.
    Sent,
    Queued,
    /// It would wait for good, and is being withdrawn. Left in the queue, it would run after the
    /// editor has shown it as failed, perhaps beside the user's second try.
    Stranded(Fault),
    Running,
    Settled(Outcome),
}

pub fn cancelled() -> Outcome {
    Ok(json!({"stopReason": "cancelled"}))
}

impl Prompts {
    pub fn add(&mut self, id: Value, reply_id: String) {
        self.0.push(Prompt { id, reply_id, stage: Stage::Sent, edited: false });
    }

    /// The editor sent it, and so shows it already.
    pub fn is_as_typed(&self, reply_id: &str) -> bool {
        self.0.iter().any(|prompt| prompt.reply_id == reply_id && !prompt.edited)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn reply_id_of(&self, id: &Value) -> Option<String> {
        self.0.iter().find(|prompt| prompt.id == *id).map(|prompt| prompt.reply_id.clone())
    }

    pub fn reply_ids(&self) -> Vec<String> {
        self.0.iter().map(|prompt| prompt.reply_id.clone()).collect()
    }

    /// For a replay, which takes each through its stages again.
    pub fn rewind(&mut self) {
        self.advance(|_, _| Some(Stage::Sent));
    }

    /// Settles the prompt with `reply_id`, or else all.
    pub fn settle(&mut self, reply_id: Option<&str>, outcome: &Outcome) {
        self.advance(|it, _| {
            reply_id.is_none_or(|id| id == it).then(|| Stage::Settled(outcome.clone()))
        });
    }

    /// The next reply that is due.
    pub fn take_reply(&mut self) -> Option<Value> {
        let is_settled = |prompt: &mut Prompt| matches!(prompt.stage, Stage::Settled(_));
        match self.0.extract_if(.., is_settled).next()? {
            Prompt { id, stage: Stage::Settled(outcome), .. } => Some(rpc::response(id, outcome)),
            _ => None,
        }
    }

    /// Returns the prompts that `event` strands.
    pub fn observe(&mut self, event: &Event) -> Vec<String> {
        match event {
            Event::Queued { reply_id, .. } => {
                self.advance(|it, _| (it == reply_id).then_some(Stage::Queued))
            }
            Event::Edited { reply_id, .. } => {
                self.0.iter_mut().for_each(|it| it.edited |= it.reply_id == *reply_id)
            }
            Event::Withdrawn { reply_id } => self.advance(|it, stage| match stage {
                _ if it != reply_id => None,
                Stage::Stranded(fault) => Some(Stage::Settled(Err(fault.clone()))),
                _ => Some(Stage::Settled(cancelled())),
            }),
            Event::TurnEnded { ending, .. } => {
                let fault = Fault::of_turn(ending);
                let outcome =
                    fault.clone().map_or(Ok(json!({"stopReason": ending.stop_reason})), Err);
                self.advance(|_, stage| {
                    (*stage == Stage::Running).then(|| Stage::Settled(outcome.clone()))
                });
                if let Some(Fault { code, message, .. }) = fault {
                    return self.strand(code, &format!("the turn before it failed: {message}"));
                }
            }
            Event::Agent { state: AgentState::Parked | AgentState::Stopped, reason } => {
                let reason = reason.as_deref().unwrap_or("the agent has stopped");
                return self.strand(rpc::INTERNAL_ERROR, reason);
            }
            _ => self.advance(|it, _| (begun_by(event) == Some(it)).then_some(Stage::Running)),
        }
        Vec::new()
    }

    fn strand(&mut self, code: i32, why: &str) -> Vec<String> {
        let queued = self.0.iter_mut().filter(|prompt| prompt.stage == Stage::Queued);
        let strand = |prompt: &mut Prompt| {
            prompt.stage =
                Stage::Stranded(Fault::new(code, format!("this prompt did not run: {why}")));
            prompt.reply_id.clone()
        };
        queued.map(strand).collect()
    }

    fn advance(&mut self, next: impl Fn(&str, &Stage) -> Option<Stage>) {
        for prompt in self.0.iter_mut().filter(|it| !matches!(it.stage, Stage::Settled(_))) {
            if let Some(stage) = next(&prompt.reply_id, &prompt.stage) {
                prompt.stage = stage;
            }
        }
    }
}

/// The prompt that `event` shows the agent taking up, in a turn of its own or in the running one.
pub fn begun_by(event: &Event) -> Option<&str> {
    match event {
        Event::TurnStarted { reply_id, .. } => reply_id.as_deref(),
        Event::Update { update: Update::UserMessageChunk(chunk) } => chunk.message_id.as_deref(),
        _ => None,
    }
}
