//! What must stay quick as a repository, a session or the list of sessions grows.

use std::process::Command;
use std::time::Instant;

use canopy_tests::harness::{World, read, write};
use serde_json::json;

use crate::report::{median, row};

/// Fills the project with a git repository of `count` small files.
pub fn repository(world: &World, count: usize) {
    for number in 0..count {
        let path = format!("pkg{}/mod{}/file{number}.rs", number % 50, number % 2000);
        write(world.project.join(path), format!("fn item{number}() {{}}\n"));
    }
    for args in
        ["init -q -b main", "add .", "-c user.name=b -c user.email=b@b.test commit -qm start"]
    {
        let mut git = Command::new("git");
        git.args(["-c", "gc.auto=0"]).args(args.split(' ')).env_clear().envs(world.env());
        assert!(git.current_dir(&world.project).status().unwrap().success());
    }
}

pub fn mentions(scale: usize) {
    let (world, count) = (World::start(), 200_000 * scale);
    repository(&world, count);
    let (session, mut client) = (world.open_fake(&[]), world.connect());
    let mut find = |query: &str| {
        let began = Instant::now();
        client.call("find_files", session.params(json!({"query": query})));
        began.elapsed().as_secs_f64() * 1e3
    };
    row(&format!("the first match among {count} files"), format!("{:.0} ms", find("")));
    let typed = ["file1234", "pkg7/mod", "p7m57f9", "nowhere"]
        .map(|word| (1..=word.len()).map(|end| &word[..end]));
    let times = Vec::from_iter(typed.into_iter().flatten().map(find));
    let worst = times.iter().copied().fold(0.0, f64::max);
    row("each key after that", format!("{:.0} ms, at worst {worst:.0}", median(times)));
}

/// The CPU time that a process has used, including that of its threads that have ended.
fn cpu_seconds(pid: u32) -> f64 {
    const TICKS_A_SECOND: f64 = 100.0;
    let stat = read(format!("/proc/{pid}/stat"));
    let user_and_system = stat.rsplit(") ").next().unwrap().split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>() / TICKS_A_SECOND
}

pub fn turns(scale: usize) {
    let world = World::start();
    let (session, mut client, daemon) = (world.open_fake(&[]), world.connect(), world.daemon().pid);
    let batch = 1000 * scale;
    for number in 0..6 {
        let before = cpu_seconds(daemon);
        for _ in 0..batch {
            let sent = client.call("send_message", session.params(json!({"text": "say done"})));
            client.call("wait_turn", session.params(json!({"replyId": sent["replyId"]})));
        }
        let each = (cpu_seconds(daemon) - before) * 1e3 / batch as f64;
        row(
            &format!("the daemon's CPU for a turn, after {}", number * batch),
            format!("{each:.2} ms"),
        );
    }
}

pub fn roster(scale: usize) {
    // A daemon runs at most 1,000 agents.
    let (world, count) = (World::start(), (500 * scale).min(1000));
    let sessions = Vec::from_iter((0..count).map(|_| world.open_fake(&[])));
    for (name, changes) in [("the whole list", false), ("only the change", true)] {
        let mut subscriber = world.connect();
        subscriber.call("subscribe", json!({"changes": changes}));
        subscriber.await_frame(json!({"type": "session_state"}));
        let kind = if changes { "session_changes" } else { "session_state" };
        let (mut bytes, mut times) = (0, Vec::new());
        for number in 0..21 {
            let (began, title) = (Instant::now(), format!("{name} {number}"));
            sessions[0].call("rename_session", json!({"title": title}));
            let mut frames = std::iter::repeat_with(|| {
                subscriber.await_frame(json!({"type": kind})).to_string()
            });
            bytes = frames.find(|frame| frame.contains(&title)).unwrap().len();
            times.push(began.elapsed().as_secs_f64() * 1e3);
        }
        row(
            &format!("a rename among {count}: {name}"),
            format!("{bytes} bytes, {:.1} ms", median(times)),
        );
    }
}
