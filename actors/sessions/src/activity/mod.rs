//! The activity log: one ordered feed of what has happened in all sessions, which serves `listen` and
//! notifications.
//!
//! When a session's row changes, the [`writer`] reads the session's new events ([`extract`]) and appends the
//! notable ones to the [`log`], together with how far it has read. Each activity event is therefore written
//! exactly once, no matter when the daemon dies, and the session's fold plays no part in this.
//!
//! To follow the log, get a [`Cursor`] from [`ActivityLog::present`] or use one that you kept. Pass it to
//! [`ActivityLog::after`], and call [`Reader::next`].

mod extract;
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

pub use extract::asked;
pub use reader::{Cursor, Reader};
pub use reply::{addressee, events_of};

/// A handle to the activity log. Clones share all state.
#[derive(Clone)]
pub struct ActivityLog {
    writer: Handle<ActivityWriter>,
    /// The part of the log that is on disk, or `None` until the writer has opened the log.
    synced: watch::Receiver<Option<log::Synced>>,
}

impl ActivityLog {
    /// Returns the handle, and the spec of the actor that writes the log.
    pub(crate) fn new(home: Home, table: Table) -> (Self, ChildSpec) {
        let (publisher, synced) = watch::channel(None);
        let writer = Handle::new();
        let spec = writer::spec(home, table, publisher).handle(&writer);
        (Self { writer, synced }, spec.into())
    }

    /// Brings the log up to date and returns its end, which is past anything that a client can have seen.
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

    /// Tells the writer that the session may have new events.
    pub(crate) fn changed(&self, key: Uuid) {
        self.writer.tell(writer::Changed(key));
    }

    /// Logs a stopped session's remaining events. Returns whether all of them are on disk, so that no later
    /// daemon needs to look at the session.
    pub(crate) async fn retire(&self, key: Uuid) -> bool {
        self.writer.send(Retire(key)).await.unwrap_or(false)
    }
}
