//! Agents that crash, fail, linger and are stopped.

use std::fs;

use canopy_tests::harness::{
    Process, World, assert_contains, assert_fits, await_some, await_true, read, write,
};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{bash, delete_transcripts, hold, node, prompts_heard, tool};

#[test]
fn a_crashed_agent_returns_with_its_conversation_mode_model_and_effort() {
    let world = World::start();
    let session = world.open_with(json!({"effort": "low"}));
    session.ask("one");
    session.call("set_mode", json!({"permissionMode": "acceptEdits"}));
    session.call("set_model", json!({"model": "sonnet"}));
    session.call("set_effort", json!({"effort": "high"}));
    session.ask("two");
    let before = world.model.await_prompt("two").unwrap();
    assert_contains(before.model(), &["sonnet"]);
    assert_eq!(before.effort(), Some("high"));

    world.crash_daemon();
    session.crash_agent();

    assert_eq!(session.ask("three"), "heard: one | two | three");
    let after = world.model.await_prompt("three").unwrap();
    assert_eq!((after.model(), after.effort()), (before.model(), Some("high")));
    assert_eq!(after.session_id, before.session_id);
    session
        .ask(&tool("Write", json!({"file_path": world.project.join("a"), "content": "unasked"})));
    assert_eq!(read(world.project.join("a")), "unasked");
    let watcher = session.watch();
    assert_fits(&watcher.state, json!({"mode": "acceptEdits", "effort": "high"}));
    assert_eq!(
        watcher.events.fields("agent", "state"),
        ["started", "exited", "backoff", "started"]
    );
}

#[test]
fn a_crash_in_mid_turn_pauses_the_queue_and_the_next_message_runs_first() {
    let world = World::start();
    let gate = hold(&world, "doomed");
    let session = world.open();
    let (doomed, waiting) = (session.send("doomed"), session.send("waiting"));
    gate.await_arrival().unwrap();
    session.crash_agent();

    let ended = session.wait(&doomed);
    assert_fits(
        &ended,
        json!({"turnDone": true, "stopReason": "interrupted", "queuePaused": true}),
    );
    assert_fits(&ended["queue"], json!([{"text": "waiting"}]));
    session.send("what happened?");
    session.reply(&waiting);
    assert_eq!(prompts_heard(&world), ["doomed", "what happened?", "waiting"]);
}

#[test]
fn an_agent_that_always_exits_is_parked_after_five_tries_with_its_stderr() {
    let world = World::start();
    let session = world.open_fake(&["exit=3"]);
    let row = session.await_row(json!({"parked": true, "state": "error", "running": false}));
    assert_contains(row["reason"].as_str().unwrap(), &["status 3", "flux capacitor is missing"]);
    let launches = || session.history().all(json!({"event": "agent", "state": "started"})).len();
    assert_eq!(launches(), 5);
    let delays = session.history().all(json!({"event": "agent", "state": "backoff"}));
    assert_eq!(delays.len(), 4);

    world.crash_daemon();
    world.canopy(&["daemon", "restart"]).ok();
    assert_fits(&world.rows(json!({})).into(), json!([{"parked": true, "reason": row["reason"]}]));
    let tree = world.call("tree", json!({}));
    assert_fits(node(&tree, "shim"), json!({"state": "parked", "restarts": 4}));
    assert_eq!(launches(), 5);

    let reply = session.wait(&session.send("say hello"));
    assert_fits(
        &reply,
        json!({"parked": true, "turnDone": false, "queue": [{"text": "say hello"}]}),
    );
    assert_eq!(launches(), 10);
}

#[test]
fn exit_78_parks_at_once_until_a_restart_or_a_message() {
    let world = World::start();
    let fault = world.project.join("fault");
    write(&fault, "");
    let sessions = [(); 2].map(|()| world.open_fake(&["broken-by=fault"]));
    for session in &sessions {
        session.await_row(json!({"parked": true}));
        assert_eq!(session.history().fields("agent", "state"), ["started", "exited", "parked"]);
    }
    fs::remove_file(fault).unwrap();

    sessions[0].tell("restart_session");
    sessions[0]
        .await_row(json!({"parked": false, "running": true, "state": "idle", "reason": null}));
    assert_eq!(sessions[1].ask("say mended"), "mended");
}

#[test]
fn a_run_longer_than_fast_fail_resets_the_count() {
    let world = World::start_with("restart = {fast_fail = '1ms', park_after = 2}");
    let session = world.open_fake(&[]);
    for _ in 0..4 {
        assert_eq!(session.ask("say up"), "up");
        session.crash_agent();
    }
}

