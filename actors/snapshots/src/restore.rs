//! Reverses changesets, and keeps any other edits that have been made since.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use bytes::Bytes;
use canopy_shim::{crash, private};

use crate::changeset::{Change, Changeset};
use crate::git::{self, Contents};
use crate::scan::unless_gone;
use crate::snapshot::{ObjectId, Version, read_content};
use crate::{Store, as_path, as_text, folders_above};

/// The temporary name under which a file is written before it is renamed into place.
const DRAFT: &str = ".canopy-restoring";

/// The files that cannot be restored, because later edits overlap the changes that were to be
/// reversed.
#[derive(Debug, PartialEq)]
pub struct Collisions(pub Vec<String>);

/// What is at a file's path now.
#[derive(Clone, Copy, PartialEq)]
enum Current {
    /// A version of the file, or `None` if there is no file. A folder also counts as `None`, since
    /// the reversal may remove it.
    Known(Option<Version>),
    /// Something that no snapshot would cover, such as a file that has grown too large.
    Other,
}

impl Store {
    /// Works out the changeset that reverses `changesets`, which are ordered earliest first. This
    /// does not change the checkout at `root`. The contents of the result's files are stored, so
    /// that it can be applied and later reversed too.
    pub fn plan_reversal(
        &self,
        root: &Path,
        changesets: &[Changeset],
    ) -> io::Result<Result<Changeset, Collisions>> {
        let mut contents = self.contents(changesets.iter().flat_map(|it| &it.files))?;
        let mut plan = BTreeMap::<&Bytes, Change>::new();
        let mut collisions = BTreeSet::new();
        // Whether each folder should exist after the reversal.
        let mut folders = BTreeMap::new();
        for changeset in changesets.iter().rev() {
            for change in &changeset.files {
                if !plan.contains_key(&change.name) {
                    let Current::Known(now) = read_current(root, &change.name, &mut contents)?
                    else {
                        collisions.insert(&change.name);
                        continue;
                    };
                    // On a disk that ignores case, a file that was renamed only in case is still
                    // found by its old name.
                    let now = now.filter(|_| {
                        change.after.is_some() || is_spelled_exactly(root, &change.name)
                    });
                    plan.insert(
                        &change.name,
                        Change { name: change.name.clone(), before: now, after: now },
                    );
                }
                let Some(planned) = plan.get_mut(&change.name) else { continue };
                match self.reversed(change, planned.after, &mut contents)? {
                    Some(version) => planned.after = version,
                    None => drop(collisions.insert(&change.name)),
                }
            }
            folders.extend(changeset.new_folders.iter().map(|name| (name, false)));
            folders.extend(changeset.gone_folders.iter().map(|name| (name, true)));
        }
        plan.retain(|_, change| change.before != change.after);
        let is_deleted = |name: &[u8]| {
            plan.get(&Bytes::copy_from_slice(name)).is_some_and(|it| it.after.is_none())
        };
        let written = plan.iter().filter(|it| it.1.after.is_some()).map(|it| *it.0);
        collisions.extend(written.filter(|name| is_blocked(root, name, is_deleted)));
        if !collisions.is_empty() {
            return Ok(Err(Collisions(collisions.into_iter().map(|name| as_text(name)).collect())));
        }
        let wanted = |is_wanted: bool| {
            let differs = |name: &[u8]| is_real_folder(root, name) != is_wanted;
            folders
                .iter()
                .filter(|it| *it.1 == is_wanted && differs(it.0))
                .map(|it| (*it.0).clone())
                .collect()
        };
        let new_folders = wanted(true);
        let gone_folders = wanted(false);
        let reversal = Changeset {
            root: root.into(),
            files: plan.into_values().collect(),
            new_folders,
            gone_folders,
            irreversible: Vec::new(),
        };
        self.import(&reversal, &contents)?;
        Ok(Ok(reversal))
    }

    /// Reverses `change` in a file whose current version is `now`. Returns `None` if a later edit
    /// collides with the change, and `Some(None)` if the file is to be deleted.
    fn reversed(
        &self,
        change: &Change,
        now: Option<Version>,
        contents: &mut Contents,
    ) -> io::Result<Option<Option<Version>>> {
        if now == change.after || now == change.before {
            return Ok(Some(change.before));
        }
        let (Some(before), Some(after), Some(now)) = (change.before, change.after, now) else {
            return Ok(None);
        };
        if [before, after, now].iter().any(|it| it.is_link()) {
            return Ok(None);
        }
        let mode = if now.mode == after.mode { before.mode } else { now.mode };
        let id = if now.id == after.id || now.id == before.id {
            Some(before.id)
        } else if before.id == after.id {
            Some(now.id)
        } else {
            self.merge([now.id, after.id, before.id], contents)?
        };
        Ok(id.map(|id| Some(Version { mode, id })))
    }

    /// Makes a three-way merge: applies the changes from `base` to `theirs` to the content `ours`.
    /// Returns `None` on a conflict.
    fn merge(
        &self,
        [ours, base, theirs]: [ObjectId; 3],
        contents: &mut Contents,
    ) -> io::Result<Option<ObjectId>> {
        let scratch = tempfile::tempdir_in(&self.folder)?;
        let mut merge = self.store_git();
        merge.args(["merge-file", "--stdout"]);
        for id in [ours, base, theirs] {
            let file = scratch.path().join(id.to_string());
            fs::write(&file, &contents[&id])?;
            merge.arg(file);
        }
        let Ok(merged) = git::run(merge, &[]) else { return Ok(None) };
        let id = ObjectId::of(&merged);
        contents.insert(id, merged);
        Ok(Some(id))
    }

