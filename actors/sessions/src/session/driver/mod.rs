//! The session actor's work: fold new journal records, then carry out the next action that the state calls
//! for.

mod adoption;
mod import;
mod launching;
mod lent;
mod outside;
mod snapshots;
mod terminal;

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use canopy_session::fold::{
    Decision, DecisionRecord, NextAction, NextActionInputs, Phase, Session,
};
use canopy_shim::crash;
use canopy_wire::stop::StopCause;
use canopy_wire::{ErrorCode, Refusal};
use tracing::warn;

use super::publisher::Publisher;
use super::{Propose, side_queries};
use crate::events::history::View;
use crate::session::holder_link::CommitOutcome;
use crate::session::{Dependencies, JournalOwner, SessionHandle};

/// How long readers wait for a holder that does not answer, before they get the journal as it is.
const READER_TIMEOUT: Duration = Duration::from_secs(1);
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(1);
/// The longest that the actor waits for a timed action before it reads the clock again.
const LONGEST_WAIT: Duration = Duration::from_secs(10);

/// Does the I/O around the pure fold. [`Session::decide`] and [`Session::next_action`] choose what happens,
/// and this type records it and carries it out.
pub(crate) struct SessionDriver {
    deps: Rc<Dependencies>,
    handle: Rc<SessionHandle>,
    pub publisher: Publisher,
    imported: Option<import::Imported>,
    outside: outside::OutsideChecks,
    followed: Option<terminal::FollowedTranscript>,
    adoptions: adoption::Attempts,
    snapshots: snapshots::Snapshots,
    /// Whether a holder that was killed may have left its pipes in the session's folder.
    may_have_pipes: bool,
    /// Whether the transcript has been compared with the journal since the last agent ended.
    has_checked_for_gap: bool,
}

impl SessionDriver {
    pub fn new(deps: Rc<Dependencies>, handle: Rc<SessionHandle>) -> Self {
        let publisher = Publisher::new(deps.clone(), handle.clone());
        Self {
            deps,
            handle,
            publisher,
            imported: None,
            outside: Default::default(),
            followed: None,
            adoptions: Default::default(),
            snapshots: Default::default(),
            may_have_pipes: true,
            has_checked_for_gap: false,
        }
    }

    /// Checks a proposed decision, records it and folds it. Returns the state that the decision was made on.
    pub async fn propose(
        &mut self,
        Propose { decision, mut supplied, only_if }: Propose,
    ) -> Result<Arc<Session>, Refusal> {
        loop {
            let session = self.refresh(COMMAND_TIMEOUT).await?.0;
            let Some(entry) = session.decide(decision.clone())?.filter(|_| only_if(&session))
            else {
                return Ok(session);
            };
            let starts_running = session.wakes(&decision) && session.phase().is_at_rest();
            let _permit = if starts_running {
                Some(self.deps.registry.run_permit(self.handle.key)?)
            } else {
                None
            };
            if self.prepare(&session, &decision, &mut supplied).await? == Checked::Changed {
                continue;
            }
            self.deps.planner.env_cache.set_mcp_servers(self.handle.key, &supplied.mcp_servers);
            if self.commit(&session, entry).await? == CommitOutcome::Recorded {
                crash::point("decision.recorded");
                // The record went into a journal file that has been replaced, so decide again instead of
                // acknowledging it.
                if self.publisher.journal_was_replaced()? {
                    continue;
                }
                self.publisher.fold().await?;
                return Ok(session);
            }
        }
    }

    /// Carries out next actions until none is left. Returns the delay after which to run again if nothing
    /// else wakes the actor.
    pub async fn run_next_actions(&mut self) -> Option<Duration> {
        self.publisher.report_pause();
        loop {
            match self.step().await {
                Ok(StepOutcome::Again) => {}
                Ok(StepOutcome::Wait(delay)) => {
                    self.publisher.sync().await;
                    return delay;
                }
                Err(refusal) => {
                    let is_permanent = refusal.code == ErrorCode::SessionDamaged;
                    self.publisher.report(refusal);
                    return (!is_permanent).then_some(RETRY);
                }
            }
        }
    }

    /// Folds the journal's new live file, and then frees the events that have been compressed.
    pub async fn finish_sealing(&mut self, compressed: View) {
        if self.refresh(READER_TIMEOUT).await.is_ok() {
            self.publisher.finish_sealing(compressed).await;
        }
    }

