//! Compressing a stopped session's journal.
//!
//! Blocks are added to the sealed file and synced; then one rename replaces the live file by a new one
//! that says how much is sealed. Before the rename the new blocks count for nothing, so a crash at any
//! point leaves the journal whole. Positions and numbers do not change, so neither does any cursor.

use std::fs::File;
use std::io;
use std::path::Path;

use canopy_journal::record::{Fact, Kind, Record};
use canopy_wire::json;

use super::sealed::{self, BLOCK, Block};
use super::{Contents, FILE, ReadAt, SEALED_FILE, Writer, line_around};
use crate::{crash, now, private, provenance};

/// Gives up, changing nothing, as soon as `is_wanted` says that someone needs the session.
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
        // The first record has a block to itself: nothing can be folded without it.
        let size = if position == 0 {
            line_around(&contents, 0)?.len() as u64 + 1
        } else {
            end - position
        };
        let mut plain = vec![0; size.min(BLOCK as u64) as usize];
        contents.fill_at(&mut plain, position)?;
        // On a full disk, blocks that count for nothing must not keep the last of the room.
        let block = Block::write(&file, offset, position, &plain)
            .inspect_err(|_| drop(file.set_len(kept)))?;
        (position, offset) = (block.end_position(), block.end_offset());
        crash::point("seal.block");
    }
    file.set_len(offset)?;
    file.sync_data()?;
    private::sync_entry(&folder.join(SEALED_FILE))?;
    crash::point("seal.synced");

    // Twice, so that no one damaged byte can cut the live file off from its past.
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
