//! Making a stopped session small: its journal is sealed, and its cache of events cut down. Blocks.

use std::path::Path;

use canopy_shim::journal::{self, Contents, Writer};

use super::reader::Fault;
use super::{JournalReader, checkpoint};

/// Less than a disk block gains nothing.
const WORTH_SEALING: u64 = 4096;
/// A shorter journal is folded again in a few milliseconds, so none of its events need be kept.
const SLOW_TO_FOLD: u64 = 1 << 20;
/// What a client asks for first is kept, unless it is more than this many bytes.
const TURNS_KEPT: usize = 10;
const BYTES_KEPT: u64 = 8 << 20;

pub fn is_worth_sealing(folder: &Path) -> bool {
    folder.join(journal::FILE).metadata().is_ok_and(|live| live.len() >= WORTH_SEALING)
}

/// A reader of a sealed session has had all of its events cached again.
pub fn was_unpacked(folder: &Path) -> bool {
    let sealed = Contents::open(folder).ok().filter(|journal| journal.base() > 0);
    sealed.is_some_and(|journal| {
        checkpoint::header(folder, &journal).is_none_or(|(header, _)| header.events_after == 0)
    })
}

/// The session must have no actor. Gives up, with nothing lost, when `is_wanted` says so.
pub fn archive(folder: &Path, is_wanted: impl Fn() -> bool) -> Result<(), Fault> {
    let Some(lock) = Writer::lock(folder)? else { return Ok(()) };
    // First, so that a journal which this build cannot read is left as it is.
    let mut reader = JournalReader::open(folder)?;
    reader.catch_up()?;
    if is_worth_sealing(folder) {
        journal::seal(folder, Writer::recover(folder, lock)?, &is_wanted)?;
        reader.catch_up()?;
    }
    let view = reader.view();
    let (head, recent) =
        (view.session.head(), view.session.cursor_for_last(TURNS_KEPT, view.session.head()));
    let is_small = view
        .history
        .offset_after(recent)
        .is_ok_and(|start| view.history.length - start <= BYTES_KEPT);
    if is_wanted() {
        return Ok(reader.checkpoint()?);
    }
    Ok(reader.forget_events(if is_small && view.session.position_of(head) >= SLOW_TO_FOLD {
        recent
    } else {
        // Not the head, which no client has seen: one that had it all needs nothing folded again.
        view.history.last_seq().unwrap_or(head)
    })?)
}
