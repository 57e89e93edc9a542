use canopy_journal::record::Fact;
use canopy_wire::choices::Route;
use serde_json::json;

use super::*;
use crate::clock::Reading;
use crate::fold::NextActionInputs;
use crate::fold::rig::Rig;

const RESET: u64 = 5000;
const DUE: Millis = RESET * 1000 + MARGIN;

fn refuse_turn(rig: &mut Rig) {
    rig.lifecycle("started");
    rig.hear(json!({"type": "assistant", "error": "rate_limit", "is_api_error_message": true}));
    rig.hear(json!({"type": "result", "is_error": true, "terminal_reason": "api_error", "api_error_status": 429}));
}

fn limited() -> Rig {
    let mut rig = Rig::ready();
    rig.send("one");
    let info = json!({"status": "rejected", "resetsAt": RESET, "rateLimitType": "five_hour"});
    rig.hear(json!({"type": "rate_limit_event", "rate_limit_info": info}));
    refuse_turn(&mut rig);
    assert_eq!(rig.session.limit_resets_at(), Some(RESET));
    rig
}

fn waiting() -> Rig {
    let mut rig = limited();
    rig.propose(Decision::ContinueAtReset { wanted: true }).unwrap();
    rig
}

fn wait_until(rig: &mut Rig, now: Millis) {
    rig.now = now;
    rig.settle();
}

#[test]
fn it_goes_on_once_even_if_it_is_refused_again() {
    let mut rig = waiting();
    assert_eq!(rig.session.idle_since(), None);
    wait_until(&mut rig, DUE - 1);
    assert_eq!(rig.prompts_sent(), ["one"]);
    wait_until(&mut rig, DUE * 9);
    refuse_turn(&mut rig);
    assert_eq!(rig.prompts_sent(), ["one", CONTINUE_PROMPT]);
    let outside = NextActionInputs {
        time: Reading::at(rig.now),
        continues_at_reset: true,
        ..NextActionInputs::default()
    };
    assert_eq!(rig.session.next_action(outside), NextAction::Nothing);
}

#[test]
fn the_wait_outlasts_a_refused_prompt_and_a_reboot() {
    let mut rig = waiting();
    rig.send("two");
    refuse_turn(&mut rig);
    rig.fact(Fact::Jump { rebooted: true, copied: false });
    wait_until(&mut rig, DUE);
    rig.greet("default");
    assert_eq!(rig.prompts_sent(), ["one", "two", CONTINUE_PROMPT]);
}

#[test]
fn a_person_s_word_ends_the_wait_whatever_the_setting() {
    let stop = Decision::Stop { reason: "stopped".into() };
    for decision in [stop, Decision::Cancel, Decision::ContinueAtReset { wanted: false }] {
        let mut rig = waiting();
        rig.propose(decision).unwrap();
        let outside = NextActionInputs {
            time: Reading::at(DUE),
            continues_at_reset: true,
            ..NextActionInputs::default()
        };
        assert_eq!(rig.session.next_action(outside), NextAction::Nothing);
    }
}

#[test]
fn a_switch_ends_the_limit_and_what_waited_goes_on() {
    for (mut rig, prompts) in [(limited(), 1), (waiting(), 2)] {
        rig.now = 60_000;
        rig.propose(Decision::Switch { route: Route::Account("other".into()) }).unwrap();
        rig.exit(0);
        rig.greet("default");
        assert_eq!(rig.session.launched_route().account_id(), Some("other"));
        assert_eq!((rig.session.limit_resets_at(), rig.session.report().limits.len()), (None, 0));
        assert_eq!(rig.prompts_sent().len(), prompts);
    }
}
