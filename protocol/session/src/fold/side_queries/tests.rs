use canopy_wire::choices::Change;
use serde_json::{Value, json};

use super::*;
use crate::clock::Reading;
use crate::fold::rig::{Rig, permission, usual_policy};

const MINUTE: Millis = 60_000;

/// Performs the side queries that are due, as a daemon would, and returns them.
fn asks(rig: &mut Rig, policy: &SideQueryPolicy) -> Vec<SideQuery> {
    let mut asked = Vec::new();
    while let NextAction::Decision(decision) =
        rig.session.next_side_query(Reading::at(rig.now), policy, true)
    {
        if let Decision::SideQuery { side_query } = decision {
            asked.push(side_query);
        }
        rig.propose(decision).unwrap();
    }
    asked
}

fn reply(rig: &mut Rig, response: Value) {
    rig.respond(&format!("canopy-aside-{}", rig.session.side_queries.next - 1), response);
}

fn turn(rig: &mut Rig, prompt: &str, cache: &str) {
    rig.send(prompt);
    rig.lifecycle("started");
    let message =
        json!({"usage": {"cache_creation": {format!("ephemeral_{cache}_input_tokens"): 9}}});
    rig.hear(
        json!({"type": "stream_event", "event": {"type": "message_start", "message": message}}),
    );
    rig.finish_turn();
}

fn watch(rig: &mut Rig, watched: bool) {
    rig.propose(Decision::Watch { watched }).unwrap();
}

#[test]
fn a_title_is_tried_for_each_new_prompt_three_times_a_launch_and_a_rename_is_final() {
    let (rig, policy) = (&mut Rig::ready(), &usual_policy());
    let mut tries = Vec::new();
    for prompt in ["hi", "/compact", "two", "three", "four", "five"] {
        turn(rig, prompt, "1h");
        if asks(rig, policy) == [SideQuery::Title] {
            tries.push(prompt);
            reply(rig, json!({"title": null}));
        }
        assert_eq!(asks(rig, policy), []);
    }
    assert_eq!((tries, rig.session.title()), (vec!["two", "three", "four"], "hi".into()));

    rig.propose(Decision::Restart { reason: "again".into() }).unwrap();
    rig.exit(0);
    rig.greet("default");
    assert_eq!(asks(rig, policy), [SideQuery::Title]);
    rig.propose(Decision::Rename { title: "mine".into() }).unwrap();
    rig.take();
    reply(rig, json!({"title": "late"}));
    assert_eq!((rig.take(), rig.session.title()), (vec![], "mine".into()));
    assert_eq!(
        title::tidy(&format!(" a\n\u{1b}b {}", "é".repeat(99))),
        format!("a b {}", "é".repeat(56))
    );
}

#[test]
fn a_return_brings_one_recap_and_only_after_an_absence_with_news() {
    let (rig, policy) = (&mut Rig::ready(), &mut usual_policy());
    policy.generate_titles = false;
    let come_back = |rig: &mut Rig, minutes| {
        rig.now += minutes * MINUTE;
        watch(rig, true);
        let asked = asks(rig, policy);
        watch(rig, false);
        asked
    };
    turn(rig, "a", "1h");
    assert_eq!(come_back(rig, 2), []);
    assert_eq!(come_back(rig, 9), []);
    turn(rig, "b", "1h");
    assert_eq!(come_back(rig, 3), [SideQuery::Recap]);
    rig.take();
    reply(rig, json!({"response": "(API error)", "synthetic": true}));
    assert_eq!((come_back(rig, 9), rig.take()), (vec![], vec![]));
}

#[test]
fn whoever_asked_for_a_recap_hears_why_none_came() {
    let fail = |happening: fn(&mut Rig)| {
        let rig = &mut Rig::ready();
        turn(rig, "a", "1h");
        rig.propose(Decision::WantRecap).unwrap();
        assert_eq!(asks(rig, &usual_policy()), [SideQuery::Recap]);
        assert_eq!(rig.session.idle_since(), None);
        happening(rig);
        assert_eq!(asks(rig, &usual_policy()), []);
        reply(rig, json!({"response": "too late"}));
        assert_eq!(rig.take().iter().filter(|it| it["event"] == "notice").count(), 1);
        rig.session.outcome_of_recap().unwrap().unwrap_err()
    };
    assert_eq!(&*fail(|rig| rig.now += TIMEOUT), "the model did not answer in time");
    assert_eq!(&*fail(|rig| rig.exit(9)), "the agent exited with status 9");
}

#[test]
fn a_keep_alive_needs_every_condition_and_leaves_no_trace() {
    let mut policy = usual_policy();
    (policy.keep_alive_every, policy.generate_titles) = (Some(Duration::from_mins(50)), false);
    let after = |happening: fn(&mut Rig)| {
        let mut rig = Rig::ready();
        watch(&mut rig, true);
        turn(&mut rig, "a", "1h");
        happening(&mut rig);
        rig.now += 50 * MINUTE;
        rig
    };
    let hindrances: [fn(&mut Rig); 8] = [
        |rig| watch(rig, false),
        |rig| rig.send("busy"),
        |rig| rig.hear(permission("asking")),
        |rig| turn(rig, "b", "5m"),
        |rig| rig.now += 10 * MINUTE,
        |rig| rig.hear(json!({"type": "system", "subtype": "compact_boundary"})),
        |rig| rig.hear(json!({"type": "conversation_reset"})),
        |rig| {
            rig.propose(Decision::Change { change: Change::Model("other".into()) }).unwrap();
            rig.respond("canopy-change-0", json!({}));
        },
    ];
    for (number, hindrance) in hindrances.into_iter().enumerate() {
        assert_eq!(asks(&mut after(hindrance), &policy), [], "hindrance {number}");
    }
    let rig = &mut after(|_| {});
    assert_eq!(
        rig.session.next_side_query(Reading::at(rig.now - 1), &policy, true),
        NextAction::Until(rig.now)
    );
    assert_eq!(
        rig.session.next_side_query(Reading::at(rig.now), &policy, false),
        NextAction::Nothing
    );
    assert_eq!(asks(rig, &usual_policy()), []);

    let (row, mut count) = (rig.session.row(), 0);
    rig.take();
    while asks(rig, &policy) == [SideQuery::KeepAlive] {
        reply(rig, json!({"response": "OK"}));
        (rig.now, count) = (rig.now + 50 * MINUTE, count + 1);
    }
    assert_eq!((count, rig.take(), rig.session.row()), (9, vec![], row));

    let rig = &mut after(|_| {});
    asks(rig, &policy);
    reply(rig, json!({}));
    assert_eq!(
        rig.session.next_side_query(Reading::at(rig.now), &policy, true),
        NextAction::Nothing
    );
}
