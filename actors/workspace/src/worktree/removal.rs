//! Removes a worktree that no session uses.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use canopy_common::{off_thread, storage_refusal};
use canopy_config::home::Home;
use canopy_journal::worktree::Worktree;
use canopy_shim::crash;
use canopy_wire::environment::Environment;
use canopy_wire::verbs::{UnusedWorktree, WorktreeFate};
use canopy_wire::{Refusal, Row};
use tokio::fs;

use super::record::{Record, Removal, Stage, WorktreeLock};
use super::{Progress, failed, trash, work};
use crate::git::Git;
use crate::{Place, head};

const TIMEOUT: Duration = Duration::from_secs(10);

/// The information that removing a worktree needs from the rest of the daemon.
pub trait RemovalContext {
    /// Returns every session, since even a stopped session keeps its worktree in use.
    fn rows(&self) -> impl Future<Output = Result<Vec<Row>, Refusal>>;

    /// Whether git may run the programs that the repository's config names.
    fn is_trusted(&self, place: &Place) -> impl Future<Output = bool>;
}

/// The work that exists only in a worktree. Each field describes one kind of work, in words that
/// tell the user why the worktree is kept.
struct Work {
    files: Option<String>,
    commits: Option<String>,
}

/// Removes the worktree at `path`, or reports why it was kept. With `force`, even a worktree that
/// holds work goes to the trash, and its commits stay on their branch. Returns `None` if canopy has
/// no record for `path`.
pub async fn remove(
    home: &Home,
    context: &impl RemovalContext,
    path: &Path,
    force: bool,
) -> Result<Option<WorktreeFate>, Refusal> {
    let lock = WorktreeLock::take(home, path, TIMEOUT, &Progress::default()).await?;
    let Some(mut record) = lock.record().await else { return Ok(None) };
    let mut fate = WorktreeFate {
        path: path.into(),
        branch: record.worktree.branch.clone(),
        ..Default::default()
    };
    let mut committed = HashSet::new();
    let checked_at = SystemTime::now();
    if fs::symlink_metadata(path).await.is_ok() {
        match Box::pin(move_away(home, context, &mut record, &lock, force)).await {
            Ok(files) => committed = files,
            Err(refusal) => return Ok(Some(WorktreeFate { kept: Some(refusal.message), ..fate })),
        }
    } else if record.removal.is_none() && record.stage == Stage::Begun {
        record.removal = plan_undoing(&record).await.ok();
    } else if record.removal.is_none() {
        // The folder may have been moved, and unregistering the worktree from git would then break it.
        lock.forget().await;
        let why = "its folder is gone; `git worktree prune` frees its branch or, if you moved it, `git worktree repair` in its new place reconnects it";
        return Ok(Some(WorktreeFate { kept: Some(why.into()), ..fate }));
    }
    crash::point("worktree.moved");

    if let Some(Removal { trash, git_dir, deletes_branch }) = record.removal {
        let repository = Place::here(git_dir, Environment::current());
        unregister(&repository, &record.worktree, deletes_branch).await?;
        let home = home.clone();
        let original = original_of(&record.worktree).to_owned();
        let drop_duplicates = move || {
            trash.filter(|it| trash::drop_duplicates(&home, it, &original, &committed, checked_at))
        };
        fate.trash = off_thread(drop_duplicates).await;
    }
    lock.forget().await;
    Ok(Some(fate))
}

/// The worktrees that canopy made and that no session uses.
pub async fn unused(
    home: &Home,
    context: &impl RemovalContext,
) -> Result<Vec<UnusedWorktree>, Refusal> {
    let rows = context.rows().await?;
    let own_home = home.clone();
    let own = move || {
        Vec::from_iter(
            Record::all(&own_home).into_iter().filter(|it| it.other_owner(&own_home).is_none()),
        )
    };
    let mut unused = Vec::new();
    for record in off_thread(own).await {
        let Worktree { path, repository, branch, .. } = record.worktree.clone();
        if user_of(&rows, &path).is_some() {
            continue;
        }
        // Skip a worktree that is locked, because it is being made or removed.
        let lock = WorktreeLock::take(home, &path, Duration::ZERO, &Progress::default()).await;
        let Ok(lock) = lock else { continue };
        let ready = ready_time(&lock).await;
        let holds = match work_in(home, context, &record, ready).await {
            Ok(Work { files, commits }) => files.or(commits),
            Err(refusal) => Some(refusal.message),
        };
        let created_at = ready.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        unused.push(UnusedWorktree { path, repository, branch, created_at, holds });
    }
    unused.sort_by_key(|worktree| worktree.created_at);
    Ok(unused)
}

