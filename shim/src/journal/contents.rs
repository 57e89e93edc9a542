//! A journal's bytes as one sequence, though its beginning may have been sealed into another file.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use canopy_journal::record::{Fact, Kind, Record};
use canopy_wire::json;

use super::sealed::{LastBlock, SealedFile};
use super::{FILE, ReadAt, SEALED_FILE};

pub struct Contents {
    live: File,
    /// The position in the journal of the live file's first byte.
    base: u64,
    sealed_path: PathBuf,
    /// The sealed file. It is opened on first use, and closed when reading moves on to the live file.
    sealed: RefCell<Option<(SealedFile, LastBlock)>>,
}

impl Contents {
    pub fn open(folder: &Path) -> io::Result<Self> {
        let mut options = File::options();
        // Don't update the access time, because that would make reads wait for the file system's own journal.
        #[cfg(target_os = "linux")]
        std::os::unix::fs::OpenOptionsExt::custom_flags(
            &mut options,
            rustix::fs::OFlags::NOATIME.bits() as i32,
        );
        let live = options.read(true).open(folder.join(FILE))?;
        let base = sealed_length(&live)?;
        Ok(Self { live, base, sealed_path: folder.join(SEALED_FILE), sealed: None.into() })
    }

    /// The file that is appended to.
    pub fn live(&self) -> &File {
        &self.live
    }

    /// How many bytes are sealed.
    pub fn base(&self) -> u64 {
        self.base
    }

    pub fn length(&self) -> io::Result<u64> {
        Ok(self.base + self.live.metadata()?.len())
    }
}

impl ReadAt for Contents {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        if let Some(offset) = position.checked_sub(self.base) {
            self.sealed.take();
            return FileExt::read_at(&self.live, buffer, offset);
        }
        let mut sealed = self.sealed.borrow_mut();
        let (file, last_block) = match &mut *sealed {
            Some(sealed) => sealed,
            absent => absent
                .insert((SealedFile::open(&self.sealed_path, self.base)?, LastBlock::default())),
        };
        file.read_at(buffer, position, last_block)
    }
}

/// How many of the journal's bytes come before the `live` file, as that file's first records say.
pub(super) fn sealed_length(live: &File) -> io::Result<u64> {
    let mut beginning = [0; 256];
    let got = FileExt::read_at(live, &mut beginning, 0)?;
    let records = beginning[..got].split(|byte| *byte == b'\n').filter_map(Record::decode);
    let sealed =
        records.filter(|record| record.kind == Kind::Fact).find_map(
            |record| match json::parse_own(record.payload) {
                Ok(Fact::Sealed { bytes, .. }) => Some(bytes),
                _ => None,
            },
        );
    Ok(sealed.unwrap_or(0))
}
