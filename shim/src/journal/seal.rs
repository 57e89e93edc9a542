//! Sealing: compressing a stopped session's journal.
//!
//! Compressed blocks are appended to the sealed file and synced. Then one rename replaces the live
//! file with a new one that records how many bytes are sealed. Until that rename the new blocks are
//! ignored, so a crash at any point leaves the journal intact. Positions and sequence numbers do
//! not change, so every cursor stays valid.

use std::fs::File;
use std::io;
use std::path::Path;

use canopy_journal::record::{Fact, Kind, Record};
use canopy_wire::json;

use super::sealed::{self, BLOCK, Block};
use super::{Contents, FILE, ReadAt, SEALED_FILE, Writer, line_around};
use crate::{crash, now, private, provenance};

/// Seals the journal in `folder`. Gives up, leaving the journal's contents unchanged, as soon as
/// `is_wanted` says that someone needs the session.
pub fn seal(folder: &Path, writer: Writer, is_wanted: impl Fn() -> bool) -> io::Result<()> {
    let contents = Contents::open(folder)?;
    let (mut position, end) = (contents.base(), contents.length()?);
    let file = private::file().open(folder.join(SEALED_FILE))?;
    let mut offset = sealed::index(&file, position)?.last().map_or(0, Block::end_offset);
    let kept = offset;
    while position < end {
        if is_wanted() {
            return Ok(());
        }
        // The first record gets its own block, because the session cannot be replayed if that record is lost.
        let size = if position == 0 {
            line_around(&contents, 0)?.len() as u64 + 1
        } else {
            end - position
        };
        let mut plain = vec![0; size.min(BLOCK as u64) as usize];
        contents.fill_at(&mut plain, position)?;
        // If the disk is full, remove the new blocks, so that they do not waste the remaining space.
        let block = Block::write(&file, offset, position, &plain)
            .inspect_err(|_| drop(file.set_len(kept)))?;
        (position, offset) = (block.end_position(), block.end_offset());
        crash::point("seal.block");
    }
    file.set_len(offset)?;
    file.sync_data()?;
    private::sync_entry(&folder.join(SEALED_FILE))?;
    crash::point("seal.synced");

    // Write the `Sealed` fact twice, so that one damaged byte cannot cut the live file off from the
    // sealed part.
    let (mut live, fact) = (Vec::new(), json::to_vec(&Fact::Sealed { bytes: end }));
    for _ in 0..2 {
        Record {
            seq: writer.next_seq() + live.len() as u64,
            at: now(),
            kind: Kind::Fact,
            payload: &fact,
        }
        .encode(&mut live);
    }
    let path = folder.join(FILE);
    provenance::remove_stamp(&path);
    private::replace(&path, &live)?;
    crash::point("seal.replaced");
    private::sync_entry(&path)?;
    provenance::stamp(&path, &File::open(&path)?);
    Ok(())
}
