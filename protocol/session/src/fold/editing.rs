//! Editing a queued prompt, or moving it ahead in the queue.

use std::sync::Arc;

use canopy_wire::acp::Content;
use canopy_wire::event::Event;
use canopy_wire::{ErrorCode, Refusal};

use super::prompts::{Prompt, Prompts, summary};
use super::{PromptProgress, Session, Step};

impl Prompt {
    fn with_text(&self, text: String) -> Arc<[Content]> {
        let text = (!text.trim().is_empty()).then(|| Content::text(text));
        let attachments = self.content.iter().filter(|block| block.as_text().is_none());
        text.into_iter().chain(attachments.cloned()).collect()
    }
}

impl Prompts {
    fn queue_index(&self, reply_id: &str) -> Option<usize> {
        self.queue.iter().position(|prompt| prompt.reply_id == reply_id)
    }

    pub(super) fn edit(&mut self, reply_id: &str, text: String, step: &mut Step) {
        let Some(index) = self.queue_index(reply_id) else { return };
        let is_unused = self.message_count() == 0;
        let prompt = Arc::make_mut(&mut self.queue[index]);
        let content = prompt.with_text(text);
        if is_unused && self.first == summary(&prompt.content) {
            self.first = summary(&content);
        }
        prompt.content = content.clone();
        step.events.push(Event::Edited { reply_id: reply_id.into(), content });
    }

    /// Moves the prompt ahead of all queued prompts that are not steering. Returns whether it was queued.
    pub(super) fn steer(&mut self, reply_id: &str, steer: bool, overrides_hold: bool) -> bool {
        let Some(mut prompt) =
            self.queue_index(reply_id).and_then(|index| self.queue.remove(index))
        else {
            return false;
        };
        let steered = Arc::make_mut(&mut prompt);
        steered.steer = steer;
        steered.overrides_hold = overrides_hold;
        steered.held_until = None;
        let stays_ahead = |ahead: &&Arc<Prompt>| ahead.steer && !self.paused && !overrides_hold;
        let index = self.queue.iter().take_while(stays_ahead).count();
        self.queue.insert(index, prompt);
        self.resume();
        true
    }
}

impl Session {
    /// Checks an edit of a queued prompt, and returns whether it would change anything.
    pub(super) fn check_edit(&self, reply_id: &str, text: &str) -> Result<bool, Refusal> {
        let Some(index) = self.prompts.queue_index(reply_id) else {
            return Err(match self.prompt_progress(reply_id)? {
                PromptProgress::Withdrawn => withdrawn(),
                PromptProgress::Waiting
                | PromptProgress::Running { .. }
                | PromptProgress::Done(_) => ErrorCode::AlreadyStarted
                    .because("the agent already has that prompt; send another to correct it"),
            });
        };
        let prompt = &self.prompts.queue[index];
        let content = prompt.with_text(text.into());
        self.check_prompt_to_queue(&content, Some(prompt.ticket))?;
        Ok(content != prompt.content)
    }

    /// Checks that the prompt may be steered, and returns whether it has yet to be sent to the agent.
    pub(super) fn check_steer(&self, reply_id: &str) -> Result<bool, Refusal> {
        match self.prompts.queue_index(reply_id) {
            Some(_) if self.prompts.in_flight() && !self.engine.steers() => {
                Err(ErrorCode::Unsupported.because(
                    "this agent takes no prompt in mid-turn; let the turn end, or cancel it",
                ))
            }
            Some(_) => Ok(true),
            None if self.prompt_progress(reply_id)? == PromptProgress::Withdrawn => {
                Err(withdrawn())
            }
            None => Ok(false),
        }
    }
}

fn withdrawn() -> Refusal {
    ErrorCode::UnknownReplyId.because("that prompt was withdrawn; send it again")
}
