//! The record that canopy stores for each worktree that it made, and the lock that guards record
//! and worktree.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use canopy_common::{off_thread, storage_refusal};
use canopy_config::home::Home;
use canopy_journal::worktree::Worktree;
use canopy_shim::private;
use canopy_wire::{ErrorCode, Refusal, json};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::Progress;
use crate::head;

/// The file, in a worktree's git folder, that names the data folder which owns the worktree. A copy of the
/// data folder has the same records as the original, so only this file tells which of the two is the owner.
const OWNER_FILE: &str = "canopy-owner";

#[derive(Clone, Serialize, Deserialize)]
pub struct Record {
    pub worktree: Worktree,
    pub(super) base_name: String,
    /// Whether canopy created the branch, and so may delete it.
    pub(super) made_branch: bool,
    pub(super) stage: Stage,
    /// The session that `warnings` are for.
    pub(super) opener: Uuid,
    pub(super) warnings: Vec<String>,
    /// The plan for removing the worktree, set once the checks have found that it may be removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) removal: Option<Removal>,
}

/// The steps that remain after the worktree's folder has been moved away. They are stored
/// beforehand, because git cannot be asked about the worktree after the move.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Removal {
    /// Where the folder goes in the trash. `None` for an unfinished worktree that has no folder to move.
    pub trash: Option<PathBuf>,
    /// The repository's git folder.
    pub git_dir: PathBuf,
    pub deletes_branch: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Stage {
    /// The checkout may be incomplete.
    Begun,
    /// The files are checked out and the ignored files are copied. The set-up command has not finished.
    Seeded,
    Ready,
}

impl Record {
    /// Returns the record of the worktree that contains `folder`.
    pub async fn around(home: &Home, folder: &Path) -> Option<Self> {
        let files: Vec<_> = folder.ancestors().map(|path| file(home, path)).collect();
        off_thread(move || files.iter().find_map(|file| Self::read(file))).await
    }

    /// Returns the records of all worktrees that still exist. This function blocks.
    pub(super) fn all(home: &Home) -> Vec<Self> {
        let files = folder(home).read_dir().into_iter().flatten().flatten();
        let records = files.filter_map(|file| Self::read(&file.path()));
        records.filter(|record| record.worktree.path.exists()).collect()
    }

    /// Returns the branches that canopy made in this repository, and may delete with their worktrees.
    pub(super) async fn deletable_branches(&self, home: &Home) -> Vec<String> {
        let home = home.clone();
        let repository = &self.worktree.repository;
        let mut records = off_thread(move || Self::all(&home)).await;
        records.retain(|it| it.made_branch && it.worktree.repository == *repository);
        records.into_iter().map(|record| record.worktree.branch).collect()
    }

    /// Writes [`OWNER_FILE`], to mark the worktree as belonging to `home`. This function blocks.
    pub(super) fn mark_owner(home: &Home, worktree: &Path) -> io::Result<()> {
        fs::write(head::git_dir(worktree).join(OWNER_FILE), home.data().as_os_str().as_bytes())
    }

    /// Returns the reason, if any, why the worktree at this record's path does not belong to this
    /// daemon and must not be removed by it. This function blocks.
    pub(super) fn other_owner(&self, home: &Home) -> Option<String> {
        let path = &self.worktree.path;
        let marked = head::read_small(&head::git_dir(path).join(OWNER_FILE)).map(PathBuf::from);
        // A worktree from canopy's first release has no owner file and no `source`. It is inside
        // its data folder, so the ancestors of its path show the owner.
        if marked.is_none() && self.worktree.source.is_some() && self.stage != Stage::Begun {
            return Some(
                "it is not the worktree that canopy made there, or its repository has moved".into(),
            );
        }
        let homes = marked.iter().map(PathBuf::as_path).chain(path.ancestors()).map(Home::at);
        let owner = homes
            .into_iter()
            .find(|other| file(other, path).exists() && other.id() != home.id())?;
        Some(format!("it belongs to the data folder {}", owner.data().display()))
    }

    pub fn warning_for(&self, key: Uuid) -> Option<String> {
        (self.opener == key && !self.warnings.is_empty()).then(|| self.warnings.join("\n"))
    }

    fn read(file: &Path) -> Option<Self> {
        json::parse_own(&fs::read(file).ok()?).ok()
    }
}

fn folder(home: &Home) -> PathBuf {
    home.data().join("worktrees/.records")
}

fn file(home: &Home, worktree: &Path) -> PathBuf {
    let name = xxhash_rust::xxh3::xxh3_64(worktree.as_os_str().as_bytes());
    folder(home).join(format!("{name:016x}.json"))
}

/// The exclusive lock on one worktree. Child programs inherit the lock, so a new daemon waits for
/// the programs that the previous daemon left running.
pub(super) struct WorktreeLock {
    lock: File,
    pub record_file: PathBuf,
}

impl WorktreeLock {
    pub async fn take(
        home: &Home,
        worktree: &Path,
        time_limit: Duration,
        progress: &Progress,
    ) -> Result<Self, Refusal> {
        let began = Instant::now();
        loop {
            let record_file = file(home, worktree);
            match off_thread(move || Self::try_take(record_file)).await.map_err(storage_refusal)? {
                Some(lock) => return Ok(lock),
                None if began.elapsed() < time_limit => {
                    progress.send_replace("waiting for earlier work on this worktree".into());
                    sleep(Duration::from_millis(100)).await;
                }
                None => {
                    return Err(ErrorCode::Unavailable.because(format!(
                        "the worktree {} is still being set up; try again later",
                        worktree.display()
                    )));
                }
            }
        }
    }

    fn try_take(record_file: PathBuf) -> io::Result<Option<Self>> {
        private::create_folder(record_file.parent().unwrap_or(&record_file))?;
        let path = record_file.with_extension("lock");
        let lock = private::file().open(&path)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        // The lock's previous owner may have deleted the file since it was opened here.
        let is_current = path.metadata().map(|it| it.ino()).ok() == Some(lock.metadata()?.ino());
        Ok(is_current.then(|| Self { lock, record_file }))
    }

    pub fn share(&self) -> Option<File> {
        self.lock.try_clone().ok()
    }

    pub async fn record(&self) -> Option<Record> {
        let file = self.record_file.clone();
        off_thread(move || Record::read(&file)).await
    }

    /// Saves the record at a new stage, and syncs it.
    pub async fn save_stage(&self, record: &mut Record, stage: Stage) -> Result<(), Refusal> {
        record.stage = stage;
        let file = self.record_file.clone();
        let content = json::to_vec(record);
        off_thread(move || {
            private::replace(&file, &content).and_then(|()| private::sync_entry(&file))
        })
        .await
        .map_err(storage_refusal)
    }

    /// Saves the record and sets its file's modification time to `ready`. That time is how files
    /// written after the worktree became ready are recognized.
    pub async fn save_keeping_date(
        &self,
        record: &mut Record,
        ready: SystemTime,
    ) -> Result<(), Refusal> {
        self.save_stage(record, record.stage).await?;
        let file = self.record_file.clone();
        off_thread(move || File::open(file)?.set_modified(ready)).await.map_err(storage_refusal)
    }

    pub async fn forget(&self) {
        let _ = tokio::fs::remove_file(&self.record_file).await;
    }
}

impl Drop for WorktreeLock {
    /// Releases the lock by deleting its file. Closing the file is not enough, because a server
    /// that a set-up command started may keep its inherited copy open forever.
    fn drop(&mut self) {
        let _ = fs::remove_file(self.record_file.with_extension("lock"));
    }
}
