//! Decides which sessions may begin work, and with what allowance. This is a pure function.
//!
//! What has been spent today, plus the allowances of all agents that can spend, never exceeds the
//! day's budget. So the budget holds while no daemon runs.

use canopy_config::settings::Limits;
use canopy_session::fold::{BudgetScope, Decision, Grant, Session, Shortfall};
use canopy_wire::money::Micros;
use canopy_wire::stop::StopCause;
use canopy_wire::{Millis, WaitCause};
use uuid::Uuid;

use crate::ledger::DayTotal;

/// An agent's allowance is the unreserved rest of the day's budget, divided by this number. A larger share would
/// leave little for the next agents, and a smaller one would restart a long turn more often.
const PARTS: Micros = 4;
/// The smallest allowance is the whole day's budget divided by this number, unless less is left. Otherwise the
/// allowances would keep shrinking as the budget runs out.
const SMALLEST_PART: Micros = 50;

const OVER_BUDGET: &str =
    "a budget has been reached, and its background tasks could have begun more turns";

/// What the plan needs to know of a session.
#[derive(Clone, Debug, Default)]
pub(super) struct Applicant {
    pub key: Uuid,
    /// Since when the session has had work to begin, if it awaits admission.
    pub waiting_since: Option<Millis>,
    pub waits_for: Option<WaitCause>,
    pub asks_to_raise: Option<BudgetScope>,
    /// Whether the session takes up one of the places that `max_working` allows.
    pub holds_place: bool,
    /// Whether the agent is in a turn, after which it gives back what is left of its allowance.
    pub is_at_work: bool,
    pub only_waits_for_later: bool,
    /// How much the session can spend without being admitted again.
    pub reserved: Micros,
    pub keeps_to_allowance: bool,
    /// The amount of the session's own budget, and that amount with all raises.
    pub budget: Option<(Micros, Micros)>,
    pub spent: Micros,
    pub agent: Option<LiveAgent>,
}

/// A session's running agent.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct LiveAgent {
    pub allowance_left: Option<Micros>,
    pub has_tasks: bool,
    /// Whether ending the agent now would lose nothing and disturb nobody.
    pub can_be_spared: bool,
    pub is_idle: bool,
}

