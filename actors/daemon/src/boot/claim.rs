//! Takes the lock and the socket that make this process the only daemon of its data folder.

use std::fs::{File, Metadata, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::time::{Duration, Instant};

use canopy_config::home::Home;
use canopy_journal::launcher;
use canopy_shim::{private, process};

use super::Failure;

/// How long to wait for a daemon that has the lock but does not answer, because it is starting or exiting.
const LOCK_TIMEOUT: Duration = Duration::from_secs(5);

/// The daemon's lock and listening socket. Both stay open through an upgrade.
pub struct DaemonLock {
    pub lock: File,
    pub socket: UnixListener,
    /// The path of the executable, which is watched for upgrades.
    pub binary: PathBuf,
}

impl DaemonLock {
    /// Takes the lock and binds the socket. Returns `None` if another daemon has the lock.
    pub fn take(home: &Home) -> Result<Option<Self>, Failure> {
        private::create_folder(home.data()).map_err(Failure::at(home.data()))?;
        let Some(lock) = take_lock(home).map_err(Failure::at(&home.daemon_lock()))? else {
            return Ok(None);
        };
        let socket =
            private::listen(&home.daemon_socket()).map_err(Failure::at(&home.daemon_socket()))?;
        Ok(Some(Self { lock, socket, binary: canopy_client::invoked_path()? }))
    }

    /// Tells the launcher whether to start another daemon when this one has gone.
    pub fn want_replacement(&self, is_wanted: bool) {
        let this = process::current().ok().filter(|_| is_wanted);
        // On a full disk the launcher still restarts a daemon that is its own child.
        let _ = launcher::write_watched(&self.lock, this.as_ref());
    }

    /// Whether the file that is locked is still the home's lock file.
    pub fn has_lock(&self, home: &Home) -> bool {
        let inode = |file: io::Result<Metadata>| file.ok().map(|it| (it.dev(), it.ino()));
        inode(home.daemon_lock().metadata()) == inode(self.lock.metadata())
    }

    /// Takes the lock and the socket again if either was replaced. Returns `false` if another daemon has
    /// taken them first.
    pub fn renew(&mut self, home: &Home) -> Result<bool, Failure> {
        if !self.has_lock(home) {
            let lock =
                private::file().open(home.daemon_lock()).map_err(Failure::at(home.data()))?;
            if lock.try_lock().is_err() {
                return Ok(false);
            }
            self.lock = lock;
        } else if home.daemon_socket().exists() {
            return Ok(true);
        }
        let socket = home.daemon_socket();
        self.socket = private::listen(&socket).map_err(Failure::at(&socket))?;
        Ok(true)
    }
}

/// Locks the lock file, or returns `None` if another daemon has it. Only the lock says whether a
/// daemon runs, so an empty or stale file cannot mislead.
fn take_lock(home: &Home) -> io::Result<Option<File>> {
    let file = private::file().open(home.daemon_lock())?;
    let deadline = Instant::now() + LOCK_TIMEOUT;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(error)) => return Err(error),
            Err(TryLockError::WouldBlock) => {}
        }
        if greet(home).is_ok() || Instant::now() > deadline {
            return Ok(None);
        }
        std::thread::sleep(Duration::from_millis(5));
    }
}

/// Checks that a daemon answers a `hello`. Connecting alone proves nothing, because a child that a
/// killed daemon had just forked still has that daemon's lock and socket.
pub fn greet(home: &Home) -> io::Result<()> {
    let mut daemon = UnixStream::connect(&*home.daemon_socket())?;
    daemon.set_read_timeout(Some(LOCK_TIMEOUT))?;
    daemon.write_all(b"{\"type\":\"hello\",\"protocolVersion\":1}\n")?;
    daemon.read_exact(&mut [0])
}
