//! Worktrees, which give a session its own checkout on its own branch.
//!
//! A [`Site`] makes a worktree, and every session whose folder is inside the worktree uses it.
//! [`remove`] removes the worktree once no session uses it, unless that would lose work. Both
//! operations can be interrupted at any point and run again.

mod base;
mod checkout;
mod record;
mod removal;
mod repository;
mod retarget;
mod seed;
mod setup;
pub(super) mod submodules;
pub mod trash;
mod work;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use canopy_common::config::Config;
use canopy_common::off_thread;
use canopy_journal::worktree::Worktree;
use canopy_shim::crash;
use canopy_wire::{ErrorCode, Refusal};
use tokio::sync::watch;
use uuid::Uuid;

use self::record::{Stage, WorktreeLock};
use self::repository::Repository;
use crate::git::Git;
use crate::{Place, existing_folder, head};

pub use self::record::Record;
pub use self::removal::{RemovalContext, remove, unused};
pub use self::retarget::Retarget;

/// Carries a message that tells the user which step is in progress.
pub type Progress = watch::Sender<String>;

pub struct WorktreeRequest {
    /// The session that the worktree is for.
    pub key: Uuid,
    /// Any folder of the repository.
    pub from: Place,
    pub branch: String,
    pub base: Option<String>,
}

/// The locked location of a branch's worktree. Nothing else changes or removes the worktree while
/// this is held.
pub struct Site {
    wanted: WorktreeRequest,
    repository: Repository,
    /// The root folder of the worktree.
    place: Place,
    lock: Arc<WorktreeLock>,
    /// The record of the existing worktree, or of an earlier attempt to make it.
    earlier: Option<Record>,
}

impl Site {
    /// Finds the branch's worktree, or a free path for one, and locks it.
    pub async fn claim(
        config: &Config,
        wanted: WorktreeRequest,
        progress: &Progress,
    ) -> Result<Self, Refusal> {
        let repository = Repository::around(&wanted.from).await?;
        repository.check_name(&wanted.branch).await?;
        let (place, lock, earlier) =
            repository.claim_place(config, &wanted.branch, progress).await?;
        let site = Self { wanted, repository, place, lock: Arc::new(lock), earlier };
        if site.is_ready() {
            // Even though the worktree exists, refuse a base that its branch does not start from.
            base::choose(&site.repository, &site.wanted, false).await?;
        }
        Ok(site)
    }

    pub fn path(&self) -> &Path {
        &self.place.folder
    }

    pub fn is_ready(&self) -> bool {
        self.earlier.as_ref().is_some_and(|record| record.stage == Stage::Ready)
    }

    /// Makes the worktree, or finishes one that was begun. Warnings go to [`Record::warning_for`].
    pub async fn build(
        &self,
        config: &Config,
        trusted: bool,
        progress: Progress,
    ) -> Result<(), Refusal> {
        let Self { wanted, repository, place, lock, earlier } = self;
        Builder { config, repository, place, lock, trusted, progress }
            .build(wanted, earlier.clone())
            .await
    }

    /// Returns the worktree's counterpart of the folder that the request came from.
    pub async fn working_folder(&self) -> PathBuf {
        let inside = self.wanted.from.folder.strip_prefix(&self.repository.here.folder);
        let counterpart = self.path().join(inside.unwrap_or(Path::new("")));
        let top = self.path().to_owned();
        // The base commit may lack that folder. In that case, use the worktree's root.
        off_thread(move || {
            existing_folder(&counterpart).ok().filter(|it| it.starts_with(&top)).unwrap_or(top)
        })
        .await
    }
}

struct Builder<'a> {
    config: &'a Config,
    repository: &'a Repository,
    /// The root folder of the worktree.
    place: &'a Place,
    lock: &'a Arc<WorktreeLock>,
    trusted: bool,
    progress: Progress,
}

impl Builder<'_> {
    /// Builds the worktree, continuing from the stage that an `earlier` attempt reached.
    async fn build(
        &self,
        wanted: &WorktreeRequest,
        earlier: Option<Record>,
    ) -> Result<(), Refusal> {
        let Self { config, place, lock, trusted, ref progress, .. } = *self;
        let mut record = match earlier {
            Some(record) if record.stage == Stage::Seeded => record,
            earlier => self.check_out(wanted, earlier).await?,
        };
        let settings = config.settings();
        let env = place
            .env
            .clone()
            .with(&Retarget::new(&record.worktree, &place.env).variables(&place.env));
        let place = Place::here(&place.folder, env);
        let setup = setup::run(&settings.worktrees, &record, &place, trusted, lock, progress).await;
        record.warnings.extend(setup.err());
        record.opener = wanted.key;

        lock.save_stage(&mut record, Stage::Ready).await
    }

    async fn check_out(
        &self,
        wanted: &WorktreeRequest,
        earlier: Option<Record>,
    ) -> Result<Record, Refusal> {
        let Self { config, repository, place, lock, trusted, ref progress } = *self;
        let base = base::choose(repository, wanted, trusted).await?;
        let source = repository.source.as_ref();
        let worktree = Worktree {
            path: place.folder.clone(),
            repository: repository.main.clone(),
            source: Some(source.unwrap_or(&repository.here).folder.clone()),
            branch: wanted.branch.clone(),
            base: base.commit,
        };
        let mut record = Record {
            worktree,
            base_name: base.name,
            made_branch: base.is_new_branch || earlier.is_some_and(|it| it.made_branch),
            stage: Stage::Begun,
            opener: wanted.key,
            warnings: base.left_out,
            removal: None,
        };
        lock.save_stage(&mut record, Stage::Begun).await?;
        progress.send_replace(format!("checking out {} from {}", wanted.branch, record.base_name));
        checkout::register(&config.home, repository, &record, base.is_new_branch, lock).await?;
        crash::point("worktree.registered");
        record.warnings.extend(checkout::fill(place, trusted, lock).await?);
        if let Some(source) = source {
            record.warnings.extend(submodules::fill(source, place, trusted, lock).await);
            let retarget = Retarget::new(&record.worktree, &place.env);
            record.warnings.extend(seed::copy(source, place, retarget, lock, progress).await);
        }

        lock.save_stage(&mut record, Stage::Seeded).await?;
        Ok(record)
    }
}

/// Returns the worktree, if any, that a session is in after its folder has moved to `place`.
pub async fn after_move(
    config: &Config,
    place: &Place,
    before: Option<&Worktree>,
) -> Option<Worktree> {
    let git = Git::for_metadata(place);
    // A repository and its worktrees name each other by path, so a move breaks their links.
    let _ = git.ask(&["worktree", "repair"]).await;
    if let Some(record) = Record::around(&config.home, &place.folder).await {
        return Some(record.worktree);
    }
    let top = PathBuf::from(git.ask(&["rev-parse", "--show-toplevel"]).await.ok()??);
    let before = before?.clone();
    let describe = move || Some(Worktree { branch: head::branch(&top)?, path: top, ..before });
    off_thread(describe).await.filter(|it| it.path != it.repository)
}

fn failed(cause: impl ToString) -> Refusal {
    ErrorCode::WorktreeFailed.because(cause.to_string())
}

/// Formats a count with its noun, as in `1 commit` and `2 commits`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
