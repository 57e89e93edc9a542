//! The actor that holds sessions to `[limits]` and to their budgets.
//!
//! The actor has no state. Whenever a session changes, it makes a [`plan`] from what the journals
//! say, and proposes each decision to its session. Restarting the actor therefore changes nothing,
//! and no running turn waits for it.

mod plan;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use canopy_common::config::Config;
use canopy_common::failpoint;
use canopy_session::fold::Session;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::Refusal;
use futures_util::future::join_all;
use tracing::warn;
use uuid::Uuid;

use self::plan::{AdmissionPlan, Applicant, Step};
use crate::ledger::{DayTotal, Ledger};
use crate::registry::Registry;

/// How often to plan again while a session waits. Midnight, or the end of a title or a recap, can end its wait
/// without any change that would wake this actor.
const WHILE_WAITING: Duration = Duration::from_secs(1);

pub(crate) struct Admissions {
    pub config: Config,
    pub registry: Registry,
    pub ledger: Rc<Ledger>,
}

impl Admissions {
    pub fn spec(self) -> WorkerSpec<Routine> {
        let admissions = Rc::new(self);
        ChildSpec::routine("admissions", "admissions", move || admissions.clone().run())
    }

    async fn run(self: Rc<Self>) {
        let mut changes = self.registry.changes();
        let mut reloads = self.config.subscribe();
        self.registry.loaded().await;
        let mut was_failing = false;
        loop {
            changes.mark_unchanged();
            failpoint::pass("admissions");
            let outcome = self.round().await;
            if let Err(refusal) = &outcome
                && !was_failing
            {
                warn!(%refusal, "cannot work out today's spending");
            }
            was_failing = outcome.is_err();
            tokio::select! {
                _ = changes.changed() => {}
                // Wake every session after a reload. If the limits were removed, a session that
                // awaited admission no longer needs it, and must notice that by itself.
                _ = reloads.changed() => self.registry.resident().iter().for_each(|it| it.wake_up()),
                () = tokio::time::sleep(WHILE_WAITING), if outcome != Ok(false) => {}
            }
        }
    }

    /// Makes a plan and carries it out. Returns whether another round is needed after
    /// [`WHILE_WAITING`].
    async fn round(&self) -> Result<bool, Refusal> {
        let limits = self.config.settings().limits;
        let today = match limits.per_day {
            Some(_) => self.ledger.today().await?,
            // Only a daily budget needs the total, so nothing else waits while the ledger is
            // rebuilt or cannot be read.
            None => DayTotal::default(),
        };
        let handles = self.registry.resident();
        // A session that is still loading may already have a place and an allowance, so no other
        // session can be admitted yet.
        if handles.iter().any(|it| it.marked_open.get() && !it.feed().is_loaded()) {
            return Ok(true);
        }
        let sessions: Vec<Arc<Session>> = handles.iter().filter_map(|it| it.session()).collect();
        let applicants = sessions.iter().map(|session| Applicant::of(session, &limits));
        let AdmissionPlan { steps, line } = plan::plan(&limits, today, applicants.collect());
        let positions: HashMap<_, _> = line.iter().copied().zip(1..).collect();
        self.registry.set_positions(positions);

        let proposals = steps.into_iter().map(|(key, it)| self.propose(key, it, limits.any()));
        join_all(proposals).await;
        // An agent whose only work is a prompt scheduled for later is stopped to save memory, but
        // not while it is making a title or a recap. No row changes when those end, so such an
        // agent needs another round.
        let is_spare = |it: &Session| {
            limits.max_working.is_some() && it.only_waits_for_later() && it.phase().listens()
        };
        Ok(sessions.iter().any(|it| it.awaits_admission(limits.any()) || is_spare(it)))
    }

    /// Proposes the decision for `step`, unless the session has moved on since the plan was made.
    async fn propose(&self, key: Uuid, step: Step, has_limits: bool) {
        let is_stop = matches!(step, Step::StopIdle);
        let still_applies: fn(&Session, bool) -> bool = match step {
            Step::StopIdle => |it, _| {
                it.only_waits_for_later() || (it.can_spare_agent() && it.idle_since().is_some())
            },
            Step::EndAgentOverBudget => |it, _| it.has_tasks() && !it.is_agent_at_work(),
            Step::EndWaitingAgent => |it, _| it.can_spare_agent() && it.wait_cause().is_some(),
            Step::Answer(_) => Session::awaits_admission,
        };
        let proposal = async {
            let lease = self.registry.lease(key).await?;
            lease.propose_if(step.decision(), move |it| still_applies(it, has_limits)).await
        };
        match proposal.await {
            Ok(Some(_)) if is_stop => self.registry.note_reaped(key),
            Ok(_) => {}
            Err(refusal) => {
                warn!(session = %key, %refusal, "cannot record a decision about the limits")
            }
        }
    }
}
