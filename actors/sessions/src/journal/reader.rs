//! Folds a session's journal from disk, and maintains its event cache and its checkpoint. File access here
//! blocks, except in [`JournalReader::keep_up`].

use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use canopy_common::failpoint;
use canopy_common::metrics::series;
use canopy_journal::event_cache::Batch;
use canopy_session::fold::{FoldError, Session};
use canopy_shim::journal::{self, Contents, ReadAt, Reader};
use canopy_shim::{crash, private};
use canopy_wire::{ErrorCode, Refusal, Seq};

use super::checkpoint;
use super::stored::first_state;
use crate::events::history::{History, View};
use crate::journal::tally::{MetricsCounter, Totals};

/// How many bytes of the journal are folded before readers are notified.
pub(super) const STRIDE: usize = 256 * 1024;
/// Up to this many bytes are folded on the actors' thread, because that is faster than waking another thread.
const MAX_INLINE_FOLD: u64 = 4096;
/// How many journal bytes may pile up before a new checkpoint is saved. The three limits apply after a turn,
/// during a pause within a turn, and while output never pauses.
const CHECKPOINT_AFTER_TURN: u64 = 256 * 1024;
const CHECKPOINT_IN_TURN: u64 = 64 * 1024 * 1024;
const CHECKPOINT_IN_FLOOD: u64 = 512 * 1024 * 1024;
/// How many uncompressed bytes the journal and the event cache together may gain before they are sealed.
const SEAL_AFTER: u64 = 256 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum JournalError {
    #[error(transparent)]
    Disk(#[from] io::Error),
    #[error(transparent)]
    FoldError(#[from] FoldError),
}

impl JournalError {
    pub fn refusal(&self, folder: &Path) -> Refusal {
        match self {
            Self::Disk(error) if error.kind() != io::ErrorKind::NotFound => canopy_common::storage_refusal(error),
            _ => ErrorCode::SessionDamaged.because(format!(
                "the session's history in {} cannot be read: {self}; nothing was deleted, so restore it or `canopy rm` the session",
                folder.display()
            )),
        }
    }
}

pub struct JournalReader {
    folder: PathBuf,
    journal: Reader,
    session: Arc<Session>,
    history: History,
    checkpointed: u64,
    /// The combined length of the journal and the event cache when sealing was last asked for.
    length_at_sealing: u64,
    turns_synced: usize,
    tally: MetricsCounter,
}

impl JournalReader {
    /// Resumes from the checkpoint if it matches the journal and the event cache, and otherwise starts from
    /// the first record.
    pub fn open(folder: &Path) -> Result<Self, JournalError> {
        let mut journal = Reader::open(folder)?;
        let saved = checkpoint::load(folder, journal.contents()).and_then(|(header, session)| {
            let (sealed, events) = (header.events_sealed, header.events);
            let history = History::open(folder, sealed, events.length, header.events_after).ok()?;
            events.begins(&history, sealed).then_some((session, header.journal.length, history))
        });
        let (session, position, history) = match saved {
            Some(saved) => saved,
            None => (first_state(&journal)?, 0, History::create(folder, 0)?),
        };
        journal.seek(position);
        Ok(Self {
            folder: folder.into(),
            length_at_sealing: journal.contents().base() + history.base(),
            journal,
            turns_synced: session.turns_ended(),
            session: session.into(),
            history,
            checkpointed: position,
            tally: MetricsCounter::open(folder),
        })
    }

    pub fn session(&self) -> &Arc<Session> {
        &self.session
    }

    pub fn history(&self) -> &History {
        &self.history
    }

    pub fn view(&self) -> View {
        View { session: self.session.clone(), history: self.history.clone() }
    }

    pub fn journal_length(&self) -> io::Result<u64> {
        self.journal.contents().length()
    }

    /// Whether the journal has been deleted or cut short, as by restoring a backup. A sealing replaces the
    /// journal's file too, but keeps every byte, so in that case this reader moves on to the new file.
    pub fn journal_was_replaced(&mut self) -> io::Result<bool> {
        let contents = self.journal.contents();
        let file = contents.live().metadata()?;
        let length = contents.base() + file.len();
        let successor = match private::is_at(contents.live(), &self.folder.join(journal::FILE)) {
            Ok(true) => return Ok(length < self.journal.position()),
            Ok(false) => Contents::open(&self.folder),
            Err(error) => Err(error),
        };
        match successor {
            Ok(successor) if successor.base() >= length => {
                self.journal.continue_in(successor);
                Ok(false)
            }
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            // A file that still has a name somewhere has only been moved, with the data folder.
            Ok(_) | Err(_) => Ok(file.nlink() == 0),
        }
    }

    /// Folds up to [`STRIDE`] bytes toward the journal length `goal`, and returns whether the goal is
    /// reached. The goal is fixed, so that an agent that never pauses cannot keep the session from making
    /// decisions.
    pub fn advance(&mut self, goal: u64) -> Result<bool, JournalError> {
        let (lines, more) =
            self.fold(goal.saturating_sub(self.journal.reach()).min(STRIDE as u64))?;
        self.tally.publish();
        self.history.append(&lines)?;
        Ok(!more || self.journal.reach() >= goal)
    }

    /// Folds a few lines of a streaming turn, and returns whether that left nothing for [`Self::advance`].
    /// This method does not block: it reads only what was just written, which is in the kernel's memory, and
    /// writes to no file.
    pub fn keep_up(&mut self) -> Result<bool, JournalError> {
        let behind = self.journal_length()?.saturating_sub(self.journal.position());
        let is_in_sealed_part = self.journal.position() < self.journal.contents().base();
        if behind > MAX_INLINE_FOLD
            || is_in_sealed_part
            || !self.session.is_streaming()
            || !self.history.has_room()
        {
            return Ok(false);
        }
        let (lines, _) = self.fold(behind)?;
        self.history.hold(&lines);
        Ok(!self.tally.has_unsaved())
    }

    /// Folds the next `bytes` of the journal. Returns the resulting event lines, and whether anything was
    /// read.
    fn fold(&mut self, bytes: u64) -> Result<(Vec<u8>, bool), JournalError> {
        failpoint::pass(format_args!("fold:{}", self.session.origin().key));
        let (mut batch, mut events) = (Batch::with_capacity(bytes as usize), Vec::new());
        let more = self.journal.read(bytes as usize, |record| {
            let before = Totals::of(&self.session);
            Arc::make_mut(&mut self.session).apply(record, &mut events)?;
            if !self.session.past().importing {
                self.tally.note(record, &events, before, Totals::of(&self.session));
            }
            batch.add(record, &events);
            events.clear();
            Ok::<_, JournalError>(())
        })?;
        Ok((batch.into_lines(), more))
    }

    pub fn needs_sync(&self) -> bool {
        // A sync takes as long as the folding did, so during a turn it waits for a pause in the output,
        // unless `CHECKPOINT_IN_FLOOD` is reached first.
        let is_lull = || self.journal_length().is_ok_and(|length| length == self.journal.reach());
        self.turns_synced != self.session.turns_ended()
            || self.unsaved() >= CHECKPOINT_IN_FLOOD
            || (self.unsaved() >= CHECKPOINT_IN_TURN && is_lull())
    }

    /// Puts a turn's streamed output on disk.
    pub fn sync(&mut self) -> io::Result<()> {
        self.turns_synced = self.session.turns_ended();
        let began = Instant::now();
        crash::point("turn.ended");
        self.journal.contents().live().sync_data()?;
        series::SYNC_TIME.of("turn").observe(began.elapsed());
        if self.unsaved() >= CHECKPOINT_AFTER_TURN.max(self.least_checkpoint_interval()) {
            self.checkpoint()
        } else {
            self.history.flush()
        }
    }

    /// The state grows a little with each turn, so saving it at a fixed interval would take quadratic time. The
    /// interval therefore grows with the number of turns.
    fn least_checkpoint_interval(&self) -> u64 {
        self.turns_synced as u64 * 1024
    }

    /// Whether the journal and the event cache have grown enough to be sealed. After it returns true, it returns
    /// false until they have grown by that much again.
    pub fn take_need_to_seal(&mut self) -> bool {
        let length = self.journal.position() + self.history.length;
        // Each sealing saves a checkpoint, so sealings must be no more frequent than checkpoints may be.
        let interval = SEAL_AFTER.max(self.least_checkpoint_interval());
        let is_due = length >= self.length_at_sealing + interval;
        if is_due {
            self.length_at_sealing = length;
        }
        is_due
    }

    /// Ends a sealing that compressed the files as far as the view `compressed`. This empties the event cache's live
    /// file, unless that has gained events since. It also saves a checkpoint, because the last one describes files
    /// that have been replaced.
    pub fn finish_sealing(&mut self, compressed: &View) -> io::Result<()> {
        let extent = |it: &History| (it.generation, it.length);
        if extent(&compressed.history) == extent(&self.history) {
            self.history.start_new_file(&self.folder)?;
            crash::point("seal.emptied");
        }
        // Count whatever is still uncompressed towards the next sealing. If the journal has not changed at all, its
        // writer refused for a lasting reason, such as a full disk, and the next attempt waits for more growth.
        if compressed.session.head() != self.session.head() {
            self.length_at_sealing = self.journal.contents().base() + self.history.base();
        }
        // Force a checkpoint, which would otherwise be skipped if no record is new.
        self.checkpointed = 0;
        self.checkpoint()
    }

    pub fn checkpoint(&mut self) -> io::Result<()> {
        if self.unsaved() > 0 {
            // Set this before saving, so that a save that fails on a full disk is not retried on every line.
            self.checkpointed = self.journal.position();
            self.history.flush()?;
            checkpoint::save(
                &self.folder,
                &self.session,
                (self.journal.contents(), self.checkpointed),
                &self.history,
            )?;
        }
        Ok(())
    }

    /// Folds all that is in the journal, which may have been sealed since it was opened.
    pub fn catch_up(&mut self) -> Result<(), JournalError> {
        let position = self.journal.position();
        self.journal = Reader::open(&self.folder)?;
        self.journal.seek(position);
        let goal = self.journal_length()?;
        while !self.advance(goal)? {}
        Ok(())
    }

    /// Drops the cached events up to `cursor`, seals the rest, and saves a checkpoint that says so.
    pub fn forget_events(&mut self, cursor: Seq) -> io::Result<()> {
        let start = self.history.offset_after(cursor).map_err(io::Error::other)?;
        let mut kept = vec![0; (self.history.length - start) as usize];
        self.history.fill_at(&mut kept, start)?;
        // Delete the checkpoint first, so that after a crash it is not matched against the new cache.
        checkpoint::discard(&self.folder);
        self.history = History::create(&self.folder, cursor)?;
        self.history.append(&kept)?;
        crash::point("seal.trimmed");
        if !kept.is_empty() {
            self.history.compress(&self.folder, || false)?;
        }
        self.finish_sealing(&self.view())
    }

    fn unsaved(&self) -> u64 {
        self.journal.position() - self.checkpointed
    }
}
