//! The interface outlives its terminals, its daemon and its holder.

use canopy_tests::harness::{assert_contains, assert_fits, await_true, read};
use canopy_tests::model::{Gate, Script};
use serde_json::json;

use super::{attach, await_input_box, await_turns, onboarded, open_detached, say};
use crate::recents::prompts;
use crate::support::{TALLY, hold};

#[test]
fn a_turn_outlives_its_terminal_and_every_canopy_process() {
    let (world, gate) = (onboarded(""), Gate::new());
    let script = Script::new()
        .text("before\n")
        .gate(&gate)
        .tool("Bash", json!({"command": TALLY}))
        .text("after");
    world.model.on("long", script);
    let terminal = world.terminal();
    terminal.run("canopy claude --name desk");
    say(&terminal, "long");
    gate.await_arrival().unwrap();
    let session = world.latest_session();
    let (host, claudes) = (session.agent(), world.processes_named("claude"));
    assert_fits(&session.await_row(json!({"state": "working"})), json!({"inTerminal": true}));

    drop(terminal);
    world.kill_canopy();
    gate.open();
    world.start_daemon();
    assert_fits(&session.await_request(), json!({"toolName": "Bash", "input": {"command": TALLY}}));
    session.answer("allow_once", json!({}));
    assert_eq!(
        world.canopy(&["send", "desk", "by script", "--wait"]).ok(),
        "heard: long | by script\n"
    );

    let terminal = attach(&world, &session);
    assert_contains(&terminal.await_text("heard: long | by script"), &["before", "after"]);
    assert!(host.is_alive() && !claudes.is_empty() && claudes.iter().all(|it| it.is_alive()));
    assert_eq!(prompts(&session), ["long", "by script"]);
    assert_eq!(session.history().text().replace('\n', ""), "beforeafterheard: long | by script");
    assert_eq!(read(world.project.join("tally")), "ran\n");
    assert!(!read(session.file("journal")).contains("───"), "the screen is in the journal");
}

#[test]
fn typing_goes_on_and_is_recorded_while_no_daemon_runs() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    let terminal = attach(&world, &session);
    world.canopy(&["daemon", "stop"]).ok();
    say(&terminal, "one");
    terminal.await_text("heard: one");
    world.canopy(&["daemon", "status"]).finish().exited(3);
    world.start_daemon();
    await_turns(&session, 1);
    assert_eq!(
        (prompts(&session), session.history().text()),
        (vec!["one".into()], "heard: one".into())
    );
}

#[test]
fn the_terminal_is_restored_however_the_command_ends() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    let terminal = attach(&world, &session);
    let modes = || {
        terminal.tmux(&["display-message", "-p", "#{alternate_on}#{mouse_any_flag}#{cursor_flag}"])
    };
    let restored = |said: &str| {
        terminal.await_text(said);
        assert_eq!(modes(), "001\n");
        terminal.enter("clear; stty -a | grep -o ' -*icanon'");
        terminal.await_text(" icanon\n");
    };
    let attach_again = |command: &str| {
        terminal.run(command);
        await_input_box(&terminal, "");
        assert!(modes().starts_with("11"));
    };
    terminal.press("C-\\");
    restored("detached");

    attach_again(&format!("canopy claude {}", session.key));
    terminal.press("C-z");
    restored("Stopped");
    attach_again("fg");
    session.agent().kill();
    restored("[exit 1]");
    assert_fits(&session.row(), json!({"state": "closed", "inTerminal": null}));
    await_true("Claude to end", || world.processes_named("claude").is_empty());
}

#[test]
fn two_terminals_share_it_and_the_one_in_use_sets_the_size() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    let (wide, narrow) = (attach(&world, &session), world.terminal());
    narrow.tmux(&["resize-window", "-x", "60", "-y", "30"]);
    narrow.run(&format!("canopy claude {}", session.key));
    let rule = |columns: usize| format!("\n{}\n", "─".repeat(columns));
    narrow.await_text(&rule(60));
    let gate = hold(&world, "slow");
    say(&narrow, "slow");
    gate.open();
    wide.await_text("before after");
    drop(narrow);
    wide.await_text(&rule(100));
}
