//! Copies a checkout's uncommitted work into a new worktree of the same commit.

use std::fs::Metadata;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use canopy_common::{off_thread, storage_refusal};
use canopy_shim::private;
use canopy_wire::Refusal;

use crate::git::Git;
use crate::{Place, fields};

/// Makes each file that is changed, new or deleted in `source` the same in `destination`.
pub async fn copy(source: &Place, trusted: bool, destination: PathBuf) -> Result<(), Refusal> {
    let git = Git::for_content(source, trusted).await?;
    let staged = git.run(&["diff-index", "--cached", "--name-only", "-z", "HEAD", "--"]).await?;
    let unstaged =
        git.run(&["ls-files", "-z", "--modified", "--others", "--exclude-standard"]).await?;
    let source = source.folder.clone();
    off_thread(move || {
        let names = fields(&staged.stdout).chain(fields(&unstaged.stdout));
        let mut names =
            Vec::from_iter(names.map(|name| Path::new(std::ffi::OsStr::from_bytes(name))));
        // Deletions go first, since a deleted file may have made way for a folder.
        names.sort_by_cached_key(|name| metadata_of(&source, name).is_some_and(|it| !it.is_dir()));
        names.into_iter().try_for_each(|name| copy_one(&source, &destination, name))
    })
    .await
    .map_err(storage_refusal)
}

/// Returns the metadata of `name` in the checkout `top`. A path through a symlink counts as absent,
/// because the link may lead out of the checkout.
fn metadata_of(top: &Path, name: &Path) -> Option<Metadata> {
    let is_below_link =
        name.ancestors().skip(1).any(|it| it != Path::new("") && top.join(it).is_symlink());
    top.join(name).symlink_metadata().ok().filter(|_| !is_below_link)
}

fn copy_one(source: &Path, destination: &Path, name: &Path) -> io::Result<()> {
    let from = source.join(name);
    let to = destination.join(name);
    let found = metadata_of(source, name);
    // A folder on both sides is a submodule, which is not copied.
    if metadata_of(destination, name)
        .is_some_and(|it| !(it.is_dir() && found.as_ref().is_some_and(Metadata::is_dir)))
    {
        private::delete(&to)?;
    }
    let Some(found) = found.filter(|it| !it.is_dir()) else { return Ok(()) };
    std::fs::create_dir_all(to.parent().unwrap_or(&to))?;
    if found.is_symlink() {
        std::os::unix::fs::symlink(from.read_link()?, to)
    } else {
        std::fs::copy(from, to).map(drop)
    }
}
