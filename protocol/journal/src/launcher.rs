//! What the launcher and the daemon share. A launcher outlives upgrades, so none of this ever changes.
//!
//! The daemon connects to the launcher's socket. The launcher sends a [`Ping`] as a line of JSON, at once and
//! then every few seconds, and the daemon answers each with a newline.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use canopy_wire::json;
use serde::{Deserialize, Serialize};

use crate::record::Process;

/// The first argument that makes the helper program a launcher which starts a daemon. The data folder, the
/// launcher's socket and the daemon's command follow.
pub const LAUNCH: &str = "launch";
/// Like [`LAUNCH`], for a launcher that a running daemon starts.
pub const ADOPT: &str = "adopt";

/// The variable that tells `canopy daemon run` to be the daemon, and not to become a launcher.
pub const LAUNCHED: &str = "CANOPY_LAUNCHED";

/// The files in the data folder that the launcher and the daemon keep locked while they run.
pub const LAUNCHER_LOCK: &str = "launcher.lock";
pub const DAEMON_LOCK: &str = "daemon.lock";

/// The daemon's lock file is overwritten at a fixed length, which needs no free space.
const LOCK_LENGTH: usize = 256;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Ping {
    pub pid: u32,
    /// How many daemons this launcher has replaced because they died.
    pub died: u64,
    /// How many it has replaced because they stopped answering.
    pub frozen: u64,
}

/// Writes into the daemon's lock file which process the launcher must keep running. A daemon that stops on
/// purpose, or that wants no launcher, writes `None`.
pub fn write_watched(daemon_lock: &File, daemon: Option<&Process>) -> io::Result<()> {
    let mut content = json::to_vec(&daemon);
    content.resize(LOCK_LENGTH, b' ');
    daemon_lock.write_all_at(&content, 0)
}

pub fn read_watched(daemon_lock: &Path) -> Option<Process> {
    json::parse_own(&std::fs::read(daemon_lock).ok()?).ok()?
}
