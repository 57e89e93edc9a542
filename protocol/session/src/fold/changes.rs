//! Which turns have changed files. The daemon compares snapshots of the checkout, and records what it found.

use std::path::PathBuf;

use canopy_wire::changes::{ChangeSummary, ChangeTotal};
use canopy_wire::event::Event;
use canopy_wire::{Millis, Seq};
use rpds::{HashTrieMapSync, VectorSync};
use serde::{Deserialize, Serialize};

use super::{Session, Step};

/// The most turns that may wait to have their changes measured. If more than this pass while no daemon runs, the
/// earliest cannot be undone.
const MOST_UNMEASURED: usize = 100;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Changes {
    /// Whether the session works in a checkout, of which snapshots are taken.
    pub is_on: bool,
    /// When the agent was sent the prompt that is about to begin a turn.
    pub sent_at: Option<Millis>,
    unmeasured: Vec<Work>,
    /// The changesets of each prompt whose work has been measured. The value is `None` if a part of that work could not
    /// be measured.
    by_prompt: HashTrieMapSync<String, Option<Vec<Seq>>>,
    /// Every changeset in order, including those that undos made.
    pub log: VectorSync<Seq>,
    /// How many entries of `log` a person has seen.
    pub looked: usize,
    pub total: ChangeTotal,
}

/// A turn, together with whatever its subagents go on to do. It is the time between two snapshots.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    /// The number of the record that began the work, which also names its changeset.
    pub id: Seq,
    /// The prompt that the work belongs to. Work that the agent began by itself belongs to the latest prompt.
    pub reply_id: Option<String>,
    pub is_unprompted: bool,
    pub folder: PathBuf,
    pub began: Millis,
    /// When the work's first tool call began, and when one of its tool calls last began or ended.
    pub tools: Option<(Millis, Millis)>,
    pub ended: Option<Millis>,
}

/// What the daemon found that some [`Work`] had changed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub work: Seq,
    /// Whether a changeset was stored.
    pub has_changeset: bool,
    pub changes: ChangeSummary,
    /// The session's new total, if that has changed.
    pub total: Option<ChangeTotal>,
    /// Why the changes are not known.
    pub problem: Option<String>,
}

impl Session {
    pub fn takes_snapshots(&self) -> bool {
        self.changes.is_on
    }

    /// The work whose changes have not been recorded, the earliest first. Only the last may not have ended.
    pub fn unmeasured(&self) -> &[Work] {
        &self.changes.unmeasured
    }

    /// Whether the daemon still has to measure a finished turn, or to restore the files of an undo. Until it has, the
    /// session's state is not ready to be shown to clients.
    pub fn has_file_work(&self) -> bool {
        self.unmeasured().first().is_some_and(|work| work.ended.is_some())
            || self.restoring().is_some()
    }

    /// The changesets of a prompt's work, or `None` if they are not all known.
    pub fn changesets_of(&self, reply_id: &str) -> Option<&[Seq]> {
        self.changes.by_prompt.get(reply_id)?.as_deref()
    }

    /// The changesets that nobody has looked at.
    pub fn unseen_changesets(&self) -> impl Iterator<Item = Seq> {
        self.changes.log.iter().skip(self.changes.looked).copied()
    }

    /// A number that rises with each changeset.
    pub fn changeset_count(&self) -> usize {
        self.changes.log.len()
    }

    /// Records when each [`Work`] begins and ends. This runs after every record, whose events start at the index
    /// `first`.
    pub(super) fn track_work(&mut self, step: &Step, first: usize) {
        if !self.changes.is_on || self.past.importing {
            return;
        }
        let at = step.record.at;
        for event in &step.events[first..] {
            let open = self.changes.unmeasured.last_mut().filter(|work| work.ended.is_none());
            match (event, open) {
                (Event::TurnStarted { reply_id: None, .. }, Some(_)) => {}
                (Event::TurnStarted { reply_id, .. }, _) => self.begin_work(reply_id.clone(), step),
                (Event::Update { update }, Some(work)) if update.tool_boundary().is_some() => {
                    work.tools = Some((work.tools.map_or(at, |(first, _)| first), at))
                }
                _ => {}
            }
        }
        let is_busy = self.prompts.turn.is_some() || self.background.thinking;
        if !is_busy && let Some(work) = self.changes.unmeasured.last_mut() {
            work.ended.get_or_insert(at);
        }
    }

    fn begin_work(&mut self, reply_id: Option<String>, step: &Step) {
        let began = self.changes.sent_at.take().unwrap_or(step.record.at);
        let is_unprompted = reply_id.is_none();
        let reply_id = reply_id.or_else(|| self.standing_prompts().next().map(Into::into));
        let folder = self.folder().into();
        let unmeasured = &mut self.changes.unmeasured;
        // One record can begin two turns, and each needs an id of its own.
        let id = step.record.seq.max(unmeasured.last().map_or(0, |last| last.id + 1));
        if let Some(last) = unmeasured.last_mut() {
            last.ended.get_or_insert(began);
        }
        unmeasured.push(Work {
            id,
            reply_id,
            is_unprompted,
            folder,
            began,
            tools: None,
            ended: None,
        });
        unmeasured.drain(..unmeasured.len().saturating_sub(MOST_UNMEASURED));
    }

    pub(super) fn record_measurement(&mut self, measurement: Measurement, step: &mut Step) {
        let Measurement { work, has_changeset, changes, total, problem } = measurement;
        let Some(Work { id, reply_id, .. }) =
            self.changes.unmeasured.extract_if(.., |it| it.id == work).next()
        else {
            return;
        };
        let changeset = has_changeset.then_some(id);
        if let Some(reply_id) = &reply_id {
            let earlier = self.changes.by_prompt.get(reply_id).cloned().unwrap_or(Some(Vec::new()));
            let all = earlier
                .filter(|_| problem.is_none())
                .map(|it| it.into_iter().chain(changeset).collect());
            self.changes.by_prompt.insert_mut(reply_id.clone(), all);
        }
        if let Some(id) = changeset {
            self.changes.log.push_back_mut(id);
        }
        self.changes.total = total.unwrap_or(self.changes.total);
        if changes.total.files > 0 || problem.is_some() {
            step.events.push(Event::TurnChanges { reply_id, changes, problem });
        }
    }
}
