//! Inspects the repository that a worktree is made in, and chooses the worktree's path.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use canopy_common::config::Config;
use canopy_common::off_thread;
use canopy_shim::private;
use canopy_wire::Refusal;
use rustix::fs::{Access, access};

use super::record::{Record, Stage, WorktreeLock};
use super::{Progress, failed};
use crate::git::{Git, MainBranch};
use crate::{Place, head};

pub struct Repository {
    /// The root of the checkout that the request named, which may itself be a worktree. For a bare
    /// repository, this may be the folder that the request named.
    pub here: Place,
    /// The checkout to copy ignored files and submodules from. A bare repository may have none.
    pub source: Option<Place>,
    /// The main checkout, or the bare repository.
    pub main: PathBuf,
    pub main_branch: MainBranch,
    /// New worktrees are named after this path.
    name_stem: PathBuf,
    /// Each checkout that is on a branch, with the branch's full name.
    checkouts: Vec<(PathBuf, String)>,
}

impl Repository {
    pub async fn around(place: &Place) -> Result<Self, Refusal> {
        let git = Git::for_metadata(place);
        let ask_path = async |option| {
            Ok::<_, Refusal>(PathBuf::from(
                git.run(&["rev-parse", "--path-format=absolute", option]).await?.line(),
            ))
        };
        let common = ask_path("--git-common-dir").await?;
        // An older git does not know `--path-format`, and prints that option back in front of the path.
        if !common.is_absolute() {
            return Err(failed("this needs git 2.31 or later"));
        }
        let top = git.ask(&["rev-parse", "--show-toplevel"]).await?.map(PathBuf::from);
        let is_main_checkout = top.is_some() && ask_path("--git-dir").await? == common;
        let listing = git.run(&["worktree", "list", "--porcelain"]).await?.line();
        let is_bare = listing.lines().nth(1) == Some("bare");
        let checkouts = parse_checkouts(&listing);
        let main_branch = git.main_branch().await?;

        // A hidden git folder, such as `.git` or `.bare`, stands for the folder that holds it.
        let is_hidden = common.file_name().is_some_and(|name| name.as_bytes().starts_with(b"."));
        let main = match &top {
            Some(top) if is_main_checkout => top.clone(),
            _ if is_hidden => common.parent().unwrap_or(&common).into(),
            _ => common.clone(),
        };
        let on_main_branch = checkouts.iter().find(|it| Some(&it.1) == main_branch.local.as_ref());
        let on_main_branch = on_main_branch.map(|(path, _)| path.clone());
        let name_stem = match on_main_branch.clone().or(top.clone()) {
            _ if !is_bare => main.clone(),
            Some(checkout) => checkout,
            None if is_hidden => main.join(main.file_name().unwrap_or_default()),
            None => main.to_string_lossy().trim_end_matches(".git").into(),
        };
        let at = |folder: PathBuf| Place::here(folder, place.env.clone());
        let here = at(top.clone().unwrap_or(place.folder.clone()));
        Ok(Self {
            here,
            source: top.or(on_main_branch).map(at),
            main,
            main_branch,
            name_stem,
            checkouts,
        })
    }

    pub async fn check_name(&self, branch: &str) -> Result<(), Refusal> {
        // Compare git's output with the name, because git would expand `@{-1}` to the name of another branch.
        let checked =
            Git::for_metadata(&self.here).ask(&["check-ref-format", "--branch", branch]).await;
        if !branch.contains('\0') && branch != "@" && checked?.as_deref() == Some(branch) {
            return Ok(());
        }
        Err(failed(format!("{branch:?} cannot be a branch's name; try one such as fix/login")))
    }

