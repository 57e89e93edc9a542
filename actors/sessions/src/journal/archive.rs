//! Shrinks a stopped session by sealing (compressing) its journal and trimming its event cache. Everything in
//! this module blocks.

use std::path::Path;

use canopy_shim::journal::{self, Contents, Writer};

use super::reader::JournalError;
use super::{JournalReader, checkpoint};

/// The smallest journal that is sealed. Compressing less than one disk block saves nothing.
const WORTH_SEALING: u64 = 4096;
/// The journal length from which recent events stay cached. A shorter journal is folded again in a few
/// milliseconds, so none of its events need to be kept.
const SLOW_TO_FOLD: u64 = 1 << 20;
/// How many of the latest turns stay cached, since clients ask for those first. They are dropped too if they
/// exceed `BYTES_KEPT`.
const TURNS_KEPT: usize = 10;
const BYTES_KEPT: u64 = 8 << 20;

pub fn is_worth_sealing(folder: &Path) -> bool {
    folder.join(journal::FILE).metadata().is_ok_and(|live| live.len() >= WORTH_SEALING)
}

/// Returns whether a sealed session has had all of its events cached again for a reader.
pub fn was_unpacked(folder: &Path) -> bool {
    let sealed = Contents::open(folder).ok().filter(|journal| journal.base() > 0);
    sealed.is_some_and(|journal| {
        checkpoint::header(folder, &journal).is_none_or(|(header, _)| header.events_after == 0)
    })
}

/// Seals the journal and trims the event cache. The session must have no actor. The work is abandoned, with
/// nothing lost, when `is_wanted` returns true.
pub fn archive(folder: &Path, is_wanted: impl Fn() -> bool) -> Result<(), JournalError> {
    let Some(lock) = Writer::lock(folder)? else { return Ok(()) };
    // Fold the journal before sealing it, so that a journal which this build cannot read is left unchanged.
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
        // Use the last event's `seq` instead of the journal's head, which no client has seen. A client that
        // has every event can then resume without the journal being folded again.
        view.history.last_seq().unwrap_or(head)
    })?)
}
