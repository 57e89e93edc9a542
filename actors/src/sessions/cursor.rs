//! One reader's place in a session's events.

use std::fs::File;
use std::sync::{Arc, Weak};

use canopy_journal::event_log::{self, Damaged};
use canopy_wire::{ErrorCode, Refusal, Seq};
use tracing::debug;

use super::history::History;
use super::{Feed, Slot, View};
use crate::off_thread;

pub struct Cursor {
    seq: Seq,
    /// Where `seq` is in the cache; it holds until the cache is opened anew.
    place: Option<(Weak<File>, u64)>,
}

impl Cursor {
    pub fn after(seq: Seq) -> Self {
        Self { seq, place: None }
    }

    pub fn seq(&self) -> Seq {
        self.seq
    }

    /// The next `events` frame, or `None` at the end of `view`.
    pub async fn next_frame(&mut self, view: &View) -> Result<Option<Vec<u8>>, Damaged> {
        let (history, file) = (view.history.clone(), Arc::downgrade(&view.history.file));
        let offset = match self.place.as_ref().filter(|(known, _)| known.ptr_eq(&file)) {
            Some((_, offset)) => *offset,
            None if self.seq >= view.session.head() => history.length,
            None => {
                let (history, seq) = (history.clone(), self.seq);
                off_thread(move || history.offset_after(seq)).await?
            }
        };
        self.place = Some((file.clone(), offset));
        let (seq, frame, read) = match history.tail(offset) {
            _ if offset >= history.length => return Ok(None),
            Some(lines) => frame_of(lines)?,
            None => off_thread(move || frame_of(&history.chunk(offset..history.length)?)).await?,
        };
        (self.seq, self.place) = (seq, Some((file, offset + read)));
        Ok(Some(frame))
    }
}

fn frame_of(lines: &[u8]) -> Result<(Seq, Vec<u8>, u64), Damaged> {
    event_log::frame(lines).map(|(seq, frame)| (seq, frame, lines.len() as u64))
}

impl Slot {
    /// Has the cache behind `damaged` built again from the journal. The caller must hold a lease.
    pub async fn rebuilt(&self, damaged: &History) -> Result<View, Refusal> {
        let is_other = |view: &View| view.history.inode != damaged.inode;
        if !self.feed().view.as_ref().is_some_and(is_other) {
            debug!(session = %self.key, "building the cache of events again");
            self.rebuild_owed.set(true);
            self.nudge.notify_one();
        }
        // A full disk need not keep it from being built, so that counts only once it has been tried.
        let counts = |it: &Refusal| it.code != ErrorCode::Storage || !self.rebuild_owed.get();
        self.feed_where(|feed| {
            let trouble = || feed.trouble.clone().filter(counts).map(Err);
            feed.view.clone().filter(is_other).map(Ok).or_else(trouble)
        })
        .await
    }

    /// Whether a rebuild was owed. Its outcome, and no earlier want of room, is what its readers get.
    pub fn begin_rebuild(&self) -> bool {
        let is_owed = self.rebuild_owed.take();
        if is_owed && self.feed().trouble.as_ref().is_some_and(|it| it.code == ErrorCode::Storage) {
            let view = self.feed().view.clone();
            self.publish(Feed { view, trouble: None });
        }
        is_owed
    }

    /// Reads from the history of `view`, off this thread. The caller must hold a lease.
    pub async fn read<T: Send + 'static>(
        &self,
        view: &View,
        read: impl Fn(&History) -> Result<T, Damaged> + Copy + Send + 'static,
    ) -> Result<T, Refusal> {
        let history = view.history.clone();
        if let Ok(found) = off_thread(move || read(&history)).await {
            return Ok(found);
        }
        let history = self.rebuilt(&view.history).await?.history;
        off_thread(move || read(&history)).await.map_err(crate::storage_refusal)
    }
}
