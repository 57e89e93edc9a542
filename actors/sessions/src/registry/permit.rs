//! The limit on running sessions, which also counts those that are about to run.

use std::cell::RefCell;
use std::rc::Rc;

use canopy_wire::limits::RUNNING_SESSIONS;
use canopy_wire::{ErrorCode, Refusal};
use uuid::Uuid;

use super::Registry;
use crate::session::SessionHandle;

/// Counts a session as running until the permit is dropped. By then the session's own state must show that it
/// is running.
pub struct RunPermit {
    granted: Rc<RefCell<Vec<Uuid>>>,
    key: Uuid,
}

impl Registry {
    pub fn run_permit(&self, key: Uuid) -> Result<RunPermit, Refusal> {
        let mut granted = self.permits.borrow_mut();
        let runs = |handle: &SessionHandle| {
            handle.feed().phase().map_or(handle.marked_open.get(), |phase| !phase.is_at_rest())
        };
        let contents = self.contents();
        let others = contents
            .resident
            .values()
            .filter(|it| runs(&it.handle) && !granted.contains(&it.handle.key));
        if others.count() + granted.len() >= RUNNING_SESSIONS && !granted.contains(&key) {
            return Err(ErrorCode::TooManySessions.because(format!(
                "{RUNNING_SESSIONS} sessions are running, which is the limit; stop some"
            )));
        }
        granted.push(key);
        Ok(RunPermit { granted: self.permits.clone(), key })
    }
}

impl Drop for RunPermit {
    fn drop(&mut self) {
        self.granted.borrow_mut().extract_if(.., |key| *key == self.key).next();
    }
}
