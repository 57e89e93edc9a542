//! Worktrees: a checkout of its own for a session, on a branch of its own.
//!
//! [`prepare`] makes one, and a session whose folder is in it belongs to it. [`remove`] takes it away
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

use canopy_journal::worktree::Worktree;
use canopy_shim::crash;
use canopy_wire::environment::Environment;
use canopy_wire::{ErrorCode, Refusal};
use tokio::sync::watch;
use uuid::Uuid;

use self::record::{Claim, Stage};
use self::repository::Repository;
use super::git::Git;
use super::{Place, head};
use crate::daemon::Daemon;
use crate::off_thread;
use crate::operations::{Operation, Recorded};
use crate::sessions::launch::{existing_folder, folder_trust, own_environment};

pub use self::record::Record;
pub use self::removal::{remove, unused};
pub use self::retarget::Retarget;

/// What is being done now, for people.
pub type Progress = watch::Sender<String>;

pub struct Wanted {
    /// The session that it is for.
    pub key: Uuid,
    /// Any folder of the repository.
    pub folder: PathBuf,
    pub branch: String,
    pub base: Option<String>,
    pub env: Option<Environment>,
}

/// A worktree that is ready for its session, and that nothing removes meanwhile. Call [`Self::keep`] once
/// the session exists, or a new worktree is removed again. What went wrong on the way is in
/// [`Record::warning_for`].
pub struct Prepared<'a> {
    /// The wanted folder's twin in the worktree.
    pub cwd: PathBuf,
    _claim: Arc<Claim>,
    undo: Option<Recorded<'a>>,
}

impl Prepared<'_> {
    pub async fn keep(self) {
        if let Some(undo) = self.undo {
            undo.cancel().await;
        }
    }
}

/// Makes the branch's worktree, finishes one that was begun, or finds it ready.
pub async fn prepare(
    daemon: &Daemon,
    wanted: Wanted,
    progress: Progress,
) -> Result<Prepared<'_>, Refusal> {
    let folder = wanted.folder.clone();
    let folder = off_thread(move || existing_folder(&folder)).await?;
    let env = match wanted.env.clone() {
        Some(env) => env,
        None => own_environment(daemon, &folder).await,
    };
    prepare_from(daemon, Place::here(folder, env), wanted, progress).await.map_err(|refusal| {
        let is_general = refusal.code == ErrorCode::ProgramFailed;
        let code = if is_general { ErrorCode::WorktreeFailed } else { refusal.code };
        code.because(format!("worktree failed: {refusal}"))
    })
}

async fn prepare_from(
    daemon: &Daemon,
    asked: Place,
    wanted: Wanted,
    progress: Progress,
) -> Result<Prepared<'_>, Refusal> {
    let repository = Repository::around(&asked).await?;
    repository.check_name(&wanted.branch).await?;
    let (place, claim, earlier) = repository.claim_place(daemon, &wanted.branch, &progress).await?;
    let claim = Arc::new(claim);

    let mut undo = None;
    if earlier.as_ref().is_some_and(|record| record.stage == Stage::Ready) {
        // A base that the branch does not start from is still refused.
        base::choose(&repository, &wanted, false).await?;
    } else {
        let removal = Operation::RemoveWorktree { path: place.folder.clone(), force: false };
        let removal = removal.record(daemon).await?;
        let trusted = is_trusted(daemon, &asked).await;
        let builder = Builder {
            daemon,
            repository: &repository,
            place: &place,
            claim: &claim,
            trusted,
            progress,
        };
        if let Err(refusal) = Box::pin(builder.build(&wanted, earlier)).await {
            drop(claim);
            // If this fails too, it is tried again later.
            let _ = removal.run().await;
            return Err(refusal);
        }
        undo = Some(removal);
    }

    let inside = asked.folder.strip_prefix(&repository.here.folder).unwrap_or(Path::new(""));
    let (twin, top) = (place.folder.join(inside), place.folder.clone());
    // The base may lack the folder.
    let cwd = off_thread(move || existing_folder(&twin).ok().filter(|it| it.starts_with(&top)));
    Ok(Prepared { cwd: cwd.await.unwrap_or(place.folder), _claim: claim, undo })
}

struct Builder<'a> {
    daemon: &'a Daemon,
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
        let Self { daemon, place, claim, trusted, ref progress, .. } = *self;
        let mut record = match earlier {
            Some(record) if record.stage == Stage::Seeded => record,
            earlier => self.check_out(wanted, earlier).await?,
        };
        let settings = daemon.settings();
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
        let Self { daemon, repository, place, claim, trusted, ref progress } = *self;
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
        checkout::register(&daemon.home, repository, &record, base.is_new_branch, claim).await?;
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
    daemon: &Daemon,
    place: &Place,
    before: Option<&Worktree>,
) -> Option<Worktree> {
    let git = Git::for_names(place);
    // A repository and its worktrees name each other by path, so a move breaks their links.
    let _ = git.ask(&["worktree", "repair"]).await;
    if let Some(record) = Record::around(&daemon.home, &place.folder).await {
        return Some(record.worktree);
    }
    let top = PathBuf::from(git.ask(&["rev-parse", "--show-toplevel"]).await.ok()??);
    let before = before?.clone();
    let describe = move || Some(Worktree { branch: head::branch(&top)?, path: top, ..before });
    off_thread(describe).await.filter(|it| it.path != it.repository)
}

pub async fn is_trusted(daemon: &Daemon, place: &Place) -> bool {
    let standing = folder_trust(daemon, place.folder.clone(), None, Some(place.env.clone()));
    standing.await.is_ok_and(|standing| standing.trusted)
}

fn failed(cause: impl ToString) -> Refusal {
    ErrorCode::WorktreeFailed.because(cause.to_string())
}

/// `1 commit`, `2 commits`.
fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
