//! Takes a snapshot. git lists the files to include, which are those that it does not ignore. A
//! walk of the checkout then finds which of them have changed since the last snapshot.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;
use std::{fs, io, thread};

use bytes::Bytes;
use canopy_shim::now;

use crate::snapshot::{
    COPIES, Entry, ObjectId, RECENT, SCAN_LOCK, Snapshot, Stat, nanoseconds, read_content,
    write_atomically,
};
use crate::{Store, as_path, git};

/// A larger file is left out of snapshots.
pub const LARGEST_FILE: u64 = 16 << 20;
const MOST_FILES: usize = 1_000_000;
/// The most bytes that one snapshot copies.
pub(crate) const MOST_COPIED: u64 = 512 << 20;
/// The clock that stamps files lags behind the real one by less than this many nanoseconds.
pub(crate) const CLOCK_TICK: i64 = 20_000_000;
/// If a folder has no listed files and more entries than this, the snapshot records only the folder
/// itself and not its entries.
const SMALL_FOLDER: usize = 64;
/// Fewer folders than this are not worth another thread.
const FOLDERS_PER_THREAD: usize = 16;

/// Returns the top of the checkout that a snapshot of `folder` covers. If that would be the home
/// folder, as when it is a repository of dotfiles, the snapshot covers `folder` alone.
pub fn checkout_of(folder: &Path) -> Option<PathBuf> {
    let root = folder.ancestors().find(|above| above.join(".git").exists())?;
    let is_home = std::env::home_dir().is_some_and(|home| home.starts_with(root));
    Some(if is_home { folder } else { root }.into())
}

impl Store {
    /// Takes a snapshot of the checkout at `root`, and adds it to the recent ones.
    pub fn take(&self, root: &Path) -> io::Result<Snapshot> {
        let _lock = self.lock(SCAN_LOCK)?;
        self.create(RECENT)?;
        let times = self.times();
        let read_at = nanoseconds(SystemTime::now());
        // With `precomposeUnicode` off, a Mac's git also lists each name as the disk spells it.
        let list = [
            "-c",
            "core.precomposeUnicode=false",
            "ls-files",
            "-z",
            "-t",
            "--stage",
            "--others",
            "--exclude-standard",
        ];
        let (listing, (head, last)) = thread::scope(|scope| {
            let others = scope.spawn(|| {
                let head =
                    git::run(self.git(root, &["rev-parse", "HEAD"]), &[]).unwrap_or_default();
                (head, times.last().and_then(|time| self.snapshot(*time)))
            });
            (git::run(self.git(root, &list), &[]), others.join().unwrap_or_default())
        });
        let listing = listing?;
        let last = last.filter(|it| it.root == root).unwrap_or_default();
        let (listed, staged) = parse(&listing);
        if listed.len() > MOST_FILES {
            return Err(io::Error::other(format!(
                "the checkout has over {MOST_FILES} files that git does not ignore"
            )));
        }
        // Check the size of the untracked files before copying any, so that a folder of data does
        // not fill the disk.
        let untracked = listed.iter().filter(|(_, staged_id)| staged_id.is_empty());
        let sizes = untracked
            .filter_map(|(name, _)| Some(root.join(as_path(name)).symlink_metadata().ok()?.len()));
        if sizes.filter(|size| *size <= LARGEST_FILE).sum::<u64>() > MOST_COPIED {
            return Err(too_much_to_copy());
        }
        let scan = Scan {
            root,
            listing: &listing,
            listed,
            last: &last,
            copies: self.create(COPIES)?,
            data_folder: self.folder.ancestors().nth(3).and_then(|it| it.canonicalize().ok()),
            copied: AtomicU64::new(0),
        };
        let Found { files, left_out, folders, has_read } = scan.walk()?;
        let mut snapshot = Snapshot {
            time: last.time,
            root: root.into(),
            read_at: last.read_at,
            head,
            staged,
            files,
            left_out,
            folders,
        };
        let is_same = !has_read && snapshot == last;
        snapshot.time = now();
        if !is_same {
            snapshot.read_at = read_at;
            self.save_snapshot(&snapshot)?;
        } else if snapshot.time != last.time {
            fs::hard_link(self.snapshot_file(last.time), self.snapshot_file(snapshot.time))?;
        }
        // Delete snapshots that are dated later than this one. They exist if the clock was set
        // back, and would be mistaken for the latest.
        for time in times.iter().filter(|time| **time > snapshot.time) {
            let _ = fs::remove_file(self.snapshot_file(*time));
        }
        Ok(snapshot)
    }
}

