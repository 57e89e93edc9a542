//! What the holder of an agent, the holder of a worker and the launcher have in common.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::Instant;

use canopy_journal::socket_path::SocketPath;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::private;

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
    close_stdin_and_stdout()?;

    let binary = std::env::current_exe().and_then(File::open).ok();
    let binary_lock = binary.filter(|binary| binary.try_lock_shared().is_ok());
    Ok(Inherited { link, locked_file, binary_lock })
}

pub fn close_stdin_and_stdout() -> io::Result<()> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    rustix::stdio::dup2_stdin(&null)?;
    Ok(rustix::stdio::dup2_stdout(&null)?)
}

/// Whether the file has been deleted. No daemon could find its holder again, so the holder must end.
pub fn is_deleted(locked_file: &File) -> bool {
    locked_file.metadata().is_ok_and(|metadata| metadata.nlink() == 0)
}

/// A descriptor to wait for, if there is one, and what to wait for.
pub type Watched<'a> = Option<(BorrowedFd<'a>, PollFlags)>;

pub fn readable(source: Option<&impl AsFd>) -> Watched<'_> {
    Some((source?.as_fd(), PollFlags::IN))
}

pub fn writable(sink: Option<&impl AsFd>) -> Watched<'_> {
    Some((sink?.as_fd(), PollFlags::OUT))
}

/// Sleeps until a descriptor is ready, a signal arrives, or the deadline passes. Returns which are ready.
pub fn wait<const N: usize>(watched: [Watched<'_>; N], deadline: Instant) -> io::Result<[bool; N]> {
    let present = watched.iter().flatten();
    let mut fds: Vec<_> = present.map(|(fd, events)| PollFd::new(fd, *events)).collect();
    let timeout = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
    match poll(&mut fds, timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let mut ready = fds.iter().map(|fd| !fd.revents().is_empty());
    Ok(watched.map(|fd| fd.is_some() && ready.next() == Some(true)))
}

/// Listens again if something has deleted the socket, because without it no daemon could find this process.
pub fn keep_listening(listener: &mut UnixListener, socket: &SocketPath) {
    if !socket.exists()
        && let Ok(renewed) = private::listen(socket)
    {
        *listener = renewed;
    }
}
