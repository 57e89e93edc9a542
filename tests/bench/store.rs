//! That a large store makes nothing slower, and a long session takes no more memory.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use canopy_tests::harness::{Session, World, items, read};
use serde_json::json;

use crate::agent::LINE;
use crate::disk::bytes_in;
use crate::footprint::{MIB, settled_pss};
use crate::report::{median, row};
use crate::routes;

const TURN: usize = 1000;
const POLL: Duration = Duration::from_millis(500);

pub fn store(scale: usize) {
    let (small, large) = (routes::world(), routes::world());
    let (short, long) = (routes::open(&small), routes::open(&large));
    let memory = || (settled_pss(large.daemon().pid) + settled_pss(long.holder().pid)) / MIB;
    let turns = |session: &Session, count: usize| {
        for _ in 0..count {
            session.send(&TURN.to_string());
            session.tell("wait_idle");
        }
    };
    turns(&short, 20);
    turns(&long, 20);
    let early = memory();
    turns(&long, (scale << 30) / (TURN * LINE));
    let journal = long.watch_with(json!({"turns": 0})).seq as f64 / MIB;
    await_compression(&long);
    let late = memory();
    row("daemon and holder, after 20 turns", format!("{early:.1} MiB"));
    row(&format!("the same, with a journal of {journal:.0} MiB"), format!("{late:.1} MiB"));
    let size = || format!("{:.0} MiB", bytes_in(&long.file("")) as f64 / MIB);
    row("that session's files, while it is open", size());

    for session in [&short, &long] {
        // With nothing left to compress at its stop, a session's events would be trimmed only ten minutes later.
        turns(session, 1);
        session.tell("stop_session");
    }
    add_stopped_sessions(&large, 10_000 * scale);
    for session in [&short, &long] {
        while read(session.file("checkpoint")).contains(r#""events_after":0,"#) {
            sleep(POLL);
        }
    }
    row("the same, once it has stopped", size());

    let mut times = [const { [const { Vec::new() }; 2] }; 3];
    for _ in 0..15 {
        for (side, (world, session)) in [(&small, &short), (&large, &long)].into_iter().enumerate()
        {
            world.kill_daemon();
            times[0][side].push(time(|| command(world, &["daemon", "start"])));
            times[1][side].push(time(|| command(world, &["ls"])));
            times[2][side].push(time(|| drop(session.watch_with(json!({"turns": 10})))));
        }
    }
    for (what, sides) in ["start", "ls", "attach to the last 10 turns"].iter().zip(times) {
        let [small, large] = sides.map(median);
        row(
            what,
            format!(
                "{large:.1} ms, which is {:.2} times the {small:.1} ms of a small store",
                large / small
            ),
        );
    }
}

fn await_compression(session: &Session) {
    let length = |name| session.file(name).metadata().map_or(0, |file| file.len());
    while length("journal") + length("events") > 64 << 20 {
        sleep(POLL);
    }
}

/// The digest, when every stored session has news for it.
pub fn digest(scale: usize) {
    let world = routes::world();
    add_stopped_sessions(&world, 10_000 * scale);
    world.kill_daemon();
    fs::remove_file(world.canopy_home.join("ledger")).unwrap();
    world.start_daemon();
    let first = time(|| command(&world, &["digest", "--json"]));
    row("the first digest, which reads every journal", format!("{first:.0} ms"));
    let digest = world.call("digest", json!({}));
    let counted =
        items(&digest["sessions"]).len() as u64 + digest["moreSessions"].as_u64().unwrap();
    assert_eq!(counted as usize, 10_000 * scale + 1);

    let everything = ["digest", "--since", "1h"];
    for (what, args, restarts) in [
        ("a digest of them all", &everything[..], false),
        ("the same as JSON", &["digest", "--json"], false),
        ("the same just after the daemon has started", &everything, true),
        ("a digest with no news", &["digest"], false),
        ("ls, just after the daemon has started", &["ls"], true),
    ] {
        let once = |_| {
            if restarts {
                world.crash_daemon();
            }
            time(|| command(&world, args))
        };
        row(what, format!("{:.0} ms", median((0..9).map(once).collect())));
    }
}

/// Not through the harness, which looks for a command's exit only now and then.
fn command(world: &World, args: &[&str]) {
    let output = std::process::Command::new(world.binary())
        .args(args)
        .env_clear()
        .envs(world.env())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
}

fn time(work: impl FnOnce()) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64() * 1e3
}

/// Copies of one real journal, each with a key of its own.
fn add_stopped_sessions(world: &World, count: usize) {
    let model = routes::open(world);
    model.ask("1");
    model.tell("stop_session");
    let journal = read(model.file("journal"));
    let (first, rest) = journal.split_once('\n').unwrap();
    for key in std::iter::repeat_with(|| uuid::Uuid::new_v4().to_string()).take(count) {
        let (folder, first) = (world.session(&key).file(""), first[8..].replace(&model.key, &key));
        fs::create_dir(&folder).unwrap();
        fs::write(
            folder.join("journal"),
            format!("{:08x}{first}\n{rest}", crc32fast::hash(first.as_bytes())),
        )
        .unwrap();
    }
}
