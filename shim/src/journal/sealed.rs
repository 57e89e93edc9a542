//! A sealed file, which holds the compressed beginning of a journal or an event cache as independent blocks of
//! Brotli.
//!
//! A block's header holds its position in the uncompressed whole (`u64`), its uncompressed and compressed sizes
//! (`u32` each), and a CRC-32 of those fields, all big-endian. The records inside have checksums of their own.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;

use bytes::{Buf, BufMut};

use super::ReadAt;
use crate::{crash, private};

/// The most uncompressed bytes in a block. Larger blocks barely compress better, and damage to one
/// would lose more records.
pub const LARGEST_BLOCK: u64 = 256 * 1024;
/// The Brotli quality with the best ratio that still compresses tens of megabytes a second.
const QUALITY: i32 = 5;
const HEADER: usize = 20;

/// A sealed file that is open for reading.
pub struct SealedFile {
    file: File,
    blocks: Vec<Block>,
    length: u64,
}

/// The block that a reader decompressed last, which its next read is likely to need again.
#[derive(Default)]
pub struct LastBlock(Option<(Block, Vec<u8>)>);

impl SealedFile {
    /// Opens the first `length` uncompressed bytes. Any later blocks are from a sealing that has not finished.
    pub fn open(path: &Path, length: u64) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { blocks: index(&file, length)?, file, length })
    }

    /// How many uncompressed bytes there are.
    pub fn length(&self) -> u64 {
        self.length
    }

    /// Reads from an uncompressed `position`, which must be less than the length.
    pub fn read_at(
        &self,
        buffer: &mut [u8],
        position: u64,
        LastBlock(last): &mut LastBlock,
    ) -> io::Result<usize> {
        match self.blocks.get(self.blocks.partition_point(|it| it.end_position() <= position)) {
            Some(block) if block.position <= position => {
                let plain = match last.take_if(|(known, _)| known == block) {
                    Some((_, plain)) => plain,
                    None => block.read(&self.file)?,
                };
                let (_, plain) = last.insert((*block, plain));
                Read::read(&mut &plain[(position - block.position) as usize..], buffer)
            }
            // A lost block reads as blank lines, which are no records.
            next => {
                let gap_end = next.map_or(self.length, |block| block.position);
                let lost = (gap_end - position).min(buffer.len() as u64) as usize;
                buffer[..lost].fill(b'\n');
                Ok(lost)
            }
        }
    }
}

/// Adds blocks to a sealed file, and holds the file's lock until it is dropped.
pub struct BlockWriter(File);

