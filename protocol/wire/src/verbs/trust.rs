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
        /// Absolute, and through any link.
        path: PathBuf,
        trusted: bool,
        /// The folder's own files that an agent loads only once it is trusted.
        guarded: Vec<PathBuf>,
    }

    /// Trusts a folder and all below it, from each session's next launch on.
    TrustFolder {
        /// On a host, as `folder_trust` gave it.
        path: PathBuf,
        ssh_host: Option<String>,
        #[serde(default)]
        revoke: bool,
    }
}
