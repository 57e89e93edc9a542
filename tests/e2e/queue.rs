//! Changing the prompts that wait.

use canopy_tests::harness::{World, assert_contains, assert_fits};
use serde_json::json;

use crate::support::{hold, prompts_heard};

#[test]
fn a_waiting_prompt_is_edited_withdrawn_or_sent_now() {
    let world = World::start();
    let gate = hold(&world, "first");
    let session = world.open();
    let send = |id: &str| session.call("send_message", json!({"text": id, "replyId": id}));
    let queue = |args: &[&str]| world.canopy(&[&["queue", &session.key], args].concat());
    send("first");
    gate.await_arrival().unwrap();
    let file = json!({"type": "resource_link", "uri": "file:///notes", "name": "notes"});
    session.call("send_message", json!({"text": "tpyo", "replyId": "typo", "attachments": [file]}));
    send("unwanted");
    send("urgent");

    assert_eq!(queue(&["--edit", "1", "- mended"]).ok(), "1  - mended\n2  unwanted\n3  urgent\n");
    session.call("edit_message", json!({"replyId": "typo", "text": "- mended"}));
    assert_eq!(queue(&["--withdraw", "unwanted"]).ok(), "1  - mended\n2  urgent\n");
    assert_contains(&queue(&["--steer", "3"]).fails(1), &["not in the queue", "2 prompts"]);
    let edit = |id: &str| session.refused("edit_message", json!({"replyId": id, "text": " "})).code;
    assert_eq!(
        [edit("first"), edit("unwanted"), edit("urgent")],
        ["already_started", "unknown_reply_id", "empty_message"]
    );
    queue(&["--steer", "2"]).ok();
    session.call("steer_message", json!({"replyId": "urgent"}));

    gate.open();
    assert_contains(&session.reply("typo"), &["first | urgent | - mended [@notes]"]);
    assert_eq!(prompts_heard(&world).iter().filter(|prompt| *prompt == "urgent").count(), 1);
    let edited = session.history().one(json!({"event": "edited", "replyId": "typo"}));
    assert_fits(&edited["content"], json!([{"text": "- mended"}, file]));
}

#[test]
fn sending_now_lifts_a_pause_and_wakes_the_session() {
    let world = World::start();
    let gate = hold(&world, "first");
    let session = world.open();
    session.send("first");
    gate.await_arrival().unwrap();
    let (second, third) = (session.send("second"), session.send("third"));
    session.tell("stop_session");
    session.call("steer_message", json!({"replyId": third}));
    session.reply(&second);
    assert_eq!(prompts_heard(&world), ["first", "third", "second"]);
}
