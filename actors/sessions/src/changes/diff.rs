//! The diff of some of a session's turns.

use std::path::PathBuf;

use canopy_common::storage_refusal;
use canopy_session::fold::Session;
use canopy_snapshots::Changeset;
use canopy_wire::verbs::{Changes, DiffScope};
use canopy_wire::{ErrorCode, Refusal};
use canopy_workspace::diff::Commits;

use super::{Changesets, checkout};

pub struct TurnDiff {
    /// What the files are compared with, in words for the user.
    base: &'static str,
    root: PathBuf,
    /// The commits that hold the changed files before and after the turns, or `None` if no file has
    /// changed.
    commits: Option<Commits>,
    /// The paths that the diff is limited to, relative to `root`.
    paths: Vec<String>,
}

impl Changesets {
    /// Prepares the diff of the turns that `scope` names. Returns `None` if it names no turns, in
    /// which case the client wants the diff of the whole folder.
    pub async fn diff(
        &self,
        session: &Session,
        scope: &DiffScope,
    ) -> Result<Option<TurnDiff>, Refusal> {
        if scope.turn.is_none() && scope.reply_id.is_none() && !scope.since_looked {
            return Ok(None);
        }
        let root = checkout(session).await?;
        let numbered = scope.turn.map(|number| session.prompt_number(number)).transpose()?;
        let (base, ids) = match scope.reply_id.as_deref().or(numbered) {
            Some(id) if session.is_under_way(id) => {
                return Err(ErrorCode::Busy.because("that turn has not ended; the diff of the whole folder shows its changes so far"));
            }
            Some(id) => {
                let unknown = || {
                    ErrorCode::CannotUndo.because("there is no snapshot of that turn; the diff of the whole folder includes its changes")
                };
                ("the start of that turn", session.changesets_of(id).ok_or_else(unknown)?.to_vec())
            }
            None => ("you last looked", session.unseen_changesets().collect()),
        };
        let changeset = Changeset::combined(self.load(ids).await?).net();
        let commits = if changeset.has_files() {
            let ids = self.with(move |store| store.commits(&changeset)).await;
            Some(self.commits(ids.map_err(storage_refusal)?))
        } else {
            None
        };
        let from_root = |path: &PathBuf| {
            let path = session.folder().join(path);
            path.strip_prefix(&root).unwrap_or(&path).to_string_lossy().into_owned()
        };
        let paths = scope
            .paths
            .iter()
            .map(from_root)
            .map(|path| if path.is_empty() { ".".into() } else { path })
            .collect();
        Ok(Some(TurnDiff { base, root, commits, paths }))
    }
}

impl TurnDiff {
    pub async fn changes(&self) -> Result<Changes, Refusal> {
        let files = match &self.commits {
            Some(commits) => commits.files(true, &self.paths()).await?,
            None => Vec::new(),
        };
        Ok(Changes { base: self.base.into(), root: self.root.clone(), files, mark: 0 })
    }

    pub async fn patch(&self) -> Result<Vec<u8>, Refusal> {
        match &self.commits {
            Some(commits) => commits.patch(&self.paths()).await,
            None => Ok(Vec::new()),
        }
    }

    fn paths(&self) -> Vec<&str> {
        self.paths.iter().map(String::as_str).collect()
    }
}
