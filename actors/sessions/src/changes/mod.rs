//! A session's snapshots and changesets, as the daemon uses them.

mod diff;
mod measure;

use std::collections::HashSet;
use std::io;
use std::path::PathBuf;

use canopy_common::{off_thread, storage_refusal};
use canopy_session::fold::Session;
use canopy_snapshots::{Changeset, Store, checkout_of};
use canopy_wire::changes::{ChangeSummary, ChangeTotal, FileSummary};
use canopy_wire::environment::Environment;
use canopy_wire::verbs::ChangedFile;
use canopy_wire::{ErrorCode, Refusal, Seq};
use canopy_workspace::Place;
use canopy_workspace::diff::Commits;

use crate::launch::Planner;

pub use diff::TurnDiff;
pub(crate) use measure::FRESH_FOR;

/// The name of the changeset that combines all the others.
const TOTAL: &str = "total";
const MOST_SUMMARISED: usize = 100;

/// A handle to one session's snapshots and changesets. All of its state is on disk.
#[derive(Clone)]
pub struct Changesets {
    pub(crate) store: Store,
    env: Environment,
}

/// Returns the checkout that the session's snapshots cover, or says why there is none.
pub async fn checkout(session: &Session) -> Result<PathBuf, Refusal> {
    if let Some(host) = &session.origin().host {
        return Err(ErrorCode::Unsupported.because(format!(
            "this session's files are on {host}, and canopy keeps no snapshots of an SSH host"
        )));
    }
    let folder = session.folder().to_owned();
    off_thread(move || checkout_of(&folder)).await.ok_or_else(|| {
        ErrorCode::NotARepository.because(format!(
            "{} is not in a git repository, so canopy keeps no snapshots of it",
            session.folder().display()
        ))
    })
}

impl Changesets {
    pub fn of(planner: &Planner, session: &Session) -> Self {
        let key = session.origin().key;
        let env = planner.env_cache.get(key).unwrap_or_else(Environment::current);
        Self { store: Store::new(&planner.config.home.session(key), env.clone()), env }
    }

    /// Runs `work` on another thread, because every method of the store blocks.
    pub(crate) async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Store) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let store = self.store.clone();
        off_thread(move || work(&store)).await
    }

    pub(crate) async fn load(&self, ids: Vec<Seq>) -> Result<Vec<Changeset>, Refusal> {
        let load =
            move |store: &Store| ids.iter().map(|id| store.changeset(&id.to_string())).collect();
        self.with(load).await.map_err(storage_refusal)
    }

    fn commits(&self, commits: [String; 2]) -> Commits {
        Commits { repository: Place::here(self.store.repository(), self.env.clone()), commits }
    }

    /// Lists a changeset's files with the numbers of lines added and removed. The files' contents
    /// must be in the store.
    pub(crate) async fn summary(&self, changeset: &Changeset) -> io::Result<ChangeSummary> {
        if !changeset.has_files() {
            return Ok(ChangeSummary::default());
        }
        let own = changeset.clone();
        let commits = self.with(move |store| store.commits(&own)).await?;
        Ok(self.summary_of(changeset, commits).await)
    }

    async fn summary_of(&self, changeset: &Changeset, commits: [String; 2]) -> ChangeSummary {
        let counted = self.commits(commits).files(false, &[]).await.unwrap_or_default();
        let counted_names =
            counted.iter().flat_map(|file| file.old_path.iter().chain([&file.path])).cloned();
        let counted_names: HashSet<_> = counted_names.collect();
        // Add the files that git did not count. git notices no change of permissions other than the
        // executable bit, and its listing fails if too many files have changed.
        let others = changeset.names().filter(|name| !counted_names.contains(name));
        let summary = |ChangedFile { path, status, added, removed, .. }| FileSummary {
            path,
            status,
            added,
            removed,
        };
        let mut files = Vec::from_iter(
            counted
                .into_iter()
                .map(summary)
                .chain(others.map(|path| FileSummary { path, ..FileSummary::default() })),
        );
        let total = ChangeTotal {
            files: files.len(),
            added: files.iter().map(|file| file.added).sum(),
            removed: files.iter().map(|file| file.removed).sum(),
        };
        files.truncate(MOST_SUMMARISED);
        ChangeSummary { total, files }
    }

    /// Adds a changeset to the session's total, and returns the new figures. Adding it twice does no harm.
    async fn add_to_total(&self, changeset: Changeset) -> io::Result<ChangeTotal> {
        let add = move |store: &Store| {
            let total = Changeset::combined(store.changeset(TOTAL).into_iter().chain([changeset]));
            store.save(TOTAL, &total).map(|()| total.net())
        };
        let total = self.with(add).await?;
        Ok(self.summary(&total).await?.total)
    }

    /// Applies the changeset of an undo or a redo. Returns the session's new total, and what could not be done.
    pub(crate) async fn restore(&self, id: Seq) -> (Option<ChangeTotal>, Option<String>) {
        let apply = move |store: &Store| {
            let changeset = store.changeset(&id.to_string())?;
            Ok((store.apply(&changeset)?, changeset))
        };
        match self.with(apply).await {
            Ok((skipped, changeset)) => {
                let problem = (!skipped.is_empty()).then(|| {
                    format!(
                        "these files were left as they were: {}",
                        skipped[..skipped.len().min(20)].join(", ")
                    )
                });
                (self.add_to_total(changeset).await.ok(), problem)
            }
            Err(error) => (None, Some(format!("the files were left as they were: {error}"))),
        }
    }
}
