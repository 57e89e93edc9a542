//! Compressed files beside a session's journal. Everything in this module blocks.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::Path;

use canopy_shim::private;
use uuid::Uuid;

const BUFFER: usize = 64 * 1024;
/// At this quality Brotli compresses as fast as a disk writes. A higher one gains little on JSON lines.
const QUALITY: u32 = 2;
const WINDOW_BITS: u32 = 20;

/// Replaces the file with what `fill` writes. After an error or a crash, the file keeps its old content.
pub fn write(path: &Path, fill: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_added_extension(format!("{}.new", Uuid::new_v4().simple()));
    let write = || {
        // Compress into memory first, because the compressor ignores an error in writing its last bytes.
        let mut packed = Vec::new();
        fill(&mut brotli::CompressorWriter::new(&mut packed, BUFFER, QUALITY, WINDOW_BITS))?;
        let mut file = private::file().open(&draft)?;
        file.write_all(&packed)?;
        file.sync_data()?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Returns the file's first line without its newline, and a reader for the rest.
pub fn read(path: &Path) -> io::Result<(String, impl BufRead + use<>)> {
    let mut reader = BufReader::new(brotli::Decompressor::new(File::open(path)?, BUFFER));
    let mut header = String::new();
    reader.read_line(&mut header)?;
    header.pop();
    Ok((header, reader))
}
