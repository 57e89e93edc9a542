//! Whether a folder's own hooks, servers and settings may load.

use std::path::PathBuf;

use crate::environment::Environment;

shapes! {
    FolderTrust {
        path: PathBuf,
        ssh_host: Option<String>,
        agent: Option<String>,
        env: Option<Environment>,
    }

    Trust {
        /// The folder's absolute path, with symlinks resolved.
        path: PathBuf,
        trusted: bool,
        /// The folder's own files that an agent loads only once it is trusted.
        guarded: Vec<PathBuf>,
    }

    /// Trusts a folder and all below it, from each session's next launch on.
    TrustFolder {
        /// The folder. On an SSH host, give the path that `folder_trust` returned.
        path: PathBuf,
        ssh_host: Option<String>,
        #[serde(default)]
        revoke: bool,
    }
}
