//! Snapshots of a git checkout, the changes between two of them, and taking those changes back.
//!
//! A [`Snapshot`] lists each file that git does not ignore, with the hash of its exact bytes. A
//! file's content is copied only if the repository does not have those bytes already, so a snapshot
//! of a clean checkout stores almost nothing. When a turn has ended, its [`Changeset`] gets both
//! versions of each changed file, and from then on needs nothing from the repository. Nothing is
//! ever written there, and none of its filters or hooks is run.
//!
//! This crate knows nothing of sessions. Every function blocks.

mod archive;
mod changeset;
mod git;
mod restore;
mod scan;
mod snapshot;
#[cfg(test)]
mod tests;

use std::ffi::OsStr;
use std::fs::File;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use canopy_shim::private;
use canopy_wire::environment::Environment;

pub use changeset::Changeset;
pub use restore::Collisions;
pub use scan::{LARGEST_FILE, checkout_of};
pub use snapshot::Snapshot;

/// The subcommand with which `canopy` takes one snapshot and exits. Its arguments are the session's
/// folder within the data folder, and the session's working folder. A running Claude keeps this
/// command in its hooks across upgrades, so it must never change.
pub const HOOK: &str = "take-snapshot";

/// One session's snapshots and changesets.
#[derive(Clone)]
pub struct Store {
    folder: PathBuf,
    /// The environment that git runs in, which decides where the user's own ignore rules are.
    env: Environment,
}

impl Store {
    pub fn new(session_folder: &Path, env: Environment) -> Self {
        Self { folder: session_folder.join("snapshots"), env }
    }

    /// Creates the folder `name` in the store. This fails if the session has been removed.
    fn create(&self, name: &str) -> io::Result<PathBuf> {
        self.folder.parent().unwrap_or(&self.folder).metadata()?;
        let folder = self.folder.join(name);
        private::create_folder(&folder).map(|()| folder)
    }

    /// Waits for the lock `name`. The daemon and Claude's hooks use the store from different processes.
    fn lock(&self, name: &str) -> io::Result<File> {
        let file = private::file().open(self.create("")?.join(name))?;
        file.lock().map(|()| file)
    }
}

fn as_path(name: &[u8]) -> &Path {
    OsStr::from_bytes(name).as_ref()
}

fn as_text(name: &[u8]) -> String {
    String::from_utf8_lossy(name).into()
}

/// Returns the paths of the folders that contain `name`, the outermost first.
fn folders_above(name: &[u8]) -> impl Iterator<Item = &[u8]> {
    (0..name.len()).filter(|end| name[*end] == b'/').map(|end| &name[..end])
}

/// The entry point for [`HOOK`].
pub fn hook() -> io::Result<()> {
    let mut args = std::env::args_os().skip(2).map(PathBuf::from);
    let (session_folder, folder) =
        args.next().zip(args.next()).ok_or(io::ErrorKind::InvalidInput)?;
    // Claude runs a hook in the current folder of its shell, which can be anywhere. Use that folder
    // only if it is in a worktree that Claude made. Otherwise use the session's working folder.
    let is_entered =
        |root: &PathBuf| root.parent().is_some_and(|it| it.ends_with(".claude/worktrees"));
    let entered =
        std::env::current_dir().ok().and_then(|here| checkout_of(&here)).filter(is_entered);
    match entered.or_else(|| checkout_of(&folder)) {
        Some(root) => Store::new(&session_folder, Environment::current()).take(&root).map(drop),
        None => Ok(()),
    }
}
