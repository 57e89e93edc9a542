//! Verbs that read conversations and list their folders, whether or not the conversations are
//! canopy sessions.

mod turns;

use std::collections::HashSet;
use std::path::PathBuf;

use canopy_common::{off_thread, storage_refusal};
use canopy_sessions::catalog;
use canopy_sessions::launch::transcripts::{self, Transcript};
use canopy_sessions::registry::Lease;
use canopy_wire::verbs::{
    AddConfigDir, Done, Folders, ListFolders, PastTurns, ReadHistory, Recent, SessionRef,
};
use canopy_wire::{ErrorCode, FromDaemon, Refusal, Row};
use canopy_workspace::existing_folder;
use turns::{of_events, of_transcript};

use super::Request;
use crate::Api;

const USUAL_TURNS: usize = 10;
const MOST_TURNS: usize = 50;
const USUAL_FOLDERS: usize = 20;
/// How many sessions and folders `list_recents` returns.
const RECENT_SESSIONS: usize = 20;
const RECENT_FOLDERS: usize = 10;

pub enum Conversation {
    Session(Lease),
    Transcript(Transcript),
}

impl Conversation {
    pub async fn find(request: &Request<'_>, named: &SessionRef) -> Result<Self, Refusal> {
        match (request.session(named).await, &named.session_id) {
            (Err(refusal), Some(id)) if refusal.code == ErrorCode::NoSuchSession => {
                let absent = || ErrorCode::NoTranscript.because("no transcript for this session");
                transcripts::locate(&request.api.config, id)
                    .await
                    .map(Self::Transcript)
                    .ok_or_else(absent)
            }
            (found, _) => found.map(Self::Session),
        }
    }
}

pub async fn history(request: &Request<'_>, read: ReadHistory) -> Result<PastTurns, Refusal> {
    let limit = read.limit.unwrap_or(USUAL_TURNS).min(MOST_TURNS);
    match Conversation::find(request, &read.session).await? {
        Conversation::Session(lease) => {
            lease.catch_up().await;
            let view = lease.view().await?;
            let after = view.session.cursor_for_last(limit, view.session.head());
            let turns = lease.read(&view, move |events| of_events(events, after, limit)).await?;
            let Row { key, session_id, state, .. } = view.session.row();
            Ok(PastTurns { key: Some(key), session_id, state: Some(state), turns })
        }
        Conversation::Transcript(transcript) => {
            let session_id = transcript.id.to_string();
            let turns = off_thread(move || of_transcript(&transcript, limit)).await;
            Ok(PastTurns {
                session_id,
                turns: turns.map_err(storage_refusal)?,
                ..PastTurns::default()
            })
        }
    }
}

pub async fn list_folders(request: &Request<'_>, list: ListFolders) -> Result<Folders, Refusal> {
    let rows = catalog::all_rows(&request.api.sessions.catalog).await?;
    Ok(Folders { folders: folders(rows, list.limit.unwrap_or(USUAL_FOLDERS)).await })
}

pub async fn add_config_dir(request: &Request<'_>, add: AddConfigDir) -> Result<Done, Refusal> {
    let folders = transcripts::Folders::of(&request.api.config);
    // Store the path as it was given, not resolved, because on a Mac the login is filed under that
    // exact path.
    let add = move || {
        existing_folder(&add.path).and_then(|_| folders.add(add.path).map_err(storage_refusal))
    };
    off_thread(add).await.map(|()| Done::default())
}

/// The answer to a connection whose first line is `list_recents`.
pub async fn list_recents(api: &Api) -> Result<FromDaemon, Refusal> {
    let rows = catalog::all_rows(&api.sessions.catalog).await?;
    let sessions = rows.iter().take(RECENT_SESSIONS).cloned().map(|row| Recent {
        id: row.session_id,
        title: row.title,
        project: row.project,
        timestamp: row.last_active_at,
    });
    Ok(FromDaemon::Recents {
        sessions: sessions.collect(),
        folders: folders(rows, RECENT_FOLDERS).await,
    })
}

/// Returns up to `limit` distinct folders of `rows` that are on this machine and still exist.
async fn folders(rows: Vec<Row>, limit: usize) -> Vec<PathBuf> {
    off_thread(move || {
        // Leave out worktrees, because a second agent in a worktree would defeat its purpose.
        let worktrees = rows.iter().filter(|row| row.worktree_branch.is_some());
        let mut seen: HashSet<_> = worktrees.map(|row| row.cwd.clone()).collect();
        let folders = rows.into_iter().filter(|row| row.ssh_host.is_none()).map(|row| row.cwd);
        folders.filter(|it| seen.insert(it.clone()) && it.is_dir()).take(limit).collect()
    })
    .await
}
