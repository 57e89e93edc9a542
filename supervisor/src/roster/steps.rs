//! What the driver is to do next: abort, stop, start, wait or finish, in that order.

use std::rc::Rc;

use tokio::time::Instant;

use super::{Mode, Notice, Roster, Step, after};
use crate::child::{Id, Phase};
use crate::{Strategy, telemetry};

impl Roster {
    pub fn next_notice(&mut self) -> Option<Notice> {
        self.notices.pop_front()
    }

    pub fn next_step(&mut self, now: Instant) -> Step {
        while let Some(&(_, id)) = self.timers.first().filter(|(expiry, _)| *expiry <= now) {
            if self.child(id).phase.is_live() {
                return Step::Abort(id);
            }
            self.enter(id, Phase::Queued);
        }
        if let Some(id) = self.next_to_stop() {
            let abort_at = self.child(id).spec.terms.deadline.map(|limit| after(now, limit));
            self.enter(id, Phase::Stopping { abort_at });
            return Step::AskToStop(id);
        }
        if let Some(id) = self.next_to_start() {
            self.enter(id, Phase::Running);
            let child = self.child(id);
            child.reason = None;
            if child.started_at.replace(now).is_some() {
                child.restarts += 1;
                telemetry::count_restart(child.spec.terms.kind);
            }
            return Step::Start(id, Rc::clone(&child.spec));
        }
        match &self.mode {
            Mode::Stopping(outcome) if self.stop_in_turn.is_empty() => {
                Step::Finish(outcome.clone())
            }
            Mode::Idle | Mode::Running | Mode::Stopping(_) => {
                Step::Wait(self.timers.first().map(|&(expiry, _)| expiry))
            }
        }
    }

    fn next_to_stop(&mut self) -> Option<Id> {
        let unasked = |id: &Id| matches!(self.children[id].phase, Phase::Running);
        std::iter::from_fn(|| self.stop_now.pop_last())
            .find(unasked)
            .or_else(|| self.stop_in_turn.last().copied().filter(unasked))
    }

    fn next_to_start(&self) -> Option<Id> {
        // Children that depend on each other come back together, or their order would be lost.
        let settled = self.stop_in_turn.is_empty() && self.timers.is_empty();
        let may_start = self.strategy == Strategy::OneForOne || settled;
        self.queued.first().copied().filter(|_| may_start && matches!(self.mode, Mode::Running))
    }
}
