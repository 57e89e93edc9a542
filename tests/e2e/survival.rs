//! The daemon may die at any instant, and no turn, character, prompt or answer suffers.

use canopy_tests::harness::{World, assert_fits, await_true, read};
use canopy_tests::model::{Gate, Script, numbered_words};
use serde_json::json;

use crate::support::{TALLY, await_said, hold, prompts_heard};

#[test]
fn a_streaming_turn_outlives_25_kills_and_each_character_comes_once() {
    let world = World::start();
    let gates: Vec<Gate> = (0..25).map(|_| Gate::new()).collect();
    let burst = |round: usize| numbered_words(round * 40 + 1..=round * 40 + 40);
    let script = gates.iter().enumerate().fold(Script::new(), |script, (round, gate)| {
        script.gate(gate).paced(&burst(round), std::time::Duration::from_millis(2))
    });
    world.model.on("stream", script);
    let session = world.open();
    let (agent, holder, mut watcher) = (session.agent(), session.holder(), session.watch());
    let reply_id = session.send("stream");

    for (round, gate) in gates.iter().enumerate() {
        gate.open();
        // The rest of the burst is in flight when the daemon dies.
        watcher.until_text(&numbered_words([round * 40 + 1]));
        world.kill_daemon();
        while watcher.advance() {}
        world.start_daemon();
        watcher.resume(world.dial());
    }

    assert_fits(&watcher.until_turn_ends(), json!({"replyId": reply_id, "stopReason": "end_turn"}));
    assert_eq!(watcher.events.text(), numbered_words(1..=1000));
    assert_eq!(session.reply(&reply_id), numbered_words(1..=1000));
    assert_eq!((session.agent(), session.holder()), (agent, holder));
    assert_eq!(prompts_heard(&world), ["stream"]);
    assert_eq!(watcher.events.fields("agent", "state"), ["started"]);
}

#[test]
fn the_same_agent_finishes_the_turn_after_a_restart_or_a_stop_of_the_daemon() {
    let world = World::start();
    let gate = hold(&world, "go");
    let session = world.open();
    let (agent, reply_id) = (session.agent(), session.send("go"));
    gate.await_arrival().unwrap();

    let (daemon, client) = (world.daemon(), world.connect());
    world.canopy(&["daemon", "restart"]).ok();
    assert_eq!(client.await_close(), [json!({"type": "daemon_restarting"})]);
    assert_ne!(world.daemon(), daemon);
    assert_fits(&session.row(), json!({"state": "working", "pid": agent.pid}));

    let stopped = world.canopy(&["daemon", "stop"]).finish().exited(0);
    assert!(stopped.stderr.contains("1 agent will work on"), "{stopped:?}");
    gate.open();
    await_true("the result", || read(session.file("journal")).contains(r#""type":"result""#));
    world.start_daemon();
    assert_eq!(session.reply(&reply_id), "before after");
    assert_eq!(session.agent(), agent);
}

#[test]
fn a_permission_raised_with_no_daemon_is_answered_afterwards_and_one_answer_wins() {
    let (world, gate) = (World::start(), Gate::new());
    world
        .model
        .on("go", Script::new().gate(&gate).tool("Bash", json!({"command": TALLY})).text("ok"));
    let session = world.open();
    let reply_id = session.send("go");
    gate.await_arrival().unwrap();
    world.kill_daemon();
    gate.open();
    await_true("the request", || read(session.file("journal")).contains("can_use_tool"));
    world.start_daemon();

    let allow = session.choice(&session.await_request(), "allow_once");
    let mut clients = [world.connect(), world.connect()];
    let ids = clients.each_mut().map(|client| client.begin("answer_request", allow.clone()));
    let outcomes = clients.iter_mut().zip(ids).map(|(client, id)| client.outcome(&id));
    let losers: Vec<_> = outcomes.filter_map(|outcome| Some(outcome.err()?.code)).collect();
    assert_eq!(losers, ["already_answered"]);

    world.crash_daemon();
    assert_eq!(world.refused("answer_request", allow).code, "already_answered");
    assert_eq!(session.reply(&reply_id), "ok");
    assert_eq!(read(world.project.join("tally")), "ran\n");
    assert_eq!(session.history().fields("answered", "optionId").len(), 1);
}

#[test]
fn prompts_resent_around_kills_run_once_each_in_order() {
    let world = World::start();
    let session = world.open();
    let names: Vec<String> = (1..=8).map(|number| format!("p{number}")).collect();
    let message = |name: &str| session.params(json!({"text": name, "replyId": name}));

    for pair in names.chunks(2) {
        // The first is acknowledged. The kill races with the second, whose fate the client never learns.
        let mut client = world.connect();
        let daemon = world.daemon();
        let first = client.begin("send_message", message(&pair[0]));
        client.begin("send_message", message(&pair[1]));
        client.outcome(&first).unwrap();
        daemon.kill();
        client.await_close();
        world.start_daemon();
        for name in pair {
            assert_eq!(world.call("send_message", message(name))["replyId"], *name);
        }
    }

    assert_eq!(session.reply("p8"), format!("heard: {}", names.join(" | ")));
    session.tell("stop_session");
    world.call("send_message", message("p1"));
    assert_eq!(session.row()["state"], "closed");
    assert_eq!(prompts_heard(&world), names);
    assert_eq!(session.history().fields("turn_ended", "replyId"), names);
}

#[test]
fn a_piped_run_rides_through_kills_and_starts_the_next_daemon_itself() {
    let (world, gates) = (World::cold(), [Gate::new(), Gate::new()]);
    let script = Script::new().text("one ").gate(&gates[0]).text("two ").gate(&gates[1]);
    world.model.on("go", script.text("three"));
    let run = world.canopy(&["run", "go"]).spawn();
    for (gate, word) in gates.iter().zip(["one", "two"]) {
        await_said(&world, word);
        world.daemon().kill();
        gate.open();
    }
    assert_eq!(run.finish().exited(0).stdout, "one two three\n");
}

#[test]
fn a_reboot_interrupts_the_turn_and_nothing_runs_until_the_user_says_so() {
    let world = World::start();
    let session = world.open();
    session.ask("earlier");
    hold(&world, "cut off");
    let mut watcher = session.watch();
    let (running, waiting) = (session.send("cut off"), session.send("waiting"));
    watcher.until_text("before");

    world.power_off();
    world.start_daemon();

    assert_fits(
        &session.wait(&running),
        json!({
            "turnDone": true, "stopReason": "interrupted", "text": "before ", "queuePaused": true,
            "queue": [{"replyId": waiting, "text": "waiting"}],
        }),
    );
    assert_fits(&session.row(), json!({"running": false, "reason": "the machine restarted"}));
    assert_eq!(world.processes().len(), 2, "only the daemon and its launcher should run");
    let seen = watcher.seq;
    watcher.resume(world.dial());
    assert!(watcher.seq > seen + (1 << 32), "numbers that a lost tail had may be used again");
    assert_eq!(prompts_heard(&world), ["earlier", "cut off"]);

    session.tell("resume_queue");
    let reply = session.reply(&waiting);
    assert!(reply.starts_with("heard: earlier |") && reply.ends_with("| waiting"), "{reply}");
    assert_eq!(prompts_heard(&world), ["earlier", "cut off", "waiting"]);
}
