//! Tells a daemon that is frozen from one that is only slow.
//!
//! This counts unanswered pings and reads no clock. While the machine sleeps, or is too loaded to run the
//! launcher, no ping is sent, so none goes unanswered.

use std::time::Duration;

pub const PING_EVERY: Duration = Duration::from_secs(2);
/// A daemon is frozen if it does nothing at all through this many pings in a row.
const IDLE_PINGS: u32 = 5;
/// A daemon that keeps the processor or the disk busy gets this many, after which it is taken to be in a loop.
const BUSY_PINGS: u32 = 150;

#[derive(Default)]
pub struct Silence {
    pings: u32,
    idle_pings: u32,
}

impl Silence {
    /// Counts one more ping since the last answer.
    pub fn count_ping(&mut self, is_busy: bool) {
        self.pings += 1;
        self.idle_pings = if is_busy { 0 } else { self.idle_pings + 1 };
    }

    pub fn is_too_long(&self) -> bool {
        self.idle_pings > IDLE_PINGS || self.pings > BUSY_PINGS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn time_until_replaced(is_busy: impl Fn(u32) -> bool) -> Duration {
        let mut silence = Silence::default();
        PING_EVERY
            * (1..)
                .find(|ping| {
                    silence.count_ping(is_busy(*ping));
                    silence.is_too_long()
                })
                .unwrap()
    }

    #[test]
    fn a_frozen_daemon_has_seconds_and_a_busy_one_has_minutes() {
        assert_eq!(time_until_replaced(|_| false), Duration::from_secs(12));
        assert_eq!(time_until_replaced(|_| true), Duration::from_secs(302));
        assert_eq!(time_until_replaced(|ping| ping % 4 == 0), Duration::from_secs(302));
    }
}
