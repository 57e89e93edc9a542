//! Which sessions there are.

use std::path::Path;

use canopy_wire::verbs::{Done, FindSession, ListSessions, Sessions, Subscribe};
use canopy_wire::{ErrorCode, Refusal, Row};

use super::Request;
use crate::catalog::{self, search};
use crate::listeners::connection::gateway;
use crate::listeners::connection::pushes::{Subscription, Usage};
use crate::off_thread;
use crate::places::head;
use crate::registry::pick;
use crate::sessions::launch::trust::git_root;

const USUAL_LIMIT: usize = 50;

pub async fn subscribe(request: &Request<'_>, wish: Subscribe) -> Result<Done, Refusal> {
    let roster = request.daemon.registry.subscribe().await?;
    // Subscribing twice changes nothing.
    let _ = request.client.subscription.set(Subscription { roster, all_machines: wish.machines });
    if wish.usage {
        let _ = request.client.usage.set(Usage::AllAccounts);
    }
    Ok(Done::default())
}

pub async fn list_sessions(request: &Request<'_>, list: ListSessions) -> Result<Sessions, Refusal> {
    let registry = &request.daemon.registry;
    registry.loaded().await;
    let mut sessions = match list.scope.as_deref().unwrap_or("open") {
        "open" => registry.listed_rows(),
        "recent" => {
            let mut rows = match list.keyed_only {
                Some(true) => registry.all_rows().await?,
                _ => catalog::all_rows(request.daemon).await?,
            };
            rows.retain(|row| list.include_open || !registry.is_open(row.key));
            rows
        }
        _ => return Err(ErrorCode::InvalidParams.because("unknown scope")),
    };
    // Rows have the branch as of the last turn, and a person may have switched or renamed it since.
    if sessions.iter().any(|row| row.worktree_branch.is_some()) {
        sessions =
            off_thread(move || sessions.into_iter().map(with_present_branch).collect()).await;
    }
    if list.machines && (list.include_open || list.scope.as_deref() != Some("recent")) {
        request.daemon.fleet.joined().await;
        sessions = gateway::with_other_machines(request.daemon, sessions);
    }
    sessions.retain(|row| {
        let active = row.last_active_at as f64;
        list.project.as_ref().is_none_or(|project| {
            *project == row.project || [&row.cwd, row.own_folder()].contains(&Path::new(project))
        }) && list.since.is_none_or(|since| active >= since.floor())
            && list.until.is_none_or(|until| active <= until)
    });
    if let Some(query) = list.query.as_deref().map(str::to_lowercase).filter(|it| !it.is_empty()) {
        if list.full_text == Some(true) {
            request.step_aside();
            sessions = search::search(request.daemon, sessions, query).await?;
        } else {
            sessions.retain(|row| search::row_has(row, &query));
        }
    }
    sessions.truncate(list.limit.unwrap_or(USUAL_LIMIT));
    Ok(Sessions { sessions })
}

pub async fn find_session(request: &Request<'_>, find: FindSession) -> Result<Row, Refusal> {
    match request.daemon.registry.find(&find.query).await {
        Err(refusal) if refusal.code == ErrorCode::NoSuchSession => {
            pick(&catalog::all_rows(request.daemon).await?, &find.query)
        }
        found => found,
    }
}

fn with_present_branch(row: Row) -> Row {
    let is_local_worktree =
        row.worktree_branch.is_some() && row.ssh_host.is_none() && row.cwd.exists();
    let root = is_local_worktree.then(|| git_root(&row.cwd)).flatten();
    Row { worktree_branch: root.and_then(head::branch).or(row.worktree_branch), ..row }
}
