//! Claude's own interface: the orders in which hooks can arrive, which a real Claude gives only by chance.

use canopy_journal::record::Kind;
use canopy_wire::QueueHold;
use canopy_wire::acp::Content;
use canopy_wire::event::Activity;
use serde_json::{Value, json};

use crate::engine::claude::terminal::{take_conversation_args, take_prompt};
use crate::fold::rig::{Rig, queue};
use crate::fold::{Decision, Phase};
use crate::imported::{ImportedPrompt, ImportedTurn};
use crate::launch::TerminalOptions;

fn in_terminal() -> Rig {
    let mut rig = Rig::ready();
    rig.propose(Decision::OpenTerminal { options: TerminalOptions::default(), stops_tasks: false })
        .unwrap();
    rig.exit(0);
    hook(&mut rig, "SessionStart", "", json!({"session_id": "first"}));
    status(&mut rig, "idle");
    rig.take();
    rig
}

fn hook(rig: &mut Rig, name: &str, prompt_id: &str, mut input: Value) {
    (input["hook_event_name"], input["prompt_id"]) = (name.into(), prompt_id.into());
    rig.now += 1;
    rig.hear(json!({"hook": {"id": rig.now, "at": rig.now, "input": input}}));
}

fn status(rig: &mut Rig, status: &str) {
    rig.now += 1;
    rig.hear(
        json!({"status": {"status": status, "statusUpdatedAt": rig.now, "sessionId": "first"}}),
    );
}

/// Reports a record of the transcript that Claude wrote `at` that time.
fn message(rig: &mut Rig, at: u64, text: &str) {
    let message = json!({"id": "m", "content": [{"type": "text", "text": text}]});
    record(rig, at, json!({"type": "assistant", "message": message}));
}

fn record(rig: &mut Rig, at: u64, mut record: Value) {
    record["timestamp"] = format!("1970-01-01T00:00:00.{at:03}Z").into();
    rig.hear(json!({"record": record}));
}

fn record_now(rig: &mut Rig, fields: Value) {
    rig.now += 1;
    record(rig, rig.now, fields);
}

fn joined(events: &[Value], pointer: &str) -> String {
    events.iter().filter_map(|event| event.pointer(pointer)?.as_str()).collect()
}

fn prompts_typed(rig: &Rig) -> usize {
    rig.sent
        .iter()
        .filter(|line| line["type"].as_str().is_some_and(|keys| keys.ends_with('\r')))
        .count()
}

#[test]
fn a_reply_is_shown_once_however_late_the_transcript_has_it() {
    let blocks = ["one\n", "two"];
    for in_time in 0..=blocks.len() {
        let mut rig = in_terminal();
        hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": "hi"}));
        let at = rig.now;
        blocks[..in_time].iter().for_each(|text| message(&mut rig, at, text));
        hook(&mut rig, "Stop", "p", json!({"last_assistant_message": "one\ntwo"}));
        hook(&mut rig, "UserPromptSubmit", "q", json!({"prompt": "next"}));
        blocks[in_time..].iter().for_each(|text| message(&mut rig, at, text));
        let shown = joined(&rig.take(), "/update/content/text");
        assert_eq!(Vec::from_iter(shown.split_whitespace()), ["one", "two"], "{in_time}");
    }
}

/// A session whose turn for "a" has ended, with "b" waiting in Claude's own queue.
fn with_a_prompt_typed_ahead() -> Rig {
    let mut rig = in_terminal();
    status(&mut rig, "busy");
    hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": "a"}));
    hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": "b"}));
    hook(&mut rig, "Stop", "p", json!({"last_assistant_message": "A"}));
    rig
}

/// The text of the prompts and the replies, in order.
fn conversation(rig: &mut Rig) -> String {
    let text = |event: &Value| {
        let text = event.pointer("/content/0/text").or(event.pointer("/update/content/text"))?;
        text.as_str().map(String::from)
    };
    rig.take().iter().filter_map(text).collect()
}

#[test]
fn a_prompt_typed_during_the_turn_of_one_typed_ahead_comes_after_it() {
    let mut rig = with_a_prompt_typed_ahead();
    status(&mut rig, "idle");
    status(&mut rig, "busy");
    hook(&mut rig, "UserPromptSubmit", "q", json!({"prompt": "c"}));
    hook(&mut rig, "Stop", "q", json!({"last_assistant_message": "B"}));
    hook(&mut rig, "Stop", "r", json!({"last_assistant_message": "C"}));
    assert_eq!(conversation(&mut rig), "aAbBcC");
}

