//! Finds what has changed in a folder since a commit, including untracked files.

use std::path::PathBuf;

use canopy_common::off_thread;
use canopy_wire::changes::FileStatus;
use canopy_wire::verbs::{ChangedFile, Changes};
use canopy_wire::{ErrorCode, Refusal, json};

use crate::exec::{MOST_OUTPUT, Output};
use crate::git::Git;
use crate::worktree::submodules;
use crate::{Place, fields};

const MOST_FILES: usize = 10_000;
const LONGEST_PATCH: usize = 1 << 20;
/// The most bytes of all patches together, encoded as JSON. With the file names, they fit in one
/// line on the wire.
const ALL_PATCHES: usize = 8 << 20;

/// The script that runs `git diff`. It adds untracked files to a temporary copy of the index. The copy keeps
/// the index's modification time, because git uses that time to judge which entries are stale.
const COMPARE: &str = r#"scratch=$(mktemp -d) || exit
trap 'rm -rf "$scratch"' EXIT
index=$(git rev-parse --git-path index) || exit
[ ! -f "$index" ] || cp -p "$index" "$scratch/index" || exit
export GIT_INDEX_FILE="$scratch/index"
git() { command git -c core.splitIndex=false -c core.hooksPath=/dev/null "$@"; }
git update-index -z --index-info &&
git -c diff.autoRefreshIndex=true -c core.quotePath=false -c diff.suppressBlankEmpty=false \
    diff --find-renames --relative --no-color --no-ext-diff --no-textconv --submodule=short \
    --src-prefix=a/ --dst-prefix=b/ "$0" "$@""#;

/// The options that have git print what [`parse`] reads.
const LISTING: [&str; 3] = ["-z", "--raw", "--numstat"];

/// What a folder is compared with.
#[derive(Clone, Copy)]
pub enum Base<'a> {
    /// The folder's last commit.
    Head,
    /// The commit at which a worktree diverged from the main branch. The value is the commit that
    /// the worktree started from, if that is known.
    ForkPoint(Option<&'a str>),
}

pub async fn changes(
    place: Place,
    trusted: bool,
    base: Base<'_>,
    paths: &[&str],
) -> Result<Changes, Refusal> {
    let git = Git::for_content(&place, trusted).await?;
    let new = new_files(&git).await?;
    if fields(&new).count() > MOST_FILES {
        return Err(too_many());
    }
    let (base, output) =
        compare(&git, trusted, base, &new, &[&LISTING[..], &["--patch", "--"], paths].concat())
            .await?;
    let mut files =
        off_thread(move || parse(&output.stdout, output.cut)).await.ok_or_else(too_many)?;
    if !trusted && paths.is_empty() {
        for path in changed_submodules(&place).await? {
            let path = path.to_string_lossy().into_owned();
            if files.iter().all(|file| file.path != path) {
                files.push(ChangedFile { path, ..ChangedFile::default() });
            }
        }
    }
    Ok(Changes { base, root: place.folder, files, mark: 0 })
}

/// Returns the same changes as [`changes`], as one patch. This fails unless the patch is exact and complete.
pub async fn patch(
    place: Place,
    trusted: bool,
    base: Base<'_>,
    paths: &[&str],
) -> Result<Vec<u8>, Refusal> {
    let refuse = |cause: String| {
        Err(ErrorCode::FileRefused.because(format!("there is no whole patch: {cause}")))
    };
    let git = Git::for_content(&place, trusted).await?;
    let new = new_files(&git).await?;
    // git lists a folder, instead of its files, when the folder is a repository of its own.
    let nested = Vec::from_iter(fields(&new).filter_map(|path| path.strip_suffix(b"/")));
    if !nested.is_empty() {
        let worktrees = git.run(&["worktree", "list", "--porcelain"]).await?.line();
        let is_worktree =
            |path: &str| worktrees.lines().any(|it| it.ends_with(&format!("/{path}")));
        let mut nested = nested.iter().map(|path| String::from_utf8_lossy(path));
        if let Some(path) = nested.find(|path| !is_worktree(path)) {
            return refuse(format!(
                "{path} is a repository of its own; add it to .gitignore, or make it a submodule"
            ));
        }
    }
    let (_, output) =
        compare(&git, trusted, base, &new, &[&["--binary", "--"], paths].concat()).await?;
    if output.cut {
        let limit = MOST_OUTPUT >> 20;
        return refuse(format!(
            "it would be over {limit} MiB; add what is generated to .gitignore, or use git itself"
        ));
    }
    let is_dirty_submodule =
        |line: &[u8]| line.starts_with(b"+Subproject commit ") && line.ends_with(b"-dirty");
    if output.stdout.split(|byte| *byte == b'\n').any(is_dirty_submodule)
        || (!trusted && !changed_submodules(&place).await?.is_empty())
    {
        return refuse(
            "a submodule has uncommitted changes; commit them, or run `git diff` in it".into(),
        );
    }
    Ok(output.stdout)
}

