//! A snapshot, and the files in which the recent ones are kept.

use std::collections::HashSet;
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};
use std::{fmt, fs};

use bytes::Bytes;
use canopy_shim::private;
use canopy_wire::Millis;
use serde::{Deserialize, Serialize};
use sha1::{Digest, Sha1};

use crate::{Store, folders_above};

/// The folder of the recent snapshots. Each file is named after the time at which its snapshot was complete.
pub(crate) const RECENT: &str = "recent";
/// The folder of the contents that the recent snapshots need and the repository lacks, each named by its id.
pub(crate) const COPIES: &str = "copies";
pub(crate) const SCAN_LOCK: &str = "scan.lock";
/// The first bytes of a snapshot's file. A file that starts differently was written by another
/// release, and is treated as missing.
const FORMAT: &[u8] = b"canopy snapshot 1\n";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Snapshot {
    /// When the snapshot was complete.
    #[serde(skip)]
    pub time: Millis,
    pub root: PathBuf,
    /// When the scan that read the files began, in nanoseconds by the clock that stamps files.
    pub(crate) read_at: i64,
    /// The commit that was checked out.
    pub(crate) head: Bytes,
    /// A hash of what was staged.
    pub(crate) staged: u64,
    /// The files that the snapshot covers. This list, `left_out` and `folders` are sorted by name,
    /// which is the path from `root`.
    pub(crate) files: Vec<Entry>,
    /// Whatever else existed: files that are ignored or too large, and large folders of such files.
    pub(crate) left_out: Vec<(Bytes, Stat)>,
    pub(crate) folders: Vec<Bytes>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub name: Bytes,
    pub stat: Stat,
    pub id: ObjectId,
    /// Whether the content is in [`COPIES`]. Otherwise the repository has it.
    pub is_copied: bool,
}

/// A file's metadata. If it is unchanged, the file need not be read again.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Stat {
    pub mode: u32,
    pub size: u64,
    inode: u64,
    /// When the file was created, in nanoseconds, or 0 if the file system does not say.
    pub created_at: i64,
    /// When the file's content or metadata last changed, in nanoseconds. No program can set this time back.
    pub changed_at: i64,
}

impl From<&fs::Metadata> for Stat {
    fn from(found: &fs::Metadata) -> Self {
        let changed_at =
            found.ctime().saturating_mul(1_000_000_000).saturating_add(found.ctime_nsec());
        let created_at = found.created().map_or(0, nanoseconds);
        Self { mode: found.mode(), size: found.len(), inode: found.ino(), created_at, changed_at }
    }
}

pub(crate) fn nanoseconds(time: SystemTime) -> i64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_nanos() as i64)
}

/// A file's content, and its type and permissions as `stat` gives them.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    pub mode: u32,
    pub id: ObjectId,
}

const TYPE_BITS: u32 = 0o170_000;

impl Version {
    pub fn is_link(self) -> bool {
        self.mode & TYPE_BITS == 0o120_000
    }
}

impl Stat {
    /// Returns the inode and the creation time, which identify a file even after it has been moved.
    pub fn identity(self) -> (u64, i64) {
        (self.inode, self.created_at)
    }

    pub fn is_folder(self) -> bool {
        self.mode & TYPE_BITS == 0o040_000
    }
}

impl Entry {
    pub fn version(&self) -> Version {
        Version { mode: self.stat.mode, id: self.id }
    }
}

/// The SHA-1 hash by which git names a blob.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct ObjectId([u8; 20]);

impl ObjectId {
    pub fn of(content: &[u8]) -> Self {
        let hash =
            Sha1::new().chain_update(format!("blob {}\0", content.len())).chain_update(content);
        Self(hash.finalize().into())
    }

    pub fn hex(self) -> [u8; 40] {
        std::array::from_fn(|place| {
            let byte = self.0[place / 2];
            b"0123456789abcdef"[usize::from(if place % 2 == 0 { byte >> 4 } else { byte & 15 })]
        })
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&String::from_utf8_lossy(&self.hex()))
    }
}

