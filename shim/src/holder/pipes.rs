//! The folder `pipes/` of a session: everything of a running agent that must outlive its holder.
//! `docs/reference/journal.md` gives the format.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{FileExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use canopy_journal::record::Process;
use canopy_wire::Seq;

use super::{input, watchdog};
use crate::{private, process, sys};

pub(super) const STDIN: &str = "stdin";
pub(super) const STDOUT: &str = "stdout";
pub(super) const STDERR: &str = "stderr";
/// The named pipe that a holder keeps open, so that the watchdog can tell when there is none.
pub(super) const LIFELINE: &str = "lifeline";
const FIFOS: [&str; 4] = [STDIN, STDOUT, STDERR, LIFELINE];
pub(super) const WATCHDOG: &str = "watchdog";
pub(super) const OUTPUT: &str = "output";
pub(super) const PROGRESS: &str = "progress";
/// The file that says how to reach an agent on an SSH host. A local agent has none.
pub(super) const SSH_LINK: &str = "link";

#[derive(Clone)]
pub struct Pipes(PathBuf);

impl Pipes {
    pub fn of(session_folder: &Path) -> Self {
        Self(session_folder.join("pipes"))
    }

    /// Whether a new holder can record everything that `agent` has written. A named pipe keeps its unread
    /// bytes only while some process has it open.
    pub fn can_adopt(&self, agent: &Process) -> io::Result<bool> {
        for name in FIFOS.into_iter().chain([OUTPUT, PROGRESS]) {
            if !self.path(name).try_exists()? {
                return Ok(false);
            }
        }
        let is_remote = self.path(SSH_LINK).try_exists()?;
        Ok(is_remote || process::is_alive(agent) || self.watchdog().is_some())
    }

    /// Whether an agent's pipes are there, so that a holder may yet adopt that agent.
    pub fn exist(&self) -> io::Result<bool> {
        self.0.try_exists()
    }

    /// Decisions from this `seq` on may have input that has not reached the agent.
    pub fn first_undelivered(&self) -> io::Result<Seq> {
        input::first_undelivered(self)
    }

    /// The watchdog's process, if it is alive.
    pub fn watchdog(&self) -> Option<Process> {
        watchdog::find(self)
    }

    pub fn remove(&self) -> io::Result<()> {
        private::delete(&self.0)
    }

    pub(super) fn create(&self) -> io::Result<()> {
        self.remove()?;
        private::create_folder(&self.0)?;
        FIFOS.iter().try_for_each(|name| sys::create_fifo(&self.path(name)))
    }

    /// Allows or forbids opening the named pipes for reading. They are readable only while a holder starts,
    /// because any other reader, such as `grep -R`, would take bytes away from the agent or the journal.
    pub(super) fn set_readable(&self, is_readable: bool) -> io::Result<()> {
        let mode = Permissions::from_mode(if is_readable { 0o600 } else { 0o200 });
        FIFOS.iter().try_for_each(|name| fs::set_permissions(self.path(name), mode.clone()))
    }

    pub(super) fn folder(&self) -> &Path {
        &self.0
    }

    pub(super) fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    /// Opens a file or a named pipe for both reading and writing. Whoever has a pipe open in this way never
    /// sees its end, and never finds it broken.
    pub(super) fn open(&self, name: &str) -> io::Result<File> {
        File::options().read(true).write(true).open(self.path(name))
    }

    pub(super) fn reader(&self, name: &str) -> io::Result<File> {
        File::options().read(true).custom_flags(libc::O_NONBLOCK).open(self.path(name))
    }

    /// Returns `None` if no process reads the pipe.
    pub(super) fn writer(&self, name: &str) -> io::Result<Option<File>> {
        match File::options().write(true).custom_flags(libc::O_NONBLOCK).open(self.path(name)) {
            Err(error) if error.raw_os_error() == Some(libc::ENXIO) => Ok(None),
            opened => opened.map(Some),
        }
    }
}

/// Writes a few numbers at the start of a file. A kill cannot tear a write that is this short.
pub(super) fn write_numbers<const N: usize>(file: &File, numbers: [u64; N]) -> io::Result<()> {
    file.write_all_at(numbers.map(u64::to_le_bytes).as_flattened(), 0)
}

pub(super) fn read_numbers<const N: usize>(file: &File) -> io::Result<[u64; N]> {
    let mut bytes = [[0; 8]; N];
    file.read_exact_at(bytes.as_flattened_mut(), 0)?;
    Ok(bytes.map(u64::from_le_bytes))
}
