//! Sealing: compressing a journal.
//!
//! [`compress`] appends blocks to the sealed file and syncs them, which any process may do while the journal is
//! written. Then [`Writer::start_new_file`] replaces the live file, with one rename, by a file that records how many
//! bytes are sealed. Until that rename the new blocks are ignored, so a crash at any point leaves the journal
//! intact. Positions and sequence numbers do not change, so every cursor stays valid.

use std::io;
use std::path::Path;

use super::sealed::{BlockWriter, LARGEST_BLOCK};
use super::{Contents, SEALED_FILE, SessionState, Writer, line_around};
use crate::{crash, private};

/// Seals the whole of a journal that no holder writes. Gives up, leaving the journal's contents unchanged, as
/// soon as `should_stop` says so.
pub fn seal(folder: &Path, mut writer: Writer, should_stop: impl Fn() -> bool) -> io::Result<()> {
    match compress(folder, should_stop)? {
        Some(sealed) => writer.start_new_file(folder, sealed, SessionState::Stopped),
        None => Ok(()),
    }
}

/// Copies what the live file now holds into the sealed file. Returns the journal's length up to there, or
/// `None` if `should_stop` ended the work.
pub fn compress(folder: &Path, should_stop: impl Fn() -> bool) -> io::Result<Option<u64>> {
    let path = folder.join(SEALED_FILE);
    let blocks = BlockWriter::open(&path)?;
    let contents = Contents::open(folder)?;
    let (base, end) = (contents.base(), contents.length()?);
    // The first record gets its own block, because the session cannot be replayed if that record is lost.
    let first_block =
        if base == 0 { line_around(&contents, 0)?.len() as u64 + 1 } else { LARGEST_BLOCK };
    let block_size = |position| if position == base { first_block } else { LARGEST_BLOCK };
    if !blocks.extend(&contents, base..end, block_size, should_stop)? {
        return Ok(None);
    }
    private::sync_entry(&path)?;
    crash::point("seal.synced");
    Ok(Some(end))
}
