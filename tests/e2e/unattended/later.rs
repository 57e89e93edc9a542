//! Prompts that wait for a time.

use canopy_tests::harness::{assert_contains, assert_fits, await_true, string};
use serde_json::json;

use super::{now, start_daemon, world_with};
use crate::support::{hold, prompts_heard};

#[test]
fn a_prompt_for_later_lets_others_pass_and_can_be_edited_withdrawn_or_sent_now() {
    let world = world_with("sessions.idle_timeout = '200ms'");
    let run =
        world.canopy(&["run", "-d", "--name", "night", "--at", "+2h", "one"]).finish().exited(0);
    assert_contains(&run.stderr, &["the prompt runs to", "(in 2h 0m)"]);
    let session = world.session(run.stdout.trim());
    for text in ["two", "three"] {
        world.canopy(&["send", "night", "--at", "tomorrow 23:59", text]).ok();
    }
    assert_eq!(session.ask("now"), "heard: now");
    world.canopy(&["wait", "night"]).ok();
    assert_contains(&world.canopy(&["ls"]).ok(), &["next prompt to"]);

    world.canopy(&["queue", "night", "--withdraw", "2"]).ok();
    let listed = world.canopy(&["queue", "night", "--edit", "2", "edited"]).ok();
    assert_contains(&listed, &["2  tomorrow at 23:59: edited"]);
    let edited = string(&session.tell("session_status")["queue"][1]["replyId"]);
    world.canopy(&["queue", "night", "--steer", "2"]).ok();
    assert_eq!(session.reply(&edited), "heard: now | edited");

    // The reaper would pause the queue, so it leaves this session alone.
    world.open_fake(&[]).await_row(json!({"state": "closed"}));
    assert_fits(&session.row(), json!({"running": true}));

    let stopped = world.canopy(&["stop", "night"]).finish().exited(0);
    assert_contains(&stopped.stderr, &["paused, so 1 prompt will not run", "--resume"]);
}

#[test]
fn it_runs_once_at_its_time_whatever_becomes_of_the_daemon() {
    let world = world_with("");
    let (session, at) = (world.open(), now() + 3);
    let reply =
        string(&session.call("send_message", json!({"text": "@say late", "at": at}))["replyId"]);
    world.crash_daemon();
    assert_eq!(session.reply(&reply), "late");
    assert!(now() >= at);
    assert_eq!(prompts_heard(&world).len(), 1);
}

#[test]
fn under_max_working_it_waits_with_no_agent() {
    let world = world_with("limits.max_working = 1");
    let [soon, late] = ["+4s", "+5h"]
        .map(|at| world.session(world.canopy(&["run", "-d", "--at", at, "@say late"]).ok().trim()));
    late.await_row(json!({"state": "closed", "running": false}));
    world.crash_daemon();
    assert_contains(&world.canopy(&["ls"]).ok(), &[&late.key[..8], "next prompt to"]);
    soon.await_row(json!({"lastStopReason": "end_turn"}));

    // A reboot pauses it all the same, and the person is told.
    world.power_off();
    start_daemon(&world);
    late.await_row(json!({"needsYou": true, "nextPromptAt": null}));
    assert_contains(&world.canopy(&["digest"]).ok(), &["Waiting", "1 prompt has not run"]);
}

#[test]
fn it_does_not_set_a_paused_queue_going() {
    let world = world_with("");
    let (session, gate) = (world.open(), hold(&world, "first"));
    session.send("first");
    session.send("second");
    gate.await_arrival().unwrap();
    session.tell("stop_session");
    let sent = world.canopy(&["send", &session.key, "--at", "+5h", "third"]).finish().exited(0);
    assert_contains(&sent.stderr, &["the queue is paused"]);
    assert_fits(&session.row(), json!({"state": "closed"}));
}

#[test]
fn after_a_reboot_it_waits_for_the_person() {
    let world = world_with("");
    let session = world.open();
    session.ask("hello");
    let at = now() + 4;
    let reply =
        string(&session.call("send_message", json!({"text": "@say late", "at": at}))["replyId"]);
    world.power_off();
    await_true("the time", || now() > at);
    start_daemon(&world);
    session.await_row(json!({"state": "closed", "nextPromptAt": null}));
    assert_fits(
        &session.tell("session_status"),
        json!({"queuePaused": true, "queue": [{"at": at}]}),
    );
    world.canopy(&["queue", &session.key, "--resume"]).ok();
    assert_eq!(session.reply(&reply), "late");
}
