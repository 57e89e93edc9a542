//! A session's journal on disk: the [`Writer`] that holds its lock, and any number of [`Reader`]s.
//! No byte is ever changed or removed, though [`seal`] may compress them. Torn or damaged lines
//! stay in the file, and readers skip them.

mod contents;
mod reader;
mod seal;
mod sealed;
mod writer;

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

pub use contents::Contents;
pub use reader::Reader;
pub use seal::{compress, seal};
pub use sealed::{BlockWriter, LastBlock, SealedFile};
pub use writer::{SessionState, Writer};

/// The journal's name in its session's folder.
pub const FILE: &str = "journal";

pub const SEALED_FILE: &str = "journal.sealed";

/// An upper bound on a record's length. A longer line is treated as damage.
const LONGEST_LINE: usize = 2 * canopy_wire::limits::AGENT_LINE;

/// Something that can be read at any position: a file, or the [`Contents`] of a journal.
pub trait ReadAt {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize>;

    fn fill_at(&self, mut buffer: &mut [u8], mut position: u64) -> io::Result<()> {
        while !buffer.is_empty() {
            let got @ 1.. = self.read_at(buffer, position)? else {
                return Err(io::ErrorKind::UnexpectedEof.into());
            };
            (buffer, position) = (&mut buffer[got..], position + got as u64);
        }
        Ok(())
    }
}

impl ReadAt for File {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        FileExt::read_at(self, buffer, position)
    }
}

/// The line that holds the byte at `position`, without its newline.
pub fn line_around(file: &impl ReadAt, position: u64) -> io::Result<Vec<u8>> {
    let (start, mut line, mut block) = (line_start(file, position)?, Vec::new(), [0; 4096]);
    loop {
        let got = file.read_at(&mut block, start + line.len() as u64)?;
        let newline = memchr::memchr(b'\n', &block[..got]);
        line.extend(&block[..newline.unwrap_or(got)]);
        if got == 0 || newline.is_some() || line.len() > LONGEST_LINE {
            return Ok(line);
        }
    }
}

/// Where the line that holds the byte at `position` begins.
pub fn line_start(file: &impl ReadAt, position: u64) -> io::Result<u64> {
    let mut block = [0; 4096];
    let mut end = position;
    while end > 0 {
        let start = end.saturating_sub(block.len() as u64);
        let block = &mut block[..(end - start) as usize];
        file.fill_at(block, start)?;
        if let Some(newline) = memchr::memrchr(b'\n', block) {
            return Ok(start + newline as u64 + 1);
        }
        end = start;
    }
    Ok(0)
}

#[cfg(test)]
mod tests;
