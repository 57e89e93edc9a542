//! The permanent part of a store: its changesets, and a git repository that holds the contents of
//! their files.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;
use std::process::Command;

use canopy_shim::private;

use crate::changeset::{Change, Changeset};
use crate::git::{self, Contents};
use crate::scan::MOST_COPIED;
use crate::snapshot::{COPIES, ObjectId, Version};
use crate::{Store, as_text};

const CHANGESETS: &str = "changesets";
const REPOSITORY: &str = "contents.git";

impl Store {
    /// The store's own repository.
    pub fn repository(&self) -> PathBuf {
        self.folder.join(REPOSITORY)
    }

    pub fn save(&self, name: &str, changeset: &Changeset) -> io::Result<()> {
        private::replace(&self.create(CHANGESETS)?.join(name), &serde_json::to_vec(changeset)?)
    }

    pub fn changeset(&self, name: &str) -> io::Result<Changeset> {
        Ok(serde_json::from_slice(&fs::read(self.folder.join(CHANGESETS).join(name))?)?)
    }

    /// Copies the old and new contents of each changed file into the store's repository, and
    /// returns the same commits as [`Self::commits`]. The changeset must come from two snapshots
    /// that are still in the store.
    pub fn keep_contents(&self, changeset: &Changeset) -> io::Result<[String; 2]> {
        let mut contents = Contents::new();
        let mut elsewhere = Vec::new();
        for id in ids_of(&changeset.files) {
            // Check the copy's hash, because a power cut may have left it incomplete.
            match fs::read(self.folder.join(COPIES).join(id.to_string()))
                .ok()
                .filter(|it| ObjectId::of(it) == id)
            {
                Some(content) => drop(contents.insert(id, content.into())),
                None => elsewhere.push(id),
            }
        }
        contents.extend(git::read_blobs(self.git(&changeset.root, &[]), &elsewhere)?);
        if let Some(change) = changeset
            .files
            .iter()
            .find(|it| ids_of([*it]).iter().any(|id| !contents.contains_key(id)))
        {
            return Err(io::Error::other(format!(
                "git no longer has what {} held",
                as_text(&change.name)
            )));
        }
        if contents.values().map(|it| it.len() as u64).sum::<u64>() > MOST_COPIED {
            return Err(io::Error::other(format!(
                "it changed over {} MiB of files",
                MOST_COPIED >> 20
            )));
        }
        self.import(changeset, &contents)
    }

    /// Returns two commits of [`Self::repository`] for git to compare. The first has the changed
    /// files as they were before, and the second as they were after.
    pub fn commits(&self, changeset: &Changeset) -> io::Result<[String; 2]> {
        self.import(changeset, &Contents::new())
    }

    /// Adds `contents` to the store's repository, with the two commits that [`Self::commits`]
    /// describes.
    pub(crate) fn import(
        &self,
        changeset: &Changeset,
        contents: &Contents,
    ) -> io::Result<[String; 2]> {
        let _lock = self.lock("archive.lock")?;
        if !self.repository().join("HEAD").exists() {
            self.create(&format!("{REPOSITORY}/objects"))?;
            self.create(&format!("{REPOSITORY}/refs"))?;
            private::replace(&self.repository().join("HEAD"), b"ref: refs/heads/main\n")?;
        }
        let mut stream = Vec::new();
        for content in contents.values() {
            write!(stream, "blob\ndata {}\n", content.len())?;
            stream.extend(content);
        }
        let sides: [fn(&Change) -> Option<Version>; 2] = [|it| it.before, |it| it.after];
        for (mark, side) in (1..).zip(sides) {
            write!(
                stream,
                "commit refs/heads/scratch\nmark :{mark}\ncommitter canopy <> 0 +0000\ndata 0\n"
            )?;
            for (change, version) in changeset.files.iter().filter_map(|it| Some((it, side(it)?))) {
                let quoted =
                    String::from_iter(change.name.iter().map(|byte| format!("\\{byte:03o}")));
                writeln!(stream, "M {} {} \"{quoted}\"", git_mode(version), version.id)?;
            }
            // Reset the scratch branch, so that git writes no ref. The commits stay, because
            // garbage is never collected in this repository.
            write!(stream, "\nget-mark :{mark}\nreset refs/heads/scratch\n\n")?;
        }
        let mut import = self.store_git();
        import.args([
            "-c",
            "fastimport.unpackLimit=0",
            "-c",
            "core.compression=1",
            "fast-import",
            "--quiet",
        ]);
        let printed = as_text(&git::run(import, &stream)?);
        let (before, after) = printed.trim().split_once('\n').ok_or(io::ErrorKind::InvalidData)?;
        Ok([before.into(), after.into()])
    }

    pub(crate) fn contents<'a>(
        &self,
        changes: impl IntoIterator<Item = &'a Change>,
    ) -> io::Result<Contents> {
        let ids = ids_of(changes);
        let contents = git::read_blobs(self.store_git(), &ids)?;
        if contents.len() < ids.len() {
            return Err(io::Error::other(format!(
                "some files' contents are missing from {}",
                self.repository().display()
            )));
        }
        Ok(contents)
    }

    /// Prepares git for the store's own repository, ignoring the user's configuration.
    pub(crate) fn store_git(&self) -> Command {
        let mut git = self.git(&self.repository(), &["--git-dir=."]);
        git.envs([("GIT_CONFIG_GLOBAL", "/dev/null"), ("GIT_CONFIG_NOSYSTEM", "1")]);
        git
    }
}

fn ids_of<'a>(changes: impl IntoIterator<Item = &'a Change>) -> Vec<ObjectId> {
    let versions = changes.into_iter().flat_map(|change| [change.before, change.after]).flatten();
    let mut ids = Vec::from_iter(versions.map(|version| version.id));
    ids.sort_unstable();
    ids.dedup();
    ids
}

fn git_mode(version: Version) -> &'static str {
    match version.mode {
        _ if version.is_link() => "120000",
        mode if mode & 0o100 != 0 => "100755",
        _ => "100644",
    }
}