#[test]
fn a_prompt_typed_ahead_is_recorded_if_it_is_interrupted_and_not_if_it_is_taken_back() {
    for (is_interrupted, expected) in [(true, "aAbcC"), (false, "aAcC")] {
        let mut rig = with_a_prompt_typed_ahead();
        if is_interrupted {
            rig.propose(Decision::Cancel).unwrap();
            assert_eq!(rig.sent.last(), Some(&json!("escape")));
            hook(&mut rig, "Interrupt", "q", json!({}));
        } else {
            record_now(&mut rig, json!({"type": "queue-operation", "operation": "popAll"}));
        }
        status(&mut rig, "idle");
        status(&mut rig, "busy");
        hook(&mut rig, "UserPromptSubmit", "r", json!({"prompt": "c"}));
        hook(&mut rig, "Stop", "r", json!({"last_assistant_message": "C"}));
        assert_eq!(conversation(&mut rig), expected);
    }
}

#[test]
fn the_turn_of_a_prompt_typed_ahead_begins_once_however_late_the_transcript_has_it() {
    let taken = json!({"type": "user", "promptSource": "queued", "promptId": "q"});
    for is_in_time in [true, false] {
        let mut rig = in_terminal();
        for prompt in ["a", "b", "c"] {
            hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": prompt}));
        }
        hook(&mut rig, "Stop", "p", json!({"last_assistant_message": "A"}));
        let at = rig.now + 1;
        if is_in_time {
            record(&mut rig, at, taken.clone());
            assert_eq!(rig.session.activity(), Activity::Working);
        }
        hook(&mut rig, "Stop", "q", json!({"last_assistant_message": "B"}));
        record(&mut rig, at, taken.clone());
        hook(&mut rig, "Stop", "r", json!({"last_assistant_message": "C"}));
        assert_eq!(conversation(&mut rig), "aAbBcC");
    }
}

#[test]
fn the_models_answer_to_a_shell_command_is_not_the_turn_of_a_prompt_typed_ahead() {
    let mut rig = with_a_prompt_typed_ahead();
    let message = json!({"content": "<bash-input>ls</bash-input>"});
    record_now(&mut rig, json!({"type": "user", "promptId": "shell", "message": message}));
    hook(&mut rig, "UserPromptSubmit", "shell", json!({"prompt": "c"}));
    for (id, reply) in [("shell", "-"), ("q", "B"), ("r", "C")] {
        hook(&mut rig, "Stop", id, json!({"last_assistant_message": reply}));
    }
    assert_eq!(conversation(&mut rig), "aA-bBcC");
}

#[test]
fn a_prompt_that_is_sent_now_cuts_the_turn_short_and_has_its_own() {
    let mut rig = in_terminal();
    let pasted = "\n\n<pasted_content id=\"1\">\nb\n</pasted_content id=\"1\">";
    for prompt in ["a", pasted] {
        hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": prompt}));
    }
    hook(&mut rig, "Stop", "q", json!({"last_assistant_message": "B"}));
    assert_eq!((conversation(&mut rig), rig.session.turns_ended()), ("abB".into(), 2));
}

#[test]
fn a_command_typed_ahead_does_not_take_the_place_of_the_prompt_behind_it() {
    let mut rig = with_a_prompt_typed_ahead();
    hook(&mut rig, "UserPromptSubmit", "q", json!({"prompt": "/greet"}));
    for (id, reply) in [("q", "G"), ("r", "B")] {
        hook(&mut rig, "Stop", id, json!({"last_assistant_message": reply}));
    }
    assert_eq!(conversation(&mut rig), "aA/greetGbB");
}

#[test]
fn a_subagents_request_is_answered_by_a_key_only_if_the_input_box_is_sure_to_be_empty() {
    for (keys, is_answered) in [(&["key"][..], true), (&["key", "stash_key"], false)] {
        let mut rig = in_terminal();
        keys.iter().for_each(|key| rig.hear(json!(key)));
        hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": "a"}));
        let ask = json!({"agent_id": "s", "tool_name": "Bash", "tool_input": {}});
        hook(&mut rig, "PermissionRequest", "p", ask);
        rig.hear(json!({"hook_released": {"id": rig.now, "at": rig.now}}));
        let request_id = rig.session.requests().next().unwrap().request_id.clone();
        let answer = json!({"decision": "answer", "request_id": request_id, "answer": {"option_id": "allow"}});
        assert_eq!(rig.propose(serde_json::from_value(answer).unwrap()).is_ok(), is_answered);
        assert_eq!(rig.sent.last() == Some(&json!({"choose": "1"})), is_answered);
    }
}

