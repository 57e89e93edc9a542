//! Distinguishes a file from a copy of it, or from a backup that was restored in its place.
//!
//! Journals and workers' files name processes. In a copy of the data folder those processes belong
//! to the original, and must not be signalled. So each such file has a stamp beside it, `NAME.id`,
//! which holds the file's inode and creation time. No copy gets the same pair.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use crate::private;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Provenance {
    Original,
    Copy,
    /// The file has no stamp: an earlier release made it, or the disk was full.
    Unknown,
}

/// Compares `file` with its stamp, to tell whether it is the original. `file` must have been opened
/// at `path`.
pub fn check(path: &Path, file: &File) -> io::Result<Provenance> {
    let identity = identity(file)?;
    Ok(match fs::read_to_string(stamp_path(path)) {
        Ok(stamp) if stamp.is_empty() => Provenance::Unknown,
        Ok(stamp) if stamp.split('\n').any(|line| line == identity) => Provenance::Original,
        Ok(_) => Provenance::Copy,
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Provenance::Unknown,
        Err(error) if error.kind() == io::ErrorKind::NotFound => Provenance::Unknown,
        Err(error) => return Err(error),
    })
}

/// Declares `file` to be the original from now on. A full disk must not stop the caller, so on any
/// failure the file's provenance is merely unknown.
pub fn stamp(path: &Path, file: &File) {
    let _ = identity(file).and_then(|identity| write(path, &identity));
}

/// Declares both a file and the one that is about to replace it to be the original, so that there is no moment
/// without a valid stamp.
pub fn stamp_either(path: &Path, files: [&File; 2]) {
    let identities = files.into_iter().map(identity).collect::<io::Result<Vec<_>>>();
    if identities.and_then(|lines| write(path, &lines.join("\n"))).is_err() {
        remove_stamp(path);
    }
}

/// Declares whatever is at `path` to be a copy, when that is known by other means.
pub fn mark_as_copy(path: &Path) -> io::Result<()> {
    write(path, "a copy")
}

/// Removes a file's stamp. Call this before replacing the file, so that a crash does not leave the
/// new file looking like a copy.
pub fn remove_stamp(path: &Path) {
    let _ = fs::remove_file(stamp_path(path));
}

fn write(path: &Path, stamp: &str) -> io::Result<()> {
    private::file().truncate(true).open(stamp_path(path))?.write_all(stamp.as_bytes())
}

/// Returns the text of a file's stamp. The device number is left out, because it can change at a reboot.
fn identity(file: &File) -> io::Result<String> {
    let metadata = file.metadata()?;
    let created = metadata.created().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
    Ok(format!("{} {}", metadata.ino(), created.unwrap_or_default().as_nanos()))
}

fn stamp_path(path: &Path) -> PathBuf {
    path.with_added_extension("id")
}
