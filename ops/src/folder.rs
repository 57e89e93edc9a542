//! A folder as it was typed, on this machine, an SSH host or a peer.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, ensure};
use canopy_client::Control;
use canopy_wire::ErrorCode;
use canopy_wire::verbs::BrowseDir;

/// Resolves a local folder as the daemon will record it: absolute, and without symlinks. The
/// default is the current folder.
pub fn here(path: Option<&Path>) -> Result<PathBuf> {
    let path = path.unwrap_or(Path::new("."));
    let unusable = |cause: &dyn std::fmt::Display| {
        anyhow!("cannot use {}: {cause}; name an existing folder", path.display())
    };
    let folder = path.canonicalize().map_err(|error| unusable(&error))?;
    ensure!(folder.is_dir(), unusable(&"it is not a folder"));
    ensure!(
        folder.to_str().is_some(),
        "the path {} is not UTF-8, which agents need; rename it",
        folder.display()
    );
    Ok(folder)
}

/// Resolves a folder on the SSH `host`, or on this machine if there is none. On a host, a relative path starts at the
/// home folder, and only the daemon can resolve it further.
pub fn on_host(host: Option<&str>, path: Option<&Path>) -> Result<PathBuf> {
    if host.is_none() {
        return here(path);
    }
    let path = path.unwrap_or(Path::new("~"));
    ensure!(path.to_str().is_some(), "the path {} is not UTF-8, which agents need", path.display());
    Ok(canopy_client::folder_on_host(path))
}

pub fn address(host: Option<&str>, folder: &Path) -> String {
    format!("{}{}", host.map_or(String::new(), |host| format!("{host}:")), folder.display())
}

/// Resolves a folder on the peer that `control` leads to. The default is the one that this shell is
/// in.
pub async fn on_peer(control: &mut Control, path: Option<&Path>) -> Result<PathBuf> {
    let typed = path.map_or_else(std::env::current_dir, |path| {
        Ok(Path::new("~").join(path.strip_prefix("~").unwrap_or(path)))
    })?;
    // The shell has expanded `~` to this machine's home folder, and the peer's may be elsewhere.
    let below_home = std::env::home_dir()
        .and_then(|home| Some(Path::new("~").join(typed.strip_prefix(home).ok()?)));
    for path in [Some(typed.clone()), below_home].into_iter().flatten() {
        match control.call(&BrowseDir { path: Some(path), ..BrowseDir::default() }).await {
            Err(error)
                if matches!(
                    error.code(),
                    Some(ErrorCode::FolderMissing | ErrorCode::InvalidCwd | ErrorCode::NoSuchFile)
                ) => {}
            found => return Ok(found?.path),
        }
    }
    let machine = control.endpoint().machine().unwrap_or_default();
    Err(anyhow!("{machine} has no folder {}; name one there with -C DIR", typed.display()))
}