fn too_much_to_copy() -> io::Error {
    io::Error::other(format!(
        "over {} MiB of files are neither committed nor ignored; add what is generated to .gitignore",
        MOST_COPIED >> 20
    ))
}

/// The name of a file that git lists, and the id of its staged blob. The id is empty for an
/// untracked file.
type Listed<'a> = (&'a [u8], &'a [u8]);

/// Parses the output of `git ls-files`. Returns its files sorted by name, and a hash of what is staged.
fn parse(listing: &[u8]) -> (Vec<Listed<'_>>, u64) {
    let mut listed = Vec::new();
    let mut staged = 0;
    for line in listing.split(|byte| *byte == 0) {
        if let Some(name) = line.strip_prefix(b"? ") {
            // A name that ends in a slash is a repository of its own.
            if !name.ends_with(b"/") {
                listed.push((name, &b""[..]));
            }
        } else if let Some(tab) = line.iter().position(|byte| *byte == b'\t') {
            listed.push((
                &line[tab + 1..],
                line[..tab].split(|byte| *byte == b' ').nth(2).unwrap_or_default(),
            ));
            staged ^= xxhash_rust::xxh3::xxh3_64(line);
        }
    }
    listed.sort();
    (listed, staged)
}

struct Scan<'a> {
    root: &'a Path,
    listing: &'a Bytes,
    listed: Vec<Listed<'a>>,
    last: &'a Snapshot,
    copies: PathBuf,
    /// canopy's own folder, which must not get into a snapshot if it lies in the checkout.
    data_folder: Option<PathBuf>,
    copied: AtomicU64,
}

#[derive(Default)]
struct Found {
    files: Vec<Entry>,
    left_out: Vec<(Bytes, Stat)>,
    folders: Vec<Bytes>,
    /// Whether any file had to be read.
    has_read: bool,
}

impl Found {
    fn add(&mut self, more: Self) {
        self.files.extend(more.files);
        self.left_out.extend(more.left_out);
        self.folders.extend(more.folders);
        self.has_read |= more.has_read;
    }
}

