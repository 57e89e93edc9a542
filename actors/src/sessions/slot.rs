//! The place of one session in the daemon's memory: what its actors and its readers share.

use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use canopy_config::home::Home;
use canopy_session::clock::Reading;
use canopy_session::fold::{Phase, Session};
use canopy_supervisor::Handle;
use canopy_wire::event::Activity;
use canopy_wire::{ErrorCode, Refusal, Row};
use tokio::sync::{Mutex, Notify, watch};
use uuid::Uuid;

use super::history::History;
use super::launch::Vault;
use super::session::SessionActor;
use super::shim::Shim;

pub struct Slot {
    pub key: Uuid,
    pub folder: PathBuf,
    pub home: Home,
    pub vault: Vault,
    pub session: Handle<SessionActor>,
    pub shim: Handle<Shim>,
    /// Tells the session actor to look again: the journal grew, or the holder or a client came or went.
    pub nudge: Notify,
    /// Held while the registry starts, retires or removes this session.
    pub transition: Mutex<()>,
    pub clients: Cell<usize>,
    pub leases: Cell<usize>,
    /// Raised by each lease, for the archivist to see from its thread.
    pub wanted: Arc<AtomicBool>,
    /// The session is on the list that a new daemon looks after.
    pub marked_open: Cell<bool>,
    /// A stop could not be recorded, and must be before anything is relaunched.
    pub stop_owed: Cell<bool>,
    /// A reader found the cache of events damaged.
    pub rebuild_owed: Cell<bool>,
    /// Why the holder cannot write the journal, and has paused the agent.
    pub blocked: RefCell<Option<String>>,
    feed: watch::Sender<Feed>,
}

/// The latest that is known of a session. Readers are woken when it changes, and nothing is queued.
#[derive(Clone, Default)]
pub struct Feed {
    pub view: Option<View>,
    /// Why `view` is missing or has stopped advancing.
    pub trouble: Option<Refusal>,
}

/// A session at one `seq`, with its events up to there.
#[derive(Clone)]
pub struct View {
    pub session: Arc<Session>,
    pub history: History,
}

impl Feed {
    pub fn is_loaded(&self) -> bool {
        self.view.is_some() || self.trouble.is_some()
    }

    pub fn phase(&self) -> Option<&Phase> {
        self.view.as_ref().map(|view| view.session.phase())
    }
}

impl Slot {
    pub fn new(home: &Home, key: Uuid, vault: Vault) -> Self {
        Self {
            key,
            folder: home.session(key),
            home: home.clone(),
            vault,
            session: Handle::new(),
            shim: Handle::new(),
            nudge: Notify::new(),
            transition: Mutex::new(()),
            clients: Cell::new(0),
            leases: Cell::new(0),
            wanted: Arc::default(),
            marked_open: Cell::new(false),
            stop_owed: Cell::new(false),
            rebuild_owed: Cell::new(false),
            blocked: RefCell::default(),
            feed: watch::Sender::default(),
        }
    }

    pub fn feed(&self) -> watch::Ref<'_, Feed> {
        self.feed.borrow()
    }

    /// `None` until it has been loaded.
    pub fn session(&self) -> Option<Arc<Session>> {
        self.feed().view.as_ref().map(|view| view.session.clone())
    }

    pub fn follow(&self) -> watch::Receiver<Feed> {
        self.feed.subscribe()
    }

    pub fn publish(&self, feed: Feed) {
        self.feed.send_replace(feed);
    }

    pub fn report(&self, trouble: Refusal) {
        self.feed.send_modify(|feed| feed.trouble = Some(trouble));
    }

    /// The session as it is now, once it has been loaded.
    pub async fn view(&self) -> Result<View, Refusal> {
        self.feed_where(|feed| feed.view.clone().map(Ok).or_else(|| feed.trouble.clone().map(Err)))
            .await
    }

    /// Waits until `check` has something to say about the session, or the session is in trouble.
    pub async fn until<T>(
        &self,
        mut check: impl FnMut(&Session) -> Option<T>,
    ) -> Result<T, Refusal> {
        self.feed_where(|feed| {
            let found = feed.view.as_ref().and_then(|view| check(&view.session));
            found.map(Ok).or_else(|| feed.trouble.clone().map(Err))
        })
        .await
    }

    pub async fn feed_where<T>(&self, mut check: impl FnMut(&Feed) -> Option<T>) -> T {
        let mut feed = self.follow();
        loop {
            if let Some(found) = check(&feed.borrow_and_update()) {
                return found;
            }
            // The sender is in `self`, so it cannot have gone.
            let _ = feed.changed().await;
        }
    }

    /// `None` until the session has been loaded.
    pub fn row(&self, time: Reading, stall_after: Option<Duration>) -> Option<Row> {
        let feed = self.feed();
        let mut row = match &feed.view {
            Some(View { session, .. }) => {
                let stalled = time.is_past(session.silent_since(), stall_after);
                Row { clients: self.clients.get(), stalled, ..session.row() }
            }
            None => {
                feed.trouble.as_ref().map(|trouble| unreadable_row(self.key, &trouble.message))?
            }
        };
        // A stopped session has nothing to write, so a full disk is no fault of its own.
        let matters =
            |it: &&Refusal| it.code != ErrorCode::Storage || row.state != Activity::Closed;
        if let Some(cause) = &*self.blocked.borrow() {
            let reason = format!("the agent is paused until its journal can be written: {cause}");
            (row.state, row.reason, row.stalled) = (Activity::Error, Some(reason), false);
        } else if let Some(trouble) = feed.trouble.as_ref().filter(matters) {
            (row.state, row.reason) = (Activity::Error, Some(trouble.message.clone()));
        }
        Some(row.with_needs_you())
    }

    /// Stopped, or unreadable and not known to have an agent.
    pub fn is_closed(&self) -> bool {
        let feed = self.feed();
        matches!(feed.phase(), Some(Phase::Stopped { .. }))
            || (feed.trouble.is_some() && !self.marked_open.get())
    }

    pub fn may_retire(&self) -> bool {
        let has_an_alarm = self.session().is_some_and(|it| it.continues_at_reset());
        self.leases.get() == 0 && self.is_closed() && !has_an_alarm
    }
}

pub fn unreadable_row(key: Uuid, reason: &str) -> Row {
    Row {
        key,
        title: "(unreadable)".into(),
        state: Activity::Error,
        reason: Some(reason.into()),
        needs_you: true,
        ..Row::default()
    }
}