/// Two commits of a bare repository that belongs to canopy.
pub struct Commits {
    pub repository: Place,
    pub commits: [String; 2],
}

impl Commits {
    /// Lists the files that differ, with their patches if `with_patches` is set.
    pub async fn files(
        &self,
        with_patches: bool,
        paths: &[&str],
    ) -> Result<Vec<ChangedFile>, Refusal> {
        let options = [&LISTING[..], if with_patches { &["--patch"] } else { &[] }].concat();
        let output = self.compare(&options, paths).await?;
        off_thread(move || parse(&output.stdout, output.cut)).await.ok_or_else(too_many)
    }

    pub async fn patch(&self, paths: &[&str]) -> Result<Vec<u8>, Refusal> {
        let output = self.compare(&["--patch", "--binary"], paths).await?;
        let too_large =
            || format!("the patch would be over {} MiB; name fewer paths", MOST_OUTPUT >> 20);
        if output.cut {
            Err(ErrorCode::FileRefused.because(too_large()))
        } else {
            Ok(output.stdout)
        }
    }

    async fn compare(&self, options: &[&str], paths: &[&str]) -> Result<Output, Refusal> {
        let start = [
            "--git-dir=.",
            "-c",
            "core.bare=true",
            "-c",
            "core.quotePath=false",
            "diff-tree",
            "-r",
            "--find-renames",
        ];
        let [before, after] = &self.commits;
        Git::for_metadata(&self.repository)
            .run(&[&start[..], options, &[before, after, "--"], paths].concat())
            .await
    }
}

async fn new_files(git: &Git<'_>) -> Result<Vec<u8>, Refusal> {
    let listed =
        git.run(&["ls-files", "-z", "--others", "--exclude-standard", "--full-name"]).await?;
    if listed.cut { Err(too_many()) } else { Ok(listed.stdout) }
}

/// Runs `git diff` with `options`. Returns the name of the base to show to clients, and git's output.
async fn compare(
    git: &Git<'_>,
    trusted: bool,
    base: Base<'_>,
    new_files: &[u8],
    options: &[&str],
) -> Result<(String, Output), Refusal> {
    let (commit, shown) = match (git.commit("HEAD").await?, base) {
        (None, _) => {
            (git.run(&["hash-object", "-t", "tree", "/dev/null"]).await?.line(), "HEAD".into())
        }
        (Some(head), Base::Head) => (head, "HEAD".into()),
        (Some(head), Base::ForkPoint(start)) => {
            let point = fork_point(git, start).await?.unwrap_or(head);
            (point.clone(), point)
        }
    };
    // Looking into a submodule runs the programs that the submodule's config names, so it needs trust.
    let submodules = if trusted { "--ignore-submodules=none" } else { "--ignore-submodules=dirty" };
    let mut compare =
        git.exec_program(&[&["sh", "-c", COMPARE, &commit, submodules], options].concat());
    // git reads an index entry that has no timestamp from the working tree. So any object id will
    // do, and no object is written.
    let entry = format!("100644 {}\t", "1".repeat(commit.len()));
    for path in fields(new_files).filter(|path| !path.ends_with(b"/")) {
        compare.input.extend([entry.as_bytes(), path, b"\0"].concat());
    }
    Ok((shown, git.finish(compare).await?))
}

/// Returns the latest commit that `HEAD` shares with `start` or with the main branch. This is
/// computed each time, because a rebase, a merge or a switch of branch changes it.
async fn fork_point(git: &Git<'_>, start: Option<&str>) -> Result<Option<String>, Refusal> {
    let main = git.main_branch().await?;
    let mut point: Option<String> = None;
    for other in start.into_iter().chain(main.refs()) {
        let Some(shared) = git.ask(&["merge-base", "HEAD", other]).await? else { continue };
        let is_later = match &point {
            Some(point) => {
                git.ask(&["merge-base", "--is-ancestor", point, &shared]).await?.is_some()
            }
            None => true,
        };
        if is_later {
            point = Some(shared);
        }
    }
    Ok(point)
}