#[test]
fn a_dialog_with_no_hook_is_a_request_unless_a_persons_command_may_have_opened_it() {
    for (keys, requests) in [(&["key"][..], 1), (&["key", "enter_key"], 0)] {
        let mut rig = in_terminal();
        hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": "a"}));
        for id in ["first", "second"] {
            let call = json!({"tool_use_id": id, "tool_name": "Bash", "tool_input": {}});
            hook(&mut rig, "PreToolUse", "p", call.clone());
            keys.iter().for_each(|key| rig.hear(json!(key)));
            status(&mut rig, "waiting");
            rig.hear(json!({"quiet": "short"}));
            assert_eq!(rig.session.requests().count(), requests);
            assert_eq!(rig.session.holds_place(), requests == 0);
            status(&mut rig, "busy");
            assert_eq!(rig.session.activity(), Activity::Working);
            hook(&mut rig, "PostToolUse", "p", call);
        }
    }
}

#[test]
fn words_added_to_an_approval_join_the_turn() {
    let mut rig = in_terminal();
    hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": "a"}));
    let content = json!([{"type": "tool_result"}, {"type": "text", "text": "b"}]);
    record_now(&mut rig, json!({"type": "user", "message": {"content": content}}));
    hook(&mut rig, "Stop", "p", json!({"last_assistant_message": "B"}));
    assert_eq!((conversation(&mut rig), rig.session.turns_ended()), ("abB".into(), 1));
}

#[test]
fn a_persons_command_leaves_no_draft_unless_they_typed_on() {
    for (keys, hold) in
        [(["key", "enter_key"], None), (["enter_key", "key"], Some(QueueHold::Draft))]
    {
        let mut rig = in_terminal();
        keys.into_iter().for_each(|key| rig.hear(json!(key)));
        record_now(
            &mut rig,
            json!({"content": "<local-command-stdout>Set</local-command-stdout>"}),
        );
        rig.send("one");
        assert_eq!(rig.session.queue_hold(), hold);
    }
}

#[test]
fn nothing_is_typed_until_claude_is_idle_at_its_input_box() {
    let mut rig = Rig::ready();
    rig.propose(Decision::OpenTerminal { options: TerminalOptions::default(), stops_tasks: false })
        .unwrap();
    rig.exit(0);
    rig.send("one");
    hook(&mut rig, "SessionStart", "", json!({"session_id": "first"}));
    for before in ["waiting", "busy"] {
        status(&mut rig, before);
    }
    assert_eq!(prompts_typed(&rig), 0);
    status(&mut rig, "idle");
    assert_eq!(prompts_typed(&rig), 1);
}

#[test]
fn a_turn_whose_hook_never_runs_ends_with_a_notice_that_names_it() {
    let mut rig = in_terminal();
    status(&mut rig, "busy");
    hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": "hi"}));
    status(&mut rig, "idle");
    assert_eq!(rig.session.activity(), Activity::Working);
    rig.hear(json!({"quiet": "short"}));
    assert_eq!(rig.session.turns_ended(), 1);
    assert!(joined(&rig.take(), "/message").contains("its Stop hook"));
}

#[test]
fn a_prompt_that_claude_does_not_take_fails_and_is_not_typed_again() {
    let mut rig = in_terminal();
    rig.send("one");
    rig.hear(json!({"quiet": "short"}));
    assert!(rig.session.is_working());
    rig.hear(json!({"quiet": "long"}));
    assert_eq!((joined(&rig.take(), "/stopReason"), prompts_typed(&rig)), ("error".into(), 1));
}

#[test]
fn a_late_status_does_not_close_a_newer_request() {
    let mut rig = in_terminal();
    status(&mut rig, "waiting");
    let closed_at = rig.now;
    hook(
        &mut rig,
        "PermissionRequest",
        "p",
        json!({"tool_name": "Bash", "tool_input": {"command": "x"}}),
    );
    rig.hear(json!({"status": {"status": "busy", "statusUpdatedAt": closed_at}}));
    assert!(rig.session.is_asking());
    for later in ["waiting", "busy"] {
        status(&mut rig, later);
    }
    assert!(!rig.session.is_asking());
}

#[test]
fn an_escape_that_is_ignored_is_pressed_again() {
    let mut rig = in_terminal();
    status(&mut rig, "busy");
    hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": "hi"}));
    rig.propose(Decision::Cancel).unwrap();
    let escapes = |rig: &Rig| rig.sent.iter().filter(|line| *line == "escape").count();
    hook(&mut rig, "PreToolUse", "p", json!({"tool_use_id": "a"}));
    assert_eq!(escapes(&rig), 1);
    rig.now += 2000;
    hook(&mut rig, "PreToolUse", "p", json!({"tool_use_id": "b"}));
    assert_eq!(escapes(&rig), 2);
}

