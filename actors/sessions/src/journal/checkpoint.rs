//! A cache of a session's folded state, so that loading a session need not read its journal from the
//! beginning.
//!
//! The file is two lines of JSON: a header, which is all that a listing reads, and the state.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use canopy_session::fold::{FOLD_VERSION, Session};
use canopy_shim::journal::{Contents, ReadAt};
use canopy_shim::{crash, private};
use canopy_wire::{Row, Seq, json};
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use crate::events::history::History;

const FILE: &str = "checkpoint";

#[derive(Serialize, Deserialize)]
pub struct Header {
    fold: u32,
    state_hash: u64,
    pub journal: Extent,
    pub events: Extent,
    /// The event cache holds the events after this cursor.
    pub events_after: Seq,
    /// How many bytes of the event cache are sealed.
    #[serde(default)]
    pub events_sealed: u64,
    pub row: Row,
}

/// Identifies a prefix of a file by its length and a hash of its last bytes.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Extent {
    pub length: u64,
    tail_hash: u64,
}

impl Extent {
    /// Describes the first `length` bytes of `file`, without reading any byte before `floor`.
    fn of(file: &impl ReadAt, floor: u64, length: u64) -> io::Result<Self> {
        let mut tail = vec![
            0;
            length.checked_sub(floor).ok_or(io::ErrorKind::InvalidData)?.min(1024)
                as usize
        ];
        let start = length - tail.len() as u64;
        file.fill_at(&mut tail, start)?;
        Ok(Self { length, tail_hash: xxh3_64(&tail) })
    }

    pub fn begins(&self, file: &impl ReadAt, floor: u64) -> bool {
        Self::of(file, floor, self.length).is_ok_and(|found| found == *self)
    }
}

/// Writes the checkpoint. The journal and the event cache are synced first, so that a power cut cannot leave
/// the checkpoint ahead of them.
pub fn save(
    folder: &Path,
    session: &Session,
    journal: (&Contents, u64),
    events: &History,
) -> io::Result<()> {
    private::sync_ahead(journal.0.live())?;
    private::sync_ahead(events.live())?;
    crash::point("checkpoint.synced");
    let state = json::to_vec(session);
    let mut content = json::to_vec(&Header {
        fold: FOLD_VERSION,
        state_hash: xxh3_64(&state),
        journal: Extent::of(journal.0, journal.0.base(), journal.1)?,
        events: Extent::of(events, events.base(), events.length)?,
        events_sealed: events.base(),
        events_after: events.after,
        row: session.row(),
    });
    content.push(b'\n');
    content.extend(state);
    private::replace(&folder.join(FILE), &content)
}

/// Returns the checkpoint's header and a reader positioned at the state, or `None` if there is no checkpoint
/// that matches `journal`.
pub fn header(folder: &Path, journal: &Contents) -> Option<(Header, impl Read + use<>)> {
    let mut file = BufReader::new(File::open(folder.join(FILE)).ok()?);
    let mut line = Vec::new();
    file.by_ref().take(1 << 20).read_until(b'\n', &mut line).ok()?;
    json::parse_own(&line)
        .ok()
        .filter(|header: &Header| header.journal.begins(journal, journal.base()))
        .map(|header| (header, file))
}

pub fn load(folder: &Path, journal: &Contents) -> Option<(Header, Session)> {
    let (header, mut rest) =
        header(folder, journal).filter(|(header, _)| header.fold == FOLD_VERSION)?;
    let mut state = Vec::new();
    rest.read_to_end(&mut state).ok().filter(|_| xxh3_64(&state) == header.state_hash)?;
    Some((header, json::parse_own(&state).ok()?))
}

pub fn discard(folder: &Path) {
    let _ = std::fs::remove_file(folder.join(FILE));
}
