//! The catalog of every conversation that Claude Code has on this machine, whether or not canopy started it.
//!
//! Nothing is read until a client asks. The actor then keeps a summary of each transcript for a while,
//! so that the next listing reads only the files that have changed.

pub mod search;

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use canopy_common::config::Config;
use canopy_common::{off_thread, unavailable};
use canopy_supervisor::{ChildSpec, Handle, WorkerSpec};
use canopy_wire::{Refusal, Row};
use tokio::sync::Mutex;

use crate::launch::transcripts::Folders;
use crate::launch::transcripts::index::{Entry, Index};
use crate::launch::transcripts::stem;
use crate::registry::Registry;
use crate::table::by_recency;

/// How long the index is kept after its last use. Dropping it keeps an idle daemon's memory small.
const FORGET_AFTER: Duration = Duration::from_mins(30);

pub struct Catalog {
    actor: Handle<CatalogActor>,
    config: Config,
    registry: Registry,
    /// Held while a session is created for a transcript, so that no transcript gets two sessions.
    pub resuming: Mutex<()>,
}

pub struct CatalogActor {
    config: Config,
    index: Index,
    expiry: Option<SpawnHandle>,
}

struct List;

impl Message for List {
    type Result = Vec<Arc<Entry>>;
}

impl Catalog {
    pub(crate) fn new(config: Config, registry: Registry) -> Self {
        Self { actor: Handle::new(), config, registry, resuming: Mutex::new(()) }
    }

    pub(crate) fn spec(&self) -> WorkerSpec<CatalogActor> {
        let config = self.config.clone();
        let start = move |_: &mut _| CatalogActor {
            config: config.clone(),
            index: Index::default(),
            expiry: None,
        };
        ChildSpec::worker("catalog", "catalog", start).handle(&self.actor)
    }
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
        let index = std::mem::take(&mut self.index);
        let folders = Folders::of(&self.config);
        let refreshing = off_thread(move || index.refreshed(&folders)).into_actor(self);
        AtomicResponse::new(Box::pin(refreshing.map(|index, actor, _| {
            actor.index = index;
            actor.index.entries()
        })))
    }
}

/// Lists canopy's sessions and the transcripts that belong to no session, most recently active first.
pub async fn all_rows(catalog: &Catalog) -> Result<Vec<Row>, Refusal> {
    let entries = catalog.actor.send(List).await.map_err(unavailable)?;
    let mut rows = catalog.registry.all_rows().await?;
    let mut listed: HashSet<String> = rows.iter().map(|row| row.session_id.clone()).collect();
    let settings = catalog.config.settings();
    // Leave out the transcripts that an undo has replaced. Each is an earlier version of a listed
    // conversation, and its id has the same stem.
    let stems: HashSet<String> = listed.iter().map(|id| stem(id).into()).collect();
    let others = entries.iter().map(|entry| entry.row(settings.claude_agent()));
    let others = others.filter(|row| !stems.contains(stem(&row.session_id)));
    rows.extend(others.filter(|row| listed.insert(row.session_id.clone())));
    Ok(by_recency(rows))
}
