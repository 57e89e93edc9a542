//! Orders one caller's requests. A lane is a queue, and only requests in the same lane wait for each other.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard, RwLock, RwLockReadGuard};
use uuid::Uuid;

/// A queue that requests pass through one at a time, in the order that they arrived. A request holds its lane
/// until its answer is sent, so a client that does not read has at most one unsent answer per lane.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Lane {
    /// A client's request waits here until its proper lane is known. Meanwhile, no further line is
    /// read from the client.
    Entry,
    /// Like `Entry`, but for the requests that an agent's own web page makes.
    PageEntry,
    Session(Uuid),
    /// The lane for requests that name no session.
    General,
    /// The lane for file access on the named SSH host, or on this machine if `None`.
    Files(Option<String>),
    /// The lane in which a request sends its answer after a wait. Many requests may finish waiting at once.
    Reply,
}

pub(crate) type LaneGuard = OwnedMutexGuard<()>;

#[derive(Default)]
pub struct Lanes {
    /// The lanes that have a request in them.
    open: RefCell<HashMap<Lane, Weak<Mutex<()>>>>,
    /// Each request that must be carried out even if its client leaves holds a read lock on this.
    completion_guards: RwLock<()>,
}

impl Lanes {
    /// Waits until every request that must outlive its client has finished. The remaining requests may be dropped.
    pub async fn settled(&self) {
        drop(self.completion_guards.write().await);
    }

    /// Returns a guard that makes [`Self::settled`] wait, so that a request is finished even if its client
    /// leaves. This is unrelated to committing a record to a journal.
    pub(crate) fn completion_guard(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.completion_guards.try_read().ok()
    }

    pub(crate) async fn enter(&self, lane: &Lane) -> LaneGuard {
        self.queue_of(lane).lock_owned().await
    }

    /// Enters `lane` without waiting. Returns `None` if another request is in the lane.
    pub(crate) fn try_enter(&self, lane: &Lane) -> Option<LaneGuard> {
        self.queue_of(lane).try_lock_owned().ok()
    }

    fn queue_of(&self, lane: &Lane) -> Arc<Mutex<()>> {
        let mut open = self.open.borrow_mut();
        open.get(lane).and_then(Weak::upgrade).unwrap_or_else(|| {
            let queue = Arc::default();
            open.retain(|_, queue| queue.strong_count() > 0);
            open.insert(lane.clone(), Arc::downgrade(&queue));
            queue
        })
    }
}