    async fn step(&mut self) -> Result<StepOutcome, Refusal> {
        let (session, journal_owner) = self.refresh(READER_TIMEOUT).await?;
        let time = self.deps.clock.read();
        let watched = self.deps.exit.reason().is_none().then(|| self.handle.clients() > 0);
        let settings = self.deps.config.settings();
        let next_action = match session.next_action(NextActionInputs {
            time,
            watched,
            continues_at_reset: settings.sessions.continue_at_reset,
            has_limits: settings.limits.any(),
        }) {
            _ if self.handle.needs_stop.get()
                && !matches!(session.phase(), Phase::Stopping { .. } | Phase::Stopped { .. }) =>
            {
                NextAction::Decision(Decision::Stop { reason: StopCause::User.reason().into() })
            }
            next_action => next_action,
        };
        let decision = match side_queries::or_side_query(next_action, &self.deps, &session, time)
            .await
        {
            NextAction::Nothing | NextAction::Until(_) if let Some(claude) = session.lent_to() => {
                return self.watch_lent(&session, claude.clone()).await;
            }
            NextAction::Nothing | NextAction::Until(_)
                if self.check_outside(&session).await? == Checked::Changed =>
            {
                return Ok(StepOutcome::Again);
            }
            NextAction::Nothing | NextAction::Until(_)
                if self.snapshot_ahead(&session).await? == Checked::Changed =>
            {
                return Ok(StepOutcome::Again);
            }
            NextAction::Nothing => return Ok(StepOutcome::Wait(None)),
            // Wait in short steps, because timers stand still while the machine sleeps.
            NextAction::Until(due) => {
                let delay = Duration::from_millis(due.saturating_sub(time.now));
                return Ok(StepOutcome::Wait(Some(delay.min(LONGEST_WAIT))));
            }
            NextAction::Terminate => {
                return self.handle.terminate().await.map(|()| StepOutcome::Wait(None));
            }
            // The last holder is still exiting. The holder link wakes this actor when it has exited.
            NextAction::Launch if journal_owner == JournalOwner::Holder => {
                return Ok(StepOutcome::Wait(None));
            }
            NextAction::Launch => return self.launch(&session).await.map(|()| StepOutcome::Again),
            NextAction::Verdict { streak, ran_for, reason } => self.judge(streak, ran_for, reason),
            // A conversation's earlier turns can be imported only before the next one begins.
            NextAction::Decision(Decision::SendPrompt { .. })
                if session.past().has_earlier_turns
                    && self.check_other_claudes(&session).await? == Checked::Changed =>
            {
                return Ok(StepOutcome::Again);
            }
            NextAction::Decision(Decision::SendPrompt { ticket })
                if self.snapshot_before(&session, ticket).await? == Checked::Changed =>
            {
                return Ok(StepOutcome::Again);
            }
            NextAction::Decision(decision) => decision,
        };
        // If the next action's decision is refused, stop the session. For example, the agent may have to
        // leave a mode that bypasses permissions, but have no other mode.
        let give_up = |refusal| {
            session.decide(Decision::Stop {
                reason: format!("the agent cannot be kept safe: {refusal}"),
            })
        };
        if let Some(entry) = session.decide(decision).or_else(give_up)? {
            self.commit(&session, entry).await?;
        }
        Ok(StepOutcome::Again)
    }

    /// Returns the state with every earlier decision folded in, and who owns the journal. An agent whose
    /// holder has died is dealt with first.
    async fn refresh(
        &mut self,
        time_limit: Duration,
    ) -> Result<(Arc<Session>, JournalOwner), Refusal> {
        loop {
            // Ask for the owner before looking at the journal. If there is no holder, the fold then sees all
            // that the last holder wrote, in the file that it wrote last.
            let journal_owner = self.handle.journal_owner(time_limit).await;
            if self.publisher.journal_was_replaced()? {
                warn!(session = %self.handle.key, "the journal was replaced; ending its agent");
                self.handle.abandon_journal().await?;
                self.publisher.reopen();
                continue;
            }
            let has_no_holder = journal_owner == Ok(JournalOwner::Daemon);
            let is_orphaned =
                |it: &Session| has_no_holder && it.phase().is_held() && it.lent_to().is_none();
            let has_checked_for_gap = self.has_checked_for_gap;
            let needs_repair =
                |it: &Session| has_no_holder && it.may_have_gap() && !has_checked_for_gap;
            let has_just_failed = std::mem::take(&mut self.snapshots.has_just_failed);
            let has_file_work =
                |it: &Session| it.has_file_work() && journal_owner.is_ok() && !has_just_failed;
            // Publish only after any adoption or repair. The registry retires a session that shows as stopped,
            // which would cut its repair short. A turn's end waits for its snapshot too, so that an edit which
            // someone makes on seeing the end does not count as the turn's.
            let is_settled =
                |it: &Session| !is_orphaned(it) && !needs_repair(it) && !has_file_work(it);
            let session = self.publisher.fold_publishing_if(is_settled).await?;
            if is_orphaned(&session) {
                self.replace_holder(&session).await?;
            } else if needs_repair(&session) {
                self.repair_gap(&session).await;
            } else if has_file_work(&session) {
                self.restore_or_measure(&session).await;
            } else {
                if has_no_holder {
                    self.remove_pipes().await;
                }
                return Ok((session, journal_owner?));
            }
        }
    }

    /// Records a decision through the holder link. The holder then writes the decision's lines, if it has
    /// any, to the agent.
    async fn commit(
        &self,
        session: &Session,
        entry: DecisionRecord,
    ) -> Result<CommitOutcome, Refusal> {
        let servers =
            || self.deps.planner.env_cache.get(self.handle.key).unwrap_or_default().mcp_servers();
        self.handle.commit(entry.payload(), session.input(&entry, servers).into()).await
    }

    /// Records a decision that sends no input to the agent.
    async fn commit_without_input(&self, decision: Decision) -> Result<CommitOutcome, Refusal> {
        self.handle.commit(DecisionRecord::from(decision).payload(), Default::default()).await
    }
}

enum StepOutcome {
    Again,
    Wait(Option<Duration>),
}

/// Whether a check changed the session.
#[derive(PartialEq)]
enum Checked {
    Ready,
    /// Something had to be recorded first, so the proposal must be decided again.
    Changed,
}
