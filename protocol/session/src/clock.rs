//! The time as the daemon reads it, and how to judge a timeout when the wall clock can jump.
//!
//! Records carry wall-clock times. A sleep or a correction moves that clock, so a recorded time may be
//! far in the past or even in the future. Such a jump delays a timeout by at most its own length.

use std::time::Duration;

use canopy_wire::Millis;

/// A smaller change of the wall clock is an ordinary adjustment, and not a jump.
pub const SMALLEST_JUMP: Millis = 5000;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Reading {
    pub now: Millis,
    /// When the wall clock last jumped, as it does after a sleep. Zero if it has not.
    pub jumped: Millis,
    /// When the daemon began to watch the clock.
    pub watched_since: Millis,
}

impl Reading {
    /// A reading of a clock that has never jumped.
    pub fn at(now: Millis) -> Self {
        Self { now, ..Self::default() }
    }

    /// Returns `recorded`, moved into the past if the clock has been set back since it was recorded.
    pub fn corrected(self, recorded: Millis) -> Millis {
        if recorded <= self.now.saturating_add(SMALLEST_JUMP) {
            recorded
        } else if self.jumped > 0 {
            self.jumped
        } else {
            self.watched_since
        }
    }

    /// The time from which to count a timeout that began at `recorded`. Time asleep does not count.
    pub fn awake_since(self, recorded: Millis) -> Millis {
        self.corrected(recorded).max(self.jumped)
    }

    /// Whether the machine has been awake for `limit` since `since`. False if either is `None`.
    pub fn is_past(self, since: Option<Millis>, limit: Option<Duration>) -> bool {
        let (Some(since), Some(limit)) = (since, limit) else { return false };
        Duration::from_millis(self.now.saturating_sub(self.awake_since(since))) >= limit
    }
}
