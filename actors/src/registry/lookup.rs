//! Listing sessions, and finding the one that a client means.

use std::time::Duration;

use canopy_session::fold::TITLE_CHARS;
use canopy_wire::event::Activity;
use canopy_wire::stop::StopCause;
use canopy_wire::verbs::SessionRef;
use canopy_wire::{ErrorCode, Refusal, Row};
use uuid::Uuid;

use super::{Lease, Registry, no_such_session};
use crate::off_thread;
use crate::sessions::Slot;

/// How long a listing waits for sessions that are still being folded, before it leaves them out.
const LOADING_TIMEOUT: Duration = Duration::from_secs(5);
const CANDIDATES_SHOWN: usize = 5;
const REAPED_SHOWN: usize = 20;
const STOPPED_IN_ROSTER: usize = 100;

impl Registry {
    /// Waits until a new daemon knows the sessions that it inherited.
    pub async fn loaded(&self) {
        let _ = self.recovered.subscribe().wait_for(|recovered| *recovered).await;
        let all = async {
            for slot in self.resident() {
                slot.feed_where(|feed| feed.is_loaded().then_some(())).await;
            }
        };
        let _ = tokio::time::timeout(LOADING_TIMEOUT, all).await;
    }

    /// `None` until the session has been loaded.
    pub fn row(&self, slot: &Slot) -> Option<Row> {
        slot.row(self.clock.read(), self.settings.borrow().sessions.stall_after)
    }

    /// Parked sessions too. The most recently active come first.
    pub fn open_rows(&self) -> Vec<Row> {
        let open = self.resident().into_iter().filter(|slot| !slot.is_closed());
        by_recency(open.filter_map(|slot| self.row(&slot)).collect())
    }

    /// The open sessions, and the stopped ones that have a turn which nobody has seen.
    pub fn listed_rows(&self) -> Vec<Row> {
        let (resident, stored) = (self.resident.borrow(), self.stored.borrow());
        let is_unseen = |row: &Row| row.state == Activity::Closed && row.needs_you;
        let live = resident.values().filter_map(|it| {
            self.row(&it.slot).filter(|row| !it.slot.is_closed() || is_unseen(row))
        });
        let retired =
            stored.values().filter(|row| is_unseen(row) && !resident.contains_key(&row.key));
        by_recency(live.chain(retired.cloned()).collect())
    }

    /// As [`Self::listed_rows`], but with a limit on the stopped ones, since it is sent on every change.
    pub fn roster_rows(&self) -> Vec<Row> {
        let (mut rows, mut stopped) = (self.listed_rows(), 0);
        rows.retain(|row| {
            stopped += usize::from(row.state == Activity::Closed);
            row.state != Activity::Closed || stopped <= STOPPED_IN_ROSTER
        });
        rows
    }

    pub fn note_reaped(&self, key: Uuid) {
        let mut reaped = self.reaped.borrow_mut();
        reaped.retain(|other| *other != key);
        reaped.truncate(REAPED_SHOWN - 1);
        reaped.insert(0, key);
    }

    pub fn reaped_rows(&self) -> Vec<Row> {
        let row = |key: &Uuid| match self.resident.borrow().get(key) {
            Some(resident) => self.row(&resident.slot),
            None => self.stored.borrow().get(key).cloned(),
        };
        let is_reaped = |row: &Row| {
            row.state == Activity::Closed
                && StopCause::of(row.reason.as_deref()) == Some(StopCause::Reaped)
        };
        self.reaped.borrow().iter().filter_map(row).filter(is_reaped).collect()
    }

    /// The first call reads a line from every session's folder.
    pub async fn all_rows(&self) -> Result<Vec<Row>, Refusal> {
        self.loaded().await;
        self.scanned
            .get_or_try_init(async || {
                let store = self.store.clone();
                for row in off_thread(move || store.rows()).await.map_err(crate::storage_refusal)? {
                    self.stored.borrow_mut().entry(row.key).or_insert(row);
                }
                Ok::<_, Refusal>(())
            })
            .await?;
        let mut rows = self.stored.borrow().clone();
        rows.extend(self.resident().iter().filter_map(|slot| Some((slot.key, self.row(slot)?))));
        Ok(by_recency(rows.into_values().collect()))
    }

    /// The session that a request names.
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
        let has_id = |row: &Row| row.session_id == *id && !id.is_empty();
        let row = match self.open_rows().into_iter().find(has_id) {
            Some(row) => row,
            None => self.all_rows().await?.into_iter().find(has_id).ok_or_else(no_such_session)?,
        };
        self.lease(row.key).await
    }

    /// The session that has this request open, or had until lately.
    pub async fn asker_of(&self, request_id: &str) -> Option<Uuid> {
        self.loaded().await;
        let mut sessions = self.resident().into_iter().filter_map(|slot| slot.session());
        sessions.find(|it| it.has_asked(request_id)).map(|it| it.origin().key)
    }

    /// The session that a person typed.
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

/// An exact id or title comes before a prefix.
pub fn pick(rows: &[Row], query: &str) -> Result<Row, Refusal> {
    let lower = query.to_lowercase();
    // A title that nobody chose never gets in the way of one that somebody did.
    let is_chosen = rows.iter().any(|row| row.named && row.title.to_lowercase() == lower);
    let counts = |row: &Row| row.named || !is_chosen;
    let tiers: [&dyn Fn(&Row) -> bool; 4] = [
        &|row| row.session_id == query || (row.title == query && counts(row)),
        &|row| row.handle().starts_with(&lower) || row.session_id.starts_with(&lower),
        &|row| row.title.to_lowercase() == lower && counts(row),
        // Its title until one was generated.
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

pub fn by_recency(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_key(|row| (std::cmp::Reverse(row.last_active_ms), row.key));
    rows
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
