//! The launcher keeps a daemon running, and the daemon keeps a launcher.

use std::fs;

use canopy_tests::harness::{Process, World, await_true, read, write, write_program};
use rustix::process::Signal;
use serde_json::json;

use crate::monitoring::await_metrics;

/// Returns the daemon that takes the place of `old`, without running any command.
fn successor(world: &World, old: &Process) -> Process {
    old.await_exit();
    world.await_daemon();
    world.daemon()
}

fn await_no_process(world: &World) {
    await_true("every process to end", || world.processes().is_empty());
}

#[test]
fn queued_prompts_run_after_killall_with_no_client_and_no_service() {
    let world = World::start();
    let session = world.open_fake(&[]);
    session.send("await go");
    session.send("tally ran");
    let (daemon, holder, launcher) = (world.daemon(), session.holder(), world.launcher());
    let named_canopy = world.processes().into_iter().filter(|it| it.name == "canopy");
    assert_eq!(named_canopy.collect::<Vec<_>>(), std::slice::from_ref(&daemon));
    daemon.kill();
    write(world.project.join("go"), "");

    await_true("the queued prompt", || read(world.project.join("ran")) == "ran\n");
    assert_eq!((session.holder(), world.launcher()), (holder, launcher));
    let died = "launcher_restarts_total{cause=died}";
    await_metrics(&world, json!({died: 1, "launcher_up": 1}));
}

#[test]
fn a_frozen_daemon_is_replaced_and_a_waiting_command_goes_on() {
    let world = World::start();
    let session = world.open_fake(&[]);
    world.launcher();
    let daemon = world.daemon();
    daemon.signal(Signal::STOP);

    assert_eq!(world.canopy(&["send", "--wait", &session.key, "say back"]).ok(), "back\n");
    assert!(!daemon.is_alive());
    await_metrics(&world, json!({"launcher_restarts_total{cause=frozen}": 1}));
}

#[test]
fn a_new_launcher_adopts_the_daemon_and_restarts_it_and_ends_when_it_is_stopped() {
    let world = World::start();
    let replace_launcher = || {
        let daemon = world.daemon();
        world.launcher().kill();
        world.launcher();
        assert_eq!(world.daemon(), daemon);
        daemon
    };
    let adopted = replace_launcher();
    adopted.kill();
    successor(&world, &adopted);

    replace_launcher();
    world.canopy(&["daemon", "stop"]).ok();
    await_no_process(&world);
}

#[test]
fn hup_and_term_are_passed_on() {
    let world = World::start();
    let launcher = world.launcher();
    world.configure("workers.idle.command = ['sleep', '600']");
    launcher.signal(Signal::HUP);
    await_true("the worker", || !world.processes_named("sleep").is_empty());

    let daemon = world.daemon();
    launcher.signal(Signal::TERM);
    [daemon, launcher].iter().for_each(Process::await_exit);
    assert!(world.log().contains("stopped"));
}

#[test]
fn bad_settings_or_a_deleted_data_folder_end_the_launcher() {
    let world = World::start();
    world.launcher();
    write(world.canopy_home.join("config.toml"), "not toml");
    world.daemon().kill();
    await_no_process(&world);

    world.configure("");
    world.start_daemon();
    world.launcher();
    let daemon = world.daemon();
    fs::remove_dir_all(&world.canopy_home).unwrap();
    daemon.kill();
    await_no_process(&world);
    assert!(!world.canopy_home.exists());
}

#[test]
fn starts_that_fail_are_tried_again_until_one_works() {
    let world = World::start();
    world.launcher();
    let (daemon, binary, tries) = (world.daemon(), world.binary(), world.root.join("tries"));
    fs::rename(&binary, binary.with_extension("good")).unwrap();
    write_program(&binary, format!("#!/bin/sh\necho >> '{}'\nexit 1\n", tries.display()));
    daemon.kill();
    await_true("several starts", || read(&tries).len() >= 4);
    fs::rename(binary.with_extension("good"), &binary).unwrap();
    successor(&world, &daemon);
}

#[test]
fn a_stop_ends_a_launcher_whose_starts_keep_being_killed() {
    let world = World::start();
    world.launcher();
    let (daemon, good, tries) =
        (world.daemon(), world.root.join("bin/good"), world.root.join("tries"));
    fs::rename(world.binary(), &good).unwrap();
    write_program(
        world.binary(),
        format!("#!/bin/sh\necho >> '{}'\nkill -9 $$\n", tries.display()),
    );
    daemon.kill();
    await_true("several starts", || read(&tries).len() >= 3);
    world.program(good, &["daemon", "stop"]).ok();
    await_no_process(&world);
}

#[test]
fn a_daemon_in_the_foreground_has_no_launcher() {
    let world = World::cold();
    let running = world.canopy(&["daemon", "run"]).spawn();
    world.await_daemon();
    assert_eq!(world.processes(), [world.daemon()]);
    running.signal(Signal::KILL);
    await_no_process(&world);
}
