//! Listing sessions, and finding the one that a client means.

use canopy_common::unavailable;
use canopy_session::fold::TITLE_CHARS;
use canopy_wire::event::Activity;
use canopy_wire::verbs::SessionRef;
use canopy_wire::{ErrorCode, Refusal, Row};
use uuid::Uuid;

use super::actor::Scan;
use super::{Lease, Registry, no_such_session};
use crate::table::by_recency;

const CANDIDATES_SHOWN: usize = 5;

impl Registry {
    /// Lists all sessions, including stopped ones. The first call reads a line from every session's folder.
    pub async fn all_rows(&self) -> Result<Vec<Row>, Refusal> {
        self.loaded().await;
        if !self.contents().is_scanned {
            self.actor.send(Scan).await.map_err(unavailable)??;
        }
        let mut rows = self.contents().stored.clone();
        rows.extend(
            self.resident().iter().filter_map(|handle| Some((handle.key, self.row(handle)?))),
        );
        Ok(by_recency(rows.into_values().collect()))
    }

    /// Returns a lease on the session that a request names.
    pub async fn resolve(&self, named: &SessionRef) -> Result<Lease, Refusal> {
        if let Some(key) = named.key.as_deref().and_then(|key| Uuid::try_parse(key).ok()) {
            match self.lease(key).await {
                Err(refusal)
                    if refusal.code == ErrorCode::NoSuchSession && named.session_id.is_some() => {}
                outcome => return outcome,
            }
        }
        let id = match (&named.key, &named.session_id) {
            (None, None) => {
                return Err(ErrorCode::InvalidParams.because("key or sessionId is required"));
            }
            (_, id) => id.as_ref().ok_or_else(no_such_session)?,
        };
        self.lease(self.key_of(id).await?).await
    }

    /// The key of the session whose conversation has this id.
    pub async fn key_of(&self, session_id: &str) -> Result<Uuid, Refusal> {
        let has_id = |row: &Row| row.session_id == session_id && !session_id.is_empty();
        let row = match self.open_rows().into_iter().find(has_id) {
            Some(row) => row,
            None => self.all_rows().await?.into_iter().find(has_id).ok_or_else(no_such_session)?,
        };
        Ok(row.key)
    }

    /// Returns the key of the session in which this request is open, or was open recently.
    pub async fn asker_of(&self, request_id: &str) -> Option<Uuid> {
        self.loaded().await;
        let mut sessions = self.resident().into_iter().filter_map(|handle| handle.session());
        sessions.find(|it| it.has_asked(request_id)).map(|it| it.origin().key)
    }

    /// Finds the session that `query` names, where `query` is what a user typed.
    pub async fn find(&self, query: &str) -> Result<Row, Refusal> {
        if let Ok(key) = Uuid::try_parse(query)
            && let Ok(lease) = self.lease(key).await
            && let Some(row) = self.row(&lease)
        {
            return Ok(row);
        }
        pick(&self.all_rows().await?, query)
    }
}

/// Picks the one row that `query` names. An exact id or title takes precedence over a prefix.
pub fn pick(rows: &[Row], query: &str) -> Result<Row, Refusal> {
    let lower = query.to_lowercase();
    // A title that a user chose takes precedence over an automatic title that also matches.
    let is_chosen = rows.iter().any(|row| row.named && row.title.to_lowercase() == lower);
    let counts = |row: &Row| row.named || !is_chosen;
    let tiers: [&dyn Fn(&Row) -> bool; 4] = [
        &|row| row.session_id == query || (row.title == query && counts(row)),
        &|row| row.handle().starts_with(&lower) || row.session_id.starts_with(&lower),
        &|row| row.title.to_lowercase() == lower && counts(row),
        // The start of the first prompt is a session's title until a title is generated.
        &|row| !row.named && row.first_prompt.chars().take(TITLE_CHARS).eq(query.chars()),
    ];
    let mut matches = tiers
        .iter()
        .map(|fits| rows.iter().filter(|row| !query.is_empty() && fits(row)).collect::<Vec<_>>());
    match matches.find(|rows| !rows.is_empty()).as_deref() {
        Some([row]) => Ok((*row).clone()),
        Some(several) => Err(ambiguous(query, several)),
        None => Err(ErrorCode::NoSuchSession
            .because(format!("no such session: {query:?}; `canopy ls --all` lists them"))),
    }
}

fn ambiguous(query: &str, rows: &[&Row]) -> Refusal {
    let describe = |row: &&Row| {
        let stopped = if row.state == Activity::Closed { ", stopped" } else { "" };
        format!("\n  {}  {} ({}{stopped})", row.handle(), row.title, row.project)
    };
    let listed: String = rows.iter().take(CANDIDATES_SHOWN).map(describe).collect();
    ErrorCode::AmbiguousSession.because(format!(
        "{query:?} is ambiguous: it fits {} sessions; name one by its key{listed}",
        rows.len()
    ))
}
