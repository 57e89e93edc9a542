//! A limit on restarts within a sliding window.

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use tokio::time::Instant;

use crate::child::Id;

pub(crate) struct Budget {
    intensity: usize,
    period: Duration,
    spent: VecDeque<(Instant, Id)>,
}

impl Budget {
    pub fn new(intensity: usize, period: Duration) -> Self {
        Self { intensity, period, spent: VecDeque::new() }
    }

    /// Records a restart of `child`, and says whether it may go ahead. Once the budget is used up, only the
    /// child that has used the most of it is refused, so that it does not take its siblings down.
    pub fn spend(&mut self, child: Id, now: Instant) -> bool {
        while self.spent.pop_front_if(|(at, _)| now - *at > self.period).is_some() {}
        self.spent.push_back((now, child));
        let share = |id: Id| self.spent.iter().filter(|(_, spender)| *spender == id).count();
        self.spent.len() <= self.intensity
            || self.spent.iter().any(|(_, other)| share(*other) > share(child))
    }

    /// Gives back what a child has spent, since a parked one spends no more.
    pub fn refund(&mut self, child: Id) {
        self.spent.retain(|(_, spender)| *spender != child);
    }

    pub fn refill(&mut self) {
        self.spent.clear();
    }
}

impl fmt::Display for Budget {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} restarts in {:?}", self.intensity, self.period)
    }
}
