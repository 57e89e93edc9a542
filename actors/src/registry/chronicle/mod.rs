//! What has happened in all sessions, in one order: the feed behind `listen` and notifications.
//!
//! When a session's row changes, the [`chronicler`] reads the events that it has gained ([`digest`]) and
//! adds what matters to the [`log`], together with how far it has read. So each happening is written
//! once, whenever the daemon dies, and the fold does nothing for it.
//!
//! To follow it, take [`Chronicle::present`] or a [`Cursor`] that you kept, and call [`Reader::next`].

pub mod chronicler;
mod digest;
mod log;
mod reader;
mod reply;

use std::cell::RefCell;
use std::collections::HashSet;

use canopy_supervisor::Handle;
use canopy_wire::Refusal;
use chronicler::{CatchUp, Chronicler, Retire};
use tokio::sync::watch;
use uuid::Uuid;

use super::unavailable;

pub use digest::asked;
pub use reader::{Cursor, Reader};
pub use reply::{addressee, events_of};

pub struct Chronicle {
    chronicler: Handle<Chronicler>,
    /// Sessions that may have news.
    unread: RefCell<HashSet<Uuid>>,
    /// All that is on disk; `None` until the log has been opened.
    synced: watch::Sender<Option<log::Synced>>,
}

impl Chronicle {
    pub(super) fn new() -> Self {
        Self {
            chronicler: Handle::new(),
            unread: RefCell::default(),
            synced: watch::Sender::default(),
        }
    }

    /// The cursor after all that any client can have been told of.
    pub async fn present(&self) -> Result<Cursor, Refusal> {
        self.chronicler.send(CatchUp).await.map_err(unavailable)?
    }

    /// Returns once the log has no text of any session that has been removed.
    pub async fn erase_removed(&self) -> Result<(), Refusal> {
        self.chronicler.send(chronicler::EraseRemoved).await.map_err(unavailable)?
    }

    pub fn after(&self, cursor: Cursor) -> Reader<'_> {
        Reader::new(self, cursor)
    }

    pub(super) fn note(&self, key: Uuid) {
        let mut unread = self.unread.borrow_mut();
        if unread.insert(key) && unread.len() == 1 {
            self.chronicler.tell(CatchUp);
        }
    }

    /// Whether all of a stopped session is written down, so that no later daemon need look at it.
    pub(super) async fn retire(&self, key: Uuid) -> bool {
        self.chronicler.send(Retire(key)).await.unwrap_or(false)
    }
}
