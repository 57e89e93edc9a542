//! `canopy` in a real terminal.

use std::time::Duration;

use canopy_tests::harness::{World, assert_contains, assert_fits, await_true, read, string};
use canopy_tests::model::{Gate, Script, numbered_words};
use serde_json::json;

use crate::support::{QUESTION, TALLY, bash, hold, prompts_heard, question};

const EDITOR: &str = "›";

/// What a dialog shows once it takes keys.
const PERMISSION_READY: &str = "Press a key";
const QUESTION_READY: &str = "Press a number";

#[test]
fn a_conversation_rides_through_a_kill_and_takes_answers_by_key() {
    let (world, gate) = (World::cold(), Gate::new());
    let script = Script::new()
        .paced(&numbered_words(1..=150), Duration::from_millis(2))
        .gate(&gate)
        .paced(&numbered_words(151..=300), Duration::from_millis(2))
        .tool("Bash", json!({"command": TALLY}))
        .text("Tallied.");
    world.model.on("count", script);
    let terminal = world.terminal();
    terminal.run("canopy run");
    terminal.await_text(EDITOR);
    terminal.enter("count");
    terminal.await_text("w150");
    let session = world.latest_session();
    let agent = session.agent();
    gate.open();
    world.daemon().kill();

    assert_contains(&terminal.await_text(PERMISSION_READY), &[TALLY]);
    world.daemon().kill();
    terminal.press("y");
    let screen = terminal.await_text("Tallied.");
    let is_numbered =
        |word: &&str| word.strip_prefix('w').is_some_and(|it| it.parse::<u32>().is_ok());
    let words: Vec<_> = screen.split_whitespace().filter(is_numbered).collect();
    assert_eq!(words.join(" ") + " ", numbered_words(1..=300));
    assert_eq!(read(world.project.join("tally")), "ran\n");

    session.send(&question());
    assert_contains(&terminal.await_text(QUESTION_READY), &[QUESTION, "1. Oak", "2. Birch"]);
    terminal.press("2");
    assert_contains(&string(&session.tell("wait_turn")["text"]), &[r#"="Birch""#]);
    terminal.await_text("tool said");

    terminal.press("C-d");
    terminal.await_text("[exit 0]");
    assert_eq!(session.agent(), agent);
}

#[test]
fn the_editor_edits_and_recalls_and_ctrl_c_cancels() {
    let world = World::start();
    hold(&world, "endless");
    let session = world.open();
    session.ask("earlier");
    let terminal = world.terminal();
    terminal.run("canopy attach");
    terminal.await_text("Type to narrow");
    terminal.press("Enter");
    terminal.await_text("heard: earlier");

    terminal.type_text("ecënd!");
    ["BSpace", "Home", "s", "Enter"].iter().for_each(|key| terminal.press(key));
    terminal.await_text("heard: earlier | secënd");
    terminal.press("Up");
    terminal.enter(" endless");
    terminal.await_text("before");
    terminal.press("C-c");
    terminal.await_text("the turn was cancelled");
    assert_eq!(prompts_heard(&world), ["earlier", "secënd", "secënd endless"]);

    terminal.enter("/mode plan");
    session.await_row(json!({"permissionMode": "plan"}));
    terminal.enter("/stop");
    terminal.await_text("[exit 0]");
    assert_eq!(session.row()["state"], "closed");
    terminal.run("stty -a | grep -o -w -e -icanon -e -echo");
    terminal.await_text("[exit 1]");
}

#[test]
fn ctrl_c_cancels_a_run_and_a_closed_terminal_does_not() {
    let world = World::cold();
    let gate = hold(&world, "go");
    let terminal = world.terminal();
    terminal.run("canopy run go");
    terminal.await_text("before");
    terminal.press("C-c");
    terminal.await_text("[exit 130]");
    let (session, daemon) = (world.latest_session(), world.daemon());
    assert_eq!(session.tell("latest_reply")["stopReason"], "cancelled");

    terminal.run("canopy run -c go");
    session.await_row(json!({"state": "working", "clients": 1}));
    drop(terminal);
    session.await_row(json!({"clients": 0}));
    gate.open();
    assert_fits(
        &session.tell("wait_turn"),
        json!({"stopReason": "end_turn", "text": "before after"}),
    );
    assert_eq!(world.daemon(), daemon);
}

#[test]
fn a_dialog_closes_when_someone_else_answers_and_allow_confirms_first() {
    let world = World::start();
    let session = world.open();
    session.send(&format!("{} @say Tallied.", bash(TALLY)));
    let (attached, other) = (world.terminal(), world.terminal());
    attached.run(&format!("canopy attach {}", session.key));
    attached.await_text(PERMISSION_READY);

    other.run(&format!("canopy allow {}", session.key));
    assert_contains(&other.await_text("[y/N]"), &[TALLY]);
    other.enter("y");
    other.await_text("[exit 0]");
    session.tell("wait_turn");
    await_true("the dialog to close", || !attached.screen().contains(PERMISSION_READY));
    assert_eq!(read(world.project.join("tally")), "ran\n");
}

#[test]
fn no_escape_sequence_of_an_agent_reaches_the_terminal() {
    const SEQUENCES: [&str; 5] =
        ["\x1b]0;forged\x07", "\x1b]52;c;Zm9yZ2Vk\x07", "\x1b[38;5;199m", "\u{9b}77J", "\u{202e}"];
    let (world, hostile) = (World::start(), SEQUENCES.concat());
    let script = Script::new()
        .think(&hostile)
        .chunks(&format!("first {hostile} last"), 40)
        .tool("Bash", json!({"command": "touch leaf", "description": hostile}))
        .text(format!("{hostile} Finished."));
    world.model.on("go", script);
    let session = world.open_with(json!({"title": hostile}));
    let terminal = world.terminal();
    terminal.run(&format!("canopy send {} go --wait", session.key));
    terminal.await_text(PERMISSION_READY);

    let mut printed = Vec::new();
    for command in ["ls", "ls --json", "requests", "requests --json", "logs", "logs --json"] {
        let outcome = world.canopy(&command.split(' ').collect::<Vec<_>>()).finish().exited(0);
        printed.extend([outcome.stdout, outcome.stderr]);
    }
    terminal.press("n");
    terminal.await_text("[exit 0]");
    terminal.run("canopy ls; canopy logs; false");
    terminal.await_text("[exit 1]");
    let piped = world.canopy(&["send", &session.key, &format!("@say {hostile}"), "--wait"]);
    // A reply that goes to a script is a result, so it is exact.
    assert_eq!(piped.ok(), format!("{hostile}\n"));
    printed.push(world.canopy(&["stop", &format!("x{hostile}")]).fails(1));

    for text in printed {
        assert!(!text.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{text:?}");
    }
    await_true("the terminal's record", || terminal.raw().contains("[exit 1]"));
    let raw = terminal.raw();
    assert_contains(&raw, &["forged", "Finished."]);
    assert_eq!(SEQUENCES.iter().find(|sequence| raw.contains(**sequence)), None);
}
