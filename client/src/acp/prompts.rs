//! The editor's prompts that have no reply yet, and how the session's events settle them.

use canopy_wire::event::Event;
use canopy_wire::jsonrpc;
use canopy_wire::prompt::{PromptOutcome, PromptTracker};
use serde_json::{Value, json};

use super::rpc::{RpcError, RpcResult};

#[derive(Default)]
pub struct Prompts(Vec<Prompt>);

struct Prompt {
    /// The JSON-RPC id of the editor's request.
    id: Value,
    tracker: PromptTracker,
    /// Another client changed the prompt, so the editor shows a text that the agent will not get.
    edited: bool,
    /// Why the prompt would wait forever, and is therefore being withdrawn. Left in the queue, it
    /// would run after the editor has shown it as failed, perhaps beside the user's second try.
    stranded: Option<RpcError>,
    /// The reply to send to the editor, once the prompt is settled.
    reply: Option<RpcResult>,
}

pub fn cancelled() -> RpcResult {
    Ok(json!({"stopReason": "cancelled"}))
}

impl Prompts {
    pub fn add(&mut self, id: Value, reply_id: String) {
        let tracker = PromptTracker::new(reply_id);
        self.0.push(Prompt { id, tracker, edited: false, stranded: None, reply: None });
    }

    /// Whether this editor sent the prompt and nobody has changed it, so the editor already shows it.
    pub fn is_as_typed(&self, reply_id: &str) -> bool {
        self.0.iter().any(|prompt| prompt.reply_id() == reply_id && !prompt.edited)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn reply_id_of(&self, id: &Value) -> Option<String> {
        self.0.iter().find(|prompt| prompt.id == *id).map(|prompt| prompt.reply_id().into())
    }

    pub fn reply_ids(&self) -> Vec<String> {
        self.0.iter().map(|prompt| prompt.reply_id().into()).collect()
    }

    /// Forgets how far each prompt has come, before the session's events are replayed.
    pub fn rewind(&mut self) {
        for prompt in self.unsettled() {
            prompt.tracker = PromptTracker::new(prompt.reply_id().into());
            prompt.stranded = None;
        }
    }

    /// Settles the prompt with `reply_id`, or every prompt if that is `None`.
    pub fn settle(&mut self, reply_id: Option<&str>, outcome: &RpcResult) {
        for prompt in self.unsettled().filter(|it| reply_id.is_none_or(|id| id == it.reply_id())) {
            prompt.reply = Some(outcome.clone());
        }
    }

    /// Removes the first settled prompt, and returns its JSON-RPC response.
    pub fn take_reply(&mut self) -> Option<Value> {
        let prompt = self.0.extract_if(.., |prompt| prompt.reply.is_some()).next()?;
        Some(jsonrpc::response(prompt.id, prompt.reply?))
    }

    /// Updates each prompt from `event`. Returns the ids of those that the event leaves stranded, which means that they
    /// would wait in the queue forever.
    pub fn observe(&mut self, event: &Event) -> Vec<String> {
        let mut stranded = Vec::new();
        for prompt in self.unsettled() {
            if let Event::Edited { reply_id, .. } = event {
                prompt.edited |= reply_id == prompt.reply_id();
            }
            match prompt.tracker.observe(event) {
                Some(PromptOutcome::Ended(ending)) => {
                    let result = json!({"stopReason": ending.stop_reason});
                    prompt.reply = Some(RpcError::of_turn(&ending).map_or(Ok(result), Err));
                }
                Some(PromptOutcome::Withdrawn) => {
                    prompt.reply = Some(prompt.stranded.take().map_or_else(cancelled, Err));
                }
                Some(PromptOutcome::Stranded(_)) if prompt.stranded.is_none() => {
                    prompt.stranded = Some(why_stranded(event));
                    stranded.push(prompt.reply_id().into());
                }
                None if prompt.tracker.is_running() => prompt.stranded = None,
                Some(PromptOutcome::Stranded(_)) | None => {}
            }
        }
        stranded
    }

    fn unsettled(&mut self) -> impl Iterator<Item = &mut Prompt> {
        self.0.iter_mut().filter(|prompt| prompt.reply.is_none())
    }
}

impl Prompt {
    fn reply_id(&self) -> &str {
        self.tracker.reply_id()
    }
}

/// The error for a prompt that `event` has stranded.
fn why_stranded(event: &Event) -> RpcError {
    let (code, why) = match event {
        Event::TurnEnded { ending, .. } if let Some(rpc_error) = RpcError::of_turn(ending) => {
            (rpc_error.code, format!("the turn before it failed: {}", rpc_error.message))
        }
        Event::Agent { reason: Some(reason), .. } => (jsonrpc::INTERNAL_ERROR, reason.clone()),
        _ => (jsonrpc::INTERNAL_ERROR, "the agent has stopped".into()),
    };
    RpcError::new(code, format!("this prompt did not run: {why}"))
}
