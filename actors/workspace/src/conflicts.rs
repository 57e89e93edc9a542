//! Finds which checkouts of one repository have changes that will not merge, uncommitted ones included.
//!
//! Each checkout's files become a commit in a scratch folder, so nothing is written to the repository.

use std::collections::HashSet;
use std::path::Path;

use canopy_common::storage_refusal;
use canopy_wire::Refusal;

use crate::git::{Git, short_name};
use crate::{Place, fields, head};

const MOST_NAMED: usize = 20;
/// How many bytes of a checkout's untracked files are compared. The largest files are left out first.
const MOST_UNTRACKED: u64 = 32 << 20;

/// The files in which the checkout `one` conflicts with another checkout or with the main branch. A
/// checkout is given by its index in the list that was passed to [`find`].
pub struct Found {
    pub one: usize,
    pub other: Other,
    pub files: Vec<String>,
}

pub enum Other {
    Checkout(usize),
    Branch(String),
}

/// A commit of one checkout's files, and the files that the checkout has changed since it diverged
/// from the main branch.
struct State {
    index: usize,
    commit: String,
    changed: HashSet<String>,
}

/// Compares the checkouts with each other and with the main branch. The caller deletes the folder
/// `scratch` afterwards.
pub async fn find(
    checkouts: &[Place],
    trusted: bool,
    scratch: &Path,
) -> Result<Vec<Found>, Refusal> {
    let Some(first) = checkouts.first() else { return Ok(Vec::new()) };
    let main = Git::for_metadata(first).main_branch().await?;
    let Some(main) = main.refs().next() else { return Ok(Vec::new()) };
    let main_name = short_name(main);
    if checkouts.len() == 1 && head::branch(&first.folder).as_deref() == Some(main_name) {
        return Ok(Vec::new());
    }
    let git = with_scratch(first, trusted, scratch).await?;
    let mut states = Vec::new();
    for (index, checkout) in checkouts.iter().enumerate() {
        // A checkout that git cannot read, as while it is being removed, has no conflicts to report.
        let Ok(commit) = commit_files(checkout, trusted, scratch).await else { continue };
        let range = format!("{main}...{commit}");
        let changed = git
            .names(&["diff", "--name-only", "-z", "--no-renames", "--no-ext-diff", &range, "--"])
            .await
            .unwrap_or_default();
        if !changed.is_empty() {
            states.push(State { index, commit, changed: changed.into_iter().collect() });
        }
    }
    let mut found = Vec::new();
    for (count, one) in states.iter().enumerate() {
        let files = conflicting(&git, &one.commit, main).await?;
        found.push(Found { one: one.index, other: Other::Branch(main_name.into()), files });
        for other in states[..count].iter().filter(|it| !it.changed.is_disjoint(&one.changed)) {
            let mut files = conflicting(&git, &one.commit, &other.commit).await?;
            // Keep only the files that both checkouts changed themselves. Any other conflict comes
            // from changes that one of them has merged from the main branch.
            files.retain(|name| one.changed.contains(name) && other.changed.contains(name));
            found.push(Found { one: one.index, other: Other::Checkout(other.index), files });
        }
    }
    found.retain(|it| !it.files.is_empty());
    Ok(found)
}

/// Prepares git to read the repository's objects, and to write new ones to `scratch`.
async fn with_scratch<'a>(
    place: &'a Place,
    trusted: bool,
    scratch: &Path,
) -> Result<Git<'a>, Refusal> {
    let mut git = Git::for_content(place, trusted).await?;
    let (objects, own) = (git.common_folder().await?.join("objects"), scratch.join("objects"));
    tokio::fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(own.join("info"))
        .await
        .map_err(storage_refusal)?;
    tokio::fs::write(own.join("info/alternates"), objects.as_os_str().as_encoded_bytes())
        .await
        .map_err(storage_refusal)?;
    git.set("GIT_OBJECT_DIRECTORY", own);
    Ok(git)
}

/// Makes a commit of the checkout's present files.
async fn commit_files(place: &Place, trusted: bool, scratch: &Path) -> Result<String, Refusal> {
    let mut git = with_scratch(place, trusted, scratch).await?;
    let index = scratch.join("index");
    // Copy the index with its modification time, because git uses that time to judge which entries
    // are stale.
    let original = head::git_dir(&place.folder).join("index");
    git.finish(git.exec_program(&[
        "cp",
        "-p",
        &original.to_string_lossy(),
        &index.to_string_lossy(),
    ]))
    .await?;
    git.set("GIT_INDEX_FILE", index);
    for name in ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"]
    {
        git.set(name, "canopy");
    }
    let mut untracked = git.untracked().await?;
    let mut total = 0;
    untracked.sort_by_key(|(_, found)| found.len());
    let too_large = untracked.into_iter().skip_while(|(_, found)| {
        total += found.len();
        total <= MOST_UNTRACKED
    });
    git.stage_all(&too_large.map(|(name, _)| name).collect()).await?;
    let tree = git.run(&["-c", "core.splitIndex=false", "write-tree"]).await?.line();
    let mut commit =
        vec!["commit-tree", &tree, "--no-gpg-sign", "-m", "present files", "-p", "HEAD"];
    if git.commit("MERGE_HEAD").await?.is_some() {
        commit.extend(["-p", "MERGE_HEAD"]);
    }
    Ok(git.run(&commit).await?.line())
}

async fn conflicting(git: &Git<'_>, one: &str, other: &str) -> Result<Vec<String>, Refusal> {
    let merged = git
        .exec(&["merge-tree", "--write-tree", "--name-only", "--no-messages", "-z", one, other])
        .run()
        .await?;
    // git exits with 1 if there are conflicts, and lists their files after the id of the tree.
    if merged.code != Some(1) {
        return Ok(Vec::new());
    }
    let names = fields(&merged.stdout).skip(1).filter(|name| !name.is_empty());
    Ok(names.take(MOST_NAMED).map(|name| String::from_utf8_lossy(name).into()).collect())
}
