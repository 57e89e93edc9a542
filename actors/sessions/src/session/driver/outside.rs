//! Between turns, checks the state that lives outside a session's journal: its worktree's branch and its
//! transcript.

use std::io;
use std::sync::Arc;

use canopy_common::off_thread;
use canopy_session::fold::{Decision, Phase, Session};
use canopy_wire::choices::Protocol;
use canopy_wire::{Millis, Refusal};
use canopy_workspace::head;
use tracing::warn;
use uuid::Uuid;

use super::{Checked, READER_TIMEOUT, SessionDriver};
use crate::launch::transcripts::{self, Transcript, backup};

/// What has been checked so far. A restarted actor checks again from scratch, which costs only time.
#[derive(Default)]
pub(super) struct OutsideChecks {
    /// How far the session had got, and whether it was stopped or parked, at the last check.
    state: Option<(u64, bool)>,
    /// The transcript, and how much of it has been searched for another process's prompts.
    transcript: Option<(Transcript, u64)>,
}

impl SessionDriver {
    /// Runs the checks once after each turn, and backs up the transcript once when the session comes to rest.
    pub(super) async fn check_outside(
        &mut self,
        session: &Arc<Session>,
    ) -> Result<Checked, Refusal> {
        let is_at_rest = session.phase().is_at_rest();
        if session.is_in_turn() && !session.past().importing {
            return Ok(Checked::Ready);
        }
        // Claude's interface may write its transcript only after a turn has ended, so check after each of its
        // reports, the last of which comes once it has been quiet for a while.
        let progress =
            if session.runs_in_terminal() { session.head() } else { session.turns_ended() as u64 };
        let state = (progress, is_at_rest);
        if self.outside.state == Some(state) {
            return Ok(Checked::Ready);
        }
        let is_first_look = self.outside.state.replace(state).is_none();
        if is_at_rest {
            // The last prompt in a terminal may have reached the transcript only after its turn was checked.
            if self.followed.is_some() && self.follow_terminal(session).await? == Checked::Changed {
                self.outside.state = None;
                return Ok(Checked::Changed);
            }
            self.followed = None;
            self.back_up_transcript(session).await;
            self.forget_snapshots(session).await;
            return Ok(Checked::Ready);
        }
        // Skip the first check, because a new daemon has many sessions to load. The next prompt or client
        // triggers the check anyway.
        if is_first_look && !session.past().has_earlier_turns {
            return Ok(Checked::Ready);
        }
        if self.follow_branch(session).await? == Checked::Changed {
            return Ok(Checked::Changed);
        }
        self.check_other_claudes(session).await
    }

    /// Records the branch that the session's worktree is on, if someone has switched or renamed it.
    pub(super) async fn follow_branch(&mut self, session: &Session) -> Result<Checked, Refusal> {
        let root = session.worktree_root().filter(|_| session.origin().host.is_none());
        let Some(root) = root.map(ToOwned::to_owned) else { return Ok(Checked::Ready) };
        match off_thread(move || head::branch(&root)).await {
            Some(name) if Some(&*name) != session.worktree_branch() => {
                self.commit_without_input(Decision::Branch { name }).await.map(|_| Checked::Changed)
            }
            _ => Ok(Checked::Ready),
        }
    }

    async fn back_up_transcript(&self, session: &Session) {
        if !transcripts::covers(session) || !session.remembered() {
            return;
        }
        let folder = self.handle.folder.clone();
        let changed = session.file_change_marker().0;
        let checked = folder.clone();
        if !off_thread(move || backup::is_newer_than(&checked, changed)).await
            && let Some(transcript) =
                transcripts::locate(&self.deps.config, session.conversation()).await
            && let Err(error) = off_thread(move || backup::save(&folder, &transcript)).await
        {
            warn!(session = %self.handle.key, %error, "cannot keep a copy of the transcript");
        }
    }