#[test]
fn a_conversation_that_was_lent_still_folds_and_runs_nothing_until_it_is_back() {
    let mut rig = Rig::ready();
    rig.append(
        Kind::Decision,
        br#"{"decision":"hand_off","process":{"pid":9,"started":9,"boot":"b"}}"#,
    );
    rig.exit(0);
    rig.append(
        Kind::Decision,
        br#"{"decision":"in_terminal","state":"working","conversation":"second"}"#,
    );
    rig.send("one");
    let row = rig.session.row();
    assert_eq!((row.pid, row.in_terminal, &*row.session_id), (Some(9), true, "second"));
    assert_eq!(*rig.session.phase(), Phase::Lent);
    rig.propose(Decision::TakeBack { relaunch: false }).unwrap();
    rig.greet("default");
    assert_eq!(rig.prompts_sent(), ["one"]);
}

#[test]
fn a_first_prompt_and_the_choice_of_conversation_are_for_one_launch() {
    for (given, lasting, prompt, conversation) in [
        ("--model opus fix", "--model opus", "fix", ""),
        ("--verbose x=y --add-dir a b", "--verbose --add-dir a b", "x=y", ""),
        ("-c --effort=low fix it", "--effort=low", "fix it", "-c"),
        ("--resume id --fork-session", "", "", "--resume id --fork-session"),
        ("-r --model opus", "--model opus", "", "-r"),
    ] {
        let mut args = given.split(' ').map(String::from).collect();
        assert_eq!(take_prompt(&mut args).unwrap_or_default(), prompt);
        assert_eq!(take_conversation_args(&mut args).join(" "), conversation);
        assert_eq!(args.join(" "), lasting);
    }
}

#[test]
fn a_persons_prompt_is_not_taken_for_a_command_that_canopy_typed() {
    let mut rig = in_terminal();
    let content = [Content::text("/compact")].into();
    rig.propose(Decision::Queue { reply_id: "command".into(), content, steer: false, at: None })
        .unwrap();
    status(&mut rig, "busy");
    rig.take();
    hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": "fix it"}));
    assert_eq!(joined(&rig.take(), "/content/0/text"), "/compactfix it");
    assert_eq!(rig.session.turns_ended(), 1);
}

#[test]
fn only_steering_a_held_prompt_sends_it_over_a_draft() {
    let mut rig = in_terminal();
    rig.hear(json!("key"));
    rig.propose(queue("one", true)).unwrap();
    assert_eq!((prompts_typed(&rig), rig.session.queue_hold()), (0, Some(QueueHold::Draft)));
    rig.propose(Decision::Steer { reply_id: "one".into() }).unwrap();
    assert_eq!(prompts_typed(&rig), 1);
}

#[test]
fn a_cancel_between_turns_denies_each_subagents_request() {
    let mut rig = in_terminal();
    for subagent in ["a", "b"] {
        hook(
            &mut rig,
            "PermissionRequest",
            "p",
            json!({"agent_id": subagent, "tool_name": "Bash", "tool_input": {}}),
        );
    }
    rig.propose(Decision::Cancel).unwrap();
    assert_eq!(joined(&rig.sent, "/reply/output/hookSpecificOutput/decision/behavior"), "denydeny");
    rig.send("next");
    assert_eq!(prompts_typed(&rig), 1);
}

#[test]
fn an_import_gives_way_to_a_turn_that_a_person_begins() {
    let mut rig = in_terminal();
    hook(&mut rig, "SessionStart", "", json!({"session_id": "second", "source": "resume"}));
    let earlier = |text: &str| {
        let prompt =
            Some(ImportedPrompt { reply_id: text.into(), content: [Content::text(text)].into() });
        Decision::Import(ImportedTurn { prompt, ..ImportedTurn::default() }.into())
    };
    rig.propose(earlier("old")).unwrap();
    hook(&mut rig, "UserPromptSubmit", "p", json!({"prompt": "new"}));
    rig.propose(earlier("late")).unwrap();
    rig.propose(Decision::Imported { title: None }).unwrap();
    let events = rig.take();
    assert_eq!(joined(&events, "/content/0/text"), "oldnew");
    assert_eq!(Vec::from_iter(events.iter().filter_map(|it| it["imported"].as_bool())), [true]);
    assert_eq!((rig.session.turns_ended(), rig.session.activity()), (1, Activity::Working));
}
