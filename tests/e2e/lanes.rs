//! On one connection, only the requests for the same session wait for each other.

use canopy_tests::harness::{World, append, await_true, string, write};
use rustix::process::Signal;
use serde_json::json;

use crate::support::{TALLY, bash};

#[test]
fn a_slow_login_shell_and_a_frozen_holder_hold_up_no_other_session() {
    let world = World::cold();
    world.canopy(&["ls"]).ok();
    let [slow, frozen] = [(); 2].map(|()| world.open_fake(&[]));
    let asking = world.open_with(json!({"env": world.env()}));
    asking.send(&bash(TALLY));
    let answer = asking.choice(&asking.await_request(), "allow_once");
    slow.tell("stop_session");
    world.kill_daemon();
    world.canopy(&["ls"]).ok();
    let (begun, go) = (world.root.join("begun"), world.root.join("go"));
    append(
        world.home.join(".profile"),
        &format!("touch {begun:?}; until [ -e {go:?} ]; do sleep 0.05; done\n"),
    );
    frozen.call("rename_session", json!({"title": "adopted"}));
    let holder = frozen.holder();
    holder.signal(Signal::STOP);

    let mut client = world.connect();
    for session in [&slow, &frozen] {
        for word in ["one", "two"] {
            let prompt = json!({"text": format!("say {word}"), "replyId": word});
            client.begin("send_message", session.params(prompt));
        }
    }
    await_true("the login shell", || begun.exists());
    let quick = [client.begin("answer_request", answer), client.begin("list_sessions", json!({}))];
    let answered = [(); 2].map(|()| client.await_frame(json!({"type": "response"})));
    assert!(
        answered.iter().all(|it| quick.contains(&string(&it["id"])) && it["error"].is_null()),
        "{answered:?}"
    );

    write(go, "");
    holder.signal(Signal::CONT);
    for session in [&slow, &frozen] {
        await_true("both prompts", || {
            session.history().fields("turn_ended", "replyId") == ["one", "two"]
        });
    }
}

#[test]
fn requests_for_a_session_that_is_still_being_opened_wait_for_it() {
    let world = World::start();
    let (key, mut client) = (uuid::Uuid::new_v4().to_string(), world.connect());
    client.begin("open_session", json!({"newKey": key, "cwd": world.project, "agent": "fake"}));
    client.begin("rename_session", json!({"key": key, "title": "docs"}));
    assert_eq!(client.call("find_session", json!({"query": key}))["title"], "docs");
}
