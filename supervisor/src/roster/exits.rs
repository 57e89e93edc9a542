//! What follows when a child's run ends: removal, a restart, parking or an escalation.

use std::rc::Rc;
use std::time::Duration;

use tokio::time::Instant;
use tracing::{error, info, warn};

use super::{Roster, after};
use crate::child::{Id, Phase};
use crate::role::{Exit, Outlook};
use crate::{Escalation, Restart, Verdict, telemetry};

impl Roster {
    pub fn handle_exit(&mut self, id: Id, exit: Exit, now: Instant) {
        self.stop_now.remove(&id);
        let was_due_to_stop = self.stop_in_turn.remove(&id);
        let spec = Rc::clone(&self.child(id).spec);
        if let Exit::Failed(reason) = &exit {
            warn!(supervisor = &*self.name, child = &*spec.terms.name, reason, "child failed");
        }

        let child = self.child(id);
        let ran_for = child.started_at.map_or(Duration::ZERO, |start| now - start);
        if child.is_on_last_run() {
            return self.remove(id);
        }
        if was_due_to_stop {
            if ran_for >= spec.terms.policy.fast_fail {
                child.streak = 0;
            }
            return self.enter(id, Phase::Queued);
        }
        let reason = match exit {
            Exit::Failed(reason) => reason,
            Exit::Normal if spec.terms.restart == Restart::Permanent => "stopped itself".to_owned(),
            Exit::Normal => {
                self.announce_to(id, Outlook::Stopped);
                return self.enter(id, Phase::Finished);
            }
        };
        child.reason = Some(reason.clone());
        let draws_on_budget = child.draws_on_budget();

        match spec.terms.policy.judge(child.streak, ran_for) {
            Verdict::Park if spec.terms.critical => {
                self.escalate(id, format!("keeps failing: {reason}"))
            }
            Verdict::Park => self.park(id, reason),
            Verdict::Restart { streak, delay } => {
                if draws_on_budget
                    && let Some(budget) = &mut self.budget
                    && !budget.spend(id, now)
                {
                    let reason = format!("went over the budget of {budget}: {reason}");
                    return if spec.terms.critical {
                        self.escalate(id, reason)
                    } else {
                        self.park(id, reason)
                    };
                }
                info!(supervisor = &*self.name, child = &*spec.terms.name, ?delay, "restarting");
                self.child(id).streak = streak;
                self.enter(id, Phase::BackingOff { until: after(now, delay) });
                self.stop_group_of(id);
            }
        }
    }

    fn park(&mut self, id: Id, reason: String) {
        let spec = Rc::clone(&self.child(id).spec);
        error!(supervisor = &*self.name, child = &*spec.terms.name, reason, "parking");
        if let Some(budget) = &mut self.budget {
            budget.refund(id);
        }
        self.enter(id, Phase::Parked { _gauge: telemetry::Parked::new(spec.terms.kind) });
        self.announce_to(id, Outlook::Parked(reason));
    }

    fn escalate(&mut self, id: Id, reason: String) {
        let escalation = Escalation { child: self.child(id).spec.terms.name.to_string(), reason };
        error!(supervisor = &*self.name, %escalation, "escalating");
        self.enter(id, Phase::Queued);
        self.wind_down(Err(escalation));
    }
}