    /// Finds the worktree that canopy has for `branch`, or a free path for a new one, and locks it.
    /// Also returns the record of the existing worktree, or of an earlier attempt to make it.
    pub async fn claim_place(
        &self,
        config: &Config,
        branch: &str,
        progress: &Progress,
    ) -> Result<(Place, WorktreeLock, Option<Record>), Refusal> {
        let full_name = format!("refs/heads/{branch}");
        let present = self.checkouts.iter().find(|it| it.1 == full_name).map(|it| it.0.clone());
        let usual = self.usual_path(config, branch).await?;
        let numbered = (2..).map(|number| format!("{}-{number}", usual.display()).into());
        let time_limit = config.settings().worktrees.setup_timeout;
        let mut candidates = present.iter().cloned().chain([usual.clone()]).chain(numbered);
        loop {
            let path = candidates.next().unwrap_or_default();
            let lock = WorktreeLock::take(&config.home, &path, time_limit, progress).await?;
            let record = lock.record().await;
            let looked_at = path.clone();
            let (exists, its_branch) = off_thread(move || {
                (looked_at.symlink_metadata().is_ok(), head::branch(&looked_at))
            })
            .await;
            let earlier = match record {
                Some(record) if record.removal.is_some() && !exists => continue,
                Some(record)
                    if record.stage == Stage::Begun && record.worktree.branch == branch =>
                {
                    Some(record)
                }
                Some(record) if record.stage == Stage::Begun => continue,
                Some(record) if its_branch.as_deref() == Some(branch) => Some(record),
                // Someone deleted the worktree by hand.
                Some(_) if !exists => None,
                // The path is free. If one of the user's own checkouts has the branch, git will
                // refuse to add the worktree, and will name that checkout.
                None if !exists && Some(&path) != present.as_ref() => None,
                Some(_) | None => continue,
            };
            return Ok((Place::here(path, self.here.env.clone()), lock, earlier));
        }
    }

    /// Returns the preferred path for a new worktree. By default this is `CHECKOUT.BRANCH`, beside the
    /// checkout, so that relative paths out of the checkout lead to the same places from the worktree.
    async fn usual_path(&self, config: &Config, branch: &str) -> Result<PathBuf, Refusal> {
        let env = &self.here.env;
        let flat_branch = branch.replace('/', "+");
        let all = match &config.settings().worktrees.folder {
            Some(folder) => env.expand_home(folder),
            None if self.has_room_beside().await? => {
                return Ok(format!("{}.{flat_branch}", self.name_stem.display()).into());
            }
            // make, node-gyp and other tools fail in a path with a space, which the data folder's
            // has on a Mac.
            None if config.home.data().as_os_str().as_bytes().contains(&b' ') => {
                env.expand_home("~/.canopy/worktrees")
            }
            None => config.home.data().join("worktrees"),
        };
        // Two repositories may have the same name, so append a short hash of the path.
        let hash = xxhash_rust::xxh3::xxh3_64(self.main.as_os_str().as_bytes()) >> 40;
        let name = self.main.file_name().unwrap_or_default().to_string_lossy().replace(' ', "-");
        let parent = all.join(format!("{name}-{hash:06x}"));
        let made = off_thread(move || {
            private::create_folder(&parent).and_then(|()| parent.canonicalize())
        });
        let parent = made.await.map_err(|error| failed(format!("{}: {error}", all.display())))?;
        Ok(parent.join(flat_branch))
    }

    /// Whether a worktree can go beside the checkout. The parent folder must be writable, and must not be
    /// inside another repository's checkout, where the worktree would show up as untracked files.
    async fn has_room_beside(&self) -> Result<bool, Refusal> {
        let Some(parent) = self.name_stem.parent().map(Path::to_owned) else { return Ok(false) };
        let place = Place::here(&parent, self.here.env.clone());
        let inside = Git::for_metadata(&place).ask(&["rev-parse", "--is-inside-work-tree"]).await?;
        Ok(inside.as_deref() != Some("true")
            && off_thread(move || access(&parent, Access::WRITE_OK).is_ok()).await)
    }
}

fn parse_checkouts(listing: &str) -> Vec<(PathBuf, String)> {
    let checkout = |entry: &str| {
        let field = |name: &str| entry.lines().find_map(|line| line.strip_prefix(name));
        Some((field("worktree ")?.into(), field("branch ")?.into()))
    };
    listing.split("\n\n").filter_map(checkout).collect()
}
