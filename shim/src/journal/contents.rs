//! A journal's bytes as one sequence, though its beginning may have been sealed into another file.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use canopy_journal::record::{Fact, Kind, Record};
use canopy_wire::json;

use super::sealed::{self, Block};
use super::{FILE, ReadAt, SEALED_FILE};

pub struct Contents {
    live: File,
    /// The position in the journal of the live file's first byte.
    base: u64,
    sealed_path: PathBuf,
    /// The sealed file. It is opened on first use, and closed when reading moves on to the live file.
    sealed: RefCell<Option<Sealed>>,
}

struct Sealed {
    file: File,
    blocks: Vec<Block>,
    unpacked: Option<(Block, Vec<u8>)>,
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
        let mut beginning = [0; 256];
        let got = FileExt::read_at(&live, &mut beginning, 0)?;
        let facts = beginning[..got]
            .split(|byte| *byte == b'\n')
            .filter_map(Record::decode)
            .filter(|it| it.kind == Kind::Fact);
        let base =
            facts.filter_map(|record| json::parse_own(record.payload).ok()).find_map(|fact| {
                match fact {
                    Fact::Sealed { bytes } => Some(bytes),
                    _ => None,
                }
            });
        Ok(Self {
            live,
            base: base.unwrap_or(0),
            sealed_path: folder.join(SEALED_FILE),
            sealed: None.into(),
        })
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
        let Sealed { file, blocks, unpacked } = match &mut *sealed {
            Some(sealed) => sealed,
            absent => {
                let file = File::open(&self.sealed_path)?;
                absent.insert(Sealed {
                    blocks: sealed::index(&file, self.base)?,
                    file,
                    unpacked: None,
                })
            }
        };
        match blocks.get(blocks.partition_point(|block| block.end_position() <= position)) {
            Some(block) if block.position <= position => {
                let plain = match unpacked.take_if(|(known, _)| known == block) {
                    Some((_, plain)) => plain,
                    None => block.read(file)?,
                };
                let (_, plain) = unpacked.insert((*block, plain));
                io::Read::read(&mut &plain[(position - block.position) as usize..], buffer)
            }
            // A lost block reads as blank lines, which readers skip.
            next => {
                let lost = (next.map_or(self.base, |block| block.position) - position)
                    .min(buffer.len() as u64) as usize;
                buffer[..lost].fill(b'\n');
                Ok(lost)
            }
        }
    }
}
