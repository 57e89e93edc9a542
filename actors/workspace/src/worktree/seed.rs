//! Seeds a new worktree: copies a checkout's git-ignored files into it, so that it builds and runs at once.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use canopy_common::off_thread;
use canopy_shim::private;
use canopy_wire::Refusal;
use walkdir::{DirEntry, WalkDir};

use super::Progress;
use super::record::WorktreeLock;
use super::retarget::Retarget;
use crate::git::Git;
use crate::{Place, fields};

const NEVER_COPIED: &[&str] = &[".jj", ".DS_Store", ".claude/worktrees", ".worktrees"];
/// The most GiB that are copied on a file system without copy-on-write.
const MOST_GIB: u64 = 4;
const MOST_WARNINGS: usize = 10;
/// Scripts and settings are smaller than this, so a larger file is not searched for paths.
const LARGEST_SCRIPT: u64 = 1 << 20;
/// The temporary name, in the worktree, of the entry that is being copied.
const DRAFT: &str = ".canopy-copying";

/// The git arguments that list ignored files. A folder that is ignored as a whole is listed as one entry.
pub const LIST: &[&str] =
    &["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"];

/// Copies the ignored files of `from` into `to`. Returns warnings about what was left out or changed.
pub async fn copy(
    from: &Place,
    to: &Place,
    retarget: Retarget,
    lock: &Arc<WorktreeLock>,
    progress: &Progress,
) -> Vec<String> {
    let entries = match ignored_in_both(from, to).await {
        Ok(entries) => entries,
        Err(refusal) => return vec![format!("no ignored file was copied: {refusal}")],
    };
    let mut seeder = Seeder {
        from: from.folder.clone(),
        to: to.folder.clone(),
        retarget,
        room: MOST_GIB << 30,
        notes: Vec::new(),
        lock: lock.clone(),
        progress: progress.clone(),
    };
    off_thread(move || {
        // Copy files before folders, so that a large folder cannot use up the size limit before `.env`.
        let (folders, files): (Vec<_>, Vec<_>) =
            entries.iter().partition(|it| seeder.from.join(it).is_dir());
        let mut warnings = Vec::from_iter(files.into_iter().chain(folders).filter_map(|entry| {
            Some(format!("{} was not copied: {}", entry.display(), seeder.seed(entry).err()?))
        }));
        warnings.append(&mut seeder.notes);
        if warnings.len() > MOST_WARNINGS {
            let more = warnings.split_off(MOST_WARNINGS).len();
            warnings.push(format!("and {more} more like these"));
        }
        warnings
    })
    .await
}

/// Returns the entries that are ignored in both checkouts. A copied file that the new branch does
/// not ignore would be committed there, with any secrets in it.
async fn ignored_in_both(from: &Place, to: &Place) -> Result<Vec<PathBuf>, Refusal> {
    let listed = Git::for_metadata(from).run(LIST).await?.stdout;
    let root = to.folder.clone();
    let mut check = Git::for_metadata(to).exec(&["check-ignore", "-z", "--stdin"]);
    check.input = off_thread(move || {
        // Skip an entry whose path in the worktree has a symlink, which could lead out of the worktree.
        let is_clear =
            |entry: &&[u8]| !as_path(entry).ancestors().any(|it| root.join(it).is_symlink());
        fields(&listed).filter(is_clear).flat_map(|entry| [b"./", entry, b"\0"].concat()).collect()
    })
    .await;
    let checked = check.run().await?;
    // `git check-ignore` exits with 1 when none of the paths is ignored.
    if !matches!(checked.code, Some(0 | 1)) {
        return Err(super::failed(checked.stderr));
    }
    Ok(fields(&checked.stdout)
        .map(|entry| as_path(entry.strip_prefix(b"./").unwrap_or(entry)))
        .collect())
}

/// Converts an entry of git's output to a path, dropping a folder's trailing slash.
pub fn as_path(entry: &[u8]) -> PathBuf {
    Path::new(OsStr::from_bytes(entry)).components().collect()
}

struct Seeder {
    from: PathBuf,
    to: PathBuf,
    retarget: Retarget,
    /// How many more bytes may be copied without copy-on-write.
    room: u64,
    /// Warnings about what was changed or left out within the entries that were copied.
    notes: Vec<String>,
    lock: Arc<WorktreeLock>,
    progress: Progress,
}

impl Seeder {
    /// Copies one entry. The entry appears whole or not at all, so a second attempt can skip those
    /// that exist.
    fn seed(&mut self, entry: &Path) -> io::Result<()> {
        let source = self.from.join(entry);
        let target = self.to.join(entry);
        if target.symlink_metadata().is_ok() || self.walk(&source).next().is_none() {
            return Ok(());
        }
        if source.join("conda-meta").is_dir() {
            return Err(io::Error::other(
                "a conda environment has its path built into its programs",
            ));
        }
        let draft = self.to.join(DRAFT);
        private::delete(&draft)?;
        let seeded = self.duplicate(entry, &source, &draft).and_then(|()| {
            // A socket is not copied, so the temporary copy may not exist.
            if draft.symlink_metadata().is_ok() {
                fs::create_dir_all(target.parent().unwrap_or(&target))?;
                fs::rename(&draft, &target)?;
            }
            Ok(())
        });
        let _ = private::delete(&draft);
        seeded
    }

