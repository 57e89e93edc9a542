//! The queue, steering, cancelling, and what a prompt may hold.

use canopy_tests::harness::{World, assert_contains, assert_fits, await_true, read, string};
use canopy_tests::model::{Gate, Script};
use serde_json::json;

use crate::support::{bash, hold, prompts_heard};

pub const PIXEL: &str = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8DwHwAFBQIAX8jx0gAAAABJRU5ErkJggg==";

#[test]
fn waiting_prompts_run_one_at_a_time_and_one_can_be_withdrawn() {
    let world = World::start();
    let gate = hold(&world, "first");
    let session = world.open();
    let send = |id: &str| session.call("send_message", json!({"text": id, "replyId": id}));
    assert_fits(&send("first"), json!({"ok": true, "disposition": "injected", "replyId": "first"}));
    gate.await_arrival().unwrap();
    for id in ["second", "unwanted", "third", "second"] {
        assert_eq!(send(id)["disposition"], "queued");
    }

    let mut waiter = world.connect();
    let waiting = waiter.begin("wait_turn", session.params(json!({"replyId": "unwanted"})));
    waiter.call("withdraw_message", session.params(json!({"replyId": "unwanted"})));
    assert_fits(&waiter.outcome(&waiting).unwrap(), json!({"turnDone": false, "withdrawn": true}));
    let withdraw = |id: &str| session.refused("withdraw_message", json!({"replyId": id})).code;
    assert_eq!([withdraw("first"), withdraw("never")], ["already_started", "unknown_reply_id"]);
    let queue =
        json!([{"replyId": "second", "text": "second"}, {"replyId": "third", "text": "third"}]);
    assert_fits(
        &session.tell("session_status"),
        json!({"state": "working", "turnDone": false, "queue": queue, "queuePaused": false}),
    );

    gate.open();
    assert_fits(
        &session.tell("wait_turn"),
        json!({"replyId": "third", "turnDone": true, "text": "heard: first | second | third"}),
    );
    assert_eq!(session.call("latest_reply", json!({"replyId": "first"}))["text"], "before after");
    assert_eq!(prompts_heard(&world), ["first", "second", "third"]);
    assert_eq!(session.history().fields("withdrawn", "replyId"), ["unwanted"]);
}

#[test]
fn cancel_ends_the_turn_and_returns_the_queue() {
    let world = World::start();
    hold(&world, "endless");
    let session = world.open();
    assert_eq!(session.tell("cancel"), json!({"ok": true, "withdrawn": []}));
    let (running, waiting) = (session.send("endless"), session.send("waiting"));
    let agent = session.agent();
    session.watch().until_text("before");

    assert_eq!(
        session.tell("cancel")["withdrawn"],
        json!([{"replyId": waiting, "text": "waiting"}])
    );
    assert_fits(
        &session.wait(&running),
        json!({"turnDone": true, "stopReason": "cancelled", "text": "before ", "queuePaused": false}),
    );

    let running = session.send(&bash("sleep 600"));
    let sleeps = || world.processes().iter().any(|process| process.name == "sleep");
    await_true("the tool", sleeps);
    session.tell("cancel");
    assert_eq!(session.wait(&running)["stopReason"], "cancelled");
    await_true("the tool's end", || !sleeps());

    assert!(!session.ask("after").contains("waiting"));
    assert_eq!(session.agent(), agent);
}

#[test]
fn a_cancel_on_the_heels_of_a_prompt_leaves_the_session_usable() {
    let world = World::start();
    hold(&world, "endless");
    let (session, mut client) = (world.open(), world.connect());
    for round in 0..5 {
        let sent = client.call("send_message", session.params(json!({"text": "endless"})));
        client.call("cancel", session.params(json!({})));
        let ended = session.wait(&string(&sent["replyId"]));
        assert!(ended["withdrawn"] == true || ended["stopReason"] == "cancelled", "{ended}");
        assert_eq!(session.ask(&format!("@say {round}")), round.to_string());
    }
    assert_eq!(session.history().fields("agent", "state"), ["started"]);
}

