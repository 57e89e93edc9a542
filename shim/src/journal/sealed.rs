//! The sealed file, which holds the compressed beginning of a journal as independent blocks of Brotli.
//!
//! A block's header holds its position in the journal (`u64`), its uncompressed and compressed sizes (`u32`
//! each), and a CRC-32 of those fields, all big-endian. The records inside have checksums of their own.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use bytes::{Buf, BufMut};

/// The most uncompressed bytes in a block. Larger blocks barely compress better, and damage to one
/// would lose more records.
pub const BLOCK: usize = 256 * 1024;
/// The Brotli quality with the best ratio that still compresses tens of megabytes a second.
const QUALITY: i32 = 5;
const HEADER: usize = 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Block {
    pub position: u64,
    plain: u32,
    packed: u32,
    /// Where the block's compressed bytes start in the sealed file.
    offset: u64,
}

impl Block {
    /// Compresses `plain`, writes the block at `offset`, and checks that it reads back correctly.
    pub fn write(file: &File, offset: u64, position: u64, plain: &[u8]) -> io::Result<Self> {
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
    pub fn read(&self, file: &File) -> io::Result<Vec<u8>> {
        let (mut packed, mut plain) =
            (vec![0; self.packed as usize], Vec::with_capacity(self.plain as usize));
        file.read_exact_at(&mut packed, self.offset)?;
        let _ = brotli::Decompressor::new(&packed[..], 4096)
            .take(self.plain.into())
            .read_to_end(&mut plain);
        plain.resize(self.plain as usize, b'\n');
        Ok(plain)
    }

    pub fn end_position(&self) -> u64 {
        self.position.saturating_add(self.plain.into())
    }

    pub fn end_offset(&self) -> u64 {
        self.offset + u64::from(self.packed)
    }

    fn from_header(header: &[u8], offset: u64) -> Option<Self> {
        let mut fields = header;
        let block = Self {
            position: fields.get_u64(),
            plain: fields.get_u32(),
            packed: fields.get_u32(),
            offset: offset + HEADER as u64,
        };
        let sound =
            (1..=BLOCK).contains(&(block.plain as usize)) && block.packed as usize <= 2 * BLOCK;
        (sound && fields.get_u32() == crc32fast::hash(&header[..HEADER - 4])).then_some(block)
    }
}

/// Lists, in order, the blocks that hold the journal up to `end`. Any later blocks are left over
/// from an interrupted sealing. A damaged header loses only its own block, because the next header
/// is found by its checksum.
pub fn index(file: &File, end: u64) -> io::Result<Vec<Block>> {
    let (length, mut offset) = (file.metadata()?.len(), 0);
    let mut blocks: Vec<Block> = Vec::new();
    let mut header = [0; HEADER];
    while offset + HEADER as u64 <= length
        && blocks.last().is_none_or(|last| last.end_position() < end)
    {
        file.read_exact_at(&mut header, offset)?;
        let fits = |block: &Block| {
            let follows = blocks.last().is_none_or(|last| last.end_position() <= block.position);
            follows && block.end_position() <= end && block.end_offset() <= length
        };
        let block = Block::from_header(&header, offset).filter(fits);
        offset = block.map_or(offset + 1, |block| block.end_offset());
        blocks.extend(block);
    }
    Ok(blocks)
}
