//! `canopy run` and `canopy send` in a script.

use std::fs;

use canopy_tests::harness::{Events, World, assert_contains, assert_fits, read, string, write};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{TALLY, await_said, bash, hold, prompts_heard};

#[test]
fn with_no_config_and_no_daemon_run_prints_the_reply_and_send_goes_on_after_stop() {
    let world = World::bare();
    let run = world.canopy(&["run", "one"]).finish().exited(0);
    assert_eq!((&*run.stdout, &*run.stderr), ("heard: one\n", ""));
    let key = string(&world.canopy(&["ls", "--json"]).json()[0]["key"]);
    assert_eq!(world.canopy(&["stop", &key]).ok(), "");
    assert_eq!(world.canopy(&["send", &key, "two", "--wait"]).ok(), "heard: one | two\n");

    world.canopy(&["daemon", "stop", "--sessions"]).ok();
    let send = world.canopy(&["send", &key, "-", "--wait"]).stdin("three");
    assert_eq!(send.ok(), "heard: one | two | three\n");
}

#[test]
fn piped_stdin_joins_the_prompt_and_piped_stdout_is_the_reply_alone() {
    let world = World::start();
    let steps = format!("@think hmm @say First. {} @say Second.", bash("pwd"));
    assert_eq!(world.canopy(&["run", &steps]).ok(), "First.\n\nSecond.\n");

    write(world.project.join("notes.txt"), "acorns");
    let run = world.canopy(&["run", "review this", "--attach", "notes.txt"]).stdin("a diff");
    assert_contains(&run.ok(), &["review this\n\na diff", "acorns"]);

    let lines = world.canopy(&["run", "--json", "@say in JSON"]).ok();
    let events = Events(lines.lines().map(|line| line.parse().unwrap()).collect());
    assert_eq!(events.text(), "in JSON");
    assert_fits(events.last().unwrap(), json!({"event": "turn_ended", "stopReason": "end_turn"}));
}

#[test]
fn flags_reach_the_agent_at_every_launch_and_c_continues_this_folders_latest() {
    let world = World::start();
    let other = world.root.join("other");
    fs::create_dir(&other).unwrap();
    assert_contains(&world.canopy(&["run", "-c", "hi"]).fails(1), &["no session yet"]);
    let flags = "run -d one -C ../other --name far --model sonnet --effort low \
        --permission-mode acceptEdits -- --append-system-prompt Whisper.";
    let session = world.session(&world.canopy(&flags.split(' ').collect::<Vec<_>>()).ok());
    assert_eq!(session.tell("wait_turn")["text"], "heard: one");
    assert_fits(
        &session.row(),
        json!({"title": "far", "cwd": other, "permissionMode": "acceptEdits"}),
    );
    session.tell("stop_session");
    assert_eq!(world.canopy(&["run", "near"]).ok(), "heard: near\n");

    assert_eq!(world.canopy(&["run", "-c", "two"]).in_folder(&other).ok(), "heard: one | two\n");
    let request = world.model.await_prompt("two").unwrap();
    assert!(request.model().contains("sonnet") && request.mentions("Whisper."));
    assert_eq!(request.effort(), Some("low"));
}

#[test]
fn with_no_terminal_a_request_waits_and_stderr_says_how_to_answer() {
    let world = World::start();
    let run = world.canopy(&["run", &format!("{} @say done", bash(TALLY))]).spawn();
    let id = string(&world.latest_session().await_request()["requestId"]);
    let said = run.await_stderr(&format!("canopy deny {id}"));
    assert_contains(&said, &[TALLY, &format!("canopy allow {id}")]);
    world.canopy(&["allow", &id]).ok();
    assert_eq!(run.finish().exited(0).stdout, "done\n");
    assert_eq!(read(world.project.join("tally")), "ran\n");
}

#[test]
fn ctrl_c_cancels_the_turn_and_any_other_end_of_the_command_does_not() {
    let world = World::start();
    let gate = hold(&world, "go");
    let run = world.canopy(&["run", "go"]).spawn();
    await_said(&world, "before");
    let session = world.latest_session();

    // A prompt that only waits is withdrawn, and the turn ahead of it is left alone.
    let send = world.canopy(&["send", &session.key, "waiting", "--wait"]).spawn();
    send.await_stderr("queued");
    session.await_row(json!({"clients": 2}));
    send.signal(Signal::INT);
    assert_eq!(send.finish().exited(130).stdout, "");
    assert_fits(&session.tell("session_status"), json!({"state": "working", "queue": []}));

    run.signal(Signal::INT);
    run.finish().exited(130);
    assert_eq!(session.tell("latest_reply")["stopReason"], "cancelled");

    let send = world.canopy(&["send", &session.key, "go", "--wait"]).spawn();
    await_said(&world, "before");
    send.signal(Signal::HUP);
    send.finish();
    gate.open();
    assert_fits(
        &session.tell("wait_turn"),
        json!({"stopReason": "end_turn", "text": "before after"}),
    );
    assert_eq!(prompts_heard(&world), ["go", "go"]);
}

#[test]
fn a_turn_that_fails_exits_1_and_says_why() {
    let world = World::start();
    let failing = world.canopy(&["run", "@fail 500"]).env("CLAUDE_CODE_MAX_RETRIES", "0");
    assert_contains(&failing.fails(1), &["the turn failed", "500"]);
    let fake = |args: &[&str]| world.canopy(&[&["run", "--agent", "fake"], args].concat()).fails(1);
    assert_contains(&fake(&["exit 9"]), &["interrupted", "status 9"]);
    assert_contains(
        &fake(&["say hi", "--", "exit=78"]),
        &["flux capacitor", "parked", "canopy restart"],
    );
    let unknown_flag = world.canopy(&["run", "hi", "--", "--no-such-flag"]).fails(1);
    assert_contains(&unknown_flag, &["--no-such-flag", "parked"]);
}

#[test]
fn bad_input_opens_no_session() {
    let world = World::start();
    for (args, code, cause) in [
        (&["run"][..], 2, "no prompt"),
        (&["run", " "], 2, "empty"),
        (&["run", "--bogus"], 2, "--bogus"),
        (&["run", "hi", "-C", "missing"], 1, "missing"),
        (&["run", "hi", "--attach", "missing"], 1, "cannot attach"),
        (&["run", "hi", "--agent", "fak"], 1, "did you mean `fake`"),
        (&["run", "hi", "--permission-mode", "pan"], 1, "did you mean `plan`"),
        (&["send", "nobody", "hi"], 1, "canopy ls"),
        (&["attach", "nobody"], 2, "needs a terminal"),
        (&["wait"], 2, "SESSION"),
        (&["fly"], 2, "fly"),
    ] {
        assert_contains(&world.canopy(args).fails(code), &[cause]);
    }
    assert_eq!(world.canopy(&["ls", "--all", "--json"]).json(), json!([]));
}
