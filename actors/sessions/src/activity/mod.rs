//! What has happened in all sessions, in one order: the feed behind `listen` and notifications.
//!
//! When a session's row changes, the [`writer`] reads the events that it has gained ([`digest`]) and
//! adds what matters to the [`log`], together with how far it has read. So each happening is written
//! once, whenever the daemon dies, and the fold does nothing for it.
//!
//! To follow it, take [`ActivityLog::present`] or a [`Cursor`] that you kept, and call [`Reader::next`].

mod digest;
mod log;
mod reader;
mod reply;
mod writer;

use canopy_common::unavailable;
use canopy_config::home::Home;
use canopy_supervisor::{ChildSpec, Handle};
use canopy_wire::Refusal;
use tokio::sync::watch;
use uuid::Uuid;
use writer::{ActivityWriter, CatchUp, Retire};

use crate::table::Table;

pub use digest::asked;
pub use reader::{Cursor, Reader};
pub use reply::{addressee, events_of};

/// Clones share everything.
#[derive(Clone)]
pub struct ActivityLog {
    writer: Handle<ActivityWriter>,
    /// All that is on disk. It is `None` until the writer has opened the log.
    synced: watch::Receiver<Option<log::Synced>>,
}

impl ActivityLog {
    /// Also returns the actor that writes the log.
    pub(crate) fn new(home: Home, table: Table) -> (Self, ChildSpec) {
        let (publisher, synced) = watch::channel(None);
        let writer = Handle::new();
        let spec = writer::spec(home, table, publisher).handle(&writer);
        (Self { writer, synced }, spec.into())
    }

    /// The cursor after all that any client can have been told of.
    pub async fn present(&self) -> Result<Cursor, Refusal> {
        self.writer.send(CatchUp).await.map_err(unavailable)?
    }

    pub fn after(&self, cursor: Cursor) -> Reader<'_> {
        Reader::new(self, cursor)
    }

    /// Returns once the log has no text of any session that has been removed.
    pub(crate) async fn erase_removed(&self) -> Result<(), Refusal> {
        self.writer.send(writer::EraseRemoved).await.map_err(unavailable)?
    }

    /// The session may have new events.
    pub(crate) fn changed(&self, key: Uuid) {
        self.writer.tell(writer::Changed(key));
    }

    /// Returns whether all of a stopped session is written down, so that no later daemon need look at it.
    pub(crate) async fn retire(&self, key: Uuid) -> bool {
        self.writer.send(Retire(key)).await.unwrap_or(false)
    }
}
