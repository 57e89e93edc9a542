//! What canopy costs at rest, and how soon it is back after `kill -9`. This reads `/proc`.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use canopy_tests::harness::{memory_kib, read};
use rustix::process::Signal;
use serde_json::json;

use crate::report::{median, row};
use crate::routes::{self, SandboxAgent};

pub const MIB: f64 = 1024.0 * 1024.0;

/// Proportional set size in bytes: a page that several processes share is split among them.
pub fn pss(pid: u32) -> f64 {
    share(pid, "Pss")
}

fn share(pid: u32, field: &str) -> f64 {
    let kib = memory_kib(pid, "smaps_rollup", field).expect("memory is measured on Linux only");
    kib as f64 * 1024.0
}

/// Once threads that have run out of work have left.
pub fn settled_pss(pid: u32) -> f64 {
    sleep(Duration::from_secs(3));
    pss(pid)
}

/// The same without the program's code, of which the kernel maps more as it runs.
pub fn settled_data(pid: u32) -> f64 {
    sleep(Duration::from_secs(3));
    share(pid, "Pss_Anon")
}

/// The share of a core that the processes use over half a minute, in percent.
fn cpu(pids: &[u32]) -> f64 {
    let nanoseconds = || -> f64 {
        let threads = pids
            .iter()
            .flat_map(|pid| fs::read_dir(format!("/proc/{pid}/task")).unwrap().flatten());
        threads
            .filter_map(|thread| {
                read(thread.path().join("schedstat")).split(' ').next()?.parse::<f64>().ok()
            })
            .sum()
    };
    sleep(Duration::from_secs(3));
    let (before, began) = (nanoseconds(), Instant::now());
    sleep(Duration::from_secs(31));
    (nanoseconds() - before) / began.elapsed().as_nanos() as f64 * 100.0
}

pub fn idle(_: usize) {
    let world = routes::world();
    let (daemon, peer) = (world.daemon().pid, SandboxAgent::start(&world));
    let memory = |pid| {
        format!(
            "{:.1} MiB private, {:.1} MiB PSS",
            share(pid, "Private_Dirty") / MIB,
            pss(pid) / MIB
        )
    };
    let busy = cpu(&[daemon]);
    row("idle daemon", format!("{}, {busy:.4}% of a core", memory(daemon)));
    row("its launcher", memory(world.launcher().pid));
    row("idle sandbox-agent", memory(peer.process.id()));

    let session = routes::open(&world);
    session.ask("100");
    session.tell("stop_session");
    sleep(Duration::from_secs(3));
    row("the daemon, just after a session", memory(daemon));
    sleep(Duration::from_secs(60));
    row("and a minute later", memory(daemon));
}

pub fn sessions(scale: usize) {
    let (world, count) = (routes::world(), 100 * scale);
    let empty = settled_pss(world.daemon().pid);
    let sessions: Vec<_> = (0..count).map(|_| routes::open(&world)).collect();
    sessions.iter().for_each(|session| drop(session.ask("100")));
    let daemon = settled_pss(world.daemon().pid) - empty;
    let mut holders: Vec<_> = sessions.iter().map(|session| session.holder().pid).collect();
    let held: f64 = holders.iter().map(|holder| pss(*holder)).sum();
    let watchdogs: f64 = world.processes_named("sh").iter().map(|watchdog| pss(watchdog.pid)).sum();
    let each = |bytes: f64| bytes / MIB / count as f64;
    row(
        &format!("each of {count} sessions"),
        format!(
            "{:.2} MiB: holder {:.2}, watchdog {:.2}, daemon {:.2}",
            each(held + watchdogs + daemon),
            each(held),
            each(watchdogs),
            each(daemon)
        ),
    );
    holders.push(world.daemon().pid);
    row("all of them, idle", format!("{:.2}% of a core", cpu(&holders)));

    let recovery = |round: usize| {
        let daemon = world.daemon();
        let began = Instant::now();
        daemon.kill();
        world.await_daemon();
        let running =
            world.rows(json!({"limit": count})).iter().filter(|row| row["running"] == true).count();
        sessions[round].ask("1");
        assert_eq!(running, count);
        began.elapsed().as_secs_f64() * 1e3
    };
    row(
        "kill -9 to all listed and a turn done",
        format!("{:.0} ms", median((0..5).map(recovery).collect())),
    );

    let adoption = |_| {
        world.kill_canopy();
        let began = Instant::now();
        world.start_daemon();
        sessions.iter().for_each(|session| drop(session.tell("session_status")));
        began.elapsed().as_secs_f64() * 1e3
    };
    row("from a start to all adopted", format!("{:.0} ms", median((0..5).map(adoption).collect())));

    let (frozen, began) = (world.daemon(), Instant::now());
    frozen.signal(Signal::STOP);
    frozen.await_exit();
    world.await_daemon();
    row("SIGSTOP to the next daemon's answer", format!("{:.1} s", began.elapsed().as_secs_f64()));
}
