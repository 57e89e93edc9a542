//! Finds out whether a worktree holds work that exists nowhere else. In case of doubt, the answer is yes.

use std::collections::HashSet;
use std::fs::{self, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use canopy_common::off_thread;
use canopy_journal::worktree::Worktree;
use canopy_wire::Refusal;
use walkdir::WalkDir;

use super::{counted, seed, submodules};
use crate::git::Git;
use crate::{Place, fields};

/// Names of ignored files and folders that tools usually generate. Whatever is written there goes
/// to the trash, and is no reason to keep the worktree.
const GENERATED: &[&str] = &[
    ".DS_Store",
    ".cache",
    ".gradle",
    ".next",
    ".turbo",
    ".venv",
    "__pycache__",
    "build",
    "coverage",
    "dist",
    "node_modules",
    "target",
];
/// Files up to this size can be compared byte for byte. Larger ones are compared only by modification time.
const LARGEST_COMPARED: u64 = 1 << 20;

/// A script that succeeds if the branch `$1` has the changes of the commit `$0`, either as a single
/// commit or as the same commits under other ids. A squash or a rebase has that result. Without
/// `--verbatim`, which needs git 2.39, a change of indentation would not count as a change.
const HAS_SAME_CHANGES: &str = r#"fork=$(git merge-base "$0" "$1") || exit
options='-p -U1 --binary --no-renames --no-color --no-ext-diff --no-textconv'
ids() { git diff-tree $options "$@" | git patch-id --verbatim | cut -d ' ' -f 1; }
theirs=$(git rev-list -n 1000 --no-merges "$fork..$1" | ids --stdin)
has_all() { [ -n "$1" ] && [ -n "$theirs" ] && ! echo "$1" | grep -Fqvx "$theirs"; }
has_all "$(ids "$fork" "$0")" && exit
[ -z "$(git rev-list --merges "$fork..$0")" ] && has_all "$(git rev-list "$fork..$0" | ids --stdin)""#;

/// Returns the files whose content git has, in a checkout with no uncommitted work. Each
/// submodule's own `.git` folder is included.
pub async fn committed_files(place: &Place) -> Result<HashSet<PathBuf>, Refusal> {
    let index = Git::for_metadata(place).run(&["ls-files", "-z", "-v"]).await?.stdout;
    let watched = fields(&index).filter_map(|entry| entry.strip_prefix(b"H "));
    let mut files = HashSet::from_iter(watched.map(seed::as_path));
    for (path, _) in submodules::list(place).await? {
        files.remove(&path);
        if let Some(submodule) = submodules::checked_out(place, &path).await {
            let inner = Box::pin(committed_files(&submodule)).await?;
            files.extend(inner.iter().map(|file| path.join(file)));
            files.insert(path.join(".git"));
        }
    }
    Ok(files)
}

/// Describes any uncommitted changes in the checkout, or any work in its submodules that the
/// checkout `original` lacks.
pub async fn uncommitted(
    place: &Place,
    original: &Place,
    trusted: bool,
) -> Result<Option<String>, Refusal> {
    let git = Git::for_content(place, trusted).await?;
    let status = ["status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=dirty"];
    if !git.run(&status).await?.stdout.is_empty() {
        return Ok(Some("it has uncommitted changes".into()));
    }
    for (path, _) in submodules::list(place).await? {
        let Some(submodule) = submodules::checked_out(place, &path).await else { continue };
        let original = Place::here(original.folder.join(&path), original.env.clone());
        if Box::pin(uncommitted(&submodule, &original, trusted)).await?.is_some()
            || has_commits_of_its_own(&submodule, &original).await?
        {
            return Ok(Some(format!(
                "its submodule {} has work that is nowhere else",
                path.display()
            )));
        }
    }
    Ok(None)
}

/// Whether a submodule has unpushed commits that `original` lacks. A submodule is a repository of
/// its own, so those commits would be lost with the worktree.
async fn has_commits_of_its_own(submodule: &Place, original: &Place) -> Result<bool, Refusal> {
    let unpushed = [
        "rev-list",
        "-n",
        "20",
        "--ignore-missing",
        "HEAD",
        "--branches",
        "refs/stash",
        "--not",
        "--remotes",
        "--",
    ];
    for commit in Git::for_metadata(submodule).run(&unpushed).await?.line().lines() {
        if !matches!(Git::for_metadata(original).commit(commit).await, Ok(Some(_))) {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Looks for a file that `git status` does not report and that was written after `ready`, the time when the
/// worktree was set up. Removing the worktree would lose such a file, so this returns a reason to keep it.
pub async fn ignored(
    place: &Place,
    original: &Path,
    ready: SystemTime,
) -> Result<Option<String>, Refusal> {
    let git = Git::for_metadata(place);
    let ignored = git.run(seed::LIST).await?;
    let tracked = git.run(&["ls-files", "-z", "-v"]).await?;
    let (root, original) = (place.folder.clone(), original.to_owned());
    let find = move || {
        // Besides ignored files, `git status` skips the files that git was told to assume unchanged.
        let unwatched = fields(&tracked.stdout).filter(|it| !it.starts_with(b"H"));
        let entries = fields(&ignored.stdout).chain(unwatched.filter_map(|it| it.get(2..)));
        entries.map(seed::as_path).find_map(|entry| written_since(&root, &original, &entry, ready))
    };
    let describe =
        |file: PathBuf| format!("{} was written there, and git does not keep it", file.display());
    Ok(off_thread(find).await.map(describe))
}

fn written_since(root: &Path, original: &Path, entry: &Path, time: SystemTime) -> Option<PathBuf> {
    let is_generated = |path: &Path| {
        GENERATED.iter().any(|name| path.ends_with(name)) || path.join("CACHEDIR.TAG").exists()
    };
    let walk = WalkDir::new(root.join(entry)).follow_root_links(false).into_iter();
    walk.filter_entry(|it| !is_generated(it.path())).flatten().find_map(|file| {
        let metadata = file.metadata().ok()?;
        let name = file.path().strip_prefix(root).ok()?;
        let is_written = metadata.is_file() && changed_since(&metadata, time);
        (is_written && !is_copy(file.path(), &metadata, &original.join(name), time))
            .then(|| name.into())
    })
}

/// Whether the file changed after `time`. This uses ctime, because a file keeps its modification
/// time when it is moved into the worktree.
pub fn changed_since(file: &Metadata, time: SystemTime) -> bool {
    let since = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
    (file.ctime(), file.ctime_nsec())
        > (since.as_secs().cast_signed(), i64::from(since.subsec_nanos()))
}

/// Whether `file` is still the unchanged copy of `original` that was made at or after the time
/// `copied`. This function blocks.
pub fn is_copy(file: &Path, metadata: &Metadata, original: &Path, copied: SystemTime) -> bool {
    let Ok(theirs) = original.symlink_metadata() else { return false };
    if !metadata.is_file() {
        // A symlink or a pipe has no content that could be lost.
        return true;
    }
    // A copy has its original's modification time, and any later write changes that time.
    let modified = metadata.modified().ok().filter(|time| *time < copied);
    let has_same_bytes = || {
        let is_comparable = theirs.is_file()
            && theirs.len() == metadata.len()
            && metadata.len() <= LARGEST_COMPARED;
        is_comparable
            && fs::read(file).is_ok_and(|ours| fs::read(original).is_ok_and(|it| it == ours))
    };
    modified.is_some_and(|time| theirs.modified().is_ok_and(|it| it == time)) || has_same_bytes()
}

/// Describes the commits of the worktree and its branch that no other branch has. The branch's own
/// copy on a remote does not count as another branch.
///
/// `deletable` lists the branches that canopy may delete with their worktrees. For commits made in
/// this worktree, those do not count either: a fork has its source's commits from the start, so two
/// worktrees that were removed together would each rely on the other to keep them.
pub async fn unmerged(
    place: &Place,
    worktree: &Worktree,
    deletable: Vec<String>,
) -> Result<Option<String>, Refusal> {
    let git = Git::for_metadata(place);
    let mut own = vec![worktree.branch.clone()];
    own.extend(git.ask(&["branch", "--show-current"]).await?.filter(|name| !name.is_empty()));
    let own_and_deletable = [own.clone(), deletable].concat();
    let mut most = 0;
    for tip in ["HEAD", &format!("refs/heads/{}", worktree.branch)] {
        let all = count_only_on(&git, &[tip], &own).await?;
        let new =
            count_only_on(&git, &[tip, &format!("^{}", worktree.base)], &own_and_deletable).await?;
        if all.max(new) > most && !is_merged_under_other_ids(&git, tip, &own_and_deletable).await? {
            most = all.max(new);
        }
    }
    Ok((most > 0).then(|| format!("it has {}", counted(most, "unmerged commit"))))
}

/// Counts the commits in `range` that are on no branch other than `branches` and their remote copies.
async fn count_only_on(
    git: &Git<'_>,
    range: &[&str],
    branches: &[String],
) -> Result<usize, Refusal> {
    let mut others = Vec::new();
    for (remote, kind) in [("", "--branches"), ("*/", "--remotes")] {
        others.extend(branches.iter().map(|name| format!("--exclude={remote}{name}")));
        others.push(kind.into());
    }
    let others = Vec::from_iter(others.iter().map(String::as_str));
    git.count_commits(&[range, &["--not"], &others].concat()).await
}

/// Whether `tip` was squashed or rebased into the main branch, or into the main checkout's current
/// branch. A merge into one of the branches in `ignored` does not count.
async fn is_merged_under_other_ids(
    git: &Git<'_>,
    tip: &str,
    ignored: &[String],
) -> Result<bool, Refusal> {
    let main = git.main_branch().await?;
    // People also merge into whichever branch their own checkout is on.
    let users_branch = git.ask(&["symbolic-ref", "--quiet", "main-worktree/HEAD"]).await?;
    let is_ignored =
        |target: &str| ignored.iter().any(|name| target == format!("refs/heads/{name}"));
    for target in main.refs().chain(users_branch.as_deref()).filter(|target| !is_ignored(target)) {
        if git.exec_program(&["sh", "-c", HAS_SAME_CHANGES, tip, target]).run().await?.succeeded() {
            return Ok(true);
        }
    }
    Ok(false)
}
