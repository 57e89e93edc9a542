//! Prompts that wait in the queue until a set time.

use std::sync::Arc;

use canopy_wire::Millis;

use super::{Decision, NextAction, Phase, Session, Step};

impl Session {
    /// When the earliest prompt that waits for a time is due. Returns `None` if the queue is paused, because it then
    /// waits for a person.
    pub fn next_prompt_at(&self) -> Option<Millis> {
        let times = self.prompts.queue.iter().filter_map(|prompt| prompt.held_until);
        times.min().filter(|_| !self.prompts.paused)
    }

    pub(super) fn next_action_for_later(&self, now: Millis) -> NextAction {
        match self.next_prompt_at().filter(|_| !matches!(self.phase(), Phase::Parked { .. })) {
            Some(due) => NextAction::Decision(Decision::Release { due }).not_before(due, now),
            None => NextAction::Nothing,
        }
    }

    /// Lets the prompts that are due by `due` run. They join the end of the queue, as if they had just been sent.
    pub(super) fn release(&mut self, due: Millis, step: &Step) {
        let is_due = |held_until: Option<Millis>| held_until.is_some_and(|time| time <= due);
        let (mut released, waiting): (Vec<_>, _) =
            self.prompts.queue.drain(..).partition(|prompt| is_due(prompt.held_until));
        for prompt in released.iter_mut().map(Arc::make_mut) {
            prompt.held_until = None;
            prompt.ready_at = step.record.at;
        }
        self.prompts.queue = waiting.into_iter().chain(released).collect();
        if self.prompts.runnable() {
            self.life.wake();
        }
    }
}
