//! The limit on running sessions, which also counts those that are about to run.

use canopy_wire::limits::RUNNING_SESSIONS;
use canopy_wire::{ErrorCode, Refusal};
use uuid::Uuid;

use super::Registry;
use crate::sessions::Slot;

/// Counts a session as running until it is dropped, by when the session's own state must say so.
pub struct Seat<'a>(&'a Registry, Uuid);

impl Registry {
    pub fn take_seat(&self, key: Uuid) -> Result<Seat<'_>, Refusal> {
        let mut seated = self.seated.borrow_mut();
        let runs = |slot: &Slot| {
            slot.feed().phase().map_or(slot.marked_open.get(), |phase| !phase.is_at_rest())
        };
        let resident = self.resident.borrow();
        let others =
            resident.values().filter(|it| runs(&it.slot) && !seated.contains(&it.slot.key));
        if others.count() + seated.len() >= RUNNING_SESSIONS && !seated.contains(&key) {
            return Err(ErrorCode::TooManySessions.because(format!(
                "{RUNNING_SESSIONS} sessions are running, which is the limit; stop some"
            )));
        }
        seated.push(key);
        Ok(Seat(self, key))
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        let mut seated = self.0.seated.borrow_mut();
        seated.extract_if(.., |key| *key == self.1).next();
    }
}