    /// Applies a changeset to its checkout, which is safe to repeat. A file that matches neither
    /// its old nor its new version is skipped. Returns the name of each skipped file, with the
    /// reason.
    pub fn apply(&self, changeset: &Changeset) -> io::Result<Vec<String>> {
        let root = &changeset.root;
        let contents = self.contents(&changeset.files)?;
        let mut skipped = Vec::new();
        let mut change_all = |is_deletion: bool| {
            for change in changeset.files.iter().filter(|it| it.after.is_none() == is_deletion) {
                if let Err(error) = apply_change(root, change, &contents) {
                    skipped.push(format!("{} ({error})", as_text(&change.name)));
                }
                crash::point("undo.file");
            }
        };
        // Delete files first and write files last, because a file may replace a folder or the
        // reverse.
        change_all(true);
        // Ignore errors, so that a folder which has gained other files stays.
        for name in changeset.gone_folders.iter().rev().filter(|name| is_real_folder(root, name)) {
            let _ = fs::remove_dir(root.join(as_path(name)));
        }
        for name in changeset.new_folders.iter().filter(|name| !is_below_file(root, name)) {
            let _ = fs::create_dir_all(root.join(as_path(name)));
        }
        change_all(false);
        Ok(skipped)
    }
}

fn apply_change(root: &Path, change: &Change, contents: &Contents) -> io::Result<()> {
    let now = read_current(root, &change.name, &mut Contents::new())?;
    if now == Current::Known(change.after) {
        return Ok(());
    }
    if now != Current::Known(change.before) || is_below_file(root, &change.name) {
        return Err(io::Error::other("it was changed meanwhile"));
    }
    let path = root.join(as_path(&change.name));
    let Some(version) = change.after else { return fs::remove_file(path) };
    let draft = path.with_file_name(DRAFT);
    let content = &contents[&version.id];
    fs::create_dir_all(path.parent().unwrap_or(root))?;
    unless_gone(fs::remove_file(&draft))?;
    let write = || {
        if version.is_link() {
            symlink(as_path(content), &draft)?;
        } else {
            let mut file = private::file().create_new(true).open(&draft)?;
            file.write_all(content)?;
            file.set_permissions(Permissions::from_mode(version.mode))?;
            private::sync_ahead(&file)?;
        }
        if is_real_folder(root, &change.name) {
            remove_empty_folders(&path)?;
        }
        fs::rename(&draft, &path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

fn remove_empty_folders(path: &Path) -> io::Result<()> {
    for item in fs::read_dir(path)? {
        let item = item?;
        if item.file_type()?.is_dir() {
            remove_empty_folders(&item.path())?;
        }
    }
    fs::remove_dir(path)
}

/// Reads what is at `name`, and adds its content to `contents`.
fn read_current(root: &Path, name: &[u8], contents: &mut Contents) -> io::Result<Current> {
    let path = root.join(as_path(name));
    // Treat the file as absent if one of its parent folders is now a symlink, which may lead out of
    // the checkout.
    let found =
        if is_below_file(root, name) { None } else { unless_gone(path.symlink_metadata())? };
    let Some(found) = found.filter(|it| !it.is_dir()) else { return Ok(Current::Known(None)) };
    let Ok(Some(content)) = read_content(&path, &found) else { return Ok(Current::Other) };
    let id = ObjectId::of(&content);
    contents.insert(id, content);
    Ok(Current::Known(Some(Version { mode: found.mode(), id })))
}

/// Whether each part of the path `name` is spelled exactly so in its folder.
fn is_spelled_exactly(root: &Path, name: &[u8]) -> bool {
    folders_above(name).chain([name]).all(|part| {
        let path = root.join(as_path(part));
        let mut items =
            path.parent().and_then(|it| it.read_dir().ok()).into_iter().flatten().flatten();
        items.any(|item| Some(&*item.file_name()) == path.file_name())
    })
}

fn is_file_or_link(root: &Path, name: &[u8]) -> bool {
    root.join(as_path(name)).symlink_metadata().is_ok_and(|it| !it.is_dir())
}

fn is_below_file(root: &Path, name: &[u8]) -> bool {
    folders_above(name).any(|folder| is_file_or_link(root, folder))
}

fn is_real_folder(root: &Path, name: &[u8]) -> bool {
    !is_below_file(root, name)
        && root.join(as_path(name)).symlink_metadata().is_ok_and(|it| it.is_dir())
}

/// Whether a file that the reversal keeps prevents `name` from being written. Either that file is
/// where a parent folder of `name` should be, or `name` is now a folder that contains it.
fn is_blocked(root: &Path, name: &[u8], is_deleted: impl Fn(&[u8]) -> bool + Copy) -> bool {
    match folders_above(name).find(|folder| is_file_or_link(root, folder)) {
        Some(in_the_way) => !is_deleted(in_the_way),
        None => is_real_folder(root, name) && keeps_a_file(root, name, is_deleted),
    }
}

fn keeps_a_file(root: &Path, folder: &[u8], is_deleted: impl Fn(&[u8]) -> bool + Copy) -> bool {
    let Ok(items) = fs::read_dir(root.join(as_path(folder))) else { return true };
    items.flatten().any(|item| {
        let name = [folder, b"/", item.file_name().as_encoded_bytes()].concat();
        if is_real_folder(root, &name) {
            keeps_a_file(root, &name, is_deleted)
        } else {
            !is_deleted(&name)
        }
    })
}