impl Scan<'_> {
    /// Walks the checkout one depth at a time, with each depth's folders shared among threads.
    fn walk(&self) -> io::Result<Found> {
        let mut all = Found::default();
        let mut level = vec![Bytes::new()];
        let threads = thread::available_parallelism().map_or(1, usize::from);
        while !level.is_empty() {
            let visit_all = |folders: &[Bytes]| {
                let mut found = Found::default();
                let mut below = Vec::new();
                folders.iter().try_for_each(|folder| self.visit(folder, &mut found, &mut below))?;
                io::Result::Ok((found, below))
            };
            let mut shares = level.chunks(level.len().div_ceil(threads).max(FOLDERS_PER_THREAD));
            let results = thread::scope(|scope| {
                let own = shares.next().unwrap_or_default();
                let others =
                    Vec::from_iter(shares.map(|share| scope.spawn(move || visit_all(share))));
                let joined = others
                    .into_iter()
                    .map(|it| it.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
                std::iter::once(visit_all(own)).chain(joined).collect::<io::Result<Vec<_>>>()
            })?;
            level.clear();
            for (found, below) in results {
                all.add(found);
                level.extend(below);
            }
        }
        all.files.sort_by(|a, b| a.name.cmp(&b.name));
        all.left_out.sort_by(|a, b| a.0.cmp(&b.0));
        all.folders.sort();
        Ok(all)
    }

    /// Records the entries of `folder` in `found`, and adds to `below` each subfolder that contains
    /// listed files.
    fn visit(&self, folder: &Bytes, found: &mut Found, below: &mut Vec<Bytes>) -> io::Result<()> {
        let path = self.root.join(as_path(folder));
        let items = match fs::read_dir(&path) {
            Ok(items) if Some(&path) != self.data_folder.as_ref() => items,
            Err(error) if folder.is_empty() => return Err(error),
            Ok(_) | Err(_) => {
                found
                    .left_out
                    .extend(path.symlink_metadata().ok().map(|it| (folder.clone(), (&it).into())));
                return Ok(());
            }
        };
        if !folder.is_empty() {
            found.folders.push(folder.clone());
        }
        let mut name = if folder.is_empty() { Vec::new() } else { [folder, &b"/"[..]].concat() };
        let listed = with_prefix(&self.listed, &name, |it| it.0);
        let length = name.len();
        let known = with_prefix(&self.last.files, &name, |it| &it.name);
        let mut items = items
            .map(|item| item.map(|it| (it.file_name(), it)))
            .collect::<io::Result<Vec<_>>>()?;
        // Sorted items make the final sort cheap.
        items.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        for (own_name, item) in items.into_iter().filter(|it| it.0 != ".git") {
            name.truncate(length);
            name.extend(own_name.as_bytes());
            let Some(metadata) = unless_gone(item.metadata())? else { continue };
            if metadata.is_dir() {
                match with_prefix(listed, &[&name[..], b"/"].concat(), |it| it.0) {
                    [] => self.note_unlisted(name.clone().into(), &metadata, found),
                    _ => below.push(name.clone().into()),
                }
                continue;
            }
            let entry = match listed.binary_search_by(|it| it.0.cmp(&name)) {
                Ok(place) => {
                    let last = known
                        .binary_search_by(|it| it.name[..].cmp(&name))
                        .ok()
                        .map(|it| &known[it]);
                    self.entry(listed[place], &metadata, last, &mut found.has_read)?
                }
                Err(_) => None,
            };
            match entry {
                Some(entry) => found.files.push(entry),
                None => found.left_out.push((name.clone().into(), (&metadata).into())),
            }
        }
        Ok(())
    }

    /// Returns a listed file's entry, or `None` if the file is unreadable, too large or not a
    /// regular file or symlink.
    fn entry(
        &self,
        (name, staged_id): Listed,
        metadata: &fs::Metadata,
        last: Option<&Entry>,
        has_read: &mut bool,
    ) -> io::Result<Option<Entry>> {
        let stat = Stat::from(metadata);
        // Reuse the last entry only if the file's change time is at least one clock tick before the
        // last scan. Otherwise the file may have changed again with the same time. A time in whole
        // seconds suggests a file system whose tick is as long as 2 s.
        let tick = if stat.changed_at % 1_000_000_000 == 0 { 2_000_000_000 } else { CLOCK_TICK };
        let is_current = |last: &&Entry| {
            last.stat == stat && stat.changed_at.saturating_add(tick) < self.last.read_at
        };
        if let Some(last) =
            last.filter(is_current).filter(|it| it.is_copied || it.id.hex() == staged_id)
        {
            return Ok(Some(Entry { name: self.listing.slice_ref(name), ..*last }));
        }
        let Ok(Some(content)) = read_content(&self.root.join(as_path(name)), metadata) else {
            return Ok(None);
        };
        *has_read = true;
        let id = ObjectId::of(&content);
        // git stages the empty blob for `add --intent-to-add` without storing it.
        let is_copied = id.hex() != staged_id || content.is_empty();
        if is_copied
            && let copy = self.copies.join(id.to_string())
            && !copy.exists()
        {
            if self.copied.fetch_add(stat.size, Ordering::Relaxed) > MOST_COPIED {
                return Err(too_much_to_copy());
            }
            write_atomically(&copy, &content)?;
        }
        Ok(Some(Entry { name: self.listing.slice_ref(name), stat, id, is_copied }))
    }

    /// Records a folder that contains no listed files. Its entries are recorded too if there are
    /// few, so that a file which appears in it later can be recognized as new.
    fn note_unlisted(&self, name: Bytes, metadata: &fs::Metadata, found: &mut Found) {
        let mut inside = Found::default();
        match self.list_small(name.clone(), &mut inside) {
            Some(()) => found.add(inside),
            None => found.left_out.push((name, metadata.into())),
        }
    }

    /// Records everything below `folder` as left out. Returns `None` if there is too much, if
    /// something is unreadable, or if the folder holds a repository.
    fn list_small(&self, folder: Bytes, found: &mut Found) -> Option<()> {
        found.folders.push(folder.clone());
        for item in fs::read_dir(self.root.join(as_path(&folder))).ok()? {
            let item = item.ok().filter(|it| it.file_name() != ".git")?;
            let name = [&folder, &b"/"[..], item.file_name().as_bytes()].concat();
            let metadata = item.metadata().ok()?;
            if found.left_out.len() + found.folders.len() > SMALL_FOLDER {
                return None;
            } else if metadata.is_dir() {
                self.list_small(name.into(), found)?;
            } else {
                found.left_out.push((name.into(), (&metadata).into()));
            }
        }
        Some(())
    }
}

/// The part of a sorted list whose names start with `prefix`.
pub(crate) fn with_prefix<'a, T>(
    sorted: &'a [T],
    prefix: &[u8],
    name: impl Fn(&T) -> &[u8],
) -> &'a [T] {
    let rest = &sorted[sorted.partition_point(|it| name(it) < prefix)..];
    &rest[..rest.partition_point(|it| name(it).starts_with(prefix))]
}

/// Turns the error for a path that does not exist into `None`.
pub(crate) fn unless_gone<T>(outcome: io::Result<T>) -> io::Result<Option<T>> {
    match outcome {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Ok(None)
        }
        outcome => outcome.map(Some),
    }
}
