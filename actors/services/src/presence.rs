//! Tracks who is paying attention to each session. The notifier asks about people, and the reaper
//! asks about scripts.
//!
//! Nothing here is stored on disk. After a restart, clients report their presence again.

use std::cell::{Cell, RefCell};
use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::{Rc, Weak};
use std::time::Duration;

use canopy_shim::now;
use canopy_wire::Millis;
use canopy_wire::verbs::ReportPresence;
use uuid::Uuid;

/// How long a script still counts as listening after its `listen` request ends. A script has no
/// `listen` open while it handles the events from the previous one.
const LISTEN_GRACE: Duration = Duration::from_mins(2);
const DEPARTURES_KEPT: usize = 256;
/// How long the end of a `wait_merge` request is remembered. The notifier asks about it within seconds.
const MERGE_WAIT_KEPT: Duration = Duration::from_mins(1);

#[derive(Default)]
pub struct Presence {
    clients: RefCell<Vec<Weak<ClientPresence>>>,
    /// The prompts that clients have stopped waiting for, and when they stopped. These are
    /// remembered because a client leaves as soon as it has its reply.
    departures: RefCell<VecDeque<(Awaited, Millis)>>,
    /// How many `listen` requests are open, and when the last one ended, for each session. The key
    /// `None` is for requests that cover all sessions.
    listens: RefCell<HashMap<Option<Uuid>, (usize, Millis)>>,
    /// How many `wait_merge` requests are open, and when the last one ended, for each session.
    merge_waits: RefCell<HashMap<Uuid, (usize, Millis)>>,
}

type Awaited = (Uuid, String);

/// The presence of one client connection, which lasts until this value is dropped.
#[derive(Default)]
pub struct ClientPresence {
    presence: Rc<Presence>,
    enrolled: Cell<bool>,
    visible: RefCell<HashSet<Uuid>>,
    reported: Cell<Millis>,
    awaited: RefCell<Option<Awaited>>,
    listens: Cell<usize>,
}

/// A guard that represents an open `listen` request.
pub struct Listening<'a> {
    client_presence: &'a ClientPresence,
    covers: Option<Option<Uuid>>,
}

/// A guard that represents an open `wait_merge` request.
pub struct MergeWait<'a> {
    presence: &'a Presence,
    key: Uuid,
}

impl Presence {
    pub fn client_presence(self: &Rc<Self>) -> Rc<ClientPresence> {
        let mut client_presence = ClientPresence::default();
        client_presence.presence = self.clone();
        client_presence.into()
    }

    /// Whether someone has the session on screen, and has typed or clicked in the last `within`.
    pub fn is_watching(&self, key: Uuid, within: Duration) -> bool {
        self.any(|it| is_recent(it.reported.get(), within) && it.visible.borrow().contains(&key))
    }

    /// Whether a client was waiting for this prompt's turn at the time `ended`.
    pub fn was_awaiting(&self, key: Uuid, reply_id: &str, ended: Millis) -> bool {
        let is_it = |awaited: &Awaited| awaited.0 == key && awaited.1 == reply_id;
        self.any(|it| it.awaited.borrow().as_ref().is_some_and(is_it))
            || self.departures.borrow().iter().any(|(it, left)| is_it(it) && *left >= ended)
    }

    /// Registers a request that waits for the next step of the session's merge.
    pub fn await_merge(&self, key: Uuid) -> MergeWait<'_> {
        let mut waits = self.merge_waits.borrow_mut();
        waits.retain(|_, (open, ended)| *open > 0 || is_recent(*ended, MERGE_WAIT_KEPT));
        waits.entry(key).or_default().0 += 1;
        MergeWait { presence: self, key }
    }

    /// Whether a client has waited for the session's merge at any time from `since` on.
    pub fn was_awaiting_merge(&self, key: Uuid, since: Millis) -> bool {
        self.merge_waits.borrow().get(&key).is_some_and(|&(open, ended)| open > 0 || ended >= since)
    }

    /// Whether a `listen` request covers the session, or did until a moment ago.
    pub fn is_listening(&self, key: Uuid, idle_timeout: Duration) -> bool {
        let grace = LISTEN_GRACE.min(idle_timeout);
        let listens = self.listens.borrow();
        let mut covering = [None, Some(key)].into_iter().filter_map(|it| listens.get(&it));
        covering.any(|&(open, ended)| open > 0 || is_recent(ended, grace))
    }

    fn any(&self, test: impl Fn(&ClientPresence) -> bool) -> bool {
        self.clients.borrow().iter().filter_map(Weak::upgrade).any(|it| test(&it))
    }

    fn depart(&self, awaited: Option<Awaited>) {
        let Some(awaited) = awaited else { return };
        let mut departures = self.departures.borrow_mut();
        departures.truncate(DEPARTURES_KEPT - 1);
        departures.push_front((awaited, now()));
    }
}

impl ClientPresence {
    pub fn report(self: &Rc<Self>, ReportPresence { visible, awaiting }: ReportPresence) {
        if !self.enrolled.replace(true) {
            let mut clients = self.presence.clients.borrow_mut();
            clients.retain(|it| it.strong_count() > 0);
            clients.push(Rc::downgrade(self));
        }
        self.visible.replace(visible.into_iter().collect());
        self.reported.set(now());
        self.presence.depart(self.awaited.replace(awaiting.map(|it| (it.key, it.reply_id))));
    }

    pub fn listens(&self) -> usize {
        self.listens.get()
    }

    /// Registers a `listen` request. Unless it is `passive`, the request stops the reaper from
    /// stopping the session `key`, or any session if `key` is `None`.
    pub fn listen(&self, key: Option<Uuid>, passive: bool) -> Listening<'_> {
        self.listens.update(|open| open + 1);
        if !passive {
            let mut listens = self.presence.listens.borrow_mut();
            listens.retain(|_, (open, ended)| *open > 0 || is_recent(*ended, LISTEN_GRACE));
            listens.entry(key).or_default().0 += 1;
        }
        Listening { client_presence: self, covers: (!passive).then_some(key) }
    }
}

impl Drop for ClientPresence {
    fn drop(&mut self) {
        self.presence.depart(self.awaited.take());
    }
}

impl Drop for Listening<'_> {
    fn drop(&mut self) {
        self.client_presence.listens.update(|open| open - 1);
        let mut listens = self.client_presence.presence.listens.borrow_mut();
        if let Some((open, ended)) = self.covers.and_then(|key| listens.get_mut(&key)) {
            *open -= 1;
            *ended = now();
        }
    }
}

impl Drop for MergeWait<'_> {
    fn drop(&mut self) {
        if let Some((open, ended)) = self.presence.merge_waits.borrow_mut().get_mut(&self.key) {
            *open -= 1;
            *ended = now();
        }
    }
}

/// Whether `time` is less than `within` from now. This uses the wall clock, which keeps running
/// while the machine sleeps, because whoever was present before the sleep has probably left.
fn is_recent(time: Millis, within: Duration) -> bool {
    Duration::from_millis(now().abs_diff(time)) < within
}
