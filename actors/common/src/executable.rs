//! The binary that this daemon runs from, which an upgrade may replace or delete at any time, and the
//! programs that the daemon writes out from it.

use std::fs::{self, File};
use std::io::{self, Read, Seek};
use std::os::fd::OwnedFd;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, PoisonError};

use canopy_client::build_of;
use canopy_config::home::Home;
use canopy_shim::process::{DAEMON_NAME, HOLDER_NAME, LAUNCHER_NAME, TERMINAL_HOST_NAME};
use canopy_shim::{crash, private};
use canopy_wire::stamp::Stamp;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};

pub struct Executable {
    /// The path at which an upgrade installs the new binary.
    pub path: PathBuf,
    pub stamp: Stamp,
    build: String,
    /// The folder for this build's programs.
    folder: PathBuf,
    /// The open binary, and whether its copy has been checked against it.
    source: Mutex<(File, bool)>,
    /// The helper program, and whether the holders' copy has been checked against it.
    helper: Mutex<(&'static [u8], bool)>,
}

impl Executable {
    pub fn current(home: &Home, path: PathBuf, helper: &'static [u8]) -> io::Result<Self> {
        let file = File::open(std::env::current_exe()?)?;
        let build = build_of(&file)?;
        Ok(Self {
            path,
            stamp: file.metadata()?.into(),
            folder: home.data().join("bin").join(&build),
            build,
            source: Mutex::new((file, false)),
            helper: Mutex::new((helper, false)),
        })
    }

    /// The version, and a hash of the binary.
    pub fn build(&self) -> &str {
        &self.build
    }

    /// Returns the path of a private copy of this build, which no upgrade replaces. This function blocks.
    pub fn stable_path(&self) -> io::Result<PathBuf> {
        let (file, checked) = &mut *self.source.lock().unwrap_or_else(PoisonError::into_inner);
        let copy = self.folder.join(DAEMON_NAME);
        let is_this_build =
            || File::open(&copy).and_then(|it| build_of(&it)).is_ok_and(|it| it == self.build);
        if !((*checked && copy.exists()) || is_this_build()) {
            file.rewind()?;
            write_program(file, &copy)?;
        }
        *checked = true;
        Ok(copy)
    }

    /// Returns the path of the program that this build's holders run. This function blocks.
    pub fn holder_path(&self) -> io::Result<PathBuf> {
        let (helper, checked) = &mut *self.helper.lock().unwrap_or_else(PoisonError::into_inner);
        let path = self.folder.join(HOLDER_NAME);
        if !(*checked && path.exists()) {
            install(helper, &path)?;
            remove_unused_builds(&self.folder);
            *checked = true;
        }
        Ok(path)
    }

    /// Returns the path of the program that this build's terminal hosts run. This function blocks.
    pub fn terminal_host_path(&self) -> io::Result<PathBuf> {
        self.holder_path()?;
        let (helper, _) = &*self.helper.lock().unwrap_or_else(PoisonError::into_inner);
        let path = self.folder.join(TERMINAL_HOST_NAME);
        install(helper, &path).map(|()| path)
    }
}

/// Returns the path of the launcher's program, which is the same for every build. Call this only while no
/// launcher runs. This function blocks.
pub fn launcher_path(home: &Home, helper: &[u8]) -> io::Result<PathBuf> {
    let path = home.data().join("bin").join(LAUNCHER_NAME);
    install(helper, &path).map(|()| path)
}

fn install(program: &[u8], path: &Path) -> io::Result<()> {
    if fs::read(path).is_ok_and(|installed| installed == program) {
        Ok(())
    } else {
        write_program(program, path)
    }
}

/// Puts a program at `path`, and waits until it can be run. Linux refuses to run a file that is open for
/// writing, and a child process forked during the write keeps the file open until it calls `exec`. Such a
/// child also shares the file's lock, so waiting for the lock waits for the child.
fn write_program(mut source: impl Read, path: &Path) -> io::Result<()> {
    private::create_folder(path.parent().unwrap_or(path))?;
    // Give the draft this process's id, because several commands may write the launcher at once.
    let draft = path.with_added_extension(format!("{}.new", std::process::id()));
    let mut write = || {
        let mut copy = private::file().truncate(true).mode(0o700).open(&draft)?;
        copy.lock()?;
        io::copy(&mut source, &mut copy)?;
        drop(copy);
        File::open(&draft)?.lock_shared()?;
        fs::rename(&draft, path)
    };
    write().inspect_err(|_| drop(fs::remove_file(&draft)))
}

/// Deletes the programs of other builds that no holder uses. A holder keeps a shared lock on the file that it
/// runs from.
fn remove_unused_builds(current: &Path) {
    let entries =
        |folder: &Path| folder.read_dir().into_iter().flatten().flatten().map(|it| it.path());
    let is_in_use = |program: PathBuf| private::is_locked(&program);
    for build in current.parent().into_iter().flat_map(entries) {
        if build != current && build.is_dir() && !entries(&build).any(is_in_use) {
            let _ = fs::remove_dir_all(build);
        }
    }
}

/// Starts a holder or a worker holder, and returns it with the daemon's end of its socket. The holder shares
/// the lock on `locked_file`, so that lock is never free in between. If it fails to start, its stderr says why.
pub fn spawn_holder(
    program: &Path,
    subcommand: &str,
    locked_file: &File,
) -> io::Result<(Child, UnixStream)> {
    let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
    ours.set_nonblocking(true)?;
    let ours = UnixStream::from_std(ours)?;
    let holder = Command::new(program)
        .arg(subcommand)
        .env_clear()
        .envs(crash::variable())
        .current_dir("/")
        .stdin(OwnedFd::from(theirs))
        .stdout(locked_file.try_clone()?)
        .stderr(Stdio::piped())
        .spawn()?;
    Ok((holder, ours))
}
