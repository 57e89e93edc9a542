//! Orders of lines that the real CLI produces only by chance. The end-to-end tests cover the rest.

use canopy_journal::record::{Fact, Kind};
use canopy_wire::reply::ReplyText;
use serde_json::{Value, json};

use crate::engine::claude::PROFILE;
use crate::fold::rig::{Rig, delta, permission};

fn reply(rig: &Rig) -> String {
    let mut reply = ReplyText::default();
    rig.events.iter().for_each(|event| reply.add(event));
    reply.text()
}

fn stream(event: Value) -> Value {
    json!({"type": "stream_event", "event": event})
}

fn assistant(id: &str, text: &str) -> Value {
    json!({"type": "assistant", "message": {"id": id, "content": [{"type": "text", "text": text}]}})
}

#[test]
fn text_comes_once_whether_or_not_it_was_streamed() {
    let mut rig = Rig::ready();
    rig.hear(stream(json!({"type": "message_start", "message": {"id": "m1"}})));
    rig.hear(delta("one"));
    rig.hear(assistant("m1", "one"));
    rig.hear(assistant("m2", "two"));
    let mut of_subagent = assistant("m3", "three");
    of_subagent["parent_tool_use_id"] = "t1".into();
    rig.hear(of_subagent);
    assert_eq!(reply(&rig), "one\n\ntwo");
}

#[test]
fn the_empty_turn_of_a_resume_is_not_taken_for_ours() {
    let mut rig = Rig::ready();
    rig.send("a");
    rig.hear(json!({"type": "system", "subtype": "init"}));
    rig.hear(json!({"type": "result", "subtype": "success", "num_turns": 0}));
    rig.lifecycle("started");
    rig.hear(json!({"type": "system", "subtype": "session_state_changed", "state": "idle"}));
    let turns: Vec<_> = rig
        .take()
        .into_iter()
        .filter(|it| it["event"].as_str().unwrap().starts_with("turn"))
        .collect();
    assert_eq!(
        turns,
        [
            json!({"event": "turn_started", "replyId": "a", "content": [{"type": "text", "text": "a"}]})
        ]
    );
}

#[test]
fn a_turn_whose_result_was_too_long_still_ends() {
    let mut rig = Rig::ready();
    rig.send("a");
    rig.lifecycle("started");
    rig.fact(Fact::Overlong { head: r#"{"type":"result","result":"…"#.into() });
    rig.lifecycle("completed");
    assert_eq!(rig.take().last().unwrap()["stopReason"], "error");
}

#[test]
fn a_request_that_is_unknown_or_unreadable_gets_an_error() {
    let mut rig = Rig::ready();
    rig.hear(
        json!({"type": "control_request", "request_id": "new", "request": {"subtype": "new"}}),
    );
    let deep = format!(
        r#"{{"type":"control_request","request_id":"deep","request":{}{}}}"#,
        "[".repeat(200),
        "]".repeat(200)
    );
    rig.append(Kind::Output, deep.as_bytes());
    rig.settle();
    let refused: Vec<_> =
        rig.sent.iter().filter(|it| it["response"]["subtype"] == "error").collect();
    assert_eq!(
        refused.iter().map(|it| &it["response"]["request_id"]).collect::<Vec<_>>(),
        ["new", "deep"]
    );
}

#[test]
fn always_grants_only_the_rule_and_a_relaunch_gets_it_back() {
    let mut rig = Rig::ready();
    rig.hear(permission("r1"));
    assert_eq!(
        rig.take().last().unwrap()["options"][1]["name"],
        r"Always allow Bash(f\(x\) *) in this session"
    );
    rig.answer(&rig.open_request(), "allow_always").unwrap();
    let updates = &rig.sent.last().unwrap()["response"]["response"]["updatedPermissions"];
    assert_eq!(
        (updates.as_array().unwrap().len(), &updates[0]["destination"]),
        (1, &json!("session"))
    );

    rig.exit(1);
    rig.now += 1000;
    rig.send("a");
    assert_eq!(
        rig.sent.last().unwrap()["request"]["settings"]["permissions"]["allow"],
        json!([r"Bash(f\(x\) *)"])
    );
    rig.greet("default");
    assert!(rig.prompts_sent().is_empty());
    rig.respond("canopy-grants", json!({}));
    assert_eq!(rig.prompts_sent(), ["a"]);
}

#[test]
fn arguments_cannot_hide_a_mode_or_change_the_conversation() {
    let vet = |args: &[&str]| {
        let mut args = args.iter().map(ToString::to_string).collect();
        (PROFILE.vet_args)(&mut args).map(|mode| (mode, args)).ok()
    };
    assert_eq!(
        vet(&["--permission-mode=plan", "--bare"]),
        Some((Some("plan".into()), vec!["--bare".into()]))
    );
    assert_eq!(
        vet(&["--dangerously-skip-permissions"]),
        Some((Some("bypassPermissions".into()), vec![]))
    );
    for flag in ["--resume=other", "--from-pr", "--teleport", "--background"] {
        assert_eq!(vet(&[flag]), None);
    }
}

#[test]
fn a_call_that_claude_warns_of_shows_why_and_is_never_allowed_for_good() {
    let mut rig = Rig::ready();
    let mut ask = permission("r1");
    ask["request"]["suppress_always_allow_rule"] = true.into();
    ask["request"]["classifier_approvable"] = false.into();
    ask["request"]["decision_reason"] = "It removes a home folder".into();
    rig.hear(ask);
    let request = rig.take().pop().unwrap();
    assert_eq!(request["toolCall"]["content"][0]["content"]["text"], "It removes a home folder");
    assert!(rig.answer(&rig.open_request(), "allow_always").is_err());
}

#[test]
fn a_request_that_defaults_to_no_says_so_and_offers_that_first() {
    for (default_to_no, first) in [(json!(true), "reject_once"), (Value::Null, "allow_once")] {
        let (mut rig, mut ask) = (Rig::ready(), permission("r1"));
        ask["request"]["default_to_no"] = default_to_no.clone();
        rig.hear(ask);
        let request = rig.take().pop().unwrap();
        assert_eq!(request["defaultToNo"], default_to_no);
        assert_eq!(request["options"][0]["kind"], first);
    }
}

#[test]
fn claude_s_own_watchers_do_not_keep_a_session_busy() {
    let mut rig = Rig::ready();
    for ambient in [false, true] {
        let tasks = [json!({"task_type": "monitor", "ambient": ambient})];
        rig.hear(json!({"type": "system", "subtype": "background_tasks_changed", "tasks": tasks}));
        assert_eq!(rig.session.is_busy(), !ambient);
    }
}

#[test]
fn a_prompt_that_claude_will_not_run_holds_up_no_other() {
    for state in ["discarded", "refused"] {
        let mut rig = Rig::ready();
        rig.send("a");
        rig.send("b");
        rig.lifecycle(state);
        assert_eq!(rig.prompts_sent(), ["a", "b"]);
    }
}

#[test]
fn only_a_failure_with_no_cause_and_no_status_is_put_down_to_the_network() {
    for (error, kind) in [
        ("unknown", "network"),
        ("cloud_credential_error", "other"),
        ("account_on_hold", "billing"),
    ] {
        let mut rig = Rig::ready();
        rig.send("a");
        rig.lifecycle("started");
        rig.hear(json!({"type": "assistant", "is_api_error_message": true, "error": error}));
        rig.hear(json!({"type": "result", "is_error": true, "terminal_reason": "api_error"}));
        assert_eq!(rig.take().last().unwrap()["errorKind"], kind);
    }
}
