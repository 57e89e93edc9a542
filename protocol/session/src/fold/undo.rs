//! Undoing turns, and redoing them.

use std::sync::Arc;

use canopy_wire::acp::{Content, text_of};
use canopy_wire::changes::ChangeTotal;
use canopy_wire::event::Severity;
use canopy_wire::{ErrorCode, Refusal, Seq};
use rpds::HashTrieSetSync;
use serde::{Deserialize, Serialize};

use super::budget::SHARE_NOTE;
use super::{AfterStop, Session, Step};

/// How many undos in a row can be redone.
const MOST_REDOS: usize = 50;

/// An undo or a redo. It is recorded before any file is touched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rewind {
    pub is_redo: bool,
    /// The prompts that leave the conversation or, in a redo, return to it.
    pub reply_ids: Vec<String>,
    /// The changesets that are reversed or, in a redo, applied again.
    pub reversed: Vec<Seq>,
    /// The changeset that this undo or redo applies to the files.
    pub changeset: Option<Seq>,
    /// The conversation that the agent is to have from now on.
    pub conversation: Option<Conversation>,
    /// A note about this undo or redo, which is put before the agent's next prompt.
    pub note: Option<String>,
    /// The notice that clients are shown in the session's history.
    pub notice: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conversation {
    pub id: String,
    pub has_turns: bool,
}

/// An undo that can be redone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PastUndo {
    pub rewind: Rewind,
    /// The conversation that the agent had before the undo.
    pub left: Conversation,
    /// How many turns had ended at the time of the undo.
    pub turns_ended: usize,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Undos {
    past: Arc<Vec<PastUndo>>,
    reversed: HashTrieSetSync<Seq>,
    /// The changeset that has yet to be applied to the files.
    restoring: Option<Seq>,
    problem: Option<String>,
    /// The notes that the agent has yet to be sent.
    notes: Arc<Vec<String>>,
    /// How many undos and redos there have been.
    count: u32,
}

impl Session {
    /// The prompts that began a turn and have not been undone, the latest first.
    pub fn standing_prompts(&self) -> impl Iterator<Item = &str> {
        self.prompts.turn_starters().filter(|reply_id| !self.past.is_undone(reply_id))
    }

    /// The prompts from `reply_id` on that began a turn, undone or not, the earliest first.
    pub fn prompts_from(&self, reply_id: &str) -> Vec<&str> {
        let later = self.prompts.turn_starters().take_while(|it| *it != reply_id);
        let mut all =
            Vec::from_iter(later.chain(self.prompts.turn_starters().find(|it| *it == reply_id)));
        all.reverse();
        all
    }

    /// The prompt with this number, where 1 is the latest that has not been undone.
    pub fn prompt_number(&self, number: usize) -> Result<&str, Refusal> {
        number.checked_sub(1).and_then(|place| self.standing_prompts().nth(place)).ok_or_else(
            || {
                ErrorCode::UnknownReplyId.because(match self.standing_prompts().count() {
                    0 => "this session has no turn, or all of them have been undone".into(),
                    known => format!(
                        "there is no turn {number}; they count back from 1, the latest, to {known}"
                    ),
                })
            },
        )
    }

    pub fn is_reversed(&self, changeset: Seq) -> bool {
        self.undos.reversed.contains(&changeset)
    }

    pub fn last_undo(&self) -> Option<&PastUndo> {
        self.undos.past.last()
    }

    pub fn restoring(&self) -> Option<Seq> {
        self.undos.restoring
    }

    /// A number that changes whenever an undo that was worked out earlier may no longer be right.
    pub fn undo_version(&self) -> u64 {
        (self.prompts.message_count() + self.changeset_count()) as u64 + u64::from(self.undos.count)
    }

    pub fn check_rewind(&self) -> Result<(), Refusal> {
        if self.queue_hold().is_some() && !self.is_in_turn() {
            return Err(ErrorCode::Busy.because(
                "a prompt is waiting for Claude's terminal to be free; send it or withdraw it, and then undo",
            ));
        }
        if self.is_working() || self.is_asking() || self.has_file_work() {
            return Err(ErrorCode::Busy.because(
                "the session is at work; wait for its turn to end, or cancel it, and then undo",
            ));
        }
        if self.is_merging() {
            return Err(ErrorCode::Busy
                .because("the session is being merged; cancel the merge, and then undo"));
        }
        Ok(())
    }

    /// Returns `content` with the unsent notes about undos and the allowance in front, or `None` if there is nothing to
    /// add. A slash command must come first in its prompt, so it gets no notes, and they wait for the next prompt.
    pub(super) fn with_notes(&self, content: &[Content]) -> Option<Vec<Content>> {
        let share_note = self.budget.needs_share_note.then_some(SHARE_NOTE);
        let notes = Vec::from_iter(
            share_note.into_iter().chain(self.undos.notes.iter().map(String::as_str)),
        );
        if notes.is_empty() || text_of(content).starts_with('/') {
            return None;
        }
        Some([&[Content::text(notes.join("\n\n") + "\n\n")], content].concat())
    }

    pub(super) fn note_prompt_sent(&mut self, content: &[Content]) {
        if self.with_notes(content).is_some() {
            self.undos.notes = Arc::default();
            self.budget.needs_share_note = false;
        }
    }

    pub(super) fn rewind(&mut self, rewind: Rewind, step: &mut Step) {
        let left = Conversation { id: self.conversation.clone(), has_turns: self.remembered };
        if let Some(Conversation { id, has_turns }) = rewind.conversation.clone() {
            if self.phase().listens() {
                self.stop(
                    "it is restarting at another point of the conversation".into(),
                    AfterStop::Relaunch,
                    step,
                );
            }
            self.conversation = id;
            self.remembered = has_turns;
            self.past.resume_at = None;
        }
        self.undos.restoring = rewind.changeset;
        self.clock.active = step.record.at;
        self.undos.count += 1;
        self.undos.problem = None;
        step.notice(Severity::Info, &rewind.notice);
        let turns_ended = self.turns_ended();
        let notes = Arc::make_mut(&mut self.undos.notes);
        if rewind.is_redo {
            let undone = Arc::make_mut(&mut self.undos.past).pop().and_then(|it| it.rewind.note);
            // If the agent has not been sent the undo's note yet, drop that note instead of adding one for the redo.
            if notes.pop_if(|last| Some(&*last) == undone.as_ref()).is_none() {
                notes.extend(rewind.note);
            }
            for id in &rewind.reversed {
                self.undos.reversed.remove_mut(id);
            }
            self.redo(rewind.reply_ids, step);
        } else {
            notes.extend(rewind.note.clone());
            rewind.reversed.iter().for_each(|id| self.undos.reversed.insert_mut(*id));
            self.undo(rewind.reply_ids.clone(), step);
            let past = Arc::make_mut(&mut self.undos.past);
            past.push(PastUndo { rewind, left, turns_ended });
            past.drain(..past.len().saturating_sub(MOST_REDOS));
        }
    }

    pub(super) fn finish_restore(
        &mut self,
        total: Option<ChangeTotal>,
        problem: Option<String>,
        step: &mut Step,
    ) {
        if let Some(id) = self.undos.restoring.take() {
            self.changes.log.push_back_mut(id);
        }
        self.changes.total = total.unwrap_or(self.changes.total);
        if let Some(problem) = &problem {
            step.notice(Severity::Warning, problem);
        }
        self.undos.problem = problem;
    }

    /// Why the latest undo or redo left some files as they were.
    pub fn restore_problem(&self) -> Option<&str> {
        self.undos.problem.as_deref()
    }
}
