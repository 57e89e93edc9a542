//! One reader's position in a session's events.

use canopy_common::off_thread;
use canopy_journal::event_cache::{self, Damaged};
use canopy_wire::Seq;

use super::history::View;

pub struct Cursor {
    seq: Seq,
    /// The cache's generation, and the byte offset of `seq` in that generation.
    place: Option<(u64, u64)>,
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
        let (history, generation) = (view.history.clone(), view.history.generation);
        let offset = match self.place.filter(|(known, _)| *known == generation) {
            Some((_, offset)) => offset,
            None if self.seq >= view.session.head() => history.length,
            None => {
                let (history, seq) = (history.clone(), self.seq);
                off_thread(move || history.offset_after(seq)).await?
            }
        };
        self.place = Some((generation, offset));
        let (seq, frame, read) = match history.tail(offset) {
            _ if offset >= history.length => return Ok(None),
            Some(lines) => frame_of(lines)?,
            None => off_thread(move || frame_of(&history.chunk(offset..history.length)?)).await?,
        };
        (self.seq, self.place) = (seq, Some((generation, offset + read)));
        Ok(Some(frame))
    }
}

fn frame_of(lines: &[u8]) -> Result<(Seq, Vec<u8>, u64), Damaged> {
    event_cache::frame(lines).map(|(seq, frame)| (seq, frame, lines.len() as u64))
}
