//! Syncs the journal on a thread of its own, so that a slow disk holds up no output.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex, PoisonError};

/// A socket to the sync thread. The holder sends one byte to request a sync, and the thread answers
/// with one byte: zero for success, or the error number.
pub struct Syncer {
    socket: UnixStream,
    /// The file that the next request syncs. Sealing replaces the journal's file.
    journal: Arc<Mutex<Arc<File>>>,
}

impl Syncer {
    pub fn start(journal: Arc<File>) -> io::Result<Self> {
        let (socket, mut theirs) = UnixStream::pair()?;
        socket.set_nonblocking(true)?;
        let journal = Arc::new(Mutex::new(journal));
        let shared = journal.clone();
        std::thread::Builder::new().name("sync".into()).stack_size(64 * 1024).spawn(
            move || -> io::Result<()> {
                loop {
                    theirs.read_exact(&mut [0])?;
                    let file = shared.lock().unwrap_or_else(PoisonError::into_inner).clone();
                    let errno = file
                        .sync_data()
                        .map_or_else(|error| error.raw_os_error().unwrap_or(-1), |()| 0);
                    theirs.write_all(&[errno as u8])?;
                }
            },
        )?;
        Ok(Self { socket, journal })
    }

    pub fn set_file(&self, journal: Arc<File>) {
        *self.journal.lock().unwrap_or_else(PoisonError::into_inner) = journal;
    }

    pub fn request(&mut self) {
        // A daemon has only one commit in flight at a time, so the socket always has room for this byte.
        let _ = self.socket.write(&[0]);
    }

    /// The outcome of each sync that has ended since the last call.
    pub fn finished(&mut self) -> Vec<io::Result<()>> {
        let mut errnos = [0; 16];
        let count = self.socket.read(&mut errnos).unwrap_or(0);
        let outcome = |&errno: &u8| {
            if errno == 0 { Ok(()) } else { Err(io::Error::from_raw_os_error(errno.into())) }
        };
        errnos[..count].iter().map(outcome).collect()
    }
}

impl AsFd for Syncer {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