#[test]
fn a_backoff_outlives_the_daemon_and_a_restart_cuts_it_short() {
    let world = World::start_with("restart = {initial = '1h', max = '2h'}");
    let session = world.open_fake(&[]);
    let mut watcher = session.watch();
    session.send("exit 1");
    watcher.until(json!({"event": "agent", "state": "backoff"}));
    world.crash_daemon();
    assert_fits(&session.row(), json!({"state": "error", "running": false, "parked": false}));

    session.tell("restart_session");
    assert_eq!(session.ask("say back"), "back");
}

#[test]
fn an_exit_is_seen_although_a_child_keeps_stdout_open() {
    let world = World::start();
    let session = world.open_fake(&[]);
    // The child sleeps for far longer than any wait here.
    let ended = session.wait(&session.send("child\nexit 7"));
    assert_fits(
        &ended,
        json!({"stopReason": "interrupted", "message": "the agent exited with status 7"}),
    );
    let child = ended["text"].as_str().unwrap().parse().unwrap();
    await_true("the child's end", || Process::find(child).is_none());
}

#[test]
fn an_agent_that_cannot_be_adopted_is_ended_before_another_starts() {
    let world = World::start();
    let session = world.open_fake(&["stubborn"]);
    let reply_id = session.send("say working\nhang");
    session.watch().until_text("working");
    let (orphan, holder) = (session.agent(), session.holder());
    world.kill_daemon();
    fs::remove_file(session.file("pipes/progress")).unwrap();
    holder.kill();
    assert!(orphan.is_alive());
    world.start_daemon();

    await_some("a new agent", || {
        world.processes().into_iter().find(|it| it.name == "fake-agent" && *it != orphan)
    });
    assert!(!orphan.is_alive());
    assert_eq!(session.wait(&reply_id)["stopReason"], "interrupted");
    assert_eq!(session.ask("say anew"), "anew");
}

#[test]
fn claude_and_its_tool_are_ended_when_they_cannot_be_adopted() {
    let world = World::start();
    let session = world.open();
    session.ask("one");
    let reply_id = session.send(&bash("sleep 600"));
    let tool =
        await_some("the tool", || world.processes().into_iter().find(|it| it.name == "sleep"));
    let agent = session.agent();
    fs::remove_file(session.file("pipes/progress")).unwrap();
    session.holder().kill();

    assert_eq!(session.wait(&reply_id)["stopReason"], "interrupted");
    assert!(!agent.is_alive() && !tool.is_alive());
    assert!(session.ask("two").starts_with("heard: one |"));
}

