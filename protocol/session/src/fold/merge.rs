//! A session's merge, as the journal stores it. A new daemon continues the merge from its latest record.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use canopy_wire::Millis;
use canopy_wire::changes::{MergeStage, MergeStatus};
use canopy_wire::event::{Event, Severity};
use canopy_wire::stamp::Stamp;
use serde::{Deserialize, Serialize};

use super::ledger::{LedgerEntry, one_line};
use super::{Session, Step};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Merge {
    /// When the merge was asked for. This time identifies the merge, and orders the merges of a repository.
    pub asked_at: Millis,
    /// The machine's boot id when the merge was asked for. The merge continues only while the boot id is the same.
    pub boot: String,
    /// The repository's own folder, which its worktrees share.
    pub repository: PathBuf,
    pub squash: bool,
    /// The check's program and arguments. This is empty if there is no check.
    pub check: Vec<String>,
    pub as_pull_request: bool,
    pub status: MergeStatus,
    /// How often the agent has been asked to fix something.
    pub rounds: u32,
    /// The latest prompt that asked the agent to fix something.
    pub fix: Option<String>,
    /// The files in which git has put conflict markers.
    pub marked: Vec<String>,
    /// The untracked files that the check has left behind, which are not the session's work.
    pub check_outputs: BTreeMap<String, Stamp>,
    /// How many of the session's turns had ended when the latest check began.
    pub turns_before_check: usize,
    /// The commit that has passed the check, and that the target branch is being advanced to.
    pub candidate: Option<String>,
    /// Until when the pull request's checks are followed.
    pub follows_checks_until: Option<Millis>,
}

impl Merge {
    /// Whether the daemon has anything left to do for this merge.
    pub fn is_active(&self) -> bool {
        self.status.stage.is_under_way() || self.follows_checks_until.is_some()
    }
}

impl Session {
    pub fn merge(&self) -> Option<&Arc<Merge>> {
        self.merge.as_ref()
    }

    pub fn is_merging(&self) -> bool {
        self.merge().is_some_and(|merge| merge.status.stage.is_under_way())
    }

    /// Whether the session needs its actors although its agent may be stopped.
    pub fn has_work_for_daemon(&self) -> bool {
        self.continues_at_reset()
            || self.next_prompt_at().is_some()
            || self.restoring().is_some()
            || self.merge().is_some_and(|merge| merge.is_active())
    }

    pub(super) fn set_merge(&mut self, merge: Arc<Merge>, step: &mut Step) {
        let MergeStatus { stage, message, pull_request, .. } = &merge.status;
        if self.merge.as_ref().is_none_or(|last| last.status.message != *message) {
            let has_failed = *stage == MergeStage::Failed
                || pull_request.as_ref().is_some_and(|it| !it.failed.is_empty());
            if has_failed
                || matches!(
                    stage,
                    MergeStage::Landed | MergeStage::Proposed | MergeStage::Cancelled
                )
            {
                step.notice(if has_failed { Severity::Warning } else { Severity::Info }, message);
            }
            if *stage == MergeStage::Failed {
                step.events.push(Event::MergeFailed { message: message.clone() });
            }
            self.unread |= has_failed && !self.is_watched();
            let entry = match stage {
                MergeStage::Landed => Some(LedgerEntry::Merged(merge.status.into.as_str().into())),
                MergeStage::Failed => Some(LedgerEntry::MergeFailed(one_line(message).into())),
                _ => None,
            };
            if let Some(entry) = entry {
                self.ledger.add(step.record.at, entry);
            }
        }
        self.merge = Some(merge);
        self.shows_merge = true;
    }

    /// Clears the merge's boot id, so that the merge does not continue by itself after a reboot or in a copy of the
    /// data folder.
    pub(super) fn interrupt_merge(&mut self) {
        if let Some(merge) = &mut self.merge {
            Arc::make_mut(merge).boot.clear();
        }
    }

    /// The merge status to show in the session's row. A finished merge is shown until the next turn begins, but an open
    /// pull request is always shown.
    pub(super) fn merge_status(&self) -> Option<MergeStatus> {
        let is_shown = |merge: &&Arc<Merge>| {
            self.shows_merge || merge.is_active() || merge.status.stage == MergeStage::Proposed
        };
        self.merge().filter(is_shown).map(|merge| merge.status.clone())
    }
}
