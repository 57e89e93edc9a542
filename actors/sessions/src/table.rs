//! Which sessions exist, and which of them have actors. Only the registry's actor writes this table.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::{Rc, Weak};
use std::time::Duration;

use canopy_common::clock::Clock;
use canopy_common::config::Config;
use canopy_session::fold::Session;
use canopy_supervisor::Supervisor;
use canopy_wire::changes::Conflict;
use canopy_wire::event::Activity;
use canopy_wire::limits::RECENT_KEYS;
use canopy_wire::money::to_dollars;
use canopy_wire::stop::StopCause;
use canopy_wire::{Row, Today, Waiting};
use tokio::sync::watch;
use uuid::Uuid;

use crate::session::SessionHandle;

/// How long a listing waits for sessions that are still being folded, before it leaves them out.
const LOADING_TIMEOUT: Duration = Duration::from_secs(5);

const STOPPED_IN_ROSTER: usize = 100;

#[derive(Default)]
pub(crate) struct Contents {
    /// The sessions that have actors: those that are open, and those that someone holds a lease on.
    pub resident: HashMap<Uuid, Resident>,
    /// The rows of the sessions whose actors were stopped and, once `is_scanned` is set, of all other
    /// sessions.
    pub stored: HashMap<Uuid, Row>,
    pub is_scanned: bool,
    /// The sessions that the reaper has stopped for being idle, the latest first.
    pub reaped: Vec<Uuid>,
    /// The sessions that were most recently removed, the latest first.
    pub removed: Vec<Uuid>,
    /// For each session, the other sessions and the branches that its changes conflict with.
    pub conflicts: HashMap<Uuid, Vec<Conflict>>,
    /// The position in line of each session that waits to be admitted.
    pub positions: HashMap<Uuid, usize>,
    pub today: Today,
    /// Set once every session that an earlier daemon left open has its actors.
    pub is_recovered: bool,
}

impl Contents {
    /// Adds rows that were read from disk. A row that is already in the table is newer, and is kept. The row of a
    /// session that was removed while the disk was being read is left out.
    pub fn add_stored(&mut self, rows: Vec<Row>) {
        for row in rows.into_iter().filter(|row| !self.removed.contains(&row.key)) {
            self.stored.entry(row.key).or_insert(row);
        }
    }

    pub fn note_reaped(&mut self, key: Uuid) {
        put_first(&mut self.reaped, key);
    }

    pub fn note_removed(&mut self, key: Uuid) {
        put_first(&mut self.removed, key);
    }

    pub fn set_conflicts(&mut self, conflicts: HashMap<Uuid, Vec<Conflict>>) {
        for (key, row) in &mut self.stored {
            row.conflicts = conflicts.get(key).cloned().unwrap_or_default();
        }
        self.conflicts = conflicts;
    }
}

/// Puts `key` at the front of a list of recent sessions that subscribers get.
fn put_first(keys: &mut Vec<Uuid>, key: Uuid) {
    keys.retain(|other| *other != key);
    keys.truncate(RECENT_KEYS - 1);
    keys.insert(0, key);
}

pub(crate) struct Resident {
    pub handle: Rc<SessionHandle>,
    pub branch: Supervisor,
}

/// A read-only view of the table.
#[derive(Clone)]
pub struct Table {
    contents: watch::Receiver<Contents>,
    /// Every session handle that is still in use, so that a session never has two.
    handles: Rc<RefCell<HashMap<Uuid, Weak<SessionHandle>>>>,
    config: Config,
    clock: Rc<Clock>,
}

impl Table {
    pub(crate) fn new(config: Config, clock: Rc<Clock>) -> (watch::Sender<Contents>, Self) {
        let (writer, contents) = watch::channel(Contents::default());
        (writer, Self { contents, handles: Rc::default(), config, clock })
    }

