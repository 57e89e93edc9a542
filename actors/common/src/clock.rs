//! Notices when the wall clock jumps, as it does when the machine has slept or its time was corrected.

use std::cell::Cell;

use canopy_session::clock::{Reading, SMALLEST_JUMP};
use canopy_wire::Millis;
use tokio::time::Instant;

/// A wall clock that detects its own jumps. `Instant` stands still during sleep and is never set, so
/// comparing the two clocks shows a jump. Every reading compares them, so no timeout can be checked before a
/// jump is noticed.
pub struct Clock {
    last: Cell<(Instant, Reading)>,
    wall: Box<dyn Fn() -> Millis>,
}

impl Clock {
    pub fn system() -> Self {
        Self::with_wall(canopy_shim::now)
    }

    /// A clock that moves with tokio's, for tests that pause time.
    pub fn simulated() -> Self {
        let began = Instant::now();
        let start = canopy_shim::now();
        Self::with_wall(move || start + began.elapsed().as_millis() as Millis)
    }

    /// A clock that reads the time of day from `wall`.
    pub fn with_wall(wall: impl Fn() -> Millis + 'static) -> Self {
        let now = wall();
        let reading = Reading { now, jumped: 0, watched_since: now };
        Self { last: Cell::new((Instant::now(), reading)), wall: Box::new(wall) }
    }

    pub fn read(&self) -> Reading {
        self.read_at(Instant::now(), (self.wall)())
    }

    fn read_at(&self, instant: Instant, now: Millis) -> Reading {
        let (last_instant, last) = self.last.get();
        let expected = last.now + (instant - last_instant).as_millis() as Millis;
        let jumped = if now.abs_diff(expected) > SMALLEST_JUMP { now } else { last.jumped };
        let reading = Reading { now, jumped, ..last };
        self.last.set((instant, reading));
        reading
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    const MINUTE: Millis = 60_000;
    const TIMEOUT: Option<Duration> = Some(Duration::from_mins(15));

    /// For each pair of (minutes awake, minutes on the wall clock), returns whether a timeout that began at
    /// minute 0 has passed.
    fn passed(minutes: &[(u64, i64)]) -> Vec<bool> {
        let clock = Clock::system();
        let (instant, start) = clock.last.get();
        let judge = |&(awake, wall): &(u64, i64)| {
            let now = start.now.saturating_add_signed(wall * MINUTE as i64);
            clock
                .read_at(instant + Duration::from_mins(awake), now)
                .is_past(Some(start.now), TIMEOUT)
        };
        minutes.iter().map(judge).collect()
    }

    #[test]
    fn a_timeout_passes_when_the_machine_has_been_awake_for_it() {
        assert_eq!(passed(&[(14, 14), (15, 15)]), [false, true]);
    }

    #[test]
    fn time_asleep_does_not_count() {
        assert_eq!(passed(&[(1, 600), (15, 614), (16, 615)]), [false, false, true]);
    }

    #[test]
    fn a_clock_that_is_set_back_delays_a_timeout_by_at_most_its_length() {
        assert_eq!(passed(&[(1, -60), (15, -46), (16, -45)]), [false, false, true]);
        assert_eq!(passed(&[(1, 43_200), (2, 2), (17, 17)]), [false, false, true]);
    }
}