#[test]
fn a_steer_joins_the_running_turn() {
    let (world, gate) = (World::start(), Gate::new());
    world.model.on("go", Script::new().gate(&gate).tool("Bash", json!({"command": "pwd"})));
    let session = world.open();
    let (mut watcher, opener) = (session.watch(), session.send("go"));
    watcher.until(json!({"event": "turn_started"}));
    gate.await_arrival().unwrap();
    let steer = session.call("send_message", json!({"text": "turn left", "steer": true}));
    assert_eq!(steer["disposition"], "injected");
    let receipts = || read(session.file("journal")).matches(r#""state":"queued""#).count();
    await_true("the agent to take the steer", || receipts() == 2);
    gate.open();

    assert_eq!(session.reply(&string(&steer["replyId"])), "heard: go | turn left");
    assert_eq!(session.reply(&opener), "heard: go | turn left");
    let events = session.history();
    assert_eq!(events.fields("turn_ended", "replyId"), [opener]);
    let joined = json!([{"messageId": steer["replyId"], "content": {"text": "turn left"}}]);
    assert_fits(&events.updates("user_message_chunk").into(), joined);
}

#[test]
fn a_steer_that_comes_too_late_for_the_turn_gets_its_own() {
    let world = World::start();
    let gate = hold(&world, "go");
    let session = world.open();
    let opener = session.send("go");
    session.watch().until_text("before");
    let steer = session.call("send_message", json!({"text": "and then", "steer": true}));
    gate.open();
    assert_eq!(session.reply(&opener), "before after");
    assert_eq!(session.reply(&string(&steer["replyId"])), "heard: go | and then");
}

#[test]
fn a_prompt_of_2_mb_with_quotes_and_newlines_arrives_whole() {
    let world = World::cold();
    let prompt = "say \"it's\" \\n\n\t$HOME `é` 木\n".repeat(70_000) + "the end";
    assert!(prompt.len() > 2_000_000);
    world.model.otherwise(Script::new().text("got it"));
    assert_eq!(world.canopy(&["run"]).stdin(&prompt).ok(), "got it\n");
    assert!(prompts_heard(&world) == [prompt]);
}

#[test]
fn an_image_and_a_file_reach_the_model() {
    let world = World::start();
    let session = world.open();
    let image = json!({"type": "image", "mimeType": "image/png", "data": PIXEL});
    let file = json!({"type": "resource", "resource": {"uri": "file:///notes", "text": "acorns"}});
    let sent = session.call("send_message", json!({"text": "look", "attachments": [image, file]}));
    assert_contains(&session.reply(&string(&sent["replyId"])), &["look", "acorns"]);
    assert!(world.model.requests()[0].mentions(PIXEL));
    let content = json!([{"type": "text", "text": "look"}, image, file]);
    session.history().one(json!({"event": "turn_started", "content": content}));

    let tiff = json!({"type": "image", "mimeType": "image/tiff", "data": PIXEL});
    let refusal = session.refused("send_message", json!({"text": "look", "attachments": [tiff]}));
    assert_eq!(refusal.code, "invalid_params");
}

#[test]
fn cancel_ends_a_wait_for_a_retry() {
    let world = World::start();
    let session = world.open();
    let reply_id = session.send("@fail 500");
    session.watch().until(json!({"event": "notice"}));
    session.tell("cancel");
    assert_fits(&session.wait(&reply_id), json!({"stopReason": "cancelled", "queuePaused": false}));
    assert_eq!(session.ask("@say fine"), "fine");
}

#[test]
fn cancel_takes_back_a_steer_that_the_agent_holds() {
    let world = World::start();
    hold(&world, "endless");
    let session = world.open();
    let opener = session.send("endless");
    session.watch().until_text("before");
    session.call("send_message", json!({"text": "turn left", "replyId": "steer", "steer": true}));
    await_true("the steer to be sent", || {
        read(session.file("journal")).matches(r#""state":"queued""#).count() == 2
    });

    assert_fits(&session.tell("cancel")["withdrawn"], json!([{"replyId": "steer"}]));
    assert_eq!(session.wait(&opener)["stopReason"], "cancelled");
    assert_eq!(session.wait("steer")["withdrawn"], true);
    assert_eq!(session.ask("after"), "heard: endless | after");
}
