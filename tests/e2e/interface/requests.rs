//! A request shows in Claude's dialog and in every client at once, and the first answer wins.

use canopy_tests::harness::{
    Session, Terminal, assert_contains, assert_fits, await_true, items, read, write,
};
use canopy_tests::model::Script;
use serde_json::json;

use super::{attach, await_input_box, await_turns, onboarded, open_detached, say};
use crate::notify::receiver::Receiver;
use crate::support::{QUESTION, TALLY, bash, question, tool};

/// Waits until a permission's dialog takes keys. Claude ignores those that come just after it has appeared.
fn await_dialog(session: &Session, terminal: &Terminal) {
    terminal.await_text("Do you want");
    await_true("the dialog to have stood for a while", || {
        let journal = read(session.file("journal"));
        journal
            .rsplit_once("PermissionRequest")
            .is_some_and(|(_, since)| since.contains(r#"{"quiet":"#))
    });
}

#[test]
fn a_permission_is_one_request_that_any_client_can_answer() {
    let hook = Receiver::start();
    let world = onboarded(&format!(
        "[notify]\non = ['asking']\naway_after = '1s'\nwebhook = '{}'",
        hook.url
    ));
    let session = open_detached(&world, &[]);
    let terminal = attach(&world, &session);
    say(&terminal, &bash(TALLY));
    terminal.await_text("Do you want");
    session.await_row(json!({"state": "asking", "needsYou": true}));
    assert_contains(&world.canopy(&["requests"]).ok(), &[TALLY]);
    world.canopy(&["wait", &session.key]).finish().exited(4);
    assert_fits(&hook.next().json(), json!({"state": "asking"}));

    world.canopy(&["allow", session.await_request()["requestId"].as_str().unwrap()]).ok();
    await_turns(&session, 1);
    await_input_box(&terminal, "");
    assert_eq!(read(world.project.join("tally")), "ran\n");
    assert_fits(
        &session.history().updates("tool_call_update").into(),
        json!([{"status": "completed"}]),
    );
}

/// Auto mode cannot check a call against the scripted model, so Claude asks in a dialog that runs no hook.
#[test]
fn a_dialog_that_runs_no_hook_needs_you_and_can_be_denied_from_elsewhere() {
    let world = onboarded("");
    write(world.home.join(".claude/settings.json"), "{}");
    let session = open_detached(&world, &["--", "--permission-mode", "auto"]);
    let outside = world.root.join("outside");
    let prompt = session.send(&bash(&format!("touch '{}'", outside.display())));
    let request = session.await_request();
    assert_fits(&request["options"], json!([{"kind": "reject_once"}]));
    session.await_row(json!({"state": "asking", "needsYou": true}));
    let id = request["requestId"].as_str().unwrap();
    assert_contains(&world.canopy(&["allow", id]).fails(1), &["own terminal"]);

    world.canopy(&["deny", id]).ok();
    session.wait(&prompt);
    assert!(!outside.exists() && session.history().notices().is_empty());
}

#[test]
fn an_answer_in_the_terminal_closes_the_request_at_once() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    let terminal = attach(&world, &session);
    session.send(&bash("touch began; until test -e go; do sleep 0.05; done"));
    let request = session.await_request();
    await_dialog(&session, &terminal);
    terminal.press("Enter");
    session.await_row(json!({"state": "working"}));
    let late = session.refused("answer_request", session.choice(&request, "reject_once"));
    assert_eq!(late.code, "already_answered");
    assert_fits(
        &session.history().one(json!({"event": "answered"})),
        json!({"by": {"kind": "terminal"}}),
    );
    write(world.project.join("go"), "");

    // The key that answered the dialog is no draft, so this prompt is not held.
    let second = session.send(&bash(TALLY));
    session.await_request();
    await_dialog(&session, &terminal);
    terminal.press("Escape");
    assert_fits(&session.wait(&second), json!({"stopReason": "cancelled"}));
    assert_eq!(session.tell("pending_requests")["requests"], json!([]));
    assert!(!world.project.join("tally").exists());
}

#[test]
fn parallel_requests_each_get_their_own_answer() {
    let world = onboarded("");
    let [allowed, denied] = ["allowed", "denied"].map(|name| world.home.join(name));
    [&allowed, &denied]
        .into_iter()
        .for_each(|file| write(file, format!("text of {}", file.display())));
    let reads = [&allowed, &denied].map(|file| ("Read", json!({"file_path": file})));
    world.model.on("both", Script::new().tools(reads).text("done"));
    let session = open_detached(&world, &[]);
    let prompt = session.send("both");
    let pending = || items(&session.tell("pending_requests")["requests"]).to_vec();
    await_true("two requests", || pending().len() == 2);
    let mut calls = Vec::new();
    for (file, kind) in [(&denied, "reject_once"), (&allowed, "allow_once")] {
        let request =
            pending().into_iter().find(|it| it["input"]["file_path"] == json!(file)).unwrap();
        session.call("answer_request", session.choice(&request, kind));
        calls.push(request["toolCall"]["toolCallId"].clone());
    }
    assert_eq!(session.reply(&prompt), "done");
    let results = session.history().updates("tool_call_update");
    let result = |call| results.iter().find(|it| it["toolCallId"] == call).unwrap().clone();
    assert_eq!(result(calls[0].clone())["status"], "failed");
    assert_contains(&result(calls[1].clone()).to_string(), &["completed", "text of", "allowed"]);
}

#[test]
fn a_question_and_a_plan_are_answered_from_elsewhere() {
    let world = onboarded("");
    let session = open_detached(&world, &["--", "--permission-mode", "plan"]);
    let asked = session.send(&question());
    assert_eq!(session.await_request()["kind"], "question");
    session.answer("allow_once", json!({"answers": {QUESTION: "Birch"}}));
    assert_contains(&session.reply(&asked), &["Birch"]);

    let planned =
        session.send(&format!("{} {}", tool("ExitPlanMode", json!({})), bash("touch built")));
    assert_eq!(session.await_request()["kind"], "plan");
    session.answer("allow_always", json!({}));
    session.reply(&planned);
    assert!(world.project.join("built").exists());
    assert_eq!(session.row()["permissionMode"], "acceptEdits");
}

/// Has a subagent in the background ask to create the file `name`, and returns its request.
fn subagents_request(session: &Session, name: &str) -> serde_json::Value {
    let prompt = bash(&format!("touch {name}"));
    let input = json!({"description": name, "prompt": prompt, "run_in_background": true});
    session.reply(&session.send(&tool("Agent", input)));
    session.await_request()
}

#[test]
fn a_background_subagents_request_shows_in_the_terminal_and_any_client_can_answer_it() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    let answer = |request, option| session.call("answer_request", session.choice(&request, option));
    let await_rest = || session.await_row(json!({"state": "idle"}));

    let request = subagents_request(&session, "allowed");
    let terminal = world.terminal();
    terminal.run(&format!("canopy claude {}", session.key));
    terminal.await_text("Do you want");
    answer(request, "allow_once");
    await_rest();

    let request = subagents_request(&session, "denied");
    await_true("the dialog", || terminal.tmux(&["capture-pane", "-p"]).contains("Do you want"));
    answer(request, "reject_once");
    await_rest();

    let request = subagents_request(&session, "chosen");
    await_dialog(&session, &terminal);
    terminal.press("Down");
    await_true("the key", || read(session.file("journal")).contains(r#"< "key""#));
    let refusal = session.refused("answer_request", session.choice(&request, "reject_once"));
    assert_contains(&refusal.message, &["only in Claude's own dialog"]);
    terminal.press("1");
    await_rest();
    let exists = |name| world.project.join(name).exists();
    assert_eq!(["allowed", "denied", "chosen"].map(exists), [true, false, true]);
}
