//! What the holder of an agent and the holder of a worker have in common.

use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::time::Instant;

use rustix::event::{PollFd, Timespec, poll};

/// What a holder inherits from the daemon that started it.
pub struct Inherited {
    pub link: UnixStream,
    /// The locked file that shows this holder to be alive: a journal, or a worker's lock.
    pub locked_file: File,
    /// A shared lock on the holder's own binary, which tells a later daemon not to delete that copy.
    /// The copy matters because macOS ties permissions to it.
    pub binary_lock: Option<File>,
}

/// Leaves the daemon's process session, and takes the link from stdin and the locked file from stdout.
pub fn detach() -> io::Result<Inherited> {
    rustix::process::setsid()?;
    // These duplicates close on exec, so the holder's child inherits neither the link nor the lock.
    let link = io::stdin().as_fd().try_clone_to_owned()?.into();
    let locked_file = io::stdout().as_fd().try_clone_to_owned()?.into();
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    rustix::stdio::dup2_stdout(&null)?;

    let binary = std::env::current_exe().and_then(File::open).ok();
    let binary_lock = binary.filter(|binary| binary.try_lock_shared().is_ok());
    Ok(Inherited { link, locked_file, binary_lock })
}

/// Whether the file has been deleted. No daemon could find its holder again, so the holder must end.
pub fn is_deleted(locked_file: &File) -> bool {
    locked_file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
}

/// Sleeps until a descriptor is ready, a signal arrives, or the deadline passes.
pub fn poll_until(fds: &mut [PollFd<'_>], deadline: Option<Instant>) -> io::Result<()> {
    let timeout = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    match poll(fds, timeout.and_then(|timeout| Timespec::try_from(timeout).ok()).as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => Ok(()),
        Err(error) => Err(error.into()),
    }
}
