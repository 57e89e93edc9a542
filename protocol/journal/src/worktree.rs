//! A worktree, as journals and the files of `worktrees/` store it.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

/// A worktree that canopy made.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Worktree {
    pub path: PathBuf,
    /// The main checkout.
    pub repository: PathBuf,
    /// The checkout from which the worktree's ignored files were copied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<PathBuf>,
    pub branch: String,
    /// The commit that the worktree's changes are measured against.
    pub base: String,
}
