//! The in-memory state of one session that its actors and its readers share.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use canopy_common::{off_thread, storage_refusal};
use canopy_config::home::Home;
use canopy_journal::event_cache::Damaged;
use canopy_session::clock::Reading;
use canopy_session::fold::{Phase, Session};
use canopy_supervisor::Handle;
use canopy_wire::event::Activity;
use canopy_wire::{ErrorCode, Refusal, Row, Seq};
use tokio::sync::{Mutex, Notify, watch};
use uuid::Uuid;

use super::actor::{Rebuild, SessionActor};
use super::holder_link;
use crate::events::history::{History, View};
use crate::journal::unreadable_row;
use crate::store::Store;

/// One session in the daemon's memory. It outlives the session's actors, since a client may stay attached
/// to a session that has stopped.
pub struct SessionHandle {
    pub key: Uuid,
    pub folder: PathBuf,
    feed: watch::Sender<Feed>,
    pub(crate) actor: Handle<SessionActor>,
    pub(super) holder_link: holder_link::Address,
    /// Wakes the session actor when the journal has grown, or the holder or a client has come or gone.
    pub(super) wakeups: Notify,
    /// Held while the session's actors are started or stopped, and while its files are compacted or deleted.
    pub(crate) transition: Mutex<()>,
    clients: Cell<usize>,
    upgrade_hold: UpgradeHold,
    pub(crate) leases: Cell<usize>,
    /// Set whenever a lease is taken, so that a compaction on another thread gives up.
    pub(crate) wanted: Arc<AtomicBool>,
    /// Whether the session is on the list of open sessions, which a new daemon loads at startup.
    pub(crate) marked_open: Cell<bool>,
    /// The end of the journal when the session was first read, which tells whether it has changed since.
    pub(crate) loaded_at: Cell<Option<Seq>>,
    /// Held while an undo is planned and recorded, so that two undos do not store their changesets
    /// under the same name.
    pub undoing: Mutex<()>,
    /// Whether the user stopped the session and that could not be recorded. The stop must be
    /// recorded before any relaunch. This is a flag and not a message, because it must outlive an
    /// actor that panics on every attempt.
    pub(crate) needs_stop: Cell<bool>,
}

/// Keeps an upgrade waiting until it is dropped, for a client that would not attach again by itself.
#[derive(Clone, Default)]
pub struct UpgradeHold(Rc<()>);

/// The latest known state of a session. Readers are woken when it changes, and nothing is queued for them.
#[derive(Clone, Default)]
pub struct Feed {
    pub view: Option<View>,
    /// Why `view` is missing or has stopped advancing.
    pub failure: Option<Refusal>,
}

impl Feed {
    pub fn is_loaded(&self) -> bool {
        self.view.is_some() || self.failure.is_some()
    }

    pub fn phase(&self) -> Option<&Phase> {
        self.view.as_ref().map(|view| view.session.phase())
    }
}

impl SessionHandle {
    pub(crate) fn new(home: &Home, key: Uuid) -> Self {
        Self {
            key,
            folder: home.session(key),
            feed: watch::Sender::default(),
            actor: Handle::new(),
            holder_link: holder_link::Address::default(),
            wakeups: Notify::new(),
            transition: Mutex::new(()),
            clients: Cell::new(0),
            upgrade_hold: UpgradeHold::default(),
            leases: Cell::new(0),
            wanted: Arc::default(),
            marked_open: Cell::new(false),
            loaded_at: Cell::new(None),
            undoing: Mutex::default(),
            needs_stop: Cell::new(false),
        }
    }

    /// Wakes the session actor, so that it checks the journal and the outside state again.
    pub fn wake_up(&self) {
        self.wakeups.notify_one();
    }

    /// How many clients are attached.
    pub fn clients(&self) -> usize {
        self.clients.get()
    }

    pub fn hold_upgrade(&self) -> UpgradeHold {
        self.upgrade_hold.clone()
    }

    pub fn holds_upgrade(&self) -> bool {
        Rc::strong_count(&self.upgrade_hold.0) > 1
    }

    pub(crate) fn count_client(&self, change: isize) {
        self.clients.update(|clients| clients.saturating_add_signed(change));
        self.wake_up();
    }

    /// Marks the session as open on disk. Call this before anything that leads to a launch, or a new daemon
    /// would not look for the agent.
    pub(crate) async fn mark_open(&self, store: &Store) -> Result<(), Refusal> {
        if !self.marked_open.get() {
            let store = store.clone();
            let key = self.key;
            off_thread(move || store.mark_open(key)).await.map_err(storage_refusal)?;
            self.marked_open.set(true);
        }
        Ok(())
    }

