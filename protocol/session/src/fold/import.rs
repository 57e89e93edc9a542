//! Turns that were made outside canopy, and copied into the journal from the agent's own files.

use std::collections::VecDeque;
use std::sync::Arc;

use canopy_wire::Millis;
use canopy_wire::event::{Ending, Severity, StopReason};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Session, Step};
use crate::engine::{prompt_id, ticket_of};
use crate::imported::{ImportedPrompt, ImportedTurn};

const MESSAGES_KEPT: usize = 64;

/// How much of the agent's own record of the conversation the journal has.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ImportState {
    pub through: Option<Uuid>,
    /// When canopy's agent last produced output in a turn. Nothing older needs to be imported.
    pub spoke: Millis,
    /// When canopy's agent last exited.
    pub left: Millis,
    /// Whether an import is under way: imported turns are recorded, but `Decision::Imported` is not yet.
    pub importing: bool,
    /// The last record of the agent's own branch, while another Claude has written after it.
    pub resume_at: Option<Uuid>,
    /// The latest user messages in the agent's transcript that canopy did not send and need not import, each
    /// with its time. Either the agent wrote them itself, or they were saved as another conversation.
    accounted: Arc<VecDeque<(Uuid, Millis)>>,
    /// Messages up to this time are too old for `accounted` to say anything about them.
    forgotten: Millis,
}

impl ImportState {
    pub(super) fn account_for(&mut self, message: Uuid, at: Millis) {
        let accounted = Arc::make_mut(&mut self.accounted);
        accounted.push_back((message, at));
        if accounted.len() > MESSAGES_KEPT {
            self.forgotten = accounted.pop_front().map_or(0, |(_, at)| at);
        }
    }
}

impl Session {
    pub fn past(&self) -> &ImportState {
        &self.past
    }

    /// Whether the journal has the prompt that the agent's files know by this id.
    pub fn has_prompt(&self, id: Uuid) -> bool {
        ticket_of(self.origin.key, id).is_some_and(|ticket| self.knows(ticket))
            || self.prompts.find(&id.to_string()).is_some()
    }

    /// Whether a prompt in the agent's files, made at the time `at`, came from another process that has
    /// the conversation open beside the running agent.
    pub fn is_from_another_process(&self, prompt: Uuid, at: Millis) -> bool {
        self.running_since().is_some_and(|since| at > since.max(self.past.forgotten))
            && !self.has_prompt(prompt)
            && self.past.accounted.iter().all(|(id, _)| *id != prompt)
    }

    pub(super) fn diverged(&mut self, prompts: Vec<Uuid>, conversation: Uuid, step: &mut Step) {
        prompts.into_iter().for_each(|prompt| self.past.account_for(prompt, step.record.at));
        let message = format!(
            "another Claude went on with this conversation while it was open here, and this session's agent does not know what was said there; `canopy resume {conversation}` opens that as a fork"
        );
        step.notice(Severity::Warning, message);
    }

    /// The ids that the agent's files may know a prompt by: as one that canopy sent, or imported.
    pub fn stored_ids(&self, reply_id: &str) -> Vec<Uuid> {
        let sent =
            self.prompts.find(reply_id).map(|(ticket, _)| prompt_id(self.origin.key, ticket));
        sent.into_iter().chain(Uuid::try_parse(reply_id)).collect()
    }

    pub(super) fn import(&mut self, imported_turn: ImportedTurn, step: &mut Step) {
        let ImportedTurn { prompt, updates, notices, ending, through } = imported_turn;
        (self.past.through, self.past.importing, self.past.resume_at) = (Some(through), true, None);
        if let Some(ImportedPrompt { reply_id, content }) = prompt {
            self.end_past_turn(Ending::plain(StopReason::EndTurn), step);
            self.prompts.began_elsewhere(reply_id, content, step);
        } else if !updates.is_empty() {
            self.prompts.began_unprompted(step);
        }
        updates.into_iter().for_each(|update| self.show(update, step));
        notices.into_iter().for_each(|notice| step.notice(Severity::Info, notice));
        ending.into_iter().for_each(|ending| self.end_past_turn(ending, step));
    }

    pub(super) fn imported(&mut self, title: Option<String>, step: &mut Step) {
        self.end_past_turn(Ending::plain(StopReason::EndTurn), step);
        (self.past.importing, self.remembered, self.unread) = (false, true, false);
        self.last_stop_reason = None;
        (self.clock.active, self.clock.needed) = (step.record.at, step.record.at);
        title.into_iter().for_each(|title| self.set_agent_title(title, step));
    }

    /// Ends an imported turn. Any failure was dealt with where the turn ran, so it does not pause the queue.
    fn end_past_turn(&mut self, ending: Ending, step: &mut Step) {
        let paused = self.prompts.paused;
        self.close_open_tools(step);
        self.prompts.end(ending, step);
        (self.prompts.paused, self.prompts.interrupted) = (paused, false);
    }
}
