//! Folds the new records of a session's journal, and publishes the result to the session's readers.

use std::rc::Rc;
use std::sync::Arc;

use canopy_common::{off_thread, storage_refusal};
use canopy_session::fold::Session;
use canopy_wire::{ErrorCode, Refusal, Row};
use tracing::{debug, info, warn};

use crate::events::history::View;
use crate::journal::{JournalError, JournalReader, checkpoint};
use crate::session::{Dependencies, Feed, SessionHandle};

pub(crate) struct Publisher {
    deps: Rc<Dependencies>,
    handle: Rc<SessionHandle>,
    /// The journal reader. It is dropped after any failure, so that the next attempt starts from the files.
    reader: Option<JournalReader>,
    /// Whether the agent is paused, as subscribers were last told.
    is_paused: bool,
}

impl Publisher {
    pub fn new(deps: Rc<Dependencies>, handle: Rc<SessionHandle>) -> Self {
        Self { deps, handle, reader: None, is_paused: false }
    }

    /// Whether the journal that is being read has been deleted or cut short, as by restoring a backup.
    pub fn journal_was_replaced(&mut self) -> Result<bool, Refusal> {
        let replaced = self.reader.as_mut().map_or(Ok(false), JournalReader::journal_was_replaced);
        replaced.map_err(storage_refusal)
    }

    /// Makes the next fold reopen the files.
    pub fn reopen(&mut self) {
        self.reader = None;
    }

    /// Discards the event cache if it is still of the generation `damaged`, so that the next fold
    /// rebuilds it.
    pub async fn discard_cache(&mut self, damaged: u64) {
        let Feed { view, failure } = self.handle.feed().clone();
        if view.as_ref().is_some_and(|view| view.history.generation != damaged) {
            return;
        }
        debug!(session = %self.handle.key, "building the event cache again");
        self.reopen();
        let folder = self.handle.folder.clone();
        off_thread(move || checkpoint::discard(&folder)).await;
        // A rebuild may succeed even on a full disk, so don't let readers take an earlier storage error for
        // its outcome.
        if failure.is_some_and(|it| it.code == ErrorCode::Storage) {
            self.handle.publish(Feed { view, failure: None });
        }
    }

    /// Folds to the journal's present end.
    pub async fn fold(&mut self) -> Result<Arc<Session>, Refusal> {
        // If the journal has just been sealed, this call moves the reader to its new file. The answer is ignored,
        // because the driver checks for a restored backup itself.
        self.journal_was_replaced()?;
        self.fold_publishing_if(|_| true).await
    }

    /// Like [`Self::fold`], but publishes a state to readers only if `presentable` returns true for it.
    pub async fn fold_publishing_if(
        &mut self,
        presentable: impl Fn(&Session) -> bool,
    ) -> Result<Arc<Session>, Refusal> {
        let _guard = ReportIfUnwinding(self.handle.clone());
        let folded = match self.reader.take() {
            Some(reader) => self.follow(reader, &presentable).await,
            None => self.replay().await,
        };
        let reader = folded.map_err(|fault| fault.refusal(&self.handle.folder))?;
        if presentable(reader.session()) {
            self.publish(&reader);
        }
        Ok(self.reader.insert(reader).session().clone())
    }

    /// Folds to the journal's current end, and publishes each state on the way that `presentable` accepts.
    async fn follow(
        &self,
        mut reader: JournalReader,
        presentable: impl Fn(&Session) -> bool,
    ) -> Result<JournalReader, JournalError> {
        if reader.keep_up()? {
            return Ok(reader);
        }
        let goal = reader.journal_length()?;
        loop {
            let has_reached_goal;
            (has_reached_goal, reader) = fold_next_part(reader, goal).await?;
            if has_reached_goal {
                return Ok(reader);
            } else if presentable(reader.session()) {
                self.publish(&reader);
            }
        }
    }

    /// Reopens the journal and folds it. Intermediate states are not published, because readers may already
    /// have seen later ones.
    async fn replay(&self) -> Result<JournalReader, JournalError> {
        let folder = self.handle.folder.clone();
        let opening = off_thread(move || JournalReader::open(&folder));
        self.follow(opening.await?, |_| false).await
    }

