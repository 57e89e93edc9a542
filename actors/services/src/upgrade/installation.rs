//! What the upgrade watcher looks at: the binary on disk, and the turns that are running.

use std::rc::Rc;
use std::sync::Arc;

use canopy_common::executable::Executable;
use canopy_common::off_thread;
use canopy_config::home::Home;
use canopy_sessions::registry::Registry;
use canopy_sessions::session::SessionHandle;
use canopy_wire::Hold;
use canopy_wire::stamp::Stamp;
use futures_util::future::LocalBoxFuture;
use tokio::sync::watch;

use super::probe;

/// What the upgrade watcher needs to know about the installed binary and the sessions. Tests
/// implement this in place of [`Installed`].
pub trait Installation {
    /// Returns the stamp of the installed binary, or `None` if that is the binary that is running.
    fn new_binary(&self) -> LocalBoxFuture<'_, Option<Stamp>>;

    /// The installed binary's build, or why it must not take over.
    fn probe(&self) -> LocalBoxFuture<'_, Result<String, String>>;

    /// Waits until the sessions are known. The receiver wakes whenever a turn may have begun or ended.
    fn sessions(&self) -> LocalBoxFuture<'_, watch::Receiver<()>>;

    /// The sessions that an upgrade waits for.
    fn holds(&self) -> Vec<Hold>;
}

pub struct Installed {
    pub home: Home,
    pub executable: Arc<Executable>,
    pub registry: Registry,
    /// Whether this daemon is a `canopy runner`. A runner exits when its jobs are done, so it never
    /// upgrades.
    pub is_runner: bool,
}

impl Installation for Installed {
    fn new_binary(&self) -> LocalBoxFuture<'_, Option<Stamp>> {
        let path = self.executable.path.clone();
        Box::pin(async move {
            let stamp = off_thread(move || path.metadata().ok().map(Stamp::from)).await;
            stamp.filter(|stamp| *stamp != self.executable.stamp && !self.is_runner)
        })
    }

    fn probe(&self) -> LocalBoxFuture<'_, Result<String, String>> {
        Box::pin(probe::run(&self.executable.path, &self.home))
    }

    fn sessions(&self) -> LocalBoxFuture<'_, watch::Receiver<()>> {
        Box::pin(async {
            self.registry.loaded().await;
            self.registry.changes()
        })
    }

    fn holds(&self) -> Vec<Hold> {
        let hold = |handle: Rc<SessionHandle>| {
            let session = handle.session()?;
            let reason = if session.is_in_turn() {
                session.activity().name()
            } else if handle.holds_upgrade() {
                "its page is open in an app that would not reconnect"
            } else {
                return None;
            };
            Some(Hold { key: handle.key, title: session.title(), reason: reason.into() })
        };
        let mut holds = Vec::from_iter(self.registry.resident().into_iter().filter_map(hold));
        holds.sort_by_key(|hold| hold.key);
        holds
    }
}
