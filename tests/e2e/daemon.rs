//! Starting and stopping the daemon, and that there is only ever one.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;

use canopy_tests::harness::{World, assert_contains, assert_fits, await_true, read, string, write};
use rustix::process::Signal;
use serde_json::{Value, json};

fn answers(world: &World) -> bool {
    world.canopy(&["daemon", "status"]).finish().code == Some(0)
}

#[test]
fn status_starts_no_daemon_and_describes_one_that_runs() {
    let world = World::cold();
    let absent = world.canopy(&["daemon", "status", "--json"]).finish().exited(3);
    let socket = world.canopy_home.join("daemon.sock");
    assert_fits(
        &absent.stdout.parse().unwrap(),
        json!({"running": false, "pid": null, "socket": socket}),
    );
    assert_eq!(world.canopy(&["daemon", "stop"]).ok(), "");
    assert_eq!(world.processes(), []);

    world.start_daemon();
    let daemon = world.daemon();
    world.start_daemon();
    let status = world.canopy(&["daemon", "status", "--json"]).json();
    assert_fits(&status, json!({"running": true, "pid": daemon.pid, "socket": socket}));
    assert!(status.get("http").is_some() && !string(&status["build"]).is_empty(), "{status}");
    assert_contains(
        &world.canopy(&["daemon", "status"]).ok(),
        &["running", &daemon.pid.to_string()],
    );
    assert_contains(&world.canopy(&["daemon", "logs"]).ok(), &[&daemon.pid.to_string()]);

    let session = world.open_fake(&[]);
    world.kill_daemon();
    world.canopy(&["daemon", "stop", "--sessions"]).ok();
    await_true("every process to end", || world.processes().is_empty());
    world.canopy(&["ls"]).ok();
    assert_eq!(session.row()["state"], "closed");
}

#[test]
fn ten_cold_starts_at_once_make_one_daemon() {
    let world = World::cold();
    let run = |number| world.canopy(&["run", "--agent", "fake", &format!("say {number}")]).spawn();
    let runs: Vec<_> = (0..10).map(run).collect();
    for (number, run) in runs.into_iter().enumerate() {
        assert_eq!(run.finish().exited(0).stdout, format!("{number}\n"));
    }
    assert_eq!(world.rows(json!({})).len(), 10);
    assert_eq!(world.log().matches("serving pid=").count(), 1);
    await_true("a launcher, a daemon, and ten each of holders, watchdogs and agents", || {
        world.processes().len() == 32
    });
}

#[test]
fn a_stale_lock_or_socket_misleads_nobody_and_neither_daemon_displaces_the_other() {
    let world = World::cold();
    for content in [String::new(), std::process::id().to_string()] {
        write(world.canopy_home.join("daemon.lock"), content);
        drop(UnixListener::bind(world.socket()).unwrap());
        let rivals = [&["daemon", "run"][..], &["--daemon"]].map(|args| world.canopy(args).spawn());
        await_true("a daemon", || answers(&world));
        let (winner, mut client) = (world.daemon(), world.connect());
        await_true("the loser's exit", || world.processes() == [winner.clone()]);
        client.call("list_sessions", json!({}));
        assert_eq!(world.daemon(), winner);

        winner.signal(Signal::TERM);
        let mut outcomes = rivals.map(|rival| rival.finish());
        outcomes.sort_by_key(|outcome| outcome.code);
        assert_eq!(outcomes.each_ref().map(|outcome| outcome.code), [Some(0), Some(1)]);
        assert_contains(&outcomes[1].stderr, &["already runs"]);
    }
}

#[test]
fn ctrl_c_of_a_foreground_daemon_spares_its_agents() {
    let world = World::cold();
    let terminal = world.terminal();
    terminal.enter("canopy daemon run");
    await_true("a daemon", || answers(&world));
    let session = world.open_fake(&[]);
    let (daemon, agent) = (world.daemon(), session.agent());
    terminal.press("C-c");
    daemon.await_exit();
    drop(terminal);

    world.start_daemon();
    assert_eq!(session.ask("say alive"), "alive");
    assert_eq!(session.agent(), agent);
}

#[test]
fn a_socket_path_of_150_bytes_works() {
    let mut world = World::bare();
    let room = 150 - world.root.as_os_str().len() - "//daemon.sock".len();
    world.canopy_home = world.root.join("h".repeat(room));
    world.configure("");
    assert_eq!(world.canopy(&["run", "--agent", "fake", "say far"]).ok(), "far\n");
    let (socket, session) = (world.socket(), world.latest_session());
    assert!(socket.as_os_str().len() <= 103);
    assert_eq!(fs::metadata(socket.parent().unwrap()).unwrap().permissions().mode() & 0o777, 0o700);

    let agent = session.agent();
    world.crash_daemon();
    assert_eq!(session.ask("say again"), "again");
    assert_eq!(session.agent(), agent);
}

#[test]
fn without_canopy_home_a_debug_build_has_a_folder_of_its_own() {
    let mut world = World::bare();
    let status = world.canopy(&["daemon", "status", "--json"]).without("CANOPY_HOME").finish();
    let socket = string(&status.stdout.parse::<Value>().unwrap()["socket"]);
    let folder = std::path::Path::new(&socket).parent().unwrap();
    assert!(folder.starts_with(&world.home) && folder.ends_with("canopyd-debug"), "{socket}");
    world.canopy_home = folder.into();
    world.canopy(&["ls"]).without("CANOPY_HOME").ok();
    let daemon = world.daemon();
    assert_contains(&read(folder.join("logs/daemon.log")), &[&daemon.pid.to_string()]);
}

#[test]
fn a_home_that_cannot_be_used_is_named() {
    let world = World::bare();
    let file = world.home.join(".profile");
    let said = world.canopy(&["ls"]).env("CANOPY_HOME", &file).fails(1);
    assert_contains(&said, &[file.to_str().unwrap()]);
}