fn too_many() -> Refusal {
    ErrorCode::FileRefused.because(format!(
        "over {MOST_FILES} files have changed; add what is generated to .gitignore, or use git itself"
    ))
}

/// Parses the output of `git diff`, which lists the files three times: with their status, with
/// their line counts, and with their patches. `cut` means that the output was truncated.
fn parse(mut output: &[u8], cut: bool) -> Option<Vec<ChangedFile>> {
    let rest = &mut output;
    let mut files = Vec::new();
    while rest.starts_with(b":") && files.len() <= MOST_FILES {
        let status = match take(rest)?.rsplit(' ').next()?.chars().next()? {
            'A' => FileStatus::Added,
            'D' => FileStatus::Deleted,
            'R' => FileStatus::Renamed,
            _ => FileStatus::Modified,
        };
        let old_path = if status == FileStatus::Renamed { Some(take(rest)?) } else { None };
        files.push(ChangedFile { path: take(rest)?, old_path, status, ..ChangedFile::default() });
    }
    if files.len() > MOST_FILES {
        return None;
    }
    // A file whose difference disappears when its line endings are converted has a status, but no
    // counts and no patch. Such files are skipped.
    let mut listed = files.into_iter();
    let mut files = Vec::new();
    while let Some(counts) = take(rest).filter(|counts| !counts.is_empty()) {
        let mut counts = counts.splitn(3, '\t');
        let added = counts.next()?;
        let removed = counts.next()?;
        let path = match counts.next()? {
            "" => take(rest).and(take(rest))?,
            path => path.into(),
        };
        files.push(ChangedFile {
            added: added.parse().unwrap_or(0),
            removed: removed.parse().unwrap_or(0),
            binary: added == "-",
            truncated: true,
            ..listed.find(|file| file.path == path)?
        });
    }
    let mut patches = patches(rest);
    patches.truncate(patches.len().saturating_sub(cut.into()));
    let mut room = ALL_PATCHES;
    for (file, patch) in files.iter_mut().zip(patches).filter(|it| it.1.len() <= LONGEST_PATCH) {
        let patch = String::from_utf8_lossy(patch);
        if let Some(left) = room.checked_sub(json::to_vec(&patch).len()) {
            room = left;
            file.patch = patch.into();
            file.truncated = false;
        }
    }
    Some(files)
}

fn take(rest: &mut &[u8]) -> Option<String> {
    let field = fields(rest).next()?;
    *rest = &rest[field.len() + 1..];
    Some(String::from_utf8_lossy(field).into())
}

fn patches(text: &[u8]) -> Vec<&[u8]> {
    let later = memchr::memmem::find_iter(text, b"\ndiff --git ").map(|newline| newline + 1);
    let mut starts: Vec<_> = [0].into_iter().chain(later).collect();
    // A file that became a symlink has two patches with the same heading. Keep them together.
    starts.dedup_by_key(|start| text[*start..].split(|byte| *byte == b'\n').next());
    starts.push(text.len());
    starts.windows(2).map(|span| &text[span[0]..span[1]]).collect()
}

/// Returns the submodules that have uncommitted changes, for an untrusted repository. There git may
/// not look into submodules, because their config could name programs. So git is run in each
/// submodule separately, with the same restrictions.
async fn changed_submodules(place: &Place) -> Result<Vec<PathBuf>, Refusal> {
    let mut changed = Vec::new();
    for (path, _) in submodules::list(place).await? {
        let submodule = Place { folder: place.folder.join(&path), ..place.clone() };
        // Skip a submodule that is not checked out. It is not the root of a checkout, and may have no folder.
        let prefix = Git::for_metadata(&submodule).ask(&["rev-parse", "--show-prefix"]).await;
        if !prefix.is_ok_and(|prefix| prefix.as_deref() == Some("")) {
            continue;
        }
        let git = Git::for_content(&submodule, false).await?;
        let status = git.run(&["status", "--porcelain", "--ignore-submodules=dirty"]).await?;
        if !status.stdout.is_empty() || !Box::pin(changed_submodules(&submodule)).await?.is_empty()
        {
            changed.push(path);
        }
    }
    Ok(changed)
}
