//! The steps of making a worktree that git performs.

use std::os::unix::fs::symlink;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_config::home::Home;
use canopy_shim::private;
use canopy_wire::Refusal;
use tokio::fs;

use super::failed;
use super::record::{Record, WorktreeLock};
use super::repository::Repository;
use crate::exec::Exec;
use crate::git::Git;
use crate::{Place, head};

/// The time limit for git commands whose duration grows with the size of the repository.
pub const CHECKOUT_TIMEOUT: Duration = Duration::from_mins(30);

/// The script that runs a git hook, since `git hook run` needs git 2.36. The hook's output goes through a
/// file, so a program that the hook leaves running can keep it open without being waited for.
const RUN_HOOK: &str = r#"[ -x "$0" ] || exit 0
said=$(mktemp) || exit
"$0" "$@" >"$said" 2>&1
status=$?
cat "$said" >&2
rm "$said"
exit $status"#;

/// Registers the worktree with git, with no files yet.
pub async fn register(
    home: &Home,
    repository: &Repository,
    record: &Record,
    is_new_branch: bool,
    lock: &WorktreeLock,
) -> Result<(), Refusal> {
    let git = Git::for_metadata(&repository.here);
    let path = record.worktree.path.clone();
    let branch = record.worktree.branch.as_str();
    let shown = record.worktree.path.to_string_lossy();
    // Clear any checkout that never finished, and git's registration of one that was deleted by hand.
    let unfinished = path.clone();
    off_thread(move || private::delete(&unfinished)).await.map_err(failed)?;
    git.ask(&["worktree", "remove", "--force", "--force", &shown]).await?;

    let start = if is_new_branch {
        vec!["-b", branch, &shown, &record.worktree.base]
    } else {
        vec![&shown, branch]
    };
    let mut add = git.exec(&[&["worktree", "add", "-q", "--no-checkout"], &start[..]].concat());
    add.lock = lock.share();
    git.finish(add).await?;
    // Set an upstream only if the base is this same branch on a remote. With any other upstream,
    // `git push` could push to the wrong branch.
    if record.made_branch && record.base_name.split_once('/').is_some_and(|it| it.1 == branch) {
        let upstream = format!("--set-upstream-to=refs/remotes/{}", record.base_name);
        git.ask(&["branch", &upstream, branch]).await?;
    }

    let home = home.clone();
    let mark = move || {
        Record::mark_owner(&home, &path)?;
        // git-crypt looks for its keys in the worktree's own git folder, and not in the repository's.
        let link = head::git_dir(&path).join("git-crypt");
        let keys = "../../git-crypt";
        if head::git_dir(&path).join(keys).is_dir() { symlink(keys, link) } else { Ok(()) }
    };
    off_thread(mark).await.map_err(failed)
}

/// Checks out the files, and returns any warnings. git's config is read in the worktree itself,
/// because it may differ from the main checkout's.
pub async fn fill(
    place: &Place,
    trusted: bool,
    lock: &WorktreeLock,
) -> Result<Vec<String>, Refusal> {
    let git = Git::for_content(place, trusted).await?;
    let run = async |mut exec: Exec<'_>| {
        exec.lock = lock.share();
        exec.time_limit = CHECKOUT_TIMEOUT;
        git.finish(exec).await
    };
    run(git.exec(&["reset", "--quiet", "--hard", "--no-recurse-submodules"])).await?;
    if !trusted {
        let warn = |filter| {
            format!(
                "the repository's filter `{filter}` did not run, so its files are as git stores them; `canopy trust` lets it run"
            )
        };
        return Ok(git.disabled_filters().map(warn).collect());
    }
    let hook = git.run(&["rev-parse", "--git-path", "hooks/post-checkout"]).await?.line();
    if !fs::try_exists(place.folder.join(&hook)).await.unwrap_or(false) {
        return Ok(Vec::new());
    }
    let head = git.commit("HEAD").await?.unwrap_or_default();
    let none = "0".repeat(head.len());
    let ran = run(git.exec_program(&["sh", "-c", RUN_HOOK, &hook, &none, &head, "1"])).await;
    Ok(Vec::from_iter(ran.err().map(|refusal| format!("the post-checkout hook: {refusal}"))))
}