/// Reads a file, or the target of a symlink. Returns `None` for any other kind of thing, and for a
/// file that is too large.
pub(crate) fn read_content(path: &Path, found: &fs::Metadata) -> io::Result<Option<Bytes>> {
    if found.is_symlink() {
        return Ok(Some(fs::read_link(path)?.into_os_string().into_vec().into()));
    }
    if !found.is_file() || found.len() > crate::LARGEST_FILE {
        return Ok(None);
    }
    let mut content = Vec::with_capacity(found.len() as usize + 1);
    fs::File::open(path)?.take(crate::LARGEST_FILE + 1).read_to_end(&mut content)?;
    Ok((content.len() as u64 <= crate::LARGEST_FILE).then(|| content.into()))
}

impl Snapshot {
    pub(crate) fn file(&self, name: &[u8]) -> Option<&Entry> {
        self.files.binary_search_by(|it| it.name[..].cmp(name)).ok().map(|place| &self.files[place])
    }

    pub(crate) fn left_out(&self, name: &[u8]) -> Option<Stat> {
        let place = self.left_out.binary_search_by(|it| it.0[..].cmp(name)).ok()?;
        Some(self.left_out[place].1)
    }

    /// Whether `name` may have existed, although the snapshot has neither its content nor its place in `folders`.
    pub(crate) fn may_hide(&self, name: &[u8]) -> bool {
        self.left_out(name).is_some()
            || folders_above(name).any(|folder| self.left_out(folder).is_some_and(Stat::is_folder))
    }
}

impl Store {
    /// The times of the recent snapshots, the earliest first.
    pub fn times(&self) -> Vec<Millis> {
        let files = self.folder.join(RECENT).read_dir().into_iter().flatten().flatten();
        let mut times =
            Vec::from_iter(files.filter_map(|file| file.file_name().to_str()?.parse().ok()));
        times.sort_unstable();
        times
    }

    pub fn snapshot(&self, time: Millis) -> Option<Snapshot> {
        let saved = fs::read(self.snapshot_file(time)).ok()?;
        Some(Snapshot { time, ..postcard::from_bytes(saved.strip_prefix(FORMAT)?).ok()? })
    }

    /// Saves a snapshot without syncing it. After a power cut the file may be unreadable, and the
    /// turn that needed it then cannot be undone.
    pub(crate) fn save_snapshot(&self, snapshot: &Snapshot) -> io::Result<()> {
        let content = postcard::to_extend(snapshot, FORMAT.to_vec()).map_err(io::Error::other)?;
        write_atomically(&self.snapshot_file(snapshot.time), &content)
    }

    pub(crate) fn snapshot_file(&self, time: Millis) -> PathBuf {
        self.folder.join(RECENT).join(time.to_string())
    }

    /// Deletes the snapshots from before `time`, apart from the latest, which makes the next one quick.
    pub fn forget_before(&self, time: Millis) {
        for earlier in self.times().into_iter().rev().skip(1).filter(|it| *it < time) {
            let _ = fs::remove_file(self.snapshot_file(earlier));
        }
        let _ = self.forget_copies();
    }

    /// Deletes the copies that no snapshot needs. This has to read every snapshot, so it does
    /// nothing while the copies take little space.
    fn forget_copies(&self) -> io::Result<()> {
        const WORTHWHILE: u64 = 64 << 20;
        let copies = Vec::from_iter(self.folder.join(COPIES).read_dir()?.flatten());
        if copies.iter().filter_map(|it| Some(it.metadata().ok()?.len())).sum::<u64>() < WORTHWHILE
        {
            return Ok(());
        }
        let _lock = self.lock(SCAN_LOCK)?;
        let files =
            self.times().into_iter().filter_map(|time| self.snapshot(time)).flat_map(|it| it.files);
        let needed: HashSet<_> =
            files.filter(|it| it.is_copied).map(|it| it.id.to_string()).collect();
        let mut unneeded =
            copies.iter().filter(|it| !needed.contains(&*it.file_name().to_string_lossy()));
        unneeded.try_for_each(|copy| fs::remove_file(copy.path()))
    }

    /// Deletes every snapshot, and keeps the changesets.
    pub fn forget_snapshots(&self) -> io::Result<()> {
        if !self.folder.join(RECENT).exists() {
            return Ok(());
        }
        let _lock = self.lock(SCAN_LOCK)?;
        [RECENT, COPIES].into_iter().try_for_each(|name| private::delete(&self.folder.join(name)))
    }
}

/// Writes a private file atomically, without syncing it.
pub(crate) fn write_atomically(path: &Path, content: &[u8]) -> io::Result<()> {
    let mut draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    draft.write_all(content)?;
    draft.persist(path).map(drop).map_err(Into::into)
}
