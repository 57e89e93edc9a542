//! How long to wait before a restart, and when to give up.

use std::time::Duration;

use backoff::ExponentialBackoff;
use backoff::backoff::Backoff;

/// Exponential backoff with a limit on fast failures.
///
/// A policy has no state and reads no clock. The caller keeps the streak, in memory or on disk, so
/// the same type can pace an actor or an operating system process.
///
/// ```
/// use std::time::Duration;
/// use canopy_supervisor::{Policy, Verdict};
///
/// let policy = Policy { park_after: 2, ..Policy::default() };
/// assert!(matches!(policy.judge(0, Duration::ZERO), Verdict::Restart { streak: 1, .. }));
/// assert_eq!(policy.judge(1, Duration::ZERO), Verdict::Park);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Policy {
    /// The first delay. It doubles with each fast failure, give or take 10%. Default: 10 ms.
    pub initial: Duration,
    /// The longest delay, jitter included. Default: 1 s.
    pub max: Duration,
    /// A run shorter than this is a fast failure; any other ends the streak. Default: 1 s.
    pub fast_fail: Duration,
    /// The number of fast failures in a row that parks. Zero acts as one. Default: 5.
    pub park_after: u32,
}

/// What a [`Policy`] makes of a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// Try again.
    Restart {
        /// The streak to pass to the next [`Policy::judge`].
        streak: u32,
        /// How long to wait first.
        delay: Duration,
    },
    /// Stop trying.
    Park,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            initial: Duration::from_millis(10),
            max: Duration::from_secs(1),
            fast_fail: Duration::from_secs(1),
            park_after: 5,
        }
    }
}

impl Policy {
    /// Judges a run that failed after `ran_for`, and that followed `streak` fast failures in a row.
    pub fn judge(&self, streak: u32, ran_for: Duration) -> Verdict {
        if ran_for >= self.fast_fail {
            return Verdict::Restart { streak: 0, delay: self.delay(0) };
        }
        match streak.saturating_add(1) {
            longer if longer >= self.park_after => Verdict::Park,
            longer => Verdict::Restart { streak: longer, delay: self.delay(streak) },
        }
    }

    /// The only use of `backoff`, which is unmaintained and should stay easy to replace.
    fn delay(&self, doublings: u32) -> Duration {
        let interval = self.initial.saturating_mul(2u32.saturating_pow(doublings)).min(self.max);
        let mut backoff = ExponentialBackoff {
            current_interval: interval,
            randomization_factor: 0.1,
            max_elapsed_time: None,
            ..ExponentialBackoff::default()
        };
        // Jitter can land above the cap.
        backoff.next_backoff().unwrap_or(interval).min(self.max)
    }
}
