//! A holder may die at any instant too, and the next one adopts its agent.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use canopy_tests::harness::{
    API_KEY, Process, World, assert_fits, await_some, await_true, files_under, read, write,
};
use canopy_tests::model::{Gate, Script, numbered_words};
use rustix::process::Signal;
use serde_json::json;

use crate::monitoring::await_metrics;
use crate::support::{TALLY, bash, prompts_heard};

#[test]
fn a_stream_outlives_10_kills_of_every_canopy_process_and_each_character_comes_once() {
    let world = World::start();
    let gates: Vec<Gate> = (0..10).map(|_| Gate::new()).collect();
    // Each burst is more than a pipe holds.
    let burst = |round: usize| numbered_words(round * 300 + 1..=round * 300 + 300);
    let script = gates.iter().enumerate().fold(Script::new(), |script, (round, gate)| {
        script.gate(gate).paced(&burst(round), Duration::from_micros(200))
    });
    world.model.on("stream", script);
    let session = world.open();
    let (agent, mut watcher, reply_id) = (session.agent(), session.watch(), session.send("stream"));

    for (round, gate) in gates.iter().enumerate() {
        gate.open();
        watcher.until_text(&numbered_words([round * 300 + 1]));
        world.kill_canopy();
        while watcher.advance() {}
        world.start_daemon();
        watcher.resume(world.dial());
    }

    assert_eq!(session.reply(&reply_id), numbered_words(1..=3000));
    watcher.until(json!({"event": "turn_ended"}));
    assert_eq!(watcher.events.text(), numbered_words(1..=3000));
    assert_eq!((session.agent(), watcher.events.notices()), (agent, String::new()));
    assert_eq!(prompts_heard(&world), ["stream"]);
}

#[test]
fn an_open_permission_and_a_running_tool_outlive_a_kill_of_every_canopy_process() {
    let world = World::start();
    let session = world.open();
    let reply_id =
        session.send(&bash(&format!("{TALLY}; until [ -e go ]; do sleep 0.05; done; echo done")));
    let (agent, request) = (session.agent(), session.await_request());
    world.kill_canopy();
    world.start_daemon();
    assert_eq!(session.answer("allow_once", json!({})), request);

    await_true("the tool", || world.project.join("tally").exists());
    world.kill_canopy();
    write(world.project.join("go"), "");
    await_true("the tool's result to reach the model", || world.model.requests().len() == 2);
    world.start_daemon();

    assert!(session.reply(&reply_id).contains("done"));
    session.history().one(json!({"update": {"status": "completed"}}));
    assert_eq!((session.agent(), read(world.project.join("tally"))), (agent, "ran\n".into()));
    await_metrics(&world, json!({"adoptions_total{outcome=adopted}": 1}));
}

#[test]
fn what_an_agent_wrote_before_it_exited_with_no_holder_is_recorded() {
    let world = World::start();
    let session = world.open_fake(&[]);
    let reply_id = session.send("say first\nawait go\nsay last\nmutter 1\nexit 3");
    session.watch().until_text("first");
    let agent = session.agent();
    world.kill_canopy();
    write(world.project.join("go"), "");
    agent.await_exit();
    world.start_daemon();

    assert_fits(&session.wait(&reply_id), json!({"stopReason": "interrupted"}));
    assert_eq!(session.history().text(), "firstlast");
    assert_eq!(session.ask("say anew"), "anew");
}

#[test]
fn an_adopted_agent_can_be_stopped_and_is_relaunched_if_it_dies() {
    let world = World::start();
    let [stubborn, mortal] = [&["stubborn"][..], &[]].map(|args| world.open_fake(args));
    let tool = Process::named_by(&stubborn.ask("child").parse::<u32>().unwrap().into());
    let agent = stubborn.agent();
    // A paused agent must not be sent HUP when its holder dies.
    agent.signal(Signal::STOP);
    world.kill_canopy();
    world.start_daemon();

    assert_eq!((stubborn.ask("say here"), stubborn.agent()), ("here".into(), agent.clone()));
    let mode = |name: &str| stubborn.file("pipes").join(name).metadata().unwrap().mode() & 0o777;
    assert_eq!(["stdin", "stdout"].map(mode), [0o200; 2], "another reader could take bytes away");
    stubborn.tell("stop_session");
    assert!(!agent.is_alive() && !tool.is_alive() && !stubborn.file("pipes").exists());
    mortal.crash_agent();
    assert_eq!(mortal.ask("say anew"), "anew");
}

#[test]
fn an_agent_ends_when_its_data_folder_is_deleted_though_no_canopy_process_is_left() {
    let world = World::start();
    let agent = world.open_fake(&["stubborn"]).agent();
    world.kill_canopy();
    assert!(agent.is_alive());
    fs::remove_dir_all(&world.canopy_home).unwrap();
    await_true("the agent and its watchdog to end", || world.processes().is_empty());
}

#[test]
fn the_environment_outlives_every_canopy_process_in_memory_and_never_on_disk() {
    let world = World::start();
    let env =
        world.env_with(json!({"ANTHROPIC_API_KEY": "sk-ant-of-this-session", "ODD": " a\n'b' "}));
    let session = world.open_with(json!({"agent": "fake", "env": env}));
    let lose_all_and_crash = |doomed: &[&str]| {
        let agent = session.agent();
        world.kill_canopy();
        doomed.iter().flat_map(|name| world.processes_named(name)).for_each(|it| it.kill());
        world.start_daemon();
        assert_eq!(session.ask("say here"), "here");
        agent.kill();
        agent
    };

    let first = lose_all_and_crash(&[]);
    await_some("a new agent", || {
        session.row()["pid"].as_u64().filter(|it| *it != u64::from(first.pid))
    });
    assert_eq!(session.ask("env ODD"), " a\n'b' ");
    for file in files_under(&world.canopy_home) {
        assert!(
            !read(&file).contains("of-this-session") && !read(&file).contains(API_KEY),
            "{file:?}"
        );
    }

    lose_all_and_crash(&["sh"]);
    session.await_row(json!({"parked": true}));
    assert_eq!(session.refused("send_message", json!({"text": "say no"})).code, "env_lost");
}

#[test]
fn term_for_every_canopy_process_ends_no_turn_and_term_for_the_agent_too_is_a_shutdown() {
    let world = World::start();
    let [spared, ended] = [(); 2].map(|()| world.open_fake(&[]));
    let reply_id = spared.send("say before\nawait go");
    spared.watch().until_text("before");
    let (agent, doomed) = (spared.agent(), ended.agent());
    let all = world.processes_named("canopy");
    all.iter().chain([&doomed]).for_each(|process| process.signal(Signal::TERM));
    all.iter().for_each(Process::await_exit);

    write(world.project.join("go"), "");
    world.start_daemon();
    assert_eq!((spared.reply(&reply_id), spared.agent()), ("before".into(), agent));
    assert_fits(
        &ended.row(),
        json!({"state": "closed", "reason": "it was ended from outside, as at a shutdown"}),
    );
}
