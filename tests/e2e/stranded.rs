//! Ways in which a session or a daemon could be left where nobody can reach it.

use std::fs;

use canopy_tests::harness::{World, assert_contains, await_true};
use canopy_tests::model::{Gate, Script};
use rustix::process::Signal;
use serde_json::json;

use crate::support::delete_transcripts;

#[test]
fn a_daemon_whose_socket_is_deleted_listens_again() {
    let world = World::start();
    let (session, daemon) = (world.open_fake(&[]), world.daemon());
    fs::remove_file(world.socket()).unwrap();
    await_true("a new socket", || world.socket().exists());
    assert_eq!((session.ask("say here"), world.daemon().pid), ("here".into(), daemon.pid));
}

#[test]
fn a_session_whose_holder_is_frozen_can_be_stopped() {
    let world = World::start();
    let session = world.open_fake(&[]);
    let agent = session.agent();
    session.holder().signal(Signal::STOP);
    session.tell("stop_session");
    assert!(!agent.is_alive());
}

#[test]
fn a_resent_prompt_brings_back_the_environment_that_died_with_the_daemon() {
    let world = World::start_with("[restart]\ninitial = '1h'\nmax = '1h'");
    let env = world.env_with(json!({"ANTHROPIC_API_KEY": "the key of one client"}));
    let session = world.open_with(json!({"agent": "fake", "env": env}));
    session.agent().kill();
    session.await_row(json!({"state": "error"}));
    let prompt = json!({"text": "env ANTHROPIC_API_KEY", "replyId": "once", "env": env});
    session.call("send_message", prompt.clone());

    world.crash_daemon();
    assert_eq!(session.refused("restart_session", json!({})).code, "env_lost");
    session.call("send_message", prompt);
    session.tell("restart_session");
    assert_eq!(session.reply("once"), "the key of one client");
}

#[test]
fn a_first_turn_that_was_cut_off_counts_as_a_conversation() {
    let (world, gate) = (World::start(), Gate::new());
    world.model.on("one", Script::new().text("so ").gate(&gate));
    let session = world.open();
    session.send("one");
    session.watch().until_text("so ");
    session.tell("stop_session");
    assert_contains(&session.ask("two"), &["one", "two"]);

    let other = world.open();
    other.send("one");
    other.watch().until_text("so ");
    other.tell("stop_session");
    delete_transcripts(&world, &other);
    assert_eq!(other.refused("send_message", json!({"text": "two"})).code, "no_transcript");
}

#[test]
fn a_reader_is_told_when_the_fold_keeps_failing() {
    let world = World::start();
    let session = world.open_fake(&[]);
    session.tell("stop_session");
    world.call("failpoint", json!({"name": format!("fold:{}", session.key), "times": 1_000_000}));
    assert_contains(
        &world.canopy(&["logs", &session.key]).fails(1),
        &["failed while reading this session"],
    );
}