    fn publish(&self, reader: &JournalReader) {
        let feed = self.handle.feed().clone();
        let before = feed.view.as_ref().map(|view| &view.session);
        let after = reader.session();
        // A view from before a sealing is replaced too, because it keeps the cache's old file on the disk.
        let is_current = |it: &View| {
            Arc::ptr_eq(&it.session, after) && it.history.base() == reader.history().base()
        };
        if feed.failure.is_none() && feed.view.as_ref().is_some_and(is_current) {
            return;
        }
        if before.is_none_or(|before| before.report() != after.report()) {
            self.deps.planner.limits.note(after);
        }
        self.handle.publish(Feed { view: Some(reader.view()), failure: None });
        if before.is_some_and(|before| before.phase().name() != after.phase().name()) {
            info!(session = %self.handle.key, phase = after.phase().name());
        }

        if feed.failure.is_some()
            || before.is_none_or(|before| Observed::of(before) != Observed::of(after))
        {
            self.deps.registry.changed(self.handle.key);
        }
    }

    pub fn report(&self, failure: Refusal) {
        // Don't show a holder that is slow to answer as a failure of the session.
        let is_slow_holder =
            failure.code == ErrorCode::Unavailable && self.handle.feed().view.is_some();
        if is_slow_holder || self.handle.feed().failure.as_ref() == Some(&failure) {
            return;
        }
        warn!(session = %self.handle.key, %failure);
        self.handle.report(failure);
        self.deps.registry.changed(self.handle.key);
    }

    /// Tells subscribers if the holder has paused or resumed the agent.
    pub fn report_pause(&mut self) {
        if self.is_paused != self.handle.pause_cause().is_some() {
            self.is_paused = !self.is_paused;
            info!(session = %self.handle.key, cause = ?self.handle.pause_cause(), paused = self.is_paused);
            self.deps.registry.changed(self.handle.key);
        }
    }

    /// Does the disk work that waits until the session has nothing else to do.
    pub async fn sync(&mut self) {
        if self.reader.as_mut().is_some_and(JournalReader::take_need_to_seal) {
            (self.deps.request_sealing)(self.handle.key);
        }
        let Some(mut reader) = self.reader.take_if(|reader| reader.needs_sync()) else { return };
        let (synced, reader) = off_thread(move || (reader.sync(), reader)).await;
        self.reader = Some(reader);
        if let Err(error) = synced {
            warn!(session = %self.handle.key, %error, "cannot sync the journal");
        }
    }

    /// Runs [`JournalReader::finish_sealing`] on another thread.
    pub async fn finish_sealing(&mut self, compressed: View) {
        let Some(mut reader) = self.reader.take() else { return };
        let (finished, reader) =
            off_thread(move || (reader.finish_sealing(&compressed), reader)).await;
        self.reader = Some(reader);
        if let Err(error) = finished {
            warn!(session = %self.handle.key, %error, "cannot finish compressing the events");
        }
    }

    pub async fn close(&mut self) {
        if let Some(mut reader) = self.reader.take()
            && let Err(error) = off_thread(move || reader.checkpoint()).await
        {
            warn!(session = %self.handle.key, %error, "cannot write the checkpoint");
        }
    }
}

/// The parts of a session's state that other actors follow through the registry. The registry is
/// told of a new state only if these have changed, because each report wakes all of those actors.
#[derive(PartialEq)]
struct Observed {
    row: Row,
    /// A second request in the same millisecond leaves the row unchanged.
    requests: usize,
    /// The admissions actor needs this field and the next. The row does not show, for example, that
    /// a turn which ran out of allowance is ready to be admitted again.
    is_agent_at_work: bool,
    awaits_admission: bool,
}

impl Observed {
    fn of(session: &Session) -> Self {
        Self {
            row: session.row(),
            requests: session.requests().count(),
            is_agent_at_work: session.is_agent_at_work(),
            awaits_admission: session.awaits_admission(false),
        }
    }
}

/// Folds the next part of the journal on the blocking pool, and returns whether `goal` has been reached.
async fn fold_next_part(
    mut reader: JournalReader,
    goal: u64,
) -> Result<(bool, JournalReader), JournalError> {
    off_thread(move || Ok((reader.advance(goal)?, reader))).await
}

/// Reports a failure when dropped during a panic, so that readers do not wait forever for a fold that always
/// panics.
struct ReportIfUnwinding(Rc<SessionHandle>);

impl Drop for ReportIfUnwinding {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let message = "canopy failed while reading this session; see `canopy daemon logs`. Its agent is unharmed";
            self.0.report(ErrorCode::Unavailable.because(message));
        }
    }
}
