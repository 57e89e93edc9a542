//! Worktrees: a checkout of its own for a session, on a branch of its own.
//!
//! A [`Site`] makes one, and a session whose folder is in it belongs to it. [`remove`] takes it away
//! once no session does, unless that would lose work. Both can be cut off anywhere and run again.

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

use self::record::{Claim, Stage};
use self::repository::Repository;
use crate::git::Git;
use crate::{Place, existing_folder, head};

pub use self::record::Record;
pub use self::removal::{Usage, remove, unused};
pub use self::retarget::Retarget;

/// What is being done now, for people.
pub type Progress = watch::Sender<String>;

pub struct Wanted {
    /// The session that it is for.
    pub key: Uuid,
    /// Any folder of the repository.
    pub from: Place,
    pub branch: String,
    pub base: Option<String>,
}

/// The place of a branch's worktree, which nothing else changes or removes while this is held.
pub struct Site {
    wanted: Wanted,
    repository: Repository,
    /// The top of the worktree.
    place: Place,
    claim: Arc<Claim>,
    /// The record of the worktree that is there, or of an attempt to make it.
    earlier: Option<Record>,
}

impl Site {
    /// Finds the branch's worktree, or a free path for one.
    pub async fn claim(
        config: &Config,
        wanted: Wanted,
        progress: &Progress,
    ) -> Result<Self, Refusal> {
        let repository = Repository::around(&wanted.from).await?;
        repository.check_name(&wanted.branch).await?;
        let (place, claim, earlier) =
            repository.claim_place(config, &wanted.branch, progress).await?;
        let site = Self { wanted, repository, place, claim: Arc::new(claim), earlier };
        if site.is_ready() {
            // A base that the branch does not start from is refused even so.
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
        let Self { wanted, repository, place, claim, earlier } = self;
        Builder { config, repository, place, claim, trusted, progress }
            .build(wanted, earlier.clone())
            .await
    }

    /// The folder in the worktree that matches the one that it was asked for from.
    pub async fn working_folder(&self) -> PathBuf {
        let inside = self.wanted.from.folder.strip_prefix(&self.repository.here.folder);
        let (twin, top) =
            (self.path().join(inside.unwrap_or(Path::new(""))), self.path().to_owned());
        // The base may lack that folder.
        off_thread(move || {
            existing_folder(&twin).ok().filter(|it| it.starts_with(&top)).unwrap_or(top)
        })
        .await
    }
}

struct Builder<'a> {
    config: &'a Config,
    repository: &'a Repository,
    /// The top of the worktree.
    place: &'a Place,
    claim: &'a Arc<Claim>,
    trusted: bool,
    progress: Progress,
}

impl Builder<'_> {
    /// Goes on from the stage that an `earlier` attempt reached.
    async fn build(&self, wanted: &Wanted, earlier: Option<Record>) -> Result<(), Refusal> {
        let Self { config, place, claim, trusted, ref progress, .. } = *self;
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
        let setup =
            setup::run(&settings.worktrees, &record, &place, trusted, claim, progress).await;
        record.warnings.extend(setup.err());
        record.opener = wanted.key;

        claim.reach(&mut record, Stage::Ready).await
    }

    async fn check_out(&self, wanted: &Wanted, earlier: Option<Record>) -> Result<Record, Refusal> {
        let Self { config, repository, place, claim, trusted, ref progress } = *self;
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
        claim.reach(&mut record, Stage::Begun).await?;
        progress.send_replace(format!("checking out {} from {}", wanted.branch, record.base_name));
        checkout::register(&config.home, repository, &record, base.is_new_branch, claim).await?;
        crash::point("worktree.registered");
        record.warnings.extend(checkout::fill(place, trusted, claim).await?);
        if let Some(source) = source {
            record.warnings.extend(submodules::fill(source, place, trusted, claim).await);
            let retarget = Retarget::new(&record.worktree, &place.env);
            record.warnings.extend(seed::copy(source, place, retarget, claim, progress).await);
        }

        claim.reach(&mut record, Stage::Seeded).await?;
        Ok(record)
    }
}

/// The worktree that a session is in once its folder has moved to `place`.
pub async fn after_move(
    config: &Config,
    place: &Place,
    before: Option<&Worktree>,
) -> Option<Worktree> {
    let git = Git::for_names(place);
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

/// `1 commit`, `2 commits`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
