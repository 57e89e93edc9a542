//! A history is true, even of an agent that went on while nothing recorded it.

use canopy_tests::harness::{
    Session, World, assert_contains, assert_fits, await_true, files_under, read, write,
};
use canopy_tests::model::{Gate, Script};
use rustix::process::Signal;
use serde_json::json;

const WAITING: &str = "until [ -e go ]; do sleep 0.05; done; echo deployed";

/// Returns the prompt's id once its tool runs.
fn begin_tool(world: &World, session: &Session) -> String {
    let command = format!("touch begun; {WAITING}");
    world
        .model
        .on("deploy", Script::new().tool("Bash", json!({"command": command})).text("all is well"));
    let reply_id = session.send("deploy");
    session.answer("allow_once", json!({}));
    await_true("the tool", || world.project.join("begun").exists());
    reply_id
}

fn await_transcript(world: &World, text: &str) {
    let files = || files_under(&world.home.join(".claude/projects"));
    await_true(text, || files().iter().any(|file| read(file).contains(text)));
}

/// Kills every process, and with them whatever was in the agent's pipes.
fn lose_the_output(world: &World) {
    await_true("every process to end", || {
        world.processes().iter().map(|it| it.kill()).count() == 0
    });
}

#[test]
fn a_turn_that_finished_unrecorded_is_completed_from_the_transcript() {
    let world = World::start();
    let session = world.open();
    let reply_id = begin_tool(&world, &session);
    world.kill_canopy();
    write(world.project.join("go"), "");
    await_transcript(&world, "all is well");
    lose_the_output(&world);
    world.start_daemon();

    assert_eq!(session.reply(&reply_id), "all is well");
    let history = session.history();
    assert_contains(
        &history.one(json!({"update": {"status": "completed"}})).to_string(),
        &["deployed"],
    );
    assert_contains(&history.notices(), &["from its own transcript"]);
    assert!(session.ask("two").starts_with("heard: deploy |"));
    assert_eq!(session.history().fields("turn_ended", "stopReason"), ["end_turn"; 2]);
}

#[test]
fn text_that_was_half_recorded_comes_once() {
    let (world, gate) = (World::start(), Gate::new());
    world.model.on("talk", Script::new().text("before ").gate(&gate).text("after"));
    let session = world.open();
    let reply_id = session.send("talk");
    session.watch().until_text("before ");
    world.kill_canopy();
    gate.open();
    await_transcript(&world, "before after");
    lose_the_output(&world);
    world.start_daemon();
    assert_eq!(session.reply(&reply_id), "before after");
}

#[test]
fn what_a_power_cut_kept_from_the_journal_is_added_once() {
    let world = World::start();
    let session = world.open();
    begin_tool(&world, &session);
    world.kill_canopy();
    write(world.project.join("go"), "");
    await_transcript(&world, "all is well");
    world.power_off();
    world.start_daemon();

    session
        .await_row(json!({"state": "closed", "interrupted": false, "lastStopReason": "end_turn"}));
    world.crash_daemon();
    assert_eq!(session.history().text(), "all is well");
    assert!(session.ask("two").starts_with("heard: deploy |"));
    assert_eq!(session.history().text().matches("all is well").count(), 1);
}

#[test]
fn a_tool_with_no_result_is_unknown_and_a_gap_is_named() {
    let world = World::start();
    let session = world.open();
    let reply_id = begin_tool(&world, &session);
    let agent = session.agent();
    // A holder of the first release has no pipes that outlive it.
    std::fs::remove_file(session.file("pipes/progress")).unwrap();
    session.holder().kill();

    let reply = session.wait(&reply_id);
    assert!(!agent.is_alive());
    assert_fits(&reply, json!({"stopReason": "interrupted"}));
    assert_contains(&reply["message"].to_string(), &["may be missing"]);
    let logs = world.canopy(&["logs", &session.key]).ok();
    assert!(!logs.contains('✗'), "{logs}");
    assert_contains(&logs, &["result unknown"]);
}

#[test]
fn a_tool_that_claude_killed_as_it_was_shut_down_is_unknown() {
    let world = World::start();
    let session = world.open();
    let reply_id = begin_tool(&world, &session);
    session.agent().signal(Signal::TERM);
    session.wait(&reply_id);
    session.ask("two");
    assert_eq!(session.history().updates("tool_call_update").last().unwrap()["status"], "unknown");
}
