//! What a session has spent and done, and when. Daily budgets and the digest are worked out from this.

use canopy_wire::Millis;
use canopy_wire::changes::ChangeTotal;
use canopy_wire::event::{Answerer, Event, Request, StopReason};
use canopy_wire::money::Micros;
use rpds::VectorSync;
use serde::{Deserialize, Serialize};

use super::Session;

const MINUTE: Millis = 60_000;
const DAY: Millis = 24 * 60 * MINUTE;
/// The shortest time for which an entry is kept.
pub const LEDGER_KEPT_FOR: Millis = 90 * DAY;
/// Expired entries are dropped only once the oldest has been expired for this long, so that the list is seldom
/// rebuilt.
const TRIMMED_EVERY: Millis = 10 * DAY;
const LONGEST_TEXT: usize = 160;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Ledger(VectorSync<(Millis, LedgerEntry)>);

/// One thing that happened. The data folder's `ledger` stores these, so every later release must read them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LedgerEntry {
    Spent(Micros),
    RaisedDailyBudget(Micros),
    DeniedDailyRaise,
    /// Prompts were left in a paused queue.
    QueuePaused,
    Finished,
    /// A turn failed, for this reason.
    Failed(Box<str>),
    Changed(ChangeTotal),
    /// The session's work landed on this branch.
    Merged(Box<str>),
    /// A merge failed, with this message.
    MergeFailed(Box<str>),
    Answered(Box<Answered>),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Answered {
    pub request: String,
    pub allowed: Option<bool>,
    pub by: Option<Answerer>,
}

impl Ledger {
    pub fn add(&mut self, at: Millis, entry: LedgerEntry) {
        // A turn reports its cost after every tool call, so add up each minute's costs in one entry.
        if let (Some((last_at, LedgerEntry::Spent(last))), LedgerEntry::Spent(more)) =
            (self.0.last(), &entry)
            && last_at / MINUTE == at / MINUTE
        {
            let sum = (at, LedgerEntry::Spent(last.saturating_add(*more)));
            self.0.set_mut(self.0.len() - 1, sum);
            return;
        }
        let oldest = at.saturating_sub(LEDGER_KEPT_FOR);
        if self.0.first().is_some_and(|(first, _)| first.saturating_add(TRIMMED_EVERY) < oldest) {
            self.0 = self.0.iter().filter(|(at, _)| *at >= oldest).cloned().collect();
        }
        self.0.push_back_mut((at, entry));
    }

    pub fn add_answer(
        &mut self,
        at: Millis,
        request: &Request,
        allowed: Option<bool>,
        by: Option<Answerer>,
    ) {
        let request = one_line(&request.summary());
        self.add(at, LedgerEntry::Answered(Answered { request, allowed, by }.into()));
    }

    pub fn observe(&mut self, event: &Event, at: Millis) {
        let entry = match event {
            Event::TurnEnded { ending, .. } if ending.stop_reason.is_failure() => {
                let why = ending.message.as_deref().or(StopReason::description(ending.stop_reason));
                LedgerEntry::Failed(one_line(why.unwrap_or_default()).into())
            }
            Event::TurnEnded { .. } => LedgerEntry::Finished,
            Event::TurnChanges { changes, problem: None, .. } => {
                LedgerEntry::Changed(changes.total)
            }
            _ => return,
        };
        self.add(at, entry);
    }
}

pub(super) fn one_line(text: &str) -> String {
    let mut chars = text.trim().chars().map(|it| if it == '\n' { '↵' } else { it });
    let start: String = chars.by_ref().take(LONGEST_TEXT).collect();
    if chars.next().is_some() { start + "…" } else { start }
}

impl Session {
    /// The ledger's entries with their times, the earliest first.
    pub fn ledger(&self) -> impl ExactSizeIterator<Item = &(Millis, LedgerEntry)> {
        self.ledger.0.iter()
    }

    /// How many prompts wait for a person to let them run.
    pub fn paused_prompts(&self) -> usize {
        self.prompts.paused_count()
    }

    /// Why the last turn failed, if it did.
    pub fn last_failure(&self) -> Option<&str> {
        let ending = self.ledger.0.iter().rev().find_map(|(_, entry)| match entry {
            LedgerEntry::Failed(why) => Some(Some(&**why)),
            LedgerEntry::Finished => Some(None),
            _ => None,
        });
        ending.flatten()
    }

    /// What the session has spent in all. `None` if its agent reports no cost.
    pub fn cost(&self) -> Option<Micros> {
        let will_report_cost = self.keeps_to_allowance() && !self.has_unreported_turns;
        (self.has_reported_cost || will_report_cost).then_some(self.spent.micro_usd)
    }
}
