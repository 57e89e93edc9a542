//! The binary that this daemon runs from, which an upgrade may replace or delete at any time.

use std::fs::{self, File};
use std::io::{self, Seek};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use canopy_client::build_of;
use canopy_config::home::Home;
use canopy_shim::private;
use canopy_wire::stamp::Stamp;

pub struct Executable {
    /// The path at which an upgrade installs the new binary.
    pub path: PathBuf,
    pub stamp: Stamp,
    build: String,
    copy: PathBuf,
    /// The open binary, and whether `copy` has been checked against it.
    source: Mutex<(File, bool)>,
}

impl Executable {
    pub fn current(home: &Home, path: PathBuf) -> io::Result<Self> {
        let file = File::open(std::env::current_exe()?)?;
        let build = build_of(&file)?;
        let copy = home.data().join("bin").join(&build).join("canopy");
        Ok(Self {
            path,
            stamp: file.metadata()?.into(),
            build,
            copy,
            source: Mutex::new((file, false)),
        })
    }

    /// The version, and a hash of the binary.
    pub fn build(&self) -> &str {
        &self.build
    }

    /// Returns the path of a private copy of this build, which holders run from. This function blocks.
    pub fn stable_path(&self) -> io::Result<PathBuf> {
        let (file, checked) = &mut *self.source.lock().unwrap_or_else(PoisonError::into_inner);
        if *checked && self.copy.exists() {
            return Ok(self.copy.clone());
        }
        let folder = self.copy.parent().unwrap_or(&self.copy);
        if File::open(&self.copy).and_then(|copy| build_of(&copy)).ok().as_ref()
            != Some(&self.build)
        {
            private::create_folder(folder)?;
            let draft = self.copy.with_extension("new");
            file.rewind()?;
            write_program(file, &draft).inspect_err(|_| drop(fs::remove_file(&draft)))?;
            fs::rename(draft, &self.copy)?;
        }
        remove_unused_copies(folder);
        *checked = true;
        Ok(self.copy.clone())
    }
}

/// Copies `source` to `path`, and waits until the copy can be run. Linux refuses to run a file that is open
/// for writing, and a child process forked during the write keeps the file open until it calls `exec`. Such a
/// child also shares the file's lock, so waiting for the lock waits for the child.
fn write_program(source: &mut File, path: &Path) -> io::Result<()> {
    let mut copy = private::file().truncate(true).mode(0o700).open(path)?;
    copy.lock()?;
    io::copy(source, &mut copy)?;
    drop(copy);
    File::open(path)?.lock_shared()
}

/// Deletes the copies of other builds that no holder uses. A holder keeps a shared lock on the copy that it
/// runs from.
fn remove_unused_copies(current: &Path) {
    let builds =
        current.parent().and_then(|folder| folder.read_dir().ok()).into_iter().flatten().flatten();
    for folder in builds.map(|entry| entry.path()).filter(|folder| folder != current) {
        if File::open(folder.join("canopy")).map_or(true, |binary| binary.try_lock().is_ok()) {
            let _ = fs::remove_dir_all(folder);
        }
    }
}
