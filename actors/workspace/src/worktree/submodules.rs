//! Checks out a worktree's submodules by cloning the main checkout's, so that nothing is fetched.

use std::path::{Path, PathBuf};

use canopy_wire::Refusal;
use tokio::fs;

use super::checkout::CHECKOUT_TIMEOUT;
use super::record::WorktreeLock;
use super::seed::as_path;
use crate::git::Git;
use crate::{Place, fields};

/// Each submodule of the checkout, with the commit that it should be at.
pub async fn list(place: &Place) -> Result<Vec<(PathBuf, String)>, Refusal> {
    let index = Git::for_metadata(place).run(&["ls-files", "-z", "--stage"]).await?.stdout;
    // An entry is `MODE COMMIT STAGE`, a tab, and the path.
    let submodule = |entry: &[u8]| {
        let entry = entry.strip_prefix(b"160000 ")?;
        let commit = entry.split(|byte| *byte == b' ').next()?;
        let path = entry.splitn(2, |byte| *byte == b'\t').nth(1)?;
        Some((as_path(path), String::from_utf8_lossy(commit).into()))
    };
    Ok(fields(&index).filter_map(submodule).collect())
}

/// Returns the submodule at `path`, if it is checked out.
pub async fn checked_out(parent: &Place, path: &Path) -> Option<Place> {
    let folder = parent.folder.join(path);
    fs::symlink_metadata(folder.join(".git")).await.ok()?;
    Some(Place::here(folder, parent.env.clone()))
}

/// Clones the submodules of `source` into `worktree`, recursively. Returns a warning for each that
/// stays empty.
pub(super) async fn fill(
    source: &Place,
    worktree: &Place,
    trusted: bool,
    lock: &WorktreeLock,
) -> Vec<String> {
    let submodules = match list(worktree).await {
        Ok(submodules) => submodules,
        Err(refusal) => return vec![format!("no submodule was checked out: {refusal}")],
    };
    let mut warnings = Vec::new();
    for (path, commit) in submodules {
        let target = Place::here(worktree.folder.join(&path), worktree.env.clone());
        let why = match checked_out(source, &path).await {
            None => format!("{} does not have it", source.folder.display()),
            Some(original) => match clone(&original, &target, &commit, trusted, lock).await {
                Ok(()) => {
                    // Without `submodule init`, git treats a nested submodule as not checked out.
                    let _ = Git::for_metadata(worktree)
                        .ask(&["submodule", "init", "--", &path.to_string_lossy()])
                        .await;
                    warnings.extend(Box::pin(fill(&original, &target, trusted, lock)).await);
                    continue;
                }
                Err(refusal) => {
                    let _ = fs::remove_dir_all(&target.folder).await;
                    let _ = fs::create_dir(&target.folder).await;
                    refusal.message
                }
            },
        };
        warnings.push(format!(
            "the submodule {} is empty, because {why}; `git submodule update --init` fetches it",
            target.folder.display()
        ));
    }
    warnings
}

async fn clone(
    original: &Place,
    target: &Place,
    commit: &str,
    trusted: bool,
    lock: &WorktreeLock,
) -> Result<(), Refusal> {
    let git = Git::for_metadata(target);
    let mut clone = git.exec(&[
        "clone",
        "--quiet",
        "--no-checkout",
        "--",
        &original.folder.to_string_lossy(),
        ".",
    ]);
    clone.variables.push(("GIT_ALLOW_PROTOCOL".into(), Some("file".into())));
    clone.lock = lock.share();
    clone.time_limit = CHECKOUT_TIMEOUT;
    git.finish(clone).await?;
    // Give the clone the original's `origin`. Otherwise a push from the worktree would go to the
    // main checkout.
    match Git::for_metadata(original).ask(&["config", "--get", "remote.origin.url"]).await? {
        Some(url) => git.run(&["config", "--", "remote.origin.url", &url]).await?,
        None => git.run(&["remote", "remove", "origin"]).await?,
    };
    let git = Git::for_content(target, trusted).await?;
    let mut checkout = git.exec(&["checkout", "--quiet", "--detach", commit]);
    checkout.lock = lock.share();
    checkout.time_limit = CHECKOUT_TIMEOUT;
    git.finish(checkout).await.map(drop)
}
