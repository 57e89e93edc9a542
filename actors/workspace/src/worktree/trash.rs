//! The trash keeps the files of a removed worktree until `canopy prune` deletes them. Every
//! function here blocks.
//!
//! The worktree's folder is moved to the trash whole, which takes one step and loses nothing. Then
//! every file that git or the main checkout also has is deleted from it. Each entry is described by
//! a note, which is a JSON file in `trash/` of the data folder.

use std::collections::HashSet;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use canopy_config::home::Home;
use canopy_journal::worktree::Worktree;
use canopy_shim::private;
use canopy_wire::json;
use canopy_wire::verbs::TrashEntry;
use uuid::Uuid;
use walkdir::WalkDir;

use super::work::{changed_since, is_copy};

/// The name prefix of a trash entry that stays in the worktree's parent folder, because the data
/// folder is on another file system.
const OUTSIDE_PREFIX: &str = ".canopy-trash-";

fn folder(home: &Home) -> PathBuf {
    home.data().join("trash")
}

fn note_of(home: &Home, entry: &Path) -> PathBuf {
    folder(home).join(entry.file_name().unwrap_or_default()).with_added_extension("json")
}

/// Picks a place in the trash for the worktree, and writes its note.
pub(super) fn reserve(home: &Home, worktree: &Worktree) -> io::Result<PathBuf> {
    private::create_folder(&folder(home))?;
    let parent = worktree.path.parent().unwrap_or(&worktree.path);
    let name = worktree.path.file_name().unwrap_or_default().display();
    let name = format!("{name}-{:08x}", Uuid::new_v4().as_fields().0);
    // A folder can be moved only within its file system.
    let is_same_disk = folder(home).metadata()?.dev() == parent.metadata()?.dev();
    let path = if is_same_disk {
        folder(home).join(name)
    } else {
        parent.join(format!("{OUTSIDE_PREFIX}{name}"))
    };
    let entry = TrashEntry {
        path,
        repository: worktree.repository.clone(),
        branch: worktree.branch.clone(),
        removed_at: canopy_shim::now() / 1000,
        bytes: 0,
    };
    private::replace(&note_of(home, &entry.path), &json::to_vec(&entry))?;
    private::sync_entry(&note_of(home, &entry.path)).map(|()| entry.path)
}

/// Deletes the files of a trash entry that exist elsewhere: unchanged copies of files in the
/// checkout `original`, and files in `committed` that have not changed since `checked_at`. Returns
/// whether anything is left.
pub(super) fn drop_duplicates(
    home: &Home,
    entry: &Path,
    original: &Path,
    committed: &HashSet<PathBuf>,
    checked_at: SystemTime,
) -> bool {
    // The `.git` file dates the worktree's creation, because git wrote it before anything was copied.
    if let Ok(created) = entry.join(".git").metadata().and_then(|link| link.modified()) {
        for item in WalkDir::new(entry).min_depth(1).contents_first(true).into_iter().flatten() {
            let (path, Ok(metadata)) = (item.path(), item.metadata()) else { continue };
            let name = path.strip_prefix(entry).unwrap_or(path);
            let is_committed = || {
                name.ancestors().any(|it| committed.contains(it))
                    && !changed_since(&metadata, checked_at)
            };
            if metadata.is_dir() {
                // This fails unless the folder is empty by now.
                let _ = fs::remove_dir(path);
            } else if name == ".git"
                || is_committed()
                || is_copy(path, &metadata, &original.join(name), created)
            {
                let _ = fs::remove_file(path);
            }
        }
    }
    let _ = fs::remove_dir(entry);
    let is_kept = entry.exists();
    if !is_kept {
        let _ = fs::remove_file(note_of(home, entry));
    }
    is_kept
}

/// Returns the entries in the trash, oldest first.
pub fn entries(home: &Home) -> Vec<TrashEntry> {
    let notes = folder(home).read_dir().into_iter().flatten().flatten();
    let read = |note: fs::DirEntry| {
        let entry: TrashEntry = json::parse_own(&fs::read(note.path()).ok()?).ok()?;
        let path = own_path(home, &entry.path);
        let files = WalkDir::new(&path).into_iter().flatten().filter_map(|it| it.metadata().ok());
        let bytes = files.filter(|it| it.is_file()).map(|it| it.len()).sum();
        path.exists().then_some(TrashEntry { path, bytes, ..entry })
    };
    let mut entries = Vec::from_iter(notes.filter_map(read));
    entries.sort_by_key(|entry| entry.removed_at);
    entries
}

/// Permanently deletes a trash entry. A path that is not a trash entry is left alone.
pub fn delete(home: &Home, entry: &Path) -> io::Result<()> {
    let note = note_of(home, entry);
    let noted = fs::read(&note).ok().and_then(|it| json::parse_own::<TrashEntry>(&it).ok());
    if noted.is_some_and(|noted| own_path(home, &noted.path) == entry) {
        // Make the folders writable first. Some are read-only, such as those in Go's module cache.
        for folder in WalkDir::new(entry).into_iter().flatten().filter(|it| it.file_type().is_dir())
        {
            let _ = fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o700));
        }
        private::delete(entry)?;
        private::delete(&note)?;
    }
    Ok(())
}

/// Returns the path of a noted entry in this data folder's trash. In a copy of the data folder, the
/// path in a note still points into the original.
fn own_path(home: &Home, noted: &Path) -> PathBuf {
    let name = noted.file_name().unwrap_or_default();
    if name.to_string_lossy().starts_with(OUTSIDE_PREFIX) {
        noted.into()
    } else {
        folder(home).join(name)
    }
}
