//! Listing many of Claude's transcripts, and opening a very long one.

use std::time::Instant;

use canopy_tests::harness::{Transcript, World, items, string};
use serde_json::json;
use uuid::Uuid;

use crate::footprint::MIB;
use crate::report::{median, row};

pub fn listing(scale: usize) {
    let (world, count) = (World::start(), 5000 * scale);
    for number in 0..count {
        let mut transcript = world.transcript(&world.project.join((number % 100).to_string()));
        transcript.turn(&format!("question {number}"), "an answer");
        // As much bookkeeping as Claude writes for one short turn.
        for _ in 0..3 {
            transcript
                .line(format!(r#"{{"type":"api-request-blob","text":"{}"}}"#, "x".repeat(50_000)));
        }
        transcript.turn("and then?", "another");
    }
    let mut client = world.connect();
    let mut list = |limit: usize| {
        let (listed, took) =
            timed(|| client.call("list_sessions", json!({"scope": "recent", "limit": limit})));
        assert_eq!(items(&listed["sessions"]).len(), limit);
        took
    };
    row(&format!("{count} transcripts, the first listing"), format!("{:.0} ms", list(50)));
    // An answer is one line on the wire, which has room for about 25,000 rows.
    for limit in [50, count.min(20_000)] {
        let took = median((0..11).map(|_| list(limit)).collect());
        row(&format!("warm, the latest {limit}"), format!("{took:.0} ms"));
    }
    let mut command = std::process::Command::new(world.binary());
    command.args(["ls", "--all"]).env_clear().envs(world.env());
    let took = median((0..11).map(|_| timed(|| command.output().unwrap()).1).collect());
    row("warm, canopy ls --all", format!("{took:.0} ms"));
    let (found, took) = timed(|| world.canopy(&["ls", "--search", "in none of them"]).ok());
    assert_eq!(found, "");
    row("a search of all that was said", format!("{took:.0} ms"));
    row("the daemon's peak memory", format!("{} MiB", world.daemon().peak_mib()));
}

pub fn large_transcript(scale: usize) {
    let world = World::start();
    let (mut transcript, mut turns) = (world.transcript(&world.project), 0);
    while transcript.path.metadata().unwrap().len() < 200_000_000 * scale as u64 {
        add_turn(&mut transcript);
        turns += 1;
    }
    row("the daemon's peak memory, before", format!("{} MiB", world.daemon().peak_mib()));
    let (session, mut client) = (world.session(&Uuid::new_v4().to_string()), world.connect());
    let resume = json!({"resumeSessionId": transcript.id, "agent": "fake", "newKey": session.key});
    let ((), took) = timed(|| {
        // The harness gives up on an answer sooner than ten times the size takes.
        client.begin("open_session", resume);
        while !world.rows(json!({})).iter().any(|row| row["running"] == true) {
            std::thread::sleep(std::time::Duration::from_millis(20));
        }
    });
    assert_eq!(session.row()["messageCount"], 2 * turns);
    assert_eq!(string(&session.tell("history")["turns"][9]["reply"]), "done");
    let size = transcript.path.metadata().unwrap().len() as f64 / MIB;
    row(&format!("resuming {turns} turns in {size:.0} MiB"), format!("{took:.0} ms"));
    row("the daemon's peak memory, after", format!("{} MiB", world.daemon().peak_mib()));
}

/// Ten tool calls, each with 4 KB of output.
fn add_turn(transcript: &mut Transcript) {
    transcript.user("look around".into());
    for _ in 0..10 {
        let id = Uuid::new_v4().to_string();
        let call =
            json!({"type": "tool_use", "id": id, "name": "Bash", "input": {"command": "ls"}});
        transcript.assistant(call, "tool_use");
        let output = "a line of output\n".repeat(240);
        transcript.user(json!([{"type": "tool_result", "tool_use_id": id, "content": output}]));
    }
    transcript.assistant(json!({"type": "text", "text": "done"}), "end_turn");
}

/// With the milliseconds that it took.
fn timed<T>(work: impl FnOnce() -> T) -> (T, f64) {
    let began = Instant::now();
    (work(), began.elapsed().as_secs_f64() * 1e3)
}
