//! Takes a snapshot before each turn, measures the turn afterwards, and restores the files of an undo.

use std::time::Duration;

use canopy_session::fold::{Decision, Phase, Session};
use canopy_shim::{crash, now};
use canopy_wire::{Millis, Refusal, Seq};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, Shared};
use tracing::warn;

use super::{Checked, SessionDriver};
use crate::changes::{self, Changesets, FRESH_FOR};

/// How long a prompt waits for its snapshot. After that the turn goes ahead, and cannot be undone.
const TIME_LIMIT: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Snapshots {
    latest: Option<Attempt>,
    /// The start time of the last agent for which a snapshot was begun in advance.
    prepared_for: Option<Millis>,
    /// Whether a measurement or a restore could not be recorded, so that it waits for the next wake-up.
    pub has_just_failed: bool,
}

/// A snapshot that is being taken on another thread, or has been.
struct Attempt {
    /// The end of the journal when the snapshot was begun.
    head: Seq,
    /// When the snapshot was complete, or why it failed.
    outcome: Shared<LocalBoxFuture<'static, Result<Millis, String>>>,
}

impl Snapshots {
    fn began_after(&self, seq: Seq) -> bool {
        self.latest.as_ref().is_some_and(|it| it.head >= seq)
    }
}

impl SessionDriver {
    /// Begins a snapshot in the background, if one is due. One is due while an agent starts,
    /// because a checkout's first snapshot is the slowest. Another is due as soon as the agent
    /// begins a turn without a prompt.
    pub(super) async fn snapshot_ahead(&mut self, session: &Session) -> Result<Checked, Refusal> {
        let is_new_agent = session.running_since() != self.snapshots.prepared_for;
        let is_due = match (session.phase(), session.unmeasured().last()) {
            (Phase::Starting, _) => {
                is_new_agent
                    || session.next_ticket().is_some_and(|it| !self.snapshots.began_after(it))
            }
            (Phase::Running, Some(work)) => {
                work.is_unprompted
                    && work.tools.is_none()
                    && !self.snapshots.began_after(work.id)
                    && !session.runs_in_terminal()
            }
            (Phase::Running, None) => {
                is_new_agent && session.runs_in_terminal() && !session.is_in_turn()
            }
            _ => false,
        };
        if !is_due {
            return Ok(Checked::Ready);
        }
        self.snapshots.prepared_for = session.running_since();
        self.begin_snapshot(session).await
    }

    /// Waits until there is a fresh snapshot, before the prompt `ticket` begins a turn. None is
    /// needed if the prompt joins a running turn, or if a hook of Claude's own interface takes it.
    pub(super) async fn snapshot_before(
        &mut self,
        session: &Session,
        ticket: Seq,
    ) -> Result<Checked, Refusal> {
        let is_fresh = |time: Millis| now().abs_diff(time) < FRESH_FOR / 2;
        if session.is_streaming() || (session.runs_in_terminal() && session.takes_snapshots()) {
            return Ok(Checked::Ready);
        }
        if self.snapshots.began_after(ticket) && self.await_snapshot().await.is_none_or(is_fresh) {
            return Ok(Checked::Ready);
        }
        let checked = self.begin_snapshot(session).await?;
        self.await_snapshot().await;
        Ok(checked)
    }

    /// Returns when the latest snapshot was complete, or `None` if it failed or is taking too long.
    async fn await_snapshot(&self) -> Option<Millis> {
        let outcome = self.snapshots.latest.as_ref()?.outcome.clone();
        tokio::time::timeout(TIME_LIMIT, outcome).await.ok()?.ok()
    }

    /// Begins a snapshot if the session is in a checkout, and records whether it is.
    async fn begin_snapshot(&mut self, session: &Session) -> Result<Checked, Refusal> {
        let root = changes::checkout(session).await;
        let store = Changesets::of(&self.deps.planner, session).store;
        let wanted = root.is_ok();
        let outcome = match root {
            Ok(root) => {
                let taking =
                    tokio::task::spawn_blocking(move || store.take(&root).map(|it| it.time));
                taking
                    .map(|taken| {
                        taken
                            .unwrap_or_else(|panic| Err(panic.into()))
                            .map_err(|error| error.to_string())
                    })
                    .boxed_local()
            }
            Err(refusal) => async { Err(refusal.message) }.boxed_local(),
        };
        self.snapshots.latest = Some(Attempt { head: session.head(), outcome: outcome.shared() });
        if wanted == session.takes_snapshots() {
            return Ok(Checked::Ready);
        }
        self.commit_without_input(Decision::TakeSnapshots { wanted })
            .await
            .map(|_| Checked::Changed)
    }

    /// Restores the files of an undo, or measures a turn that has ended, and records the result. A
    /// failure to record it is only logged, because a full disk must not keep the session from
    /// being read or stopped.
    pub(super) async fn restore_or_measure(&mut self, session: &Session) {
        let changesets = Changesets::of(&self.deps.planner, session);
        let decision = match (session.restoring(), session.unmeasured().first()) {
            (Some(id), _) => {
                crash::point("undo.recorded");
                let (total, problem) = changesets.restore(id).await;
                crash::point("undo.applied");
                Decision::Restored { total, problem }
            }
            (None, Some(work)) => {
                // Poll the outcome, because nothing has awaited a snapshot that was begun in advance.
                let latest = self.snapshots.latest.as_ref();
                let cause = latest.and_then(|it| it.outcome.clone().now_or_never()?.err());
                Decision::Measured(changesets.measure(session, work, cause).await.into())
            }
            (None, None) => return,
        };
        if let Err(refusal) = self.commit_without_input(decision).await {
            warn!(session = %self.handle.key, %refusal, "cannot record what changed in the files");
            self.snapshots.has_just_failed = true;
        }
    }

    /// Deletes the snapshots once the agent has stopped, to free their space. The changesets of its
    /// turns are kept.
    pub(super) async fn forget_snapshots(&self, session: &Session) {
        if session.takes_snapshots() && session.unmeasured().is_empty() {
            let _ = Changesets::of(&self.deps.planner, session)
                .with(|store| store.forget_snapshots())
                .await;
        }
    }
}