#[test]
fn an_agent_that_ignores_stop_and_term_is_killed() {
    let world = World::start();
    let session = world.open_fake(&["stubborn"]);
    session.ask("say up");
    let (agent, holder) = (session.agent(), session.holder());
    session.tell("stop_session");
    assert!(!agent.is_alive());
    holder.await_exit();
    assert_contains(&read(session.file("journal")), &["end_session", r#""signal":9"#]);
    assert_fits(&session.row(), json!({"state": "closed", "running": false, "pid": null}));
}

#[test]
fn stop_in_mid_turn_asks_first_and_leaves_no_tool_behind() {
    let world = World::start();
    let session = world.open();
    let (running, waiting) = (session.send(&bash("sleep 600")), session.send("waiting"));
    await_true("the tool", || world.processes().iter().any(|it| it.name == "sleep"));
    session.tell("stop_session");

    world.await_only_the_daemon();
    assert_contains(&read(session.file("journal")), &[r#""signal":null"#]);
    assert_fits(&session.wait(&running), json!({"turnDone": true, "stopReason": "interrupted"}));
    assert_fits(&session.wait(&waiting), json!({"turnDone": false, "queuePaused": true}));
    assert_eq!(session.history().updates("tool_call_update").last().unwrap()["status"], "unknown");
}

#[test]
fn a_session_that_never_had_a_turn_wakes_and_restarts() {
    let world = World::start();
    let session = world.open();
    session.tell("stop_session");
    session.tell("stop_session");
    world.crash_daemon();
    assert_eq!(session.ask("one"), "heard: one");

    let agent = session.agent();
    session.tell("restart_session");
    assert!(!agent.is_alive());
    assert_eq!(session.ask("two"), "heard: one | two");
}

#[test]
fn a_deleted_conversation_or_folder_is_refused_and_the_history_stays() {
    let world = World::start();
    let session = world.open();
    session.ask("one");
    session.tell("stop_session");

    fs::remove_dir(&world.project).unwrap();
    assert_eq!(session.refused("send_message", json!({"text": "two"})).code, "folder_missing");
    fs::create_dir(&world.project).unwrap();
    delete_transcripts(&world, &session);
    assert_eq!(session.refused("send_message", json!({"text": "two"})).code, "no_transcript");
    assert_eq!(session.refused("restart_session", json!({})).code, "no_transcript");

    assert_fits(&session.tell("latest_reply"), json!({"text": "heard: one", "queue": []}));
    assert_eq!(session.row()["state"], "closed");
}

#[test]
fn a_holder_ends_with_its_agent_when_its_folder_is_gone() {
    let world = World::start();
    let deleted = world.open_fake(&[]);
    world.kill_daemon();
    fs::remove_dir_all(deleted.file("")).unwrap();
    await_true("every process to end", || world.processes().is_empty());

    world.start_daemon();
    assert_eq!(deleted.refused("session_status", json!({})).code, "no_such_session");
}

#[test]
fn an_agent_that_ignores_a_cancel_is_restarted() {
    let world = World::start();
    let session = world.open_fake(&[]);
    let (agent, reply_id) = (session.agent(), session.send("say working\nfreeze"));
    session.watch().until_text("working");
    session.tell("cancel");
    assert_fits(&session.wait(&reply_id), json!({"turnDone": true, "stopReason": "cancelled"}));
    assert_eq!(session.ask("say anew"), "anew");
    assert!(!agent.is_alive());
}

#[test]
fn stops_and_sends_at_once_lose_no_prompt_and_leave_one_agent() {
    let world = World::start();
    let session = world.open_fake(&[]);
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..10).for_each(|_| drop(session.send("say x"))));
        }
        scope.spawn(|| (0..10).for_each(|_| drop(session.tell("stop_session"))));
        scope.spawn(|| (0..10).for_each(|_| drop(session.tell("restart_session"))));
    });
    session.ask("say last");
    await_true("an empty queue", || {
        session.tell("resume_queue");
        session.tell("wait_idle")["queue"] == json!([])
    });

    let events = session.history();
    let [mut queued, mut ended] = ["queued", "turn_ended"].map(|it| events.fields(it, "replyId"));
    queued.sort();
    ended.sort();
    assert_eq!((queued.len(), &queued), (31, &ended));
    assert_eq!(world.processes().iter().filter(|it| it.name == "fake-agent").count(), 1);
}

#[test]
fn a_stop_that_was_under_way_is_finished_without_the_daemon() {
    let world = World::start();
    let session = world.open_fake(&["stubborn"]);
    session.ask("say up");
    let (agent, mut client) = (session.agent(), world.connect());
    client.begin("stop_session", session.params(json!({})));
    await_true("the holder to be told", || read(session.file("journal")).contains("terminating"));
    world.kill_daemon();
    agent.await_exit();
    world.start_daemon();
    session.await_row(json!({"state": "closed"}));
    assert_eq!(session.history().fields("agent", "state"), ["started", "stopped"]);
}

#[test]
fn a_frozen_holder_holds_up_no_other_session_and_is_adopted_when_it_thaws() {
    let world = World::start();
    let (frozen, other) = (world.open_fake(&[]), world.open_fake(&[]));
    frozen.ask("say one");
    let (agent, holder) = (frozen.agent(), frozen.holder());
    holder.signal(Signal::STOP);
    world.crash_daemon();
    assert_eq!(other.ask("say fine"), "fine");
    assert_eq!(world.rows(json!({})).len(), 2);
    assert_eq!(frozen.history().text(), "one");

    holder.signal(Signal::CONT);
    assert_eq!(frozen.ask("say two"), "two");
    assert_eq!(frozen.agent(), agent);
}

#[test]
fn a_model_and_an_effort_chosen_by_slash_command_survive_a_crash() {
    let world = World::start();
    let session = world.open_with(json!({"model": "opus", "effort": "low"}));
    for prompt in ["one", "/model sonnet", "/effort high", "/model nonesuch", "/effort heroic"] {
        session.ask(prompt);
    }
    session.crash_agent();
    session.ask("two");
    let request = world.model.await_prompt("two").unwrap();
    assert_contains(request.model(), &["sonnet"]);
    assert_eq!(request.effort(), Some("high"));
}
