//! Clients show the state that the daemon has, and compute none of their own.

use canopy_tests::harness::{Session, Terminal, World, await_true, items};
use canopy_tests::model::Gate;
use serde_json::{Value, json};

use crate::support::hold;

/// Opens a session whose turn waits at the gate, with the prompts A1 and A2 queued behind it.
fn with_two_waiting(world: &World) -> (Session<'_>, Gate) {
    let gate = hold(world, "first");
    let session = world.open();
    session.send("first");
    gate.await_arrival().unwrap();
    send(&session, "A1");
    send(&session, "A2");
    (session, gate)
}

fn send(session: &Session, id: &str) {
    session.call("send_message", json!({"text": format!("prompt-{id}"), "replyId": id}));
}

/// Resumes the paused queue and sends B while the agent starts, on one connection to leave no gap.
fn resume_and_send(world: &World, session: &Session) {
    let mut client = world.connect();
    client.begin("resume_queue", session.params(json!({})));
    client.call("send_message", session.params(json!({"text": "prompt-B", "replyId": "B"})));
}

/// Waits until the rows that are marked as queued show exactly these prompts.
#[track_caller]
fn await_queue(terminal: &Terminal, expected: &[&str]) {
    await_true(&format!("the queue {expected:?} on the screen"), || {
        let screen = terminal.screen();
        let rows = screen.lines().filter(|row| row.contains("queued"));
        let ids = rows.filter_map(|row| row.rsplit_once("prompt-")?.1.split(' ').next());
        ids.eq(expected.iter().copied()) && !screen.contains("paused")
    });
}

#[test]
fn state_frames_have_the_order_that_the_prompts_run_in() {
    let world = World::start();
    let (session, _first) = with_two_waiting(&world);
    let _second = hold(&world, "prompt-A1");
    let mut client = world.dial();
    client.send(&json!({"type": "attach", "key": session.key, "events": true, "state": true}));
    client.await_frame(json!({"type": "caught_up"}));
    let mut await_state = |paused: bool, ids: &[&str]| loop {
        let state: Value = client.await_frame(json!({"type": "state"}))["state"].take();
        let queue = items(&state["queue"]).iter().map(|prompt| &prompt["replyId"]);
        if state["queuePaused"] == paused && queue.eq(ids) {
            break;
        }
    };

    session.tell("stop_session");
    await_state(true, &["A1", "A2"]);
    resume_and_send(&world, &session);
    await_state(false, &["A2", "B"]);
    session.call("steer_message", json!({"replyId": "B"}));
    await_state(false, &["B", "A2"]);
}

#[test]
fn the_terminal_shows_the_queue_in_the_daemons_order() {
    let world = World::start();
    let (session, _first) = with_two_waiting(&world);
    let _second = hold(&world, "prompt-A1");
    let terminal = world.terminal();
    terminal.run(&format!("canopy attach {}", session.key));
    await_queue(&terminal, &["A1", "A2"]);

    session.tell("stop_session");
    terminal.await_text("The queue is paused");
    resume_and_send(&world, &session);
    await_queue(&terminal, &["A2", "B"]);
    session.call("steer_message", json!({"replyId": "B"}));
    await_queue(&terminal, &["B", "A2"]);
}

#[test]
fn sessions_that_another_client_removes_leave_the_dashboard() {
    // A narrow dashboard shows only the list, so it is not attached to the selected session.
    for columns in ["140", "60"] {
        let world = World::start();
        let titles = ["doomed-1", "doomed-2", "doomed-3"];
        let sessions = titles.map(|title| world.open_with(json!({"title": title})));

        let terminal = world.terminal();
        terminal.tmux(&["resize-window", "-x", columns, "-y", "30"]);
        terminal.run("canopy");
        titles.iter().for_each(|title| drop(terminal.await_text(title)));

        // Removing a session that has already stopped changes no roster, so nothing is pushed.
        for (session, title) in sessions.iter().zip(titles) {
            session.tell("stop_session");
            terminal.await_text(&format!("· {title}"));
        }
        world.canopy(&["rm", &sessions[0].key, &sessions[1].key, &sessions[2].key]).ok();
        await_true("an empty list", || !terminal.screen().contains("doomed"));
    }
}