    /// Asks the session actor to rebuild the event cache from the journal, and does not wait for it.
    pub(crate) fn request_rebuild(&self) {
        if let Some(view) = &self.feed().view {
            self.actor.tell(Rebuild { damaged: view.history.generation });
        }
    }

    pub fn feed(&self) -> watch::Ref<'_, Feed> {
        self.feed.borrow()
    }

    /// Returns the session's state, or `None` until the session has been loaded.
    pub fn session(&self) -> Option<Arc<Session>> {
        self.feed().view.as_ref().map(|view| view.session.clone())
    }

    pub fn follow(&self) -> watch::Receiver<Feed> {
        self.feed.subscribe()
    }

    pub(crate) fn publish(&self, feed: Feed) {
        self.loaded_at.update(|first| first.or(feed.view.as_ref().map(|view| view.session.head())));
        self.feed.send_replace(feed);
    }

    pub(crate) fn report(&self, failure: Refusal) {
        self.feed.send_modify(|feed| feed.failure = Some(failure));
    }

    /// Waits until the session has been loaded, and returns its current view.
    pub async fn view(&self) -> Result<View, Refusal> {
        self.feed_where(|feed| feed.view.clone().map(Ok).or_else(|| feed.failure.clone().map(Err)))
            .await
    }

    /// Waits until `check` returns `Some` for the session, or until the feed reports a failure.
    pub async fn until<T>(
        &self,
        mut check: impl FnMut(&Session) -> Option<T>,
    ) -> Result<T, Refusal> {
        self.feed_where(|feed| {
            let found = feed.view.as_ref().and_then(|view| check(&view.session));
            found.map(Ok).or_else(|| feed.failure.clone().map(Err))
        })
        .await
    }

    pub async fn feed_where<T>(&self, mut check: impl FnMut(&Feed) -> Option<T>) -> T {
        let mut feed = self.follow();
        loop {
            if let Some(found) = check(&feed.borrow_and_update()) {
                return found;
            }
            // This cannot fail, because `self` owns the sender.
            let _ = feed.changed().await;
        }
    }

    /// Returns the session's row in listings, or `None` until the session has been loaded.
    pub fn row(&self, time: Reading, stall_after: Option<Duration>) -> Option<Row> {
        let feed = self.feed();
        let mut row = match &feed.view {
            Some(View { session, .. }) => {
                let stalled = time.is_past(session.silent_since(), stall_after);
                Row { clients: self.clients.get(), stalled, ..session.row() }
            }
            None => {
                feed.failure.as_ref().map(|failure| unreadable_row(self.key, &failure.message))?
            }
        };
        // Don't show a storage error on a stopped session, which has nothing to write.
        let matters =
            |it: &&Refusal| it.code != ErrorCode::Storage || row.state != Activity::Closed;
        if let Some(cause) = self.pause_cause() {
            let reason = format!("the agent is paused until canopy can save its output: {cause}");
            row.state = Activity::Error;
            row.reason = Some(reason);
            row.stalled = false;
        } else if let Some(failure) = feed.failure.as_ref().filter(matters) {
            row.state = Activity::Error;
            row.reason = Some(failure.message.clone());
        }
        Some(row.with_needs_you())
    }

    /// Returns whether the session is stopped, or is unreadable and not known to have an agent.
    pub fn is_closed(&self) -> bool {
        let feed = self.feed();
        matches!(feed.phase(), Some(Phase::Stopped { .. }))
            || (feed.failure.is_some() && !self.marked_open.get())
    }

    pub(crate) fn may_retire(&self) -> bool {
        let has_work = self.session().is_some_and(|it| it.has_work_for_daemon());
        self.leases.get() == 0 && self.is_closed() && !has_work
    }

    /// Rebuilds the event cache behind `damaged` from the journal, and returns the new view. The caller must
    /// hold a lease.
    pub async fn rebuilt(&self, damaged: &History) -> Result<View, Refusal> {
        // If the actor is parked, the feed has the failure to report.
        let _ = self.actor.send(Rebuild { damaged: damaged.generation }).await;
        self.feed_where(|feed| {
            let rebuilt =
                feed.view.clone().filter(|view| view.history.generation != damaged.generation);
            rebuilt.map(Ok).or_else(|| feed.failure.clone().map(Err))
        })
        .await
    }

    /// Reads from the history of `view`, off this thread. The caller must hold a lease.
    pub async fn read<T: Send + 'static>(
        &self,
        view: &View,
        read: impl Fn(&History) -> Result<T, Damaged> + Copy + Send + 'static,
    ) -> Result<T, Refusal> {
        let history = view.history.clone();
        if let Ok(found) = off_thread(move || read(&history)).await {
            return Ok(found);
        }
        let history = self.rebuilt(&view.history).await?.history;
        off_thread(move || read(&history)).await.map_err(canopy_common::storage_refusal)
    }
}
