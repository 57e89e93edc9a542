use canopy_config::settings::Limits;
use canopy_session::fold::{BudgetScope, Decision, Grant, Shortfall};
use canopy_wire::WaitCause;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use uuid::Uuid;

use super::plan::{AdmissionPlan, Applicant, LiveAgent, plan};
use crate::ledger::DayTotal;

fn limits(per_day: Option<u64>, max_working: usize) -> Limits {
    Limits { per_session: None, per_day, max_working: max_working.try_into().ok() }
}

fn waiting(number: u64) -> Applicant {
    let key = Uuid::from_u128(number.into());
    Applicant { key, waiting_since: Some(number), keeps_to_allowance: true, ..Applicant::default() }
}

fn decisions(limits: Limits, spent: u64, sessions: Vec<Applicant>) -> Vec<Decision> {
    let planned = plan(&limits, DayTotal { spent, ..DayTotal::default() }, sessions);
    decisions_of(planned).into_iter().map(|(_, decision)| decision).collect()
}

fn decisions_of(plan: AdmissionPlan) -> Vec<(Uuid, Decision)> {
    plan.steps.into_iter().map(|(key, step)| (key, step.decision())).collect()
}

fn admit(allowance: Option<u64>, relaunches: bool) -> Decision {
    Decision::Admit(Grant { allowance, relaunches, is_share: allowance.is_some() })
}

#[test]
fn places_go_to_those_who_have_waited_longest() {
    let planned = plan(&limits(None, 2), DayTotal::default(), [4, 1, 3, 2].map(waiting).into());
    assert_eq!(planned.line, [3, 4].map(Uuid::from_u128));
    assert_eq!(decisions_of(planned)[0], (Uuid::from_u128(1), admit(None, false)));
}

#[test]
fn only_the_sessions_that_would_work_ask_for_more_of_the_days_budget() {
    let decided = decisions(limits(Some(100), 2), 100, (1..=4).map(waiting).collect());
    let asks =
        |it: &Decision| matches!(it, Decision::AskToRaise(it) if it.scope == BudgetScope::Day);
    assert!(decided[..2].iter().all(asks));
    assert_eq!(decided[2..], [0; 2].map(|_| Decision::Wait { cause: WaitCause::Budget }));
}

#[test]
fn one_refusal_answers_for_the_line_and_not_for_later_prompts() {
    let today = DayTotal { spent: 100, raised: 0, denied_at: 5 };
    let decided = decisions_of(plan(&limits(Some(100), 0), today, vec![waiting(4), waiting(6)]));
    assert_eq!(decided[0].1, Decision::Wait { cause: WaitCause::Budget });
    assert!(matches!(decided[1].1, Decision::AskToRaise(_)));
}

#[test]
fn money_that_a_working_agent_may_give_back_is_waited_for() {
    let holder = |holds_place| Applicant { holds_place, reserved: 40, ..Applicant::default() };
    let verdict = |holder| decisions(limits(Some(100), 0), 60, vec![holder, waiting(1)]).remove(0);
    assert_eq!(verdict(holder(true)), Decision::Wait { cause: WaitCause::Allowance });
    assert!(matches!(verdict(holder(false)), Decision::AskToRaise(_)));
}

#[test]
fn the_share_of_a_session_that_is_asking_is_neither_waited_for_nor_given_away() {
    let asker = Applicant { is_at_work: true, reserved: 40, ..Applicant::default() };
    let decided = decisions(limits(Some(100), 0), 60, vec![asker, waiting(1)]);
    assert_eq!(decided, [Decision::AskToRaise(Shortfall::new(BudgetScope::Day, 100, 100, 60))]);
}

#[test]
fn an_agent_is_restarted_only_if_its_allowance_is_too_large_or_nearly_used() {
    for (left, has_tasks, expected) in [
        (Some(200), false, admit(Some(200), false)),
        (Some(50), false, admit(Some(200), true)),
        (Some(50), true, admit(Some(50), false)),
        (Some(0), true, admit(Some(200), true)),
        (Some(900), true, admit(Some(200), true)),
        (None, true, admit(Some(200), true)),
    ] {
        let agent = Some(LiveAgent { allowance_left: left, has_tasks, ..LiveAgent::default() });
        let decided =
            decisions(limits(Some(1000), 0), 200, vec![Applicant { agent, ..waiting(1) }]);
        assert_eq!(decided, [expected], "{left:?}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    /// Each step has one session spend a reply or end its turn, and every other session always wants to work.
    #[test]
    fn the_day_is_overshot_by_at_most_one_reply_for_each_place(
        places in 1_usize..6,
        steps in prop::collection::vec((0_usize..8, 0_u64..30), 600),
    ) {
        let (limits, mut spent) = (limits(Some(1000), places), 0);
        let mut sessions = Vec::from_iter((0..8).map(waiting));
        for (time, (chosen, cost)) in (10..).zip(steps) {
            for (key, decision) in decisions_of(plan(&limits, DayTotal { spent, ..DayTotal::default() }, sessions.clone())) {
                if let Decision::Admit(Grant { allowance: Some(reserved), .. }) = decision {
                    let session = &mut sessions[key.as_u128() as usize];
                    (session.waiting_since, session.holds_place, session.reserved) = (None, true, reserved);
                }
            }
            prop_assert!(sessions.iter().filter(|it| it.holds_place).count() <= places);
            let session = &mut sessions[chosen];
            if session.holds_place {
                spent += cost;
                session.reserved = session.reserved.saturating_sub(cost);
                if session.reserved == 0 || cost == 0 {
                    (session.waiting_since, session.holds_place, session.reserved) = (Some(time), false, 0);
                }
            }
            prop_assert!(spent < 1000 + 30 * places as u64);
        }
    }
}
