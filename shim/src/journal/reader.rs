//! Reading records while they are being appended.

use std::io;
use std::path::Path;

use canopy_journal::record::Record;

use super::{Contents, LONGEST_LINE, ReadAt};

pub struct Reader {
    contents: Contents,
    /// The position in the journal at which `unread` begins. This is always the start of a line.
    position: u64,
    unread: Vec<u8>,
}

impl Reader {
    pub fn open(folder: &Path) -> io::Result<Self> {
        Ok(Self { contents: Contents::open(folder)?, position: 0, unread: Vec::new() })
    }

    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// The end of the last whole line that was read.
    pub fn position(&self) -> u64 {
        self.position
    }

    /// How far the journal has been read, including any unfinished line.
    pub fn reach(&self) -> u64 {
        self.position + self.unread.len() as u64
    }

    /// Moves the reader to `position`, which must be the start of a line.
    pub fn seek(&mut self, position: u64) {
        (self.position, self.unread) = (position, Vec::new());
    }

    /// Continues from the same position in `contents`, which is the same journal after a sealing.
    pub fn continue_in(&mut self, contents: Contents) {
        self.contents = contents;
    }

    /// Reads up to `budget` bytes and calls `visit` for each record that they complete. Returns whether any
    /// bytes were read. After `visit` returns an error, the reader must not be used again.
    pub fn read<E: From<io::Error>>(
        &mut self,
        budget: usize,
        mut visit: impl FnMut(&Record) -> Result<(), E>,
    ) -> Result<bool, E> {
        let (searched, reach) = (self.unread.len(), self.reach());
        self.unread.resize(searched + budget, 0);
        let got = self.contents.read_at(&mut self.unread[searched..], reach);
        self.unread.truncate(searched + *got.as_ref().unwrap_or(&0));
        let got = got?;
        let mut start = 0;
        for newline in memchr::memchr_iter(b'\n', &self.unread[searched..]) {
            let end = searched + newline;
            if let Some(record) = Record::decode(&self.unread[start..end]) {
                visit(&record)?;
            }
            start = end + 1;
        }
        if self.unread.len() - start > LONGEST_LINE {
            start = self.unread.len();
        }
        // Only an unfinished line is kept, so an idle session holds no buffer.
        if start > 0 || got == 0 {
            self.unread = self.unread[start..].to_vec();
        }
        self.position += start as u64;
        Ok(got > 0)
    }
}
