//! Chooses the commit that a worktree's branch starts from.

use canopy_wire::Refusal;

use super::repository::Repository;
use super::{WorktreeRequest, counted, failed};
use crate::git::{Git, short_name};

pub struct Base {
    /// The base's name as a user would write it, such as `main` or `origin/main`.
    pub name: String,
    /// The commit that the branch's changes are measured from.
    pub commit: String,
    pub is_new_branch: bool,
    /// Warnings about work that the user might expect the new branch to have, but that it lacks.
    pub left_out: Vec<String>,
}

pub async fn choose(
    repository: &Repository,
    wanted: &WorktreeRequest,
    trusted: bool,
) -> Result<Base, Refusal> {
    let git = Git::for_metadata(&repository.here);
    let branch = &wanted.branch;
    let tip = git.commit(&format!("refs/heads/{branch}")).await?;
    let published = format!("refs/remotes/origin/{branch}");
    let mut left_out = Vec::new();
    let start = match &wanted.base {
        Some(base) => unambiguous(&git, base).await?,
        None if tip.is_none() && git.commit(&published).await?.is_some() => published,
        None => usual_start(&git, repository, &mut left_out).await?,
    };
    let name = short_name(&start).to_owned();
    let commit = git.commit(&start).await?.ok_or_else(|| match &wanted.base {
        Some(base) => {
            failed(format!("there is no commit {base:?}; name a branch, a tag or a commit"))
        }
        None => failed("the repository has no commit to start from; make one"),
    })?;
    let Some(tip) = tip else {
        left_out.extend(uncommitted(repository, trusted).await);
        return Ok(Base { name, commit, is_new_branch: true, left_out });
    };
    let fork = git.ask(&["merge-base", &commit, &tip]).await?.unwrap_or(tip);
    if wanted.base.is_some() && fork != commit {
        return Err(failed(format!(
            "{branch} exists, and does not start from {name}; name another branch, or a base that it does start from"
        )));
    }
    Ok(Base { name, commit: fork, is_new_branch: false, left_out: Vec::new() })
}

/// Returns the default base: the local main branch, or its remote copy if the local one is missing or
/// strictly behind. Without a main branch, returns `HEAD`. Adds warnings about omitted commits to `left_out`.
async fn usual_start(
    git: &Git<'_>,
    repository: &Repository,
    left_out: &mut Vec<String>,
) -> Result<String, Refusal> {
    let only_in =
        async |one: &str, other: &str| git.count_commits(&[one, &format!("^{other}")]).await;
    let main = &repository.main_branch;
    let start = match (&main.local, &main.remote) {
        (Some(local), Some(remote))
            if only_in(local, remote).await? == 0 && only_in(remote, local).await? > 0 =>
        {
            remote
        }
        (Some(start), _) | (None, Some(start)) => start,
        (None, None) => return Ok("HEAD".into()),
    };
    let current = git.ask(&["symbolic-ref", "--quiet", "HEAD"]).await?;
    for other in main.remote.iter().chain(&current) {
        if let missing @ 1.. = only_in(other, start).await? {
            let start = short_name(start);
            let other = short_name(other);
            let missing = counted(missing, "commit");
            left_out.push(format!("the branch starts from {start}, without {missing} of {other}; --base {other} starts there"));
        }
    }
    Ok(start.clone())
}

/// Refuses a name shared by a branch and a tag at different commits, because git would silently take the tag.
async fn unambiguous(git: &Git<'_>, name: &str) -> Result<String, Refusal> {
    let branch = format!("refs/heads/{name}");
    let tag = format!("refs/tags/{name}");
    match (git.commit(&branch).await?, git.commit(&tag).await?) {
        (Some(one), Some(other)) if one != other => Err(failed(format!(
            "{name} is both a branch and a tag; name the base as {branch} or {tag}"
        ))),
        _ => Ok(name.into()),
    }
}

/// Returns a warning if the source checkout has uncommitted changes, which the worktree will lack.
/// The warning is only a courtesy, so errors are ignored.
async fn uncommitted(repository: &Repository, trusted: bool) -> Option<String> {
    let source = repository.source.as_ref()?;
    let git = Git::for_content(source, trusted).await.ok()?;
    let status = git.ask(&[
        "status",
        "--porcelain",
        "--untracked-files=normal",
        "--ignore-submodules=dirty",
    ]);
    let changed = status.await.ok()??.lines().count();
    let changes = counted(changed, "uncommitted change");
    let folder = source.folder.display();
    (changed > 0).then(|| format!("the worktree does not have the {changes} in {folder}"))
}
