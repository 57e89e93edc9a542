//! Turns that were made outside canopy, and copied into the journal from the agent's own files.

use std::collections::VecDeque;
use std::sync::Arc;

use canopy_wire::Millis;
use canopy_wire::event::{Ending, Event, Severity, StopReason};
use rpds::{HashTrieMapSync, HashTrieSetSync};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{Decision, Session, Step};
use crate::engine::{prompt_id, ticket_of};
use crate::imported::{ImportedPrompt, ImportedTurn};

/// The most messages that `ImportState::accounted` holds.
const MESSAGES_KEPT: usize = 64;

/// How much of the agent's own transcript has been imported into the journal.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ImportState {
    /// The last record of the transcript that has been imported.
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
    /// Whether the agent has switched to a conversation whose earlier turns have yet to be imported.
    pub has_earlier_turns: bool,
    /// For each prompt in the agent's own interface, the id that its hooks gave, and its `reply_id`.
    hook_ids: HashTrieMapSync<Uuid, Arc<str>>,
    /// The `reply_id` of each prompt that a rewind has undone.
    undone: HashTrieSetSync<String>,
    /// The time of the latest message that was dropped from `accounted`. That list says nothing about messages up to
    /// this time.
    forgotten: Millis,
}

impl ImportState {
    /// Forgets how much of the previous conversation was imported. Its prompts stay known, since the agent may return
    /// to it.
    pub(super) fn switch_conversation(&mut self) {
        let Self { hook_ids, undone, .. } = std::mem::take(self);
        *self = Self { has_earlier_turns: true, hook_ids, undone, ..Self::default() };
    }

    pub fn is_undone(&self, reply_id: &str) -> bool {
        self.undone.contains(reply_id)
    }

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
            || self.past.hook_ids.contains_key(&id)
            || self.prompts.find(&id.to_string()).is_some()
    }

    pub(super) fn note_stored_prompt(&mut self, id: Uuid) {
        if let Some(reply_id) = self.prompts.turn.as_ref().and_then(|turn| turn.reply_id.as_deref())
        {
            self.past.hook_ids.insert_mut(id, reply_id.into());
        }
    }

    /// Returns the decision that marks the `abandoned` prompts as undone, unless all of them already are. The ids are
    /// those of the agent's transcript.
    pub fn undoing(&self, abandoned: &[Uuid]) -> Option<Decision> {
        let reply_id = |id: &Uuid| {
            let by_hook = self.past.hook_ids.get(id).map(|reply_id| &**reply_id);
            let sent = || self.prompts.reply_id_of(ticket_of(self.origin.key, *id)?);
            let imported = || self.prompts.find(&id.to_string()).map(|_| id.to_string());
            by_hook.or_else(sent).map(String::from).or_else(imported)
        };
        let mut reply_ids = Vec::from_iter(abandoned.iter().filter_map(reply_id));
        reply_ids.retain(|id| !self.past.undone.contains(id));
        reply_ids.dedup();
        (!reply_ids.is_empty()).then_some(Decision::Undone { reply_ids })
    }

    pub(super) fn undo(&mut self, reply_ids: Vec<String>, step: &mut Step) {
        for reply_id in reply_ids {
            self.past.undone.insert_mut(reply_id.clone());
            step.events.push(Event::Undone { reply_id });
        }
    }

    pub(super) fn redo(&mut self, reply_ids: Vec<String>, step: &mut Step) {
        for reply_id in reply_ids {
            self.past.undone.remove_mut(&reply_id);
            step.events.push(Event::Redone { reply_id });
        }
    }

    /// Whether a prompt in the agent's files, made at the time `at`, came from another process that has
    /// the conversation open beside the running agent.
    pub fn is_from_another_process(&self, prompt: Uuid, at: Millis) -> bool {
        self.running_since().is_some_and(|since| at > since.max(self.past.forgotten))
            && !self.has_prompt(prompt)
            && self.past.accounted.iter().all(|(id, _)| *id != prompt)
    }

    pub(super) fn note_divergence(
        &mut self,
        prompts: Vec<Uuid>,
        conversation: Uuid,
        step: &mut Step,
    ) {
        prompts.into_iter().for_each(|prompt| self.past.account_for(prompt, step.record.at));
        let message = format!(
            "another Claude went on with this conversation while it was open here, and this session's agent does not know what was said there; `canopy resume {conversation}` opens that as a fork"
        );
        step.notice(Severity::Warning, message);
    }

    /// Returns every id that the agent's transcript may have for a prompt. The id depends on whether canopy sent the
    /// prompt, imported it or learned of it from a hook.
    pub fn stored_ids(&self, reply_id: &str) -> Vec<Uuid> {
        let sent =
            self.prompts.find(reply_id).map(|(ticket, _)| prompt_id(self.origin.key, ticket));
        let by_hook = self.past.hook_ids.iter().filter(|it| &**it.1 == reply_id).map(|it| *it.0);
        sent.into_iter().chain(Uuid::try_parse(reply_id)).chain(by_hook).collect()
    }

    pub(super) fn import(&mut self, imported_turn: ImportedTurn, step: &mut Step) {
        // A person in the agent's own interface may have begun a turn since the import was decided.
        if self.runs_in_terminal() && !self.past.has_earlier_turns {
            return;
        }
        let ImportedTurn { prompt, updates, notices, ending, through } = imported_turn;
        self.past.through = Some(through);
        self.past.importing = true;
        self.past.resume_at = None;
        if let Some(ImportedPrompt { reply_id, content }) = prompt {
            self.end_past_turn(Ending::plain(StopReason::EndTurn), step);
            self.prompts.began_elsewhere(reply_id, content, step);
        } else if !updates.is_empty() {
            self.prompts.began_unprompted(step);
        }
        updates.into_iter().for_each(|update| self.show(update, step));
        notices.into_iter().for_each(|notice| step.notice(Severity::Info, notice));
        if let Some(ending) = ending {
            self.end_past_turn(ending, step);
        }
    }

    /// Gives up on importing a conversation's earlier turns. A new turn has begun, and they would appear after it.
    pub(super) fn abandon_import(&mut self, step: &mut Step) {
        if std::mem::take(&mut self.past.has_earlier_turns) && self.runs_in_terminal() {
            if std::mem::take(&mut self.past.importing) {
                self.end_past_turn(Ending::plain(StopReason::EndTurn), step);
            }
            step.notice(Severity::Info, "any earlier turns of this conversation that are missing here show in Claude's terminal");
        }
    }

    pub(super) fn finish_import(&mut self, title: Option<String>, step: &mut Step) {
        if self.runs_in_terminal() && !self.past.importing {
            return;
        }
        self.end_past_turn(Ending::plain(StopReason::EndTurn), step);
        self.past.importing = false;
        self.remembered = true;
        self.unread = false;
        self.last_stop_reason = None;
        self.past.has_earlier_turns = false;
        self.clock.active = step.record.at;
        self.clock.needed = step.record.at;
        if let Some(title) = title {
            self.set_agent_title(title, step);
        }
    }

    /// Ends an imported turn. Any failure was dealt with where the turn ran, so it does not pause the queue.
    fn end_past_turn(&mut self, ending: Ending, step: &mut Step) {
        let paused = self.prompts.paused;
        self.close_open_tools(step);
        self.prompts.end(Ending { imported: self.runs_in_terminal(), ..ending }, step);
        self.prompts.paused = paused;
        self.prompts.interrupted = false;
    }
}
