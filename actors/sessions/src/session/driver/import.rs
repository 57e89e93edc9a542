//! Imports the turns that were added to a session's conversation outside canopy.

use std::io;
use std::sync::Arc;

use canopy_common::{off_thread, storage_refusal};
use canopy_session::fold::{Decision, DecisionRecord, Session};
use canopy_session::imported::ImportedTurn;
use canopy_shim::{crash, now};
use canopy_wire::Refusal;
use canopy_wire::stamp::Stamp;
use tracing::warn;

use super::{READER_TIMEOUT, SessionDriver};
use crate::launch::transcripts::{self, Folders, Transcript, UnreadTurns, live};
use crate::launch::{Plan, config_folder};
use crate::session::JournalOwner;
use crate::session::holder_link::CommitOutcome;

/// The agent's transcript as it was when it was last read.
pub(super) struct Imported {
    transcript: Transcript,
    /// Whether the whole transcript was imported. If not, an unfinished turn was left for later.
    is_whole: bool,
}

impl Imported {
    /// Returns whether reading the transcript again, given its current `stamp`, would find nothing new.
    fn covers(&self, stamp: Stamp, is_live: bool) -> bool {
        self.transcript.stamp == stamp && (self.is_whole || is_live)
    }
}

impl SessionDriver {
    /// Imports the turns that were made outside canopy since the agent last spoke, so that readers see them.
    pub async fn catch_up(&mut self) -> Result<(), Refusal> {
        let session = self.refresh(READER_TIMEOUT).await?.0;
        if !session.phase().is_at_rest() {
            self.handle.wake_up();
            return self.check_other_claudes(&session).await.map(drop);
        }
        match self.transcript(&session).await {
            Some(transcript) if transcript.modified() > session.past().left => {
                let is_live = self.check_not_open_elsewhere(&session).await.is_err();
                // Wake the actor, so that it updates the transcript's backup after the import.
                self.handle.wake_up();
                self.import_from(Some(transcript), session, is_live).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Fails if the conversation is open in a Claude process that does not belong to this session.
    pub(super) async fn check_not_open_elsewhere(&self, session: &Session) -> Result<(), Refusal> {
        if !transcripts::covers(session) || session.lent_to().is_some() {
            return Ok(());
        }
        let folders = Folders::of(&self.deps.config);
        let ours = session.processes();
        let conversation = session.conversation().to_owned();
        off_thread(move || live::check(&folders, &conversation, &ours)).await
    }

    /// Registers the Claude config folder that this launch uses, so that the catalog looks there too.
    pub(super) async fn note_folder(&self, session: &Session, plan: &Plan) -> Result<(), Refusal> {
        if !transcripts::covers(session) {
            return Ok(());
        }
        let folder = config_folder(&plan.spawn.cwd, &plan.spawn.environment());
        let folders = Folders::of(&self.deps.config);
        off_thread(move || folders.add(folder)).await.map_err(storage_refusal)
    }

    /// Completes the history from the transcript after an agent has ended unexpectedly. A failure
    /// is only logged.
    pub(super) async fn repair_gap(&mut self, session: &Arc<Session>) {
        self.has_checked_for_gap = true;
        // A full disk must not keep the session from being read or stopped.
        if let Err(refusal) = self.repair(session).await {
            warn!(session = %self.handle.key, %refusal, "cannot complete the history");
        }
    }

    /// Adds what the session's own agent did while nothing recorded it. The agent must have ended.
    pub(super) async fn repair(&mut self, session: &Arc<Session>) -> Result<Arc<Session>, Refusal> {
        let Some(transcript) = self.transcript(session).await else { return Ok(session.clone()) };
        let reader = session.clone();
        let opened = off_thread(move || UnreadTurns::unrecorded(&transcript, &reader)).await;
        match self.readable(opened).flatten() {
            Some(missed) => self.copy(missed, Decision::Repair).await,
            None => Ok(session.clone()),
        }
    }

    /// Copies the turns that the journal lacks from the transcript, and returns whether there were any. The
    /// session must have no agent, or one that is idle in a terminal.
    pub(super) async fn import(
        &mut self,
        session: &Arc<Session>,
        is_live: bool,
    ) -> Result<bool, Refusal> {
        self.import_from(self.transcript(session).await, session.clone(), is_live).await
    }

    pub(super) async fn transcript(&self, session: &Session) -> Option<Transcript> {
        if !transcripts::covers(session) {
            return None;
        }
        transcripts::locate(&self.deps.config, session.conversation()).await
    }

    async fn import_from(
        &mut self,
        transcript: Option<Transcript>,
        mut session: Arc<Session>,
        is_live: bool,
    ) -> Result<bool, Refusal> {
        let mut title = None;
        // The last holder may still be exiting, and nothing can be imported while it owns the journal.
        let has_holder = self.handle.journal_owner(READER_TIMEOUT).await? == JournalOwner::Holder;
        if has_holder && !session.runs_in_terminal() {
            return Ok(false);
        }
        let is_read = |stamp| self.imported.as_ref().is_some_and(|it| it.covers(stamp, is_live));
        if let Some(transcript) = transcript.filter(|it| !is_read(it.stamp)) {
            let (source, reader) = (transcript.clone(), session.clone());
            let opened = off_thread(move || {
                if !UnreadTurns::may_exist(&source, reader.past())? {
                    return Ok(None);
                }
                let summary = source.summary()?;
                Ok(Some((summary, UnreadTurns::for_session(&source, &reader, is_live)?)))
            });
            match self.readable(opened.await) {
                Some(Some((summary, unread))) => {
                    let is_whole = !(is_live && unread.is_unfinished());
                    title = summary.title().map(Into::into);
                    session = self.copy(unread, Decision::Import).await?;
                    self.imported = Some(Imported { transcript, is_whole });
                }
                Some(None) => self.imported = Some(Imported { transcript, is_whole: true }),
                None => {}
            }
        }
        if !session.past().importing {
            return Ok(false);
        }
        self.commit_without_input(Decision::Imported { title }).await?;
        self.publisher.fold().await.map(|_| true)
    }

    async fn copy(
        &mut self,
        mut unread: UnreadTurns,
        decision: fn(Box<ImportedTurn>) -> Decision,
    ) -> Result<Arc<Session>, Refusal> {
        loop {
            let batch;
            (batch, unread) = off_thread(move || {
                let record = |(at, turn): (u64, _)| {
                    let payload = DecisionRecord::from(decision(Box::new(turn))).payload();
                    (if at == 0 { now() } else { at.min(now()) }, payload)
                };
                let batch = unread.next_batch();
                (batch.map(|it| it.map(|it| Vec::from_iter(it.into_iter().map(record)))), unread)
            })
            .await;
            match self.readable(batch).flatten() {
                Some(records) if records.is_empty() => {}
                // A holder accepts only one decision at a time, so the batch is committed record by
                // record.
                Some(records)
                    if self.handle.journal_owner(READER_TIMEOUT).await? == JournalOwner::Holder =>
                {
                    for (_, decision) in records {
                        self.handle.commit(decision, Default::default()).await?;
                    }
                    self.publisher.fold().await?;
                }
                Some(records) => {
                    if self.handle.import(records).await? != CommitOutcome::Recorded {
                        return Err(storage_refusal(
                            "an agent is still writing to this session's history",
                        ));
                    }
                    crash::point("import.recorded");
                    self.publisher.fold().await?;
                }
                None => return self.publisher.fold().await,
            }
        }
    }

    /// Logs a read error and returns `None`. A transcript that canopy cannot read should not keep the agent
    /// from trying.
    pub(super) fn readable<T>(&self, read: io::Result<T>) -> Option<T> {
        read.inspect_err(
            |error| warn!(session = %self.handle.key, %error, "cannot read the transcript"),
        )
        .ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_turn_with_no_end_is_read_again_only_once_its_claude_has_gone() {
        let folder = tempfile::tempdir().unwrap();
        let file = folder.path().join(format!("{}.jsonl", uuid::Uuid::nil()));
        std::fs::write(&file, "{}\n").unwrap();
        let transcript = Transcript::at(file.clone(), folder.path()).unwrap();
        let (stamp, imported) = (transcript.stamp, Imported { transcript, is_whole: false });
        assert!(imported.covers(stamp, true) && !imported.covers(stamp, false));
        std::fs::write(&file, "{}\n{}\n").unwrap();
        assert!(!imported.covers(file.metadata().unwrap().into(), true));
    }
}
