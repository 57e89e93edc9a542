//! What holders, terminal hosts and the launcher have in common.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::{Duration, Instant};

use canopy_journal::socket_path::SocketPath;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::private;

/// How often to check that a session's folder and a socket still exist.
pub const FILE_CHECK: Duration = Duration::from_millis(1900);

/// What a holder inherits from the daemon that started it.
pub struct Inherited {
    pub link: UnixStream,
    /// The locked file that shows this holder to be alive: a journal, or a worker's lock.
    pub locked_file: File,
    pub binary_lock: Option<File>,
}

/// Leaves the daemon's process session, and takes the link from stdin and the locked file from stdout.
pub fn detach() -> io::Result<Inherited> {
    rustix::process::setsid()?;
    // These duplicates close on exec, so the holder's child inherits neither the link nor the lock.
    let link = io::stdin().as_fd().try_clone_to_owned()?.into();
    let locked_file = io::stdout().as_fd().try_clone_to_owned()?.into();
    close_stdin_and_stdout()?;
    Ok(Inherited { link, locked_file, binary_lock: lock_own_binary() })
}

/// Takes a shared lock on this process's binary, which tells a later daemon not to delete that copy. The copy
/// matters because macOS ties permissions to it.
pub fn lock_own_binary() -> Option<File> {
    let binary = std::env::current_exe().and_then(File::open).ok();
    binary.filter(|binary| binary.try_lock_shared().is_ok())
}

pub fn close_stdin_and_stdout() -> io::Result<()> {
    let null = null()?;
    rustix::stdio::dup2_stdin(&null)?;
    Ok(rustix::stdio::dup2_stdout(&null)?)
}

pub fn close_stderr() -> io::Result<()> {
    Ok(rustix::stdio::dup2_stderr(null()?)?)
}

fn null() -> io::Result<File> {
    File::options().read(true).write(true).open("/dev/null")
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

pub fn watched(fd: BorrowedFd<'_>, reads: bool, writes: bool) -> Watched<'_> {
    let mut events = PollFlags::empty();
    events.set(PollFlags::IN, reads);
    events.set(PollFlags::OUT, writes);
    (reads || writes).then_some((fd, events))
}

/// Like [`wait_for_any`], for a fixed number of descriptors.
pub fn wait<const N: usize>(watched: [Watched<'_>; N], deadline: Instant) -> io::Result<[bool; N]> {
    let ready = wait_for_any(&watched, deadline)?;
    Ok(std::array::from_fn(|place| ready[place]))
}

/// Sleeps until a descriptor is ready, a signal arrives, or the deadline passes. Returns which are ready.
pub fn wait_for_any(watched: &[Watched<'_>], deadline: Instant) -> io::Result<Vec<bool>> {
    let present = watched.iter().flatten();
    let mut fds: Vec<_> = present.map(|(fd, events)| PollFd::new(fd, *events)).collect();
    let timeout = Timespec::try_from(deadline.saturating_duration_since(Instant::now())).ok();
    match poll(&mut fds, timeout.as_ref()) {
        Ok(_) | Err(rustix::io::Errno::INTR) => {}
        Err(error) => return Err(error.into()),
    }
    let mut ready = fds.iter().map(|fd| !fd.revents().is_empty());
    Ok(watched.iter().map(|fd| fd.is_some() && ready.next() == Some(true)).collect())
}

/// Listens again if something has deleted the socket, because without it no daemon could find this process.
pub fn keep_listening(listener: &mut UnixListener, socket: &SocketPath) {
    if !socket.exists()
        && let Ok(renewed) = private::listen(socket)
    {
        *listener = renewed;
    }
}

/// Like [`keep_listening`], for a socket under the data folder. If that whole folder was moved, the socket
/// moved with it and still works.
pub fn keep_listening_unless_moved(listener: &mut UnixListener, socket: &SocketPath) {
    if socket.ancestors().nth(2).is_some_and(Path::exists) {
        keep_listening(listener, socket);
    }
}

/// Closes `pipe` if a read found its end or failed. Returns how many bytes were read.
pub fn close_at_end<T>(pipe: &mut Option<T>, read: io::Result<usize>) -> usize {
    match read {
        Ok(got @ 1..) => return got,
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
        Ok(0) | Err(_) => *pipe = None,
    }
    0
}
