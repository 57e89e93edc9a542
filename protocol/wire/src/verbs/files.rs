//! The folders of this machine and of SSH hosts, and the files in a session's.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::SessionRef;

shapes! {
    BrowseDir {
        /// The home folder by default.
        path: Option<PathBuf>,
        #[serde(default)]
        show_hidden: bool,
        ssh_host: Option<String>,
    }
    Directory {
        path: PathBuf,
        /// Folders first.
        entries: Vec<DirectoryEntry>,
        /// There are more.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        truncated: bool,
    }
    DirectoryEntry {
        name: String,
        is_directory: bool,
    }

    Mkdir {
        #[serde(default)]
        parent: PathBuf,
        #[serde(default)]
        name: String,
        ssh_host: Option<String>,
    }
    Made {
        path: PathBuf,
    }

    /// For @-mentions: the best matches first.
    FindFiles {
        #[serde(flatten)]
        session: SessionRef,
        query: String,
        limit: Option<usize>,
    }
    FoundFiles {
        /// Relative to the session's folder.
        files: Vec<String>,
    }

    /// A piece of a file that is inside the session's folder or its worktree.
    ReadFile {
        #[serde(flatten)]
        session: SessionRef,
        path: PathBuf,
        #[serde(default)]
        offset: u64,
    }
    FilePiece {
        base64: String,
        /// Bytes in the whole file.
        size: u64,
        /// The offset of the next piece; absent after the last.
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<u64>,
    }

    /// What has changed in the session's folder, new files included.
    SessionDiff {
        #[serde(flatten)]
        session: SessionRef,
    }
    Changes {
        /// What the folder is compared with.
        base: String,
        /// The folder that the paths start from: the top of the session's worktree, or else its folder.
        #[serde(default)]
        root: PathBuf,
        files: Vec<ChangedFile>,
    }
    ChangedFile {
        path: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        old_path: Option<String>,
        status: FileStatus,
        added: u64,
        removed: u64,
        binary: bool,
        /// A unified diff.
        patch: String,
        /// The patch is too large, and is left out.
        truncated: bool,
    }

    /// A piece of the same changes as one exact patch, which `git apply` takes.
    ReadPatch {
        #[serde(flatten)]
        session: SessionRef,
        #[serde(default)]
        offset: usize,
    }

    PatchPiece {
        base64: String,
        /// Identifies the whole patch. If it differs between pieces, the files changed meanwhile.
        digest: String,
        /// The offset of the next piece; absent after the last.
        #[serde(skip_serializing_if = "Option::is_none")]
        next: Option<usize>,
    }

    /// Those that the user's SSH config names.
    ListSshHosts {}

    SshHosts {
        hosts: Vec<String>,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum FileStatus {
    Added,
    #[default]
    Modified,
    Renamed,
    Deleted,
}
