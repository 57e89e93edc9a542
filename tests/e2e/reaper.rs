//! Idle agents are stopped, silent ones are flagged, and no other is touched.

use canopy_tests::harness::{Session, World, append, assert_fits, await_true};
use canopy_tests::model::{Gate, Script};
use rustix::process::Signal;
use serde_json::{Value, json};

/// A command that prints nothing and never ends, and that Claude runs without asking.
pub fn endless(world: &World, background: bool) -> Value {
    world.program("mkfifo", &["pipe"]).finish();
    json!({"command": "cat pipe", "run_in_background": background})
}

fn reload_with(world: &World, settings: &str) {
    world.configure(settings);
    world.daemon().signal(Signal::HUP);
}

fn await_reaped(session: &Session) {
    session.await_row(
        json!({"state": "closed", "reason": "it was idle, and resumes on the next prompt"}),
    );
}

#[test]
fn of_five_sessions_only_the_idle_one_is_reaped_and_it_remembers() {
    let world = World::start();
    world.model.on("ask", Script::new().tool("Bash", json!({"command": "touch f"})));
    world.model.on("build", Script::new().tool("Bash", endless(&world, false)));
    world.model.on("serve", Script::new().tool("Bash", endless(&world, true)).text("serving"));
    world.model.on(
        "remind",
        Script::new()
            .tool("CronCreate", json!({"cron": "0 0 1 6 *", "prompt": "hello"}))
            .text("set"),
    );
    let [watched, asking, building, serving, reminding, idle] = [(); 6].map(|()| world.open());
    let _watcher = watched.watch();
    asking.send("ask");
    building.send("build");
    asking.await_request();
    building.watch().until(json!({"update": {"sessionUpdate": "tool_call"}}));
    assert_eq!([serving.ask("serve"), reminding.ask("remind")], ["serving", "set"]);
    let spared = [&watched, &asking, &building, &serving, &reminding];
    let agents = spared.map(Session::agent);

    // The idle one's clock starts last, so the others have had longer when it runs out.
    idle.ask("one");
    let reaped = idle.agent();
    reload_with(&world, "[sessions]\nidle_timeout = '1s'\nstall_after = '500ms'");
    await_reaped(&idle);
    reaped.await_exit();
    for (session, agent) in spared.iter().zip(agents) {
        assert_fits(&session.row(), json!({"pid": agent.pid, "stalled": false}));
    }
    assert_eq!(idle.ask("two"), "heard: one | two");
}

#[test]
fn a_restart_keeps_the_idle_clock_and_spares_a_session_that_was_watched() {
    let world = World::start();
    let (watched, idle) = (world.open_fake(&[]), world.open_fake(&[]));
    let _watcher = watched.watch();
    await_true("the attach to be recorded", || {
        canopy_tests::harness::read(watched.file("journal")).contains(r#""watched":true"#)
    });
    world.kill_daemon();
    // An hour passes with no daemon.
    for session in [&watched, &idle] {
        backdate(session, 3_600_000);
    }
    world.configure("[sessions]\nidle_timeout = '30m'\nstall_after = '1s'");
    world.start_daemon();
    await_reaped(&idle);
    assert_fits(&watched.row(), json!({"state": "idle", "running": true}));
}

/// Rewrites the time of every record in place, by the documented format.
fn backdate(session: &Session, millis: u64) {
    use std::os::unix::fs::FileExt;
    let earlier = |line: &str| {
        let time = u64::from_str_radix(&line[24..36], 16).unwrap() - millis;
        let rest = format!("{}{time:012x}{}", &line[8..24], &line[36..]);
        format!("{:08x}{rest}\n", crc32fast::hash(rest.as_bytes()))
    };
    let journal: String =
        canopy_tests::harness::read(session.file("journal")).lines().map(earlier).collect();
    std::fs::File::options()
        .write(true)
        .open(session.file("journal"))
        .unwrap()
        .write_all_at(journal.as_bytes(), 0)
        .unwrap();
}

#[test]
fn fifty_idle_sessions_leave_no_process() {
    let world = World::start();
    let sessions = [(); 50].map(|()| world.open_fake(&[]));
    sessions.iter().for_each(|session| drop(session.ask("child")));
    assert!(world.processes().len() > 100);
    reload_with(&world, "[sessions]\nidle_timeout = '200ms'");
    world.await_only_the_daemon();
    assert_eq!(world.rows(json!({"scope": "recent"})).len(), 50);
}

#[test]
fn a_stream_that_goes_silent_is_flagged_and_can_be_cancelled() {
    let world = World::start_with("[sessions]\nstall_after = '300ms'");
    let gate = Gate::new();
    world.model.on("think", Script::new().text("so ").gate(&gate).text("never"));
    let (session, mut subscriber) = (world.open(), world.connect());
    let reply_id = session.send("think");
    session.watch().until_text("so ");
    subscriber.call("subscribe", json!({}));
    subscriber.await_frame(
        json!({"type": "session_state", "sessions": [{"stalled": true, "state": "working"}]}),
    );

    let agent = session.agent();
    session.tell("cancel");
    assert_eq!(session.wait(&reply_id)["stopReason"], "cancelled");
    assert_fits(&session.row(), json!({"stalled": false, "pid": agent.pid}));
}

#[test]
fn wrong_settings_on_a_reload_leave_the_old_ones() {
    let world = World::start_with("[sessions]\nidle_timeout = '100ms'");
    append(world.canopy_home.join("config.toml"), "\n[sesions]\n");
    world.daemon().signal(Signal::HUP);
    await_true("the complaint", || world.log().contains("did you mean `sessions`?"));
    await_reaped(&world.open_fake(&[]));
}
