//! Verbs that list, find and subscribe to sessions.

use std::path::Path;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_sessions::catalog::{self, search};
use canopy_sessions::launch::trust::git_root;
use canopy_sessions::registry::pick;
use canopy_wire::verbs::{Done, FindSession, ListSessions, Sessions, Subscribe};
use canopy_wire::{ErrorCode, Refusal, Row};
use canopy_workspace::head;

use super::Request;
use crate::caller::{Subscription, UsageSubscription};

const USUAL_LIMIT: usize = 50;
const TOTAL_TIMEOUT: Duration = Duration::from_secs(1);

pub async fn subscribe(request: &Request<'_>, ask: Subscribe) -> Result<Done, Refusal> {
    let roster = request.api.sessions.registry.subscribe().await?;
    // Subscribing twice changes nothing.
    let _ = request.caller.subscription.set(Subscription {
        roster,
        all_machines: ask.machines,
        wants_changes: ask.changes,
    });
    if ask.usage {
        let _ = request.caller.usage.set(UsageSubscription::AllAccounts);
    }
    Ok(Done::default())
}

pub async fn list_sessions(request: &Request<'_>, list: ListSessions) -> Result<Sessions, Refusal> {
    let registry = &request.api.sessions.registry;
    registry.loaded().await;
    let mut sessions = match list.scope.as_deref().unwrap_or("open") {
        "open" => registry.listed_rows(),
        "recent" => {
            let mut rows = match list.keyed_only {
                Some(true) => registry.all_rows().await?,
                _ => catalog::all_rows(&request.api.sessions.catalog).await?,
            };
            rows.retain(|row| list.include_open || !registry.is_open(row.key));
            rows
        }
        _ => return Err(ErrorCode::InvalidParams.because("unknown scope")),
    };
    // A row has the branch as of the last turn, but the user may have switched or renamed the branch since.
    if sessions.iter().any(|row| row.worktree_branch.is_some()) {
        sessions =
            off_thread(move || sessions.into_iter().map(with_current_branch).collect()).await;
    }
    if list.machines && (list.include_open || list.scope.as_deref() != Some("recent")) {
        request.api.fleet.machines.joined().await;
        sessions = request.api.fleet.machines.add_rows(sessions, registry);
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
            request.release_lane();
            sessions = search::search(&request.api.sessions.catalog, sessions, query).await?;
        } else {
            sessions.retain(|row| search::row_has(row, &query));
        }
    }
    sessions.truncate(list.limit.unwrap_or(USUAL_LIMIT));
    // Wait only briefly for today's cost, because working it out for the first time after an upgrade reads every
    // journal.
    let total = tokio::time::timeout(TOTAL_TIMEOUT, request.api.sessions.ledger.today()).await;
    let per_day = request.api.config.settings().limits.per_day;
    let today = total.ok().and_then(Result::ok).map_or(registry.today(), |it| it.view(per_day));
    Ok(Sessions { sessions, today })
}

pub async fn find_session(request: &Request<'_>, find: FindSession) -> Result<Row, Refusal> {
    match request.api.sessions.registry.find(&find.query).await {
        Err(refusal) if refusal.code == ErrorCode::NoSuchSession => {
            pick(&catalog::all_rows(&request.api.sessions.catalog).await?, &find.query)
        }
        found => found,
    }
}

fn with_current_branch(row: Row) -> Row {
    let is_local_worktree =
        row.worktree_branch.is_some() && row.ssh_host.is_none() && row.cwd.exists();
    let root = is_local_worktree.then(|| git_root(&row.cwd)).flatten();
    Row { worktree_branch: root.and_then(head::branch).or(row.worktree_branch), ..row }
}
