//! Verbs for browsing folders on this machine and on SSH hosts, and for reading a session's files.

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use canopy_common::off_thread;
use canopy_session::fold::Session;
use canopy_sessions::changes::Changesets;
use canopy_sessions::launch;
use canopy_wire::limits::NAME;
use canopy_wire::verbs::{
    BrowseDir, Changes, DiffScope, Directory, FilePiece, FindFiles, FoundFiles, ListSshHosts, Made,
    Mkdir, PatchPiece, ReadFile, ReadPatch, SessionDiff, SessionRef, SshHosts,
};
use canopy_wire::{ErrorCode, Refusal};
use canopy_workspace::diff::{self, Base};
use canopy_workspace::{Place, browse, read, ssh};

use super::{Lane, Request};

const USUAL_MATCHES: usize = 20;
const MOST_MATCHES: usize = 1000;
/// The most bytes of a patch in one answer. Encoded as base64, they still fit in one line on the wire.
const PATCH_PIECE: usize = 10 << 20;
pub async fn browse_dir(request: &Request<'_>, ask: BrowseDir) -> Result<Directory, Refusal> {
    let path = ask.path.filter(|path| !path.as_os_str().is_empty()).unwrap_or("~".into());
    let place = folder(request, ask.ssh_host, path).await?;
    request.move_to_read(lane_for_files(&place)).await;
    browse::list(place, ask.show_hidden).await
}

pub async fn mkdir(request: &Request<'_>, ask: Mkdir) -> Result<Made, Refusal> {
    let place = folder(request, ask.ssh_host, ask.parent).await?;
    if place.host.is_some() {
        request.move_to(lane_for_files(&place)).await;
    }
    Ok(Made { path: browse::make(place, ask.name).await? })
}

pub async fn find_files(request: &Request<'_>, ask: FindFiles) -> Result<FoundFiles, Refusal> {
    if ask.query.len() > NAME {
        return Err(ErrorCode::InvalidParams.because(format!("a query is at most {NAME} bytes")));
    }
    let limit = ask.limit.unwrap_or(USUAL_MATCHES).min(MOST_MATCHES);
    let place = place_of(request, &ask.session).await?;
    request.release_lane();
    Ok(FoundFiles { files: request.api.file_finder.find(place, ask.query, limit).await? })
}

pub async fn read_file(request: &Request<'_>, ask: ReadFile) -> Result<FilePiece, Refusal> {
    let session = request.session(&ask.session).await?.view().await?.session;
    let place = whole_checkout(request, &session).await?;
    request.move_to_read(lane_for_files(&place)).await;
    let below_root = session.folder().strip_prefix(&place.folder).unwrap_or(Path::new(""));
    let path = below_root.join(ask.path);
    read::piece(place, path, ask.offset).await
}

pub async fn session_diff(request: &Request<'_>, ask: SessionDiff) -> Result<Changes, Refusal> {
    let session = request.session(&ask.session).await?.view().await?.session;
    let changesets = Changesets::of(&request.api.sessions.planner, &session);
    let changes = match changesets.diff(&session, &ask.scope).await? {
        Some(turns) => turns.changes().await?,
        None => {
            let (place, trusted) = place_to_compare(request, &session).await?;
            let paths = paths_of(&session, &ask.scope);
            let paths = Vec::from_iter(paths.iter().map(String::as_str));
            diff::changes(place, trusted, base_of(&session), &paths).await?
        }
    };
    Ok(Changes { mark: session.changeset_count(), ..changes })
}

pub async fn read_patch(request: &Request<'_>, ask: ReadPatch) -> Result<PatchPiece, Refusal> {
    let session = request.session(&ask.session).await?.view().await?.session;
    let changesets = Changesets::of(&request.api.sessions.planner, &session);
    let patch = match changesets.diff(&session, &ask.scope).await? {
        Some(turns) => turns.patch().await?,
        None => {
            let (place, trusted) = place_to_compare(request, &session).await?;
            let paths = paths_of(&session, &ask.scope);
            let paths = Vec::from_iter(paths.iter().map(String::as_str));
            diff::patch(place, trusted, base_of(&session), &paths).await?
        }
    };
    let cut = move || {
        let start = ask.offset.min(patch.len());
        let end = patch.len().min(start + PATCH_PIECE);
        PatchPiece {
            base64: BASE64_STANDARD.encode(&patch[start..end]),
            digest: format!("{:032x}", xxhash_rust::xxh3::xxh3_128(&patch)),
            next: (end < patch.len()).then_some(end),
        }
    };
    Ok(off_thread(cut).await)
}

/// Returns the checkout to diff for `session`, and whether its repository is trusted.
async fn place_to_compare(
    request: &Request<'_>,
    session: &Session,
) -> Result<(Place, bool), Refusal> {
    let place = whole_checkout(request, session).await?;
    let trusted = launch::is_trusted(&request.api.sessions.planner, &place).await;
    request.move_to_read(lane_for_files(&place)).await;
    Ok((place, trusted))
}

/// Returns the root of the session's worktree, even if the agent works in a subfolder. For a
/// session without a worktree, returns the session's folder.
async fn whole_checkout(request: &Request<'_>, session: &Session) -> Result<Place, Refusal> {
    let place = request.api.sessions.planner.place_of_agent(session).await?;
    Ok(Place { folder: session.worktree_root().unwrap_or(session.folder()).into(), ..place })
}

fn paths_of(session: &Session, scope: &DiffScope) -> Vec<String> {
    scope.paths.iter().map(|path| session.folder().join(path).to_string_lossy().into()).collect()
}

fn base_of(session: &Session) -> Base<'_> {
    match session.worktree_root() {
        Some(_) => Base::ForkPoint(session.own_worktree().map(|worktree| &*worktree.base)),
        None => Base::Head,
    }
}

pub async fn list_ssh_hosts(_: &Request<'_>, _: ListSshHosts) -> Result<SshHosts, Refusal> {
    let hosts = off_thread(|| std::env::home_dir().map(|home| ssh::config::hosts(&home))).await;
    Ok(SshHosts { hosts: hosts.unwrap_or_default() })
}

fn lane_for_files(place: &Place) -> Lane {
    Lane::Files(place.host.as_ref().map(|host| host.name.clone()))
}

async fn place_of(request: &Request<'_>, named: &SessionRef) -> Result<Place, Refusal> {
    let lease = request.session(named).await?;
    request.api.sessions.planner.place_of_agent(&lease.view().await?.session).await
}

/// Locates `folder` on `host`. If no host is given and the caller is attached to a session, the
/// folder is on the machine where that session's agent runs.
async fn folder(
    request: &Request<'_>,
    host: Option<String>,
    folder: PathBuf,
) -> Result<Place, Refusal> {
    if host.is_none() && request.caller.attached.get().is_some() {
        let place = Place { folder, ..place_of(request, &SessionRef::default()).await? };
        if place.host.is_none() {
            canopy_mac::folders::check_access(&place.env.expand_home(&place.folder)).await?;
        }
        return Ok(place);
    }
    request.api.sessions.planner.place(host.as_deref(), folder, None).await
}
