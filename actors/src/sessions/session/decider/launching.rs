//! The launch of a session's agent: checked when it is asked for, and made when it is owed.

use std::sync::Arc;
use std::time::Duration;

use canopy_config::settings;
use canopy_session::fold::{Decision, Session};
use canopy_shim::{crash, now};
use canopy_supervisor::{Policy, Verdict};
use canopy_wire::{ErrorCode, Millis, Refusal};

use super::Decider;
use crate::sessions::launch::{self, Plan, Supplied};
use crate::sessions::shim::Outcome;

/// How a check left the session.
#[derive(PartialEq)]
pub(super) enum Checked {
    Ready,
    /// Something had to be recorded first, so the proposal must be decided again.
    Changed,
}

impl Decider {
    /// Refuses now what the launches that follow from `decision` would fail on.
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
                launch::plan(&self.daemon, session).await?.bypass_allowed?;
            }
            _ => {}
        }
        if !session.wakes(decision) {
            return Ok(Checked::Ready);
        }
        if self.check_launch(session, supplied).await? == Checked::Changed {
            return Ok(Checked::Changed);
        }
        self.daemon.registry.mark_open(&self.slot).await?;
        self.slot.stop_owed.set(false);
        // So that what was said meanwhile comes before the prompt that wakes it.
        let has_news = session.phase().is_at_rest() && self.import(session, false).await?;
        Ok(if has_news { Checked::Changed } else { Checked::Ready })
    }

    async fn check_launch(
        &self,
        session: &Arc<Session>,
        supplied: &mut Supplied,
    ) -> Result<Checked, Refusal> {
        launch::renew_login(&self.daemon, session, supplied.env.as_ref()).await;
        if let Some(account) = launch::adopt_environment(&self.daemon, session, supplied).await? {
            return self.record(Decision::SetAccount { account }).await.map(|_| Checked::Changed);
        }
        let planned = launch::plan(&self.daemon, session).await;
        self.check_plan(session, planned).await.map(|_| Checked::Ready)
    }

    async fn check_plan(
        &self,
        session: &Session,
        planned: Result<Plan, Refusal>,
    ) -> Result<Plan, Refusal> {
        let plan = planned?;
        self.note_folder(session, &plan).await?;
        self.check_alone(session).await.map(|()| plan)
    }

    pub(super) async fn launch(&mut self, session: &Arc<Session>) -> Result<(), Refusal> {
        let planned = launch::final_plan(&self.daemon, session).await;
        let plan = match self.check_plan(session, planned).await {
            Ok(plan) => plan,
            Err(refusal) if refusal.code == ErrorCode::Storage => return Err(refusal),
            // It may be back soon, so this counts as a crash and not as a fault of the settings.
            Err(Refusal { code: ErrorCode::HostUnreachable, message }) => {
                return self.record(Decision::Lost { reason: message }).await.map(drop);
            }
            Err(refusal) => {
                return self.record(Decision::Park { reason: refusal.message }).await.map(drop);
            }
        };
        if self.import(session, false).await?
            || self.record(Decision::Launch(plan.launch.into())).await? != Outcome::Recorded
        {
            return Ok(());
        }
        self.daemon.drafts.forget(self.slot.key);
        crash::point("launch.decided");
        self.slot.launch(plan.holder, plan.spawn).await
    }

    /// What follows a crash.
    pub(super) fn judge(&self, streak: u32, ran_for: Duration, reason: String) -> Decision {
        match policy(self.daemon.settings().restart).judge(streak, ran_for) {
            Verdict::Restart { streak, delay } => {
                Decision::BackOff { streak, until: now() + delay.as_millis() as Millis }
            }
            Verdict::Park => Decision::Park { reason },
        }
    }
}

pub fn policy(restart: settings::Restart) -> Policy {
    let settings::Restart { initial, max, fast_fail, park_after } = restart;
    Policy { initial, max, fast_fail, park_after: park_after.get() }
}