impl Applicant {
    pub fn of(session: &Session, limits: &Limits) -> Self {
        Self {
            key: session.origin().key,
            waiting_since: session.awaits_admission(limits.any()).then(|| session.waiting_since()),
            waits_for: session.wait_cause(),
            asks_to_raise: session.asks_to_raise(),
            holds_place: session.holds_place(),
            is_at_work: session.is_agent_at_work(),
            only_waits_for_later: session.only_waits_for_later(),
            reserved: session.reserved(),
            keeps_to_allowance: session.keeps_to_allowance(),
            budget: session.budget(limits.per_session),
            spent: session.spent().micro_usd,
            agent: session.phase().listens().then(|| LiveAgent {
                allowance_left: session.allowance_left(),
                has_tasks: session.has_tasks(),
                can_be_spared: session.can_spare_agent(),
                is_idle: session.idle_since().is_some(),
            }),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct AdmissionPlan {
    pub steps: Vec<(Uuid, Step)>,
    /// The sessions that must wait, in the order in which they will be admitted.
    pub line: Vec<Uuid>,
}

/// What the plan does with one session.
#[derive(Debug)]
pub(super) enum Step {
    /// Answers a session that awaits admission: it is admitted, must wait, or must ask a person.
    Answer(Decision),
    /// Stops a session whose agent is not needed.
    StopIdle,
    /// Ends the agent of a session that is waiting in line. The limits also hold back the launch
    /// that follows a restart, so the session goes on waiting with no agent.
    EndWaitingAgent,
    /// Ends an agent whose background tasks could begin a turn although a budget is used up.
    EndAgentOverBudget,
}

impl Step {
    /// Returns the decision that carries out this step.
    pub fn decision(self) -> Decision {
        match self {
            Self::Answer(decision) => decision,
            Self::StopIdle => Decision::Stop { reason: StopCause::Reaped.reason().into() },
            Self::EndWaitingAgent => {
                Decision::Restart { reason: "its agent is not needed while it waits".into() }
            }
            Self::EndAgentOverBudget => Decision::Restart { reason: OVER_BUDGET.into() },
        }
    }
}

/// The places and the money that sessions have been given so far, while a plan is made.
struct Pool<'a> {
    limits: &'a Limits,
    today: DayTotal,
    working: usize,
    /// How many sessions are asking to raise the day's budget. They count towards `max_working`, so that a person
    /// gets a few such requests and not one from every waiting session.
    asking: usize,
    /// Whether an agent that is working has money reserved. What it does not spend becomes free
    /// when its turn ends. An agent that waits for an answer does not count, because it may wait
    /// all night.
    expects_refund: bool,
    reserved: Micros,
}

enum Verdict {
    Admit(Grant),
    Wait(WaitCause),
    Ask(Shortfall),
}

pub(super) fn plan(
    limits: &Limits,
    today: DayTotal,
    mut sessions: Vec<Applicant>,
) -> AdmissionPlan {
    let working = sessions.iter().filter(|it| it.holds_place).count();
    let reserved = sessions.iter().map(|it| it.reserved).sum();
    let expects_refund =
        sessions.iter().any(|it| it.is_at_work && it.holds_place && it.reserved > 0);
    let mut pool = Pool { limits, today, working, asking: 0, expects_refund, reserved };
    let mut plan = AdmissionPlan::default();
    sessions.sort_by_key(|it| (it.waiting_since, it.key));
    for session in sessions.iter().filter(|it| it.waiting_since.is_some()) {
        // A prompt that is scheduled for later is admitted when its time comes. The session needs
        // no agent until then.
        if session.only_waits_for_later {
            plan.steps.push((session.key, Step::StopIdle));
            continue;
        }
        let step = match pool.judge(session) {
            Verdict::Admit(grant) => Step::Answer(Decision::Admit(grant)),
            Verdict::Ask(shortfall) if session.asks_to_raise == Some(shortfall.scope) => continue,
            Verdict::Ask(shortfall) => Step::Answer(Decision::AskToRaise(shortfall)),
            Verdict::Wait(cause) => {
                plan.line.push(session.key);
                if session.waits_for != Some(cause) {
                    Step::Answer(Decision::Wait { cause })
                } else if session.agent.is_some_and(|it| it.can_be_spared) {
                    Step::EndWaitingAgent
                } else {
                    continue;
                }
            }
        };
        plan.steps.push((session.key, step));
    }
    for session in sessions.iter().filter(|it| it.waiting_since.is_none()) {
        let Some(agent) = session.agent else { continue };
        let is_unneeded = (agent.is_idle && !plan.line.is_empty())
            || (session.only_waits_for_later && limits.max_working.is_some());
        if agent.can_be_spared && is_unneeded {
            plan.steps.push((session.key, Step::StopIdle));
        } else if pool.could_pass_budget(session, agent) {
            plan.steps.push((session.key, Step::EndAgentOverBudget));
        }
    }
    plan
}

impl Pool<'_> {
    /// Whether a timer or a background command could begin a turn past a budget that was set or
    /// lowered after the launch.
    fn could_pass_budget(&self, session: &Applicant, agent: LiveAgent) -> bool {
        let is_reached = self.is_day_used_up()
            || session.budget.is_some_and(|(_, budget)| session.spent >= budget);
        let can_spend = session.keeps_to_allowance && agent.allowance_left != Some(0);
        is_reached && can_spend && agent.has_tasks && !session.is_at_work
    }

    fn is_day_used_up(&self) -> bool {
        self.limits.per_day.is_some_and(|amount| self.today.spent >= amount + self.today.raised)
    }

    /// Judges the next session in line, and takes what that session is given out of the pool.
    fn judge(&mut self, session: &Applicant) -> Verdict {
        let own_left = match session.budget {
            Some((amount, budget)) if session.spent >= budget => {
                return Verdict::Ask(Shortfall::new(
                    BudgetScope::Session,
                    amount,
                    budget,
                    session.spent,
                ));
            }
            budget => budget.map(|(_, budget)| budget - session.spent),
        };
        let others_working = self.working - usize::from(session.holds_place);
        if self.limits.max_working.is_some_and(|most| others_working + self.asking >= most.get()) {
            return Verdict::Wait(if self.is_day_used_up() {
                WaitCause::Budget
            } else {
                WaitCause::Place
            });
        }
        let reserved_by_others = self.reserved - session.reserved;
        let mut most = own_left;
        let mut share = own_left;
        if let Some(amount) = self.limits.per_day.filter(|_| session.keeps_to_allowance) {
            let budget = amount + self.today.raised;
            let spent = self.today.spent;
            let free = budget.saturating_sub(spent + reserved_by_others);
            // Once a person has refused to raise the day's budget, the sessions that were already
            // waiting do not ask again.
            let was_refused = session.asks_to_raise.is_none()
                && session.waiting_since < Some(self.today.denied_at);
            if free == 0 && spent < budget && (others_working > 0 || self.expects_refund) {
                return Verdict::Wait(WaitCause::Allowance);
            } else if free == 0 && was_refused {
                return Verdict::Wait(WaitCause::Budget);
            } else if free == 0 {
                self.asking += 1;
                return Verdict::Ask(Shortfall::new(BudgetScope::Day, amount, budget, spent));
            }
            let limit = own_left.map_or(free, |own| own.min(free));
            let part = free.div_ceil(PARTS).max(amount / SMALLEST_PART);
            most = Some(limit);
            share = Some(part.min(limit));
        }
        let (allowance, relaunches) = allowance(session.agent, most, share);
        let grant = Grant { allowance, relaunches, is_share: allowance < most };
        self.working = others_working + 1;
        self.reserved = reserved_by_others + grant.allowance.unwrap_or(0);
        Verdict::Admit(grant)
    }
}

/// Chooses an agent's allowance, and returns it with whether the agent must restart to get it. A
/// running agent keeps what it has left, unless that exceeds `most` or is too little for a new
/// turn. Any other agent gets `share`.
fn allowance(
    agent: Option<LiveAgent>,
    most: Option<Micros>,
    share: Option<Micros>,
) -> (Option<Micros>, bool) {
    let Some(LiveAgent { allowance_left, has_tasks, .. }) = agent else {
        return (share, false);
    };
    let keeps = match allowance_left {
        None => most.is_none(),
        Some(left) if left == 0 || most.is_some_and(|most| left > most) => false,
        // A restart would end the agent's background tasks, so a small allowance is used up first.
        Some(left) => has_tasks || share.is_some_and(|share| left >= share / 2),
    };
    if keeps { (allowance_left, false) } else { (share, true) }
}
