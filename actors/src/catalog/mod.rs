//! Every conversation that Claude Code has on this machine, whoever began it.
//!
//! Nothing is read until a client asks. The actor then keeps a summary of each transcript for a while,
//! so that the next listing reads only the files that have changed.

pub mod backup;
mod folders;
mod index;
pub mod live;
mod news;
pub mod search;
mod transcript;

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use canopy_session::fold::Session;
use canopy_supervisor::{ChildSpec, Handle, WorkerSpec};
use canopy_wire::{Refusal, Row};
use index::{Entry, Index};
use tokio::sync::Mutex;

use crate::daemon::Daemon;
use crate::off_thread;
use crate::registry::{by_recency, unavailable};

pub use folders::Folders;
pub use news::News;
pub use transcript::Transcript;

/// An idle daemon stays small.
const FORGET_AFTER: Duration = Duration::from_mins(30);

pub struct Catalog {
    actor: Handle<CatalogActor>,
    /// Held while a transcript gets a session, so that it gets only one.
    pub taking_up: Mutex<()>,
}

pub struct CatalogActor {
    daemon: Rc<Daemon>,
    index: Index,
    expiry: Option<SpawnHandle>,
}

struct List;

impl Message for List {
    type Result = Vec<Arc<Entry>>;
}

impl Catalog {
    pub fn new() -> Self {
        Self { actor: Handle::new(), taking_up: Mutex::new(()) }
    }
}

pub fn spec(daemon: &Rc<Daemon>) -> WorkerSpec<CatalogActor> {
    let (daemon, handle) = (daemon.clone(), &daemon.catalog.actor);
    let start = move |_: &mut _| CatalogActor {
        daemon: daemon.clone(),
        index: Index::default(),
        expiry: None,
    };
    ChildSpec::worker("catalog", "catalog", start).handle(handle)
}

impl Actor for CatalogActor {
    type Context = Context<Self>;
}

impl Handler<List> for CatalogActor {
    type Result = AtomicResponse<Self, Vec<Arc<Entry>>>;

    fn handle(&mut self, _: List, context: &mut Context<Self>) -> Self::Result {
        let expiry = context.run_later(FORGET_AFTER, |actor, _| actor.index = Index::default());
        if let Some(earlier) = self.expiry.replace(expiry) {
            context.cancel_future(earlier);
        }
        let (index, folders) = (std::mem::take(&mut self.index), Folders::of(&self.daemon));
        let refreshing = off_thread(move || index.refreshed(&folders)).into_actor(self);
        AtomicResponse::new(Box::pin(refreshing.map(|index, actor, _| {
            actor.index = index;
            actor.index.entries()
        })))
    }
}

/// canopy's sessions, and the transcripts that are none of theirs. The most recently active come first.
pub async fn all_rows(daemon: &Daemon) -> Result<Vec<Row>, Refusal> {
    let entries = daemon.catalog.actor.send(List).await.map_err(unavailable)?;
    let mut rows = daemon.registry.all_rows().await?;
    let mut listed: HashSet<String> = rows.iter().map(|row| row.session_id.clone()).collect();
    let settings = daemon.settings();
    let others = entries.iter().map(|entry| entry.row(settings.claude_agent()));
    rows.extend(others.filter(|row| listed.insert(row.session_id.clone())));
    Ok(by_recency(rows))
}

pub async fn locate(daemon: &Daemon, id: &str) -> Option<Transcript> {
    let (folders, id) = (Folders::of(daemon), id.parse().ok()?);
    off_thread(move || folders.locate(id)).await
}

/// Whether the session's conversation is one of Claude's, on this machine.
pub fn covers(session: &Session) -> bool {
    session.origin().protocol.runs_claude() && session.origin().host.is_none()
}
