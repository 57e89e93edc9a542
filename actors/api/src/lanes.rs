//! The order of one caller's requests. Only those in the same lane wait for each other.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::{Arc, Weak};

use tokio::sync::{Mutex, OwnedMutexGuard, RwLock, RwLockReadGuard};
use uuid::Uuid;

/// Requests go through each lane one at a time, in the order that they came. A request keeps its lane
/// until its answer is sent, so a client that does not read is owed one answer for each lane.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Lane {
    /// Where a client's request waits until it is known which lane it belongs in. No line is read meanwhile.
    Entry,
    /// The same for the requests that an agent's page makes.
    PageEntry,
    Session(Uuid),
    /// For requests that name no session.
    General,
    /// The files of an SSH host, or of this machine.
    Files(Option<String>),
    /// For requests that have finished waiting, which many may do at once.
    Reply,
}

pub(crate) type Place = OwnedMutexGuard<()>;

#[derive(Default)]
pub struct Lanes {
    /// The lanes that have a request in them.
    open: RefCell<HashMap<Lane, Weak<Mutex<()>>>>,
    /// Each request that must be carried out even if its client leaves holds a read lock on this.
    commitments: RwLock<()>,
}

impl Lanes {
    /// Returns once the requests that are left may be dropped.
    pub async fn settled(&self) {
        drop(self.commitments.write().await);
    }

    pub(crate) fn commit(&self) -> Option<RwLockReadGuard<'_, ()>> {
        self.commitments.try_read().ok()
    }

    pub(crate) async fn enter(&self, lane: &Lane) -> Place {
        self.queue_of(lane).lock_owned().await
    }

    /// `None` if another request is in the lane.
    pub(crate) fn try_enter(&self, lane: &Lane) -> Option<Place> {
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