    /// Handles turns that a plain `claude --resume` has added to the conversation of a running agent. Nothing
    /// prevents such turns, and the agent would continue without them. If they follow this session's turns,
    /// the agent is restarted and resumes after them. Otherwise the conversation has forked, and the other
    /// branch is saved as a separate conversation.
    pub(super) async fn check_other_claudes(
        &mut self,
        session: &Arc<Session>,
    ) -> Result<Checked, Refusal> {
        if session.runs_in_terminal() {
            // Wait for a turn to end, unless it is only open because an earlier daemon died while
            // importing it. That import must be finished.
            return if session.is_in_turn() && !session.past().importing {
                Ok(Checked::Ready)
            } else {
                self.follow_terminal(session).await
            };
        }
        // Skip sessions of the VS Code extension, whose page sends prompts that look the same as another
        // Claude's.
        let applies = transcripts::covers(session) && session.origin().protocol == Protocol::Claude;
        if !applies
            || *session.phase() != Phase::Running
            || !session.remembered()
            || session.is_in_turn()
        {
            return Ok(Checked::Ready);
        }
        let Some((transcript, mut prompts, searched)) = self.new_prompts(session).await else {
            return Ok(Checked::Ready);
        };
        prompts.retain(|(id, at)| session.is_from_another_process(*id, *at));
        let mut checked = Checked::Ready;
        if !prompts.is_empty() {
            // The agent may have begun a turn of its own since the session was folded.
            let present = self.refresh(READER_TIMEOUT).await?.0;
            if present.head() != session.head() {
                return Box::pin(self.check_other_claudes(&present))
                    .await
                    .map(|_| Checked::Changed);
            }
            let is_still_open = self.check_not_open_elsewhere(session).await.is_err();
            let (source, reader) = (transcript.clone(), session.clone());
            match off_thread(move || reconcile(&source, &reader, &prompts, is_still_open)).await {
                Ok(Some(decision)) => {
                    if let Some(entry) = session.decide(decision)? {
                        self.commit(session, entry).await?;
                    }
                    checked = Checked::Changed;
                }
                Ok(None) => return Ok(Checked::Ready),
                Err(error) => {
                    warn!(session = %self.handle.key, %error, "cannot save another Claude's turns")
                }
            }
        }
        self.outside.transcript = Some((transcript, searched));
        Ok(checked)
    }

    /// Returns the transcript, the prompts added since the last search, and the offset where this search
    /// ended.
    async fn new_prompts(
        &self,
        session: &Session,
    ) -> Option<(Transcript, Vec<(Uuid, Millis)>, u64)> {
        let known = self.outside.transcript.clone();
        let known = known.filter(|(it, _)| it.id.to_string() == session.conversation());
        let look_again = move || {
            let (known, searched) = known?;
            let present = Transcript::at(known.file, &known.config)?;
            (present.length >= searched).then_some((present, searched))
        };
        // If the file is not where it was, locate it again. Claude moves the file when it enters a worktree.
        let (transcript, searched) = match off_thread(look_again).await {
            Some((transcript, searched)) if transcript.length == searched => return None,
            Some(found) => found,
            None => (transcripts::locate(&self.deps.config, session.conversation()).await?, 0),
        };
        let search = move || {
            let (prompts, end) = transcript.prompts_from(searched).ok()?;
            Some((transcript, prompts, end))
        };
        off_thread(search).await
    }
}

/// Decides what to do about another process's `prompts`. Returns `None` while that process's turn is still
/// running. This function blocks.
fn reconcile(
    transcript: &Transcript,
    session: &Session,
    prompts: &[(Uuid, Millis)],
    is_still_open: bool,
) -> io::Result<Option<Decision>> {
    let (Some(&(_, first_at)), Some(&(last, _))) = (prompts.first(), prompts.last()) else {
        return Ok(None);
    };
    let latest = transcript.branch()?;
    let is_latest = latest.start_of(last).is_some();
    let theirs = transcript.tree()?.branch_to(last);
    if is_still_open && theirs.is_unfinished() {
        return Ok(None);
    }
    let our_last = session.last_begun_prompt().map(|id| session.stored_ids(id));
    let has_ours =
        our_last.as_ref().is_none_or(|ids| ids.iter().any(|id| latest.start_of(*id).is_some()));
    let follows_ours = is_latest && has_ours && first_at > session.past().spoke;
    if follows_ours && !is_still_open && !session.is_busy() {
        let reason =
            "another Claude added to the conversation, so the agent is restarting to read it";
        return Ok(Some(Decision::Restart { reason: reason.into() }));
    }
    let conversation = Uuid::new_v4();
    let tree = transcript.tree()?;
    let our_end = our_last.into_iter().flatten().find_map(|prompt| tree.last_of_turn(prompt));
    transcript.copy(&theirs, transcript.length, conversation)?;
    Ok(Some(Decision::Diverged {
        prompts: prompts.iter().map(|(id, _)| *id).collect(),
        conversation,
        resume_at: our_end.map(|(id, _)| id),
    }))
}