    fn duplicate(&mut self, entry: &Path, source: &Path, draft: &Path) -> io::Result<()> {
        let mut count = 0;
        let mut size = 0;
        for item in self.walk(source) {
            (count, size) = (count + 1, size + item?.metadata()?.len());
        }
        let mut shares_blocks = true;
        for (done, item) in self.walk(source).enumerate() {
            // This thread holds the only reference to the lock once the request has been dropped.
            if Arc::strong_count(&self.lock) == 1 {
                return Err(io::Error::other("the request was given up"));
            }
            if done % 64 == 0 {
                let percent = 100 * done / count.max(done + 1);
                self.progress.send_replace(format!("copying {}: {percent}%", entry.display()));
            }
            let item = item?;
            let from = item.path();
            let kind = item.file_type();
            let metadata = item.metadata()?;
            let to: PathBuf = draft.iter().chain(from.iter().skip(source.iter().count())).collect();
            if kind.is_dir() {
                fs::create_dir(&to)?;
            } else if kind.is_symlink() {
                symlink(self.link_target(from)?, &to)?;
            } else if kind.is_fifo() {
                // Link to a FIFO, whose content cannot be copied. A password manager may serve
                // `.env` through one.
                symlink(from, &to)?;
            } else if !kind.is_file() {
                let name = from.strip_prefix(&self.from).unwrap_or(from).display();
                self.notes.push(format!(
                    "{name} was not copied: it is a socket or a device, and not a file"
                ));
            } else {
                if let Some(text) = self.retargeted(from, metadata.len())? {
                    fs::write(&to, text)?;
                    if from == source {
                        self.notes.push(format!(
                            "the paths in {} now lead into the worktree",
                            entry.display()
                        ));
                    }
                } else {
                    if shares_blocks && reflink_copy::reflink(from, &to).is_err() {
                        self.reserve(size)?;
                        shares_blocks = false;
                    }
                    if !shares_blocks {
                        fs::copy(from, &to)?;
                    }
                }
                fs::set_permissions(&to, metadata.permissions())?;
                // Keep the modification time, because build tools use it to decide what to rebuild.
                File::open(&to)?.set_modified(metadata.modified()?)?;
            }
        }
        Ok(())
    }

    /// Returns the content of `file` with its paths rewritten for the worktree, or `None` to copy
    /// it unchanged.
    fn retargeted(&self, file: &Path, size: u64) -> io::Result<Option<Vec<u8>>> {
        if size > LARGEST_SCRIPT || !self.retarget.applies_to(file) {
            return Ok(None);
        }
        // Leave binary files alone. A longer path would break their offsets, and the paths in them
        // are mostly debug information.
        Ok(self.retarget.text(&fs::read(file)?).filter(|text| !text.contains(&0)))
    }

    /// Returns the target for the copy of a symlink. A link into the main checkout leads to the
    /// same place in the worktree, and any other link keeps its destination.
    fn link_target(&self, link: &Path) -> io::Result<PathBuf> {
        let target = fs::read_link(link)?;
        let mut resolved = link.parent().unwrap_or(link).to_owned();
        let mut has_left = target.is_absolute();
        for step in target.components() {
            match step {
                Component::ParentDir => drop(resolved.pop()),
                step => resolved.push(step),
            }
            has_left |= !resolved.starts_with(&self.from);
        }
        Ok(match self.retarget.text(resolved.as_os_str().as_bytes()) {
            _ if !has_left => target,
            Some(inside) => as_path(&inside),
            None if self.to.parent() == self.from.parent() => target,
            None => resolved,
        })
    }

    fn reserve(&mut self, size: u64) -> io::Result<()> {
        self.room = self.room.checked_sub(size).ok_or_else(|| {
            io::Error::other(format!("without copy-on-write, at most {MOST_GIB} GiB are copied"))
        })?;
        Ok(())
    }

    /// Walks the files to copy under `source`, leaving out worktrees, pid files and the names in [`NEVER_COPIED`].
    fn walk(&self, source: &Path) -> impl Iterator<Item = walkdir::Result<DirEntry>> + use<> {
        let to = self.to.clone();
        WalkDir::new(source).follow_root_links(false).into_iter().filter_entry(move |item| {
            let path = item.path();
            let is_worktree = || item.file_type().is_dir() && path.join(".git").is_file();
            // With a copied pid file, a server in the worktree would signal the main checkout's process.
            let is_pid_file =
                item.file_type().is_file() && path.extension().is_some_and(|it| it == "pid");
            !is_pid_file
                && !NEVER_COPIED.iter().any(|name| path.ends_with(name))
                && !to.starts_with(path)
                && !is_worktree()
        })
    }
}