/// Moves the worktree's folder to the trash, and returns the files in it that git also has. An
/// error gives the reason why the worktree is kept.
async fn move_away(
    home: &Home,
    context: &impl RemovalContext,
    record: &mut Record,
    lock: &WorktreeLock,
    force: bool,
) -> Result<HashSet<PathBuf>, Refusal> {
    let path = record.worktree.path.clone();
    if let Some(user) = user_of(&context.rows().await?, &path) {
        return Err(failed(format!("the session {:?} uses it", user.title)));
    }
    let (own_home, checked) = (home.clone(), record.clone());
    if let Some(why) = off_thread(move || checked.other_owner(&own_home)).await {
        return Err(failed(why));
    }
    let ready = ready_time(lock).await;
    let (removal, committed) = match record.stage {
        // git cannot tell what is committed in a checkout that never finished, so no file counts as
        // committed and the whole folder goes to the trash.
        Stage::Begun => (plan_undoing(record).await?, HashSet::new()),
        Stage::Seeded | Stage::Ready => plan_removal(home, context, record, ready, force).await?,
    };

    let (home, worktree) = (home.clone(), record.worktree.clone());
    let trash =
        off_thread(move || trash::reserve(&home, &worktree)).await.map_err(storage_refusal)?;
    record.removal = Some(Removal { trash: Some(trash.clone()), ..removal });
    lock.save_keeping_date(record, ready).await?;
    if let Err(error) = fs::rename(&path, &trash).await {
        // Discard the removal plan, because it would be out of date by the next attempt.
        record.removal = None;
        lock.save_keeping_date(record, ready).await?;
        return Err(failed(format!("it cannot be moved to the trash: {error}")));
    }
    Ok(committed)
}

/// Checks that a worktree may be removed. Returns the plan, and the worktree's files that git also
/// has. An error gives the reason why the worktree is kept.
async fn plan_removal(
    home: &Home,
    context: &impl RemovalContext,
    record: &Record,
    ready: SystemTime,
    force: bool,
) -> Result<(Removal, HashSet<PathBuf>), Refusal> {
    let place = Place::here(&record.worktree.path, Environment::current());
    let git = Git::for_metadata(&place);
    let root = place.folder.clone();
    let (is_locked, keeps_submodules_in_git_dir) = off_thread(move || {
        let own_git_dir = head::git_dir(&root);
        (own_git_dir.join("locked").exists(), own_git_dir.join("modules").exists())
    })
    .await;
    if is_locked {
        return Err(failed("it is locked; `git worktree unlock` undoes that"));
    }
    let Work { files, commits } = work_in(home, context, record, ready).await?;
    let mut committed = HashSet::new();
    match files.as_ref().or(commits.as_ref()) {
        None => committed = work::committed_files(&place).await?,
        // Before the worktree is ready, only the set-up command can have changed its files, so they
        // are not work.
        Some(_) if record.stage == Stage::Seeded && commits.is_none() => {}
        Some(work) if !force => return Err(failed(work)),
        Some(_)
            if git
                .count_commits(&["HEAD", "--not", "--branches", "--remotes", "--tags"])
                .await?
                > 0 =>
        {
            return Err(failed(
                "it has commits on no branch; `git switch -c NAME` there saves them",
            ));
        }
        Some(_) if files.is_some() && keeps_submodules_in_git_dir => {
            return Err(failed(
                "the trash cannot keep what was committed in its submodules; `git worktree remove --force` deletes it for good",
            ));
        }
        Some(_) => {}
    }
    let deletes_branch = record.made_branch && commits.is_none();
    Ok((Removal { trash: None, git_dir: git.common_folder().await?, deletes_branch }, committed))
}

/// Plans the removal of a worktree whose checkout never finished.
async fn plan_undoing(record: &Record) -> Result<Removal, Refusal> {
    let Worktree { repository, branch, base, .. } = &record.worktree;
    let place = Place::here(repository, Environment::current());
    let git = Git::for_metadata(&place);
    let is_untouched = git.commit(&format!("refs/heads/{branch}")).await?.as_ref() == Some(base);
    Ok(Removal {
        trash: None,
        git_dir: git.common_folder().await?,
        deletes_branch: record.made_branch && is_untouched,
    })
}

async fn work_in(
    home: &Home,
    context: &impl RemovalContext,
    record: &Record,
    ready: SystemTime,
) -> Result<Work, Refusal> {
    let worktree = &record.worktree;
    let place = Place::here(&worktree.path, Environment::current());
    let original = Place::here(original_of(worktree), Environment::current());
    let mut files = work::uncommitted(&place, &original, context.is_trusted(&place).await).await?;
    if files.is_none() && record.stage == Stage::Ready {
        files = work::ignored(&place, &original.folder, ready).await?;
    }
    let commits = work::unmerged(&place, worktree, record.deletable_branches(home).await).await?;
    Ok(Work { files, commits })
}

/// Removes git's registration of the worktree, and its branch if `deletes_branch`. Either step
/// fails harmlessly if it has been done already.
async fn unregister(
    repository: &Place,
    worktree: &Worktree,
    deletes_branch: bool,
) -> Result<(), Refusal> {
    let git = Git::for_metadata(repository);
    let path = worktree.path.to_string_lossy();
    git.ask(&["--git-dir=.", "worktree", "remove", "--force", "--force", &path]).await?;
    if deletes_branch {
        git.ask(&["--git-dir=.", "branch", "--delete", "--force", "--", &worktree.branch]).await?;
    }
    Ok(())
}

/// Returns when the worktree was handed to its first session, which is its record's modification time.
async fn ready_time(lock: &WorktreeLock) -> SystemTime {
    let modified = fs::metadata(&lock.record_file).await.and_then(|file| file.modified());
    modified.unwrap_or(SystemTime::UNIX_EPOCH)
}

fn user_of<'a>(rows: &'a [Row], worktree: &Path) -> Option<&'a Row> {
    let mut local = rows.iter().filter(|row| row.ssh_host.is_none());
    local.find(|row| row.cwd.starts_with(worktree) || row.own_folder().starts_with(worktree))
}

/// The checkout that the worktree's ignored files and submodules came from.
fn original_of(worktree: &Worktree) -> &Path {
    worktree.source.as_deref().unwrap_or(&worktree.repository)
}
