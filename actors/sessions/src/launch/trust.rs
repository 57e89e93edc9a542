//! The folders that the user has trusted through canopy. Trust extends to all subfolders. Everything in this
//! module blocks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};
use std::{fs, io};

use canopy_config::home::Home;
use canopy_shim::private;
use canopy_workspace::head;

fn file(home: &Home) -> PathBuf {
    home.data().join("trusted-folders.json")
}

fn load(home: &Home) -> io::Result<BTreeSet<PathBuf>> {
    match fs::read(file(home)) {
        Ok(content) => serde_json::from_slice(&content)
            .map_err(|error| io::Error::other(format!("{}: {error}", file(home).display()))),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(BTreeSet::new()),
        Err(error) => Err(error),
    }
}

/// Returns the trusted folder that contains `folder`, if any. If the list is unreadable, nothing is trusted.
pub fn granted_by(home: &Home, folder: &Path) -> Option<PathBuf> {
    let trusted = load(home).ok()?;
    // A relative path names a folder on an SSH host, so it has no local worktrees to check.
    let equivalent_folders =
        if folder.is_absolute() { equivalent_folders(folder) } else { Vec::new() };
    trusted.into_iter().find(|it| {
        folder.starts_with(it)
            || equivalent_folders.iter().any(|equivalent| equivalent.starts_with(it))
    })
}

pub fn covers(home: &Home, folder: &Path) -> bool {
    granted_by(home, folder).is_some()
}

pub fn set(home: &Home, folder: PathBuf, trusted: bool) -> io::Result<()> {
    static EDITING: Mutex<()> = Mutex::new(());
    let _editing = EDITING.lock().unwrap_or_else(PoisonError::into_inner);
    let mut folders = load(home)?;
    folders.retain(|known| !known.starts_with(&folder));
    if trusted {
        folders.insert(folder);
    }
    private::replace(&file(home), &serde_json::to_vec_pretty(&folders)?)?;
    private::sync_entry(&file(home))
}

pub fn git_root(folder: &Path) -> Option<&Path> {
    folder.ancestors().find(|above| above.join(".git").exists())
}

/// For a folder in a linked git worktree, returns the same folder in each checkout whose trust it shares.
/// That is the main checkout or, for a bare repository, the repository itself and all its worktrees.
pub fn equivalent_folders(folder: &Path) -> Vec<PathBuf> {
    let Some(root) = git_root(folder) else { return Vec::new() };
    let Some(repository) = repository_of(root) else { return Vec::new() };
    let checkouts = match repository.parent().filter(|_| repository.ends_with(".git")) {
        Some(main) => vec![main.into()],
        None => {
            let records = repository.join("worktrees").read_dir().into_iter().flatten().flatten();
            let roots =
                records.filter_map(|it| Some(registered_link(&it.path())?.parent()?.into()));
            // A repository could claim any trusted folder as its worktree, so each worktree must point back
            // to the repository.
            let roots =
                roots.filter(|root: &PathBuf| repository_of(root).as_ref() == Some(&repository));
            roots.chain([repository.clone()]).collect::<Vec<PathBuf>>()
        }
    };
    let inside = folder.strip_prefix(root).unwrap_or(folder);
    checkouts.iter().map(|checkout| checkout.join(inside)).collect()
}

/// The git folder of the repository that the linked worktree at `root` belongs to.
fn repository_of(root: &Path) -> Option<PathBuf> {
    let record = head::git_dir(root).canonicalize().ok()?;
    // Any folder can claim to be a worktree; only the repository's own record of it counts.
    let repository = record.parent().filter(|it| it.ends_with("worktrees"))?.parent()?;
    (registered_link(&record)? == root.join(".git")).then(|| repository.into())
}

/// The `.git` file of the worktree that git's `record` is about.
fn registered_link(record: &Path) -> Option<PathBuf> {
    record.join(head::read_small(&record.join("gitdir"))?.trim()).canonicalize().ok()
}
