//! Checks the launch of a session's agent when it is requested, and performs it when it is the next action.

use std::sync::Arc;
use std::time::Duration;

use canopy_journal::holder::{Assignment, Task};
use canopy_session::engine::profile;
use canopy_session::fold::{Decision, Session};
use canopy_shim::{crash, now};
use canopy_supervisor::Verdict;
use canopy_wire::{ErrorCode, Millis, Refusal};

use super::{Checked, SessionDriver};
use crate::launch::{self, Plan, Supplied};
use crate::session::holder_link::CommitOutcome;

impl SessionDriver {
    /// Checks any launch that `decision` leads to, so that a decision whose launch would fail is refused at
    /// once.
    pub(super) async fn prepare(
        &mut self,
        session: &Arc<Session>,
        decision: &Decision,
        supplied: &mut Supplied,
    ) -> Result<Checked, Refusal> {
        match decision {
            Decision::Switch { route } => {
                return self.check_launch(&session.on_route(route.clone()).into(), supplied).await;
            }
            Decision::Queue { .. } if !session.wakes(decision) => {
                return self.check_other_claudes(session).await;
            }
            Decision::Change { change } if change.is_bypass() => {
                launch::plan(&self.deps.planner, session).await?.bypass_allowed?;
            }
            _ => {}
        }
        if !session.wakes(decision) {
            return Ok(Checked::Ready);
        }
        if self.check_launch(session, supplied).await? == Checked::Changed {
            return Ok(Checked::Changed);
        }
        self.handle.mark_open(&self.deps.store).await?;
        self.handle.needs_stop.set(false);
        // Import first, so that turns made outside canopy come before the prompt that wakes the session.
        let has_imported = session.phase().is_at_rest() && self.import(session, false).await?;
        Ok(if has_imported { Checked::Changed } else { Checked::Ready })
    }

    async fn check_launch(
        &self,
        session: &Arc<Session>,
        supplied: &mut Supplied,
    ) -> Result<Checked, Refusal> {
        launch::renew_login(&self.deps.planner, session, supplied.env.as_ref()).await;
        if let Some(account) =
            launch::adopt_environment(&self.deps.planner, session, supplied).await?
        {
            return self
                .commit_without_input(Decision::SetAccount { account })
                .await
                .map(|_| Checked::Changed);
        }
        let planned = launch::plan(&self.deps.planner, session).await;
        self.check_plan(session, planned).await.map(|_| Checked::Ready)
    }

    async fn check_plan(
        &self,
        session: &Session,
        planned: Result<Plan, Refusal>,
    ) -> Result<Plan, Refusal> {
        let plan = planned?;
        self.note_folder(session, &plan).await?;
        self.check_not_open_elsewhere(session).await.map(|()| plan)
    }

    pub(super) async fn launch(&mut self, session: &Arc<Session>) -> Result<(), Refusal> {
        // Try once more to complete the history, which a full disk may have prevented earlier. This
        // is the last chance, because a launch forgets where the gap is.
        if session.may_have_gap() && self.repair(session).await?.head() != session.head() {
            return Ok(());
        }
        let planned = launch::final_plan(&self.deps.planner, session).await;
        let plan = match self.check_plan(session, planned).await {
            Ok(plan) => plan,
            Err(refusal) if refusal.code == ErrorCode::Storage => return Err(refusal),
            // The host may be back soon, so this counts as a crash and not as an error in the settings.
            Err(Refusal { code: ErrorCode::HostUnreachable, message }) => {
                return self
                    .commit_without_input(Decision::Lost { reason: message })
                    .await
                    .map(drop);
            }
            Err(refusal) => {
                return self
                    .commit_without_input(Decision::Park { reason: refusal.message })
                    .await
                    .map(drop);
            }
        };
        if self.import(session, false).await?
            || self.commit_without_input(Decision::Launch(plan.launch.into())).await?
                != CommitOutcome::Recorded
        {
            return Ok(());
        }
        self.deps.planner.forget_plan(self.handle.key);
        crash::point("launch.decided");
        self.start_holder(session, Task::Launch(plan.spawn)).await
    }

    pub(super) async fn start_holder(
        &mut self,
        session: &Session,
        task: Task,
    ) -> Result<(), Refusal> {
        let assignment = Assignment {
            socket: self.deps.config.home.holder_socket(self.handle.key),
            session_folder: self.handle.folder.clone(),
            exits_when_asked: profile(session.origin().protocol).exits_when_asked,
            task,
        };
        self.may_have_pipes = true;
        self.has_checked_for_gap = false;
        self.handle.start_holder(self.deps.planner.holder_program().await?, assignment).await
    }

    /// Decides whether to restart the agent after a crash, or to give up and park the session.
    pub(super) fn judge(&self, streak: u32, ran_for: Duration, reason: String) -> Decision {
        match self.deps.config.restart_policy().judge(streak, ran_for) {
            Verdict::Restart { streak, delay } => {
                Decision::BackOff { streak, until: now() + delay.as_millis() as Millis }
            }
            Verdict::Park => Decision::Park { reason },
        }
    }
}
