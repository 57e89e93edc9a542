//! The short form of the chaos test, and the cases that its long form found.

use std::fs::File;
use std::os::unix::net::UnixListener;

use canopy_tests::chaos::{round, stage};
use canopy_tests::harness::{await_some, await_true, memory_kib};
use serde_json::json;

#[test]
fn no_promise_is_broken_by_300_kills_among_other_faults() {
    let counts = round(1, 300);
    for what in [
        "prompts acknowledged",
        "kills of canopy-holder",
        "kills of canopy-launcher",
        "frozen daemons",
    ] {
        assert!(counts.0.get(what) > Some(&0), "there were no {what} among:\n{counts}");
    }
}

#[test]
fn a_daemon_starts_though_a_fork_of_the_last_one_still_has_its_lock_and_socket() {
    let world = stage();
    let lock = File::create(world.canopy_home.join("daemon.lock")).unwrap();
    lock.lock().unwrap();
    let socket = UnixListener::bind(world.socket()).unwrap();
    socket.set_nonblocking(true).unwrap();
    let daemon = world.canopy(&["daemon", "run"]).spawn();
    let caller = await_some("the daemon to try the socket", || socket.accept().ok());
    drop((lock, socket, caller));
    await_true("the daemon to serve", || world.log().contains("serving"));
    world.call("stop_daemon", json!({}));
    daemon.finish().exited(0);
}

#[test]
fn the_memory_that_compression_took_is_given_back() {
    let world = stage();
    world.start_daemon();
    let (session, daemon) = (world.open(), world.daemon());
    session.ask("p SS");
    // Only Linux says, and only its allocator is told what to keep.
    let anonymous_kib = || memory_kib(daemon.pid, "status", "RssAnon").unwrap_or(0);
    let before = anonymous_kib();
    for _ in 0..20 {
        assert!(session.watch_with(json!({"compress": "br"})).client.z_frames > 0);
    }
    assert!(anonymous_kib() < before + 4096, "from {before} to {} KiB", anonymous_kib());
}
