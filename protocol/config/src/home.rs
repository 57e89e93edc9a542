//! Where canopy keeps its files.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use canopy_journal::launcher;
use canopy_journal::socket_path::SocketPath;
use canopy_journal::worker::WorkerFiles;
use uuid::Uuid;

#[derive(Clone, Debug, PartialEq)]
pub struct Home {
    config: PathBuf,
    data: PathBuf,
    chosen: bool,
}

impl Home {
    pub const VARIABLE: &str = "CANOPY_HOME";

    /// Uses `CANOPY_HOME` if it is set, and the platform's usual folders otherwise.
    pub fn locate() -> io::Result<Self> {
        if let Some(root) = std::env::var_os(Self::VARIABLE).filter(|root| !root.is_empty()) {
            return Ok(Self::at(&std::path::absolute(root)?));
        }
        let name = if cfg!(debug_assertions) { "canopyd-debug" } else { "canopyd" };
        let folders = directories::ProjectDirs::from("", "", name)
            .ok_or_else(|| io::Error::other("this user has no home folder; set CANOPY_HOME"))?;
        Ok(Self {
            config: folders.config_dir().into(),
            data: folders.data_local_dir().into(),
            chosen: false,
        })
    }

    pub fn at(root: &Path) -> Self {
        // Normalize the path, because two spellings of one folder must give the same sockets.
        let root: PathBuf = root.components().collect();
        Self { config: root.clone(), data: root, chosen: true }
    }

    /// The folder that `CANOPY_HOME` named, to pass on to another process.
    pub fn chosen(&self) -> Option<&Path> {
        self.chosen.then_some(&self.data)
    }

    pub fn data(&self) -> &Path {
        &self.data
    }

    pub fn config_file(&self) -> PathBuf {
        self.config.join("config.toml")
    }

    pub fn log_file(&self) -> PathBuf {
        self.data.join("logs/daemon.log")
    }

    /// The file that a daemon keeps locked for as long as it runs.
    pub fn daemon_lock(&self) -> PathBuf {
        self.data.join(launcher::DAEMON_LOCK)
    }

    /// The file that the launcher keeps locked for as long as it runs.
    pub fn launcher_lock(&self) -> PathBuf {
        self.data.join(launcher::LAUNCHER_LOCK)
    }

    pub fn launcher_socket(&self) -> SocketPath {
        self.socket("launch.sock")
    }

    pub fn daemon_socket(&self) -> SocketPath {
        self.socket("daemon.sock")
    }

    pub fn sessions(&self) -> PathBuf {
        self.data.join("sessions")
    }

    pub fn session(&self, key: Uuid) -> PathBuf {
        self.sessions().join(key.to_string())
    }

    /// The socket of a session's holder. It is outside the session's folder, whose path is too long for a
    /// socket on a Mac.
    pub fn holder_socket(&self, key: Uuid) -> SocketPath {
        self.socket(&format!("run/{}", short_name(key.as_bytes())))
    }

    /// The socket on which an agent serves its web page, if it has one. It is beside the holder's socket.
    pub fn page_socket(&self, key: Uuid) -> SocketPath {
        self.socket(&format!("run/{}", short_name(format!("page {key}").as_bytes())))
    }

    /// The socket of the terminal host that runs a session in Claude's own interface.
    pub fn terminal_socket(&self, key: Uuid) -> SocketPath {
        self.socket(&format!("run/{}", short_name(format!("terminal {key}").as_bytes())))
    }

    /// The socket of the terminal host that runs a session's shell.
    pub fn shell_socket(&self, key: Uuid) -> SocketPath {
        self.socket(&format!("run/{}", short_name(format!("shell {key}").as_bytes())))
    }

    pub fn extensions(&self) -> PathBuf {
        self.data.join("extension")
    }

    pub fn workers(&self) -> PathBuf {
        self.data.join("workers")
    }

    /// The files of the worker called `name`. A name may be any text, so paths use a hash of it.
    pub fn worker(&self, name: &str) -> WorkerFiles {
        self.worker_with_id(&short_name(name.as_bytes()))
    }

    pub fn worker_with_id(&self, id: &str) -> WorkerFiles {
        WorkerFiles { folder: self.workers().join(id), socket: self.socket(&format!("run/w{id}")) }
    }

    /// An id that distinguishes this home from any other on the machine.
    pub fn id(&self) -> String {
        short_name(self.real_data().components().collect::<PathBuf>().as_os_str().as_bytes())
    }

    /// The data folder with symlinks resolved, so that every way of naming the home gives the same path.
    fn real_data(&self) -> PathBuf {
        let data = self.data.ancestors().find_map(|above| {
            Some(above.canonicalize().ok()?.join(self.data.strip_prefix(above).ok()?))
        });
        data.unwrap_or_else(|| self.data.clone())
    }

    fn socket(&self, name: &str) -> SocketPath {
        let real = self.real_data().join(name);
        let hash = xxhash_rust::xxh3::xxh3_64(real.as_os_str().as_bytes());
        match SocketPath::new(real) {
            Some(real) => SocketPath::new(self.data.join(name)).unwrap_or(real),
            None => SocketPath::short(rustix::process::geteuid().as_raw(), hash),
        }
    }
}

fn short_name(bytes: &[u8]) -> String {
    format!("{:016x}", xxhash_rust::xxh3::xxh3_64(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_socket_moves_only_when_its_path_is_too_long() {
        let home = |length: usize| {
            Home::at(Path::new(&format!("/{}", "h".repeat(length - "//daemon.sock".len()))))
        };
        assert_eq!(*home(103).daemon_socket(), home(103).data().join("daemon.sock"));
        assert!(home(104).daemon_socket().starts_with("/tmp"));
        assert_ne!(home(104).daemon_socket(), home(150).daemon_socket());
    }
}
