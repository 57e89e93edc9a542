//! `[worktrees]`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use serde::Deserialize;

use super::{CommandLine, duration};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Worktrees {
    pub folder: Option<Folder>,
    /// The command that sets up a new worktree, keyed by the repository or by a folder above it.
    pub setup: BTreeMap<Folder, CommandLine>,
    #[serde(deserialize_with = "duration::above_zero")]
    pub setup_timeout: Duration,
    /// The command that a worktree must pass before it is merged, keyed as `setup` is.
    pub check: BTreeMap<Folder, CommandLine>,
    #[serde(deserialize_with = "duration::above_zero")]
    pub check_timeout: Duration,
}

impl Default for Worktrees {
    fn default() -> Self {
        Self {
            folder: None,
            setup: BTreeMap::new(),
            setup_timeout: Duration::from_mins(15),
            check: BTreeMap::new(),
            check_timeout: Duration::from_hours(1),
        }
    }
}

/// A folder in the settings. Invariant: the path is absolute, or starts at the home folder.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "PathBuf")]
pub struct Folder(PathBuf);

impl TryFrom<PathBuf> for Folder {
    type Error = &'static str;

    fn try_from(path: PathBuf) -> Result<Self, Self::Error> {
        let is_rooted = path.is_absolute() || super::below_home(&path).is_some();
        is_rooted.then_some(Self(path)).ok_or("a folder must begin with `/` or `~/`")
    }
}

impl AsRef<std::path::Path> for Folder {
    fn as_ref(&self) -> &std::path::Path {
        &self.0
    }
}
