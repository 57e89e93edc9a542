//! A path that is short enough for a Unix socket.

use std::path::{Path, PathBuf};

/// The longest path that `sun_path` holds on both macOS and Linux.
pub const LONGEST_SOCKET_PATH: usize = 103;

/// A path for a Unix socket. Invariant: it fits `sun_path`.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct SocketPath(PathBuf);

impl SocketPath {
    /// Returns `None` if the path is too long for a socket.
    pub fn new(path: PathBuf) -> Option<Self> {
        (path.as_os_str().len() <= LONGEST_SOCKET_PATH).then_some(Self(path))
    }

    /// A stand-in under `/tmp` for a path that is too long. It is not under `TMPDIR`, because a service
    /// and a shell disagree about that.
    pub fn short(user: u32, name: u64) -> Self {
        Self(format!("/tmp/canopy-{user}/{name:016x}.sock").into())
    }
}

impl std::ops::Deref for SocketPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.0
    }
}
