//! Whether and when to notify. The same rules hold for this machine's sessions and for other machines'.

use canopy_config::settings::{Notify, Occasion};
use canopy_wire::Millis;
use canopy_wire::changes::{MergeStage, MergeStatus};
use canopy_wire::event::StopReason;

/// How long a notification is delayed, so that a script can answer, the next prompt can start, or a
/// client can report that someone is watching.
const GRACE: Millis = 1000;
/// How many of a session's open requests are notified at once. Later ones follow as these are answered.
pub const REQUESTS_NOTIFIED: usize = 3;

/// What is known about something that may deserve a notification.
pub struct Candidate {
    pub occasion: Occasion,
    /// When this daemon learned of the event.
    pub noted: Millis,
    pub relevance: Relevance,
    /// Whether someone has the session on screen, or was waiting for this reply and so has received
    /// it.
    pub is_seen: bool,
    /// The time after which an unanswered request is notified even if someone has it on screen.
    pub overdue_at: Millis,
}

#[derive(Clone, Copy)]
pub enum Relevance {
    Current,
    /// The session has moved on: the request was answered, or the next turn has begun.
    Outdated,
    /// It is too early to say: the session is still loading or merging, or earlier requests are still open.
    Undecided,
}

pub enum Action {
    Send,
    /// Send nothing, because someone is watching the session or waiting for its reply.
    Withhold,
    /// Send nothing, because the notification no longer applies or is turned off.
    Drop,
    /// Decide again at this time, or when a session changes.
    Wait(Option<Millis>),
}

impl Candidate {
    pub fn action(&self, settings: &Notify, now: Millis) -> Action {
        let Self { occasion, noted, relevance, is_seen, overdue_at } = *self;
        match (relevance, occasion) {
            _ if !settings.on.contains(&occasion) => Action::Drop,
            _ if (noted..noted + GRACE).contains(&now) => Action::Wait(Some(noted + GRACE)),
            (Relevance::Outdated, _) => Action::Drop,
            (Relevance::Undecided, _) => Action::Wait(None),
            (Relevance::Current, Occasion::Asking) if is_seen && now < overdue_at => {
                Action::Wait(Some(overdue_at))
            }
            (Relevance::Current, Occasion::Asking) => Action::Send,
            (Relevance::Current, _) if is_seen => Action::Withhold,
            (Relevance::Current, _) => Action::Send,
        }
    }
}

impl Relevance {
    pub fn current_if(holds: bool) -> Self {
        if holds { Self::Current } else { Self::Outdated }
    }

    /// The relevance of a session's last finished turn, given the merge that its row shows. The work
    /// is not finished until the merge is, and a merge that fails has a notification of its own.
    pub fn of_finished_turn(merge: Option<&MergeStatus>) -> Self {
        match merge.map(|it| it.stage) {
            Some(stage) if stage.is_under_way() => Self::Undecided,
            Some(MergeStage::Failed) => Self::Outdated,
            Some(_) | None => Self::Current,
        }
    }
}

/// Returns the occasion for a turn that has ended, or `None` if it was cancelled, since whoever
/// cancelled it already knows.
pub fn occasion_of(stop_reason: Option<StopReason>) -> Option<Occasion> {
    match stop_reason {
        Some(StopReason::Cancelled) => None,
        Some(StopReason::Error | StopReason::Interrupted) => Some(Occasion::Failed),
        _ => Some(Occasion::Finished),
    }
}
