//! Folds what a session's journal has gained, and shows the outcome to its readers.

use std::rc::Rc;
use std::sync::Arc;

use canopy_session::fold::Session;
use canopy_wire::{ErrorCode, Refusal};
use tracing::{info, warn};

use super::checkpoint;
use super::ledger::{Fault, Ledger};
use crate::daemon::Daemon;
use crate::off_thread;
use crate::sessions::{Feed, Slot};

pub struct Publisher {
    daemon: Rc<Daemon>,
    slot: Rc<Slot>,
    /// Dropped after any fault, so the next attempt starts from the files.
    ledger: Option<Ledger>,
    /// As subscribers were last told.
    blocked: bool,
}

impl Publisher {
    pub fn new(daemon: Rc<Daemon>, slot: Rc<Slot>) -> Self {
        Self { daemon, slot, ledger: None, blocked: false }
    }

    /// Whether the journal that is being read has been deleted or cut short, as by restoring a backup.
    pub fn journal_was_replaced(&self) -> bool {
        self.ledger.as_ref().is_some_and(Ledger::journal_was_replaced)
    }

    /// Has the next fold start from the files as they are now.
    pub fn reopen(&mut self) {
        self.ledger = None;
    }

    /// Folds to the journal's present end.
    pub async fn fold(&mut self) -> Result<Arc<Session>, Refusal> {
        self.fold_showing(|_| true).await
    }

    /// As [`Self::fold`], but readers get only the states that are `presentable`.
    pub async fn fold_showing(
        &mut self,
        presentable: impl Fn(&Session) -> bool,
    ) -> Result<Arc<Session>, Refusal> {
        let _guard = ReportIfUnwinding(self.slot.clone());
        let rebuild = self.slot.begin_rebuild();
        let folded = match self.ledger.take().filter(|_| !rebuild) {
            Some(ledger) => self.follow(ledger, &presentable).await,
            None => self.replay(rebuild).await,
        };
        let ledger = folded.map_err(|fault| fault.refusal(&self.slot.folder))?;
        if presentable(ledger.session()) {
            self.publish(&ledger);
        }
        Ok(self.ledger.insert(ledger).session().clone())
    }

    /// Readers get each stride as it is folded.
    async fn follow(
        &self,
        mut ledger: Ledger,
        presentable: impl Fn(&Session) -> bool,
    ) -> Result<Ledger, Fault> {
        if ledger.keep_up()? {
            return Ok(ledger);
        }
        let goal = ledger.journal_length()?;
        loop {
            let arrived;
            (arrived, ledger) = stride(ledger, goal).await?;
            if arrived {
                return Ok(ledger);
            } else if presentable(ledger.session()) {
                self.publish(&ledger);
            }
        }
    }

    /// Readers get no state on the way, since they may be past it.
    async fn replay(&self, rebuild: bool) -> Result<Ledger, Fault> {
        let folder = self.slot.folder.clone();
        let opening = off_thread(move || {
            if rebuild {
                checkpoint::discard(&folder);
            }
            Ledger::open(&folder)
        });
        self.follow(opening.await?, |_| false).await
    }

    fn publish(&self, ledger: &Ledger) {
        let feed = self.slot.feed().clone();
        let (before, after) = (feed.view.as_ref().map(|view| &view.session), ledger.session());
        if feed.trouble.is_none() && before.is_some_and(|before| Arc::ptr_eq(before, after)) {
            return;
        }
        if before.is_none_or(|before| before.report() != after.report()) {
            self.daemon.limits.note(after);
        }
        self.slot.publish(Feed { view: Some(ledger.view()), trouble: None });
        if before.is_some_and(|before| before.phase().name() != after.phase().name()) {
            info!(session = %self.slot.key, phase = after.phase().name());
        }
        // A second request in one millisecond leaves the row as it was.
        let outline = |session: &Session| (session.row(), session.requests().count());
        if feed.trouble.is_some() || before.is_none_or(|before| outline(before) != outline(after)) {
            self.daemon.registry.changed(self.slot.key);
        }
    }

    pub fn report(&self, trouble: Refusal) {
        // A holder that is slow to answer is no fault of the session's.
        let passing = trouble.code == ErrorCode::Unavailable && self.slot.feed().view.is_some();
        if passing || self.slot.feed().trouble.as_ref() == Some(&trouble) {
            return;
        }
        warn!(session = %self.slot.key, %trouble);
        self.slot.report(trouble);
        self.daemon.registry.changed(self.slot.key);
    }

    /// Tells subscribers if the holder has paused the agent, or let it go on.
    pub fn report_pause(&mut self) {
        if self.blocked != self.slot.blocked.borrow().is_some() {
            self.blocked = !self.blocked;
            info!(session = %self.slot.key, cause = ?self.slot.blocked.borrow(), paused = self.blocked);
            self.daemon.registry.changed(self.slot.key);
        }
    }

    pub async fn sync(&mut self) {
        let Some(mut ledger) = self.ledger.take_if(|ledger| ledger.owes_sync()) else { return };
        let (synced, ledger) = off_thread(move || (ledger.sync(), ledger)).await;
        self.ledger = Some(ledger);
        if let Err(error) = synced {
            warn!(session = %self.slot.key, %error, "cannot sync the journal");
        }
    }

    pub async fn close(&mut self) {
        if let Some(mut ledger) = self.ledger.take()
            && let Err(error) = off_thread(move || ledger.checkpoint()).await
        {
            warn!(session = %self.slot.key, %error, "cannot write the checkpoint");
        }
    }
}

/// Says whether the ledger has got to `goal`.
async fn stride(mut ledger: Ledger, goal: u64) -> Result<(bool, Ledger), Fault> {
    off_thread(move || Ok((ledger.advance(goal)?, ledger))).await
}

/// Keeps readers from waiting for a fold that panics every time.
struct ReportIfUnwinding(Rc<Slot>);

impl Drop for ReportIfUnwinding {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let message = "canopy failed while reading this session; see `canopy daemon logs`. Its agent is unharmed";
            self.0.report(ErrorCode::Unavailable.because(message));
        }
    }
}