    pub(crate) fn contents(&self) -> watch::Ref<'_, Contents> {
        self.contents.borrow()
    }

    /// The sessions that have actors.
    pub fn resident(&self) -> Vec<Rc<SessionHandle>> {
        self.contents().resident.values().map(|resident| resident.handle.clone()).collect()
    }

    /// Returns the session's handle, or `None` unless the session has actors.
    pub fn get(&self, key: Uuid) -> Option<Rc<SessionHandle>> {
        self.contents().resident.get(&key).map(|resident| resident.handle.clone())
    }

    pub fn is_open(&self, key: Uuid) -> bool {
        self.get(key).is_some_and(|handle| !handle.is_closed())
    }

    /// Returns the unique handle for `key`, whether or not such a session exists.
    pub(crate) fn handle(&self, key: Uuid) -> Rc<SessionHandle> {
        let mut handles = self.handles.borrow_mut();
        if let Some(handle) = handles.get(&key).and_then(Weak::upgrade) {
            return handle;
        }
        if handles.len() == handles.capacity() {
            handles.retain(|_, handle| handle.strong_count() > 0);
        }
        let handle = Rc::new(SessionHandle::new(&self.config.home, key));
        handles.insert(key, Rc::downgrade(&handle));
        handle
    }

    /// Waits until a new daemon has loaded the sessions that the previous daemon left open.
    pub async fn loaded(&self) {
        let _ = self.contents.clone().wait_for(|contents| contents.is_recovered).await;
        let all = async {
            for handle in self.resident() {
                handle.feed_where(|feed| feed.is_loaded().then_some(())).await;
            }
        };
        let _ = tokio::time::timeout(LOADING_TIMEOUT, all).await;
    }

    /// Returns the session's row, or `None` until the session has been loaded.
    pub fn row(&self, handle: &SessionHandle) -> Option<Row> {
        let settings = self.config.settings();
        let contents = self.contents();
        let mut row = handle.row(self.clock.read(), settings.sessions.stall_after)?;
        row.conflicts = contents.conflicts.get(&row.key).cloned().unwrap_or_default();
        let position =
            contents.positions.get(&row.key).copied().unwrap_or(contents.positions.len() + 1);
        row.waiting = row.waiting.map(|waiting| Waiting { position, ..waiting });
        // Leave the budget out of a stopped session's row. That row is cached, so it would go on
        // showing settings that have since changed.
        if let Some(session) = handle.session().filter(|_| row.state != Activity::Closed) {
            let limits = &settings.limits;
            row.budget_usd =
                session.budget(limits.per_session).map(|(_, budget)| to_dollars(budget));
            row.uncounted = limits.has_budget() && session.is_uncapped();
        }
        Some(row)
    }

    /// Today's total, as it was last worked out.
    pub fn today(&self) -> Today {
        self.contents().today
    }

    /// Whether the session's own budget or the day's leaves nothing for a title, a recap or a keep-alive.
    pub fn is_over_budget(&self, session: &Session) -> bool {
        let today = self.today();
        let per_session = self.config.settings().limits.per_session;
        today.budget_usd.is_some_and(|budget| today.cost_usd >= budget)
            || session
                .budget(per_session)
                .is_some_and(|(_, budget)| session.spent().micro_usd >= budget)
    }

    /// Lists the open sessions, including parked ones, most recently active first.
    pub fn open_rows(&self) -> Vec<Row> {
        let open = self.resident().into_iter().filter(|handle| !handle.is_closed());
        by_recency(open.filter_map(|handle| self.row(&handle)).collect())
    }

    /// The open sessions, and the stopped ones that have a turn which nobody has seen or a prompt for later.
    pub fn listed_rows(&self) -> Vec<Row> {
        let Contents { resident, stored, .. } = &*self.contents();
        let is_listed = |row: &Row| {
            row.state == Activity::Closed && (row.needs_you || row.next_prompt_at.is_some())
        };
        let live = resident.values().filter_map(|it| {
            self.row(&it.handle).filter(|row| !it.handle.is_closed() || is_listed(row))
        });
        let retired =
            stored.values().filter(|row| is_listed(row) && !resident.contains_key(&row.key));
        by_recency(live.chain(retired.cloned()).collect())
    }

    /// Like [`Self::listed_rows`], but with a limit on stopped sessions, because this list is sent on every
    /// change.
    pub fn roster_rows(&self) -> Vec<Row> {
        let mut rows = self.listed_rows();
        let mut stopped = 0;
        rows.retain(|row| {
            stopped += usize::from(row.state == Activity::Closed);
            row.state != Activity::Closed || stopped <= STOPPED_IN_ROSTER
        });
        rows
    }

    pub fn removed_keys(&self) -> Vec<Uuid> {
        self.contents().removed.clone()
    }

    pub fn reaped_rows(&self) -> Vec<Row> {
        let row = |key: &Uuid| match self.contents().resident.get(key) {
            Some(resident) => self.row(&resident.handle),
            None => self.contents().stored.get(key).cloned(),
        };
        let is_reaped = |row: &Row| {
            row.state == Activity::Closed
                && StopCause::of(row.reason.as_deref()) == Some(StopCause::Reaped)
        };
        self.contents().reaped.iter().filter_map(row).filter(is_reaped).collect()
    }
}

pub fn by_recency(mut rows: Vec<Row>) -> Vec<Row> {
    rows.sort_by_key(|row| (std::cmp::Reverse(row.last_active_ms), row.key));
    rows
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_scan_does_not_bring_back_a_session_that_was_removed_meanwhile() {
        let [removed, kept] = [1, 2].map(Uuid::from_u128);
        let mut contents = Contents::default();
        contents.note_removed(removed);
        contents.add_stored([removed, kept].map(|key| Row { key, ..Row::default() }).into());
        assert_eq!(Vec::from_iter(contents.stored.into_keys()), [kept]);
    }
}