impl BlockWriter {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = private::try_lock(private::file().open(path)?)?;
        file.map(Self).ok_or(io::ErrorKind::WouldBlock.into())
    }

    /// Compresses the `range` of `source` behind the blocks that hold what comes before it, and syncs the file.
    /// `block_size` gives the size of a block that begins at a position. Returns false as soon as
    /// `should_stop` says so, and a later call then continues from there.
    pub fn extend(
        &self,
        source: &impl ReadAt,
        range: Range<u64>,
        block_size: impl Fn(u64) -> u64,
        should_stop: impl Fn() -> bool,
    ) -> io::Result<bool> {
        let Self(file) = self;
        let read = |position, size: u64| {
            let mut plain = vec![0; size as usize];
            source.fill_at(&mut plain, position).map(|()| plain)
        };
        let file_length = file.metadata()?.len();
        let mut position = range.start;
        let mut offset = index(file, position)?.last().map_or(0, Block::end_offset);
        // Keep the blocks of an unfinished sealing if they are still right. A busy session would otherwise
        // start again each time, and might never finish.
        while let Some(block) = Block::at(file, offset, file_length)?
            && block.position == position
            && block.end_position() <= range.end
            && block.read(file)? == read(position, block.plain.into())?
        {
            if should_stop() {
                return Ok(false);
            }
            (position, offset) = (block.end_position(), block.end_offset());
        }
        let kept = offset;
        while position < range.end {
            if should_stop() {
                return Ok(false);
            }
            let size = block_size(position).min(LARGEST_BLOCK).min(range.end - position);
            // If the disk is full, remove the new blocks, so that they do not waste the remaining space.
            let block = Block::write(file, offset, position, &read(position, size)?)
                .inspect_err(|_| drop(file.set_len(kept)))?;
            (position, offset) = (block.end_position(), block.end_offset());
            crash::point("seal.block");
        }
        file.set_len(offset)?;
        file.sync_data()?;
        Ok(true)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Block {
    position: u64,
    plain: u32,
    packed: u32,
    /// Where the block's compressed bytes start in the sealed file.
    offset: u64,
}

impl Block {
    /// Compresses `plain`, writes the block at `offset`, and checks that it reads back correctly.
    fn write(file: &File, offset: u64, position: u64, plain: &[u8]) -> io::Result<Self> {
        let params = brotli::enc::BrotliEncoderParams {
            quality: QUALITY,
            lgwin: 18,
            size_hint: plain.len(),
            ..Default::default()
        };
        let mut packed = Vec::new();
        brotli::BrotliCompress(&mut &*plain, &mut packed, &params)?;
        let block = Self {
            position,
            plain: plain.len() as u32,
            packed: packed.len() as u32,
            offset: offset + HEADER as u64,
        };
        let mut bytes = Vec::with_capacity(HEADER + packed.len());
        bytes.put_u64(position);
        bytes.put_u32(block.plain);
        bytes.put_u32(block.packed);
        bytes.put_u32(crc32fast::hash(&bytes));
        bytes.extend(packed);
        file.write_all_at(&bytes, offset)?;
        if block.read(file)? != plain {
            return Err(io::Error::other("a block did not read back as it was written"));
        }
        Ok(block)
    }

    /// Decompresses the block. The result always has the block's full uncompressed size: any part
    /// that cannot be decompressed becomes blank lines, which readers skip.
    fn read(&self, file: &File) -> io::Result<Vec<u8>> {
        let (mut packed, mut plain) =
            (vec![0; self.packed as usize], Vec::with_capacity(self.plain as usize));
        file.read_exact_at(&mut packed, self.offset)?;
        let _ = brotli::Decompressor::new(&packed[..], 4096)
            .take(self.plain.into())
            .read_to_end(&mut plain);
        plain.resize(self.plain as usize, b'\n');
        Ok(plain)
    }

    fn end_position(&self) -> u64 {
        self.position.saturating_add(self.plain.into())
    }

    pub fn end_offset(&self) -> u64 {
        self.offset + u64::from(self.packed)
    }

    /// Returns the block whose header is at `offset`, if that header is sound and the file has the whole block.
    fn at(file: &File, offset: u64, file_length: u64) -> io::Result<Option<Self>> {
        if offset + HEADER as u64 > file_length {
            return Ok(None);
        }
        let mut header = [0; HEADER];
        file.read_exact_at(&mut header, offset)?;
        let mut fields = &header[..];
        let block = Self {
            position: fields.get_u64(),
            plain: fields.get_u32(),
            packed: fields.get_u32(),
            offset: offset + HEADER as u64,
        };
        let is_sound = (1..=LARGEST_BLOCK).contains(&block.plain.into())
            && u64::from(block.packed) <= 2 * LARGEST_BLOCK
            && block.end_offset() <= file_length
            && fields.get_u32() == crc32fast::hash(&header[..HEADER - 4]);
        Ok(is_sound.then_some(block))
    }
}

/// Lists, in order, the blocks that hold the uncompressed bytes up to `end`. A damaged header loses only its
/// own block, because the next header is found by its checksum.
pub(super) fn index(file: &File, end: u64) -> io::Result<Vec<Block>> {
    let file_length = file.metadata()?.len();
    let (mut blocks, mut offset, mut position) = (Vec::new(), 0, 0);
    while offset < file_length && position < end {
        match Block::at(file, offset, file_length)? {
            Some(block) if position <= block.position && block.end_position() <= end => {
                (offset, position) = (block.end_offset(), block.end_position());
                blocks.push(block);
            }
            _ => offset += 1,
        }
    }
    Ok(blocks)
}
