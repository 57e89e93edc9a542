//! Prompts from other clients are typed in: once, as text, and never over a draft or into a dialog.

use canopy_tests::harness::{assert_contains, assert_fits, write};
use serde_json::json;

use super::{attach, await_input_box, await_turns, onboarded, open_detached, say};
use crate::notify::receiver::Receiver;
use crate::recents::prompts;
use crate::support::{TALLY, bash, hold, prompts_heard};

#[test]
fn a_prompts_text_stays_text() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    let long =
        Vec::from_iter((0..30).map(|line| format!("{line} {}", "wide! ".repeat(200).trim())))
            .join("\n");
    write(world.project.join("shot.png"), "");
    let image = format!("look at\n{}/shot.png", world.project.display());
    let cases = [
        ("serve on port :80", "serve on port :80"),
        (&image, &image),
        ("!touch ran", "!touch ran"),
        ("one\x1b[201~\r!touch ran\x03", "one␛[201~\n!touch ran␃"),
        ("ends in \\", "ends in \\"),
        (&long, &long),
    ];
    let ids = cases.map(|(text, _)| session.send(text));
    ids.iter().for_each(|id| drop(session.reply(id)));
    let heard = prompts_heard(&world);
    assert_eq!(Vec::from_iter(heard.iter().map(|it| it.trim())), cases.map(|(_, heard)| heard));
    assert_eq!(prompts(&session), cases.map(|(sent, _)| sent));
    assert!(!world.project.join("ran").exists());

    let picture = json!({"text": "look", "attachments": [{"type": "image", "data": "", "mimeType": "image/png"}]});
    assert_contains(&session.refused("send_message", picture).message, &["only text"]);
}

#[test]
fn a_prompt_is_held_behind_a_draft_until_it_is_sent_anyway() {
    let hook = Receiver::start();
    let world = onboarded(&format!(
        "[notify]\non = ['asking']\naway_after = '1s'\nwebhook = {{url = '{}', details = true}}",
        hook.url
    ));
    let session = open_detached(&world, &[]);
    let terminal = attach(&world, &session);
    session.ask("one");
    terminal.type_text("my draft");
    await_input_box(&terminal, "my draft");
    let said = world.canopy(&["send", &session.key, "two"]).finish().exited(0).stderr;
    assert_contains(&said, &["draft", "--steer 1"]);
    assert_fits(&session.row(), json!({"state": "idle", "needsYou": true}));
    assert_eq!(session.tell("session_options")["queueHeld"], "draft");
    let waited = world.canopy(&["wait", &session.key, "--timeout", "10ms"]).finish().exited(124);
    assert_contains(&waited.stderr, &["--steer 1", "waiting for a held prompt"]);
    let notice = hook.next().json();
    assert_fits(&notice, json!({"state": "asking", "key": session.key}));
    assert_contains(notice["detail"].as_str().unwrap(), &["the next prompt is held"]);

    world.canopy(&["queue", &session.key, "--steer", "1"]).ok();
    terminal.await_text("heard: one | two");
    await_input_box(&terminal, "my draft");
    terminal.press("Enter");
    await_turns(&session, 3);

    terminal.type_text("!");
    terminal.await_text("shell mode");
    let forced = session.send("touch ran");
    session.call("steer_message", json!({"replyId": forced}));
    session.reply(&forced);
    assert_eq!(prompts_heard(&world), ["one", "two", "my draft", "touch ran"]);
    assert!(!world.project.join("ran").exists());
}

#[test]
fn a_draft_holds_no_prompt_once_its_writer_has_left_and_is_still_there_afterwards() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    let terminal = attach(&world, &session);
    terminal.type_text("my draft");
    await_input_box(&terminal, "my draft");
    let held = session.send("one");
    session.await_row(json!({"state": "idle", "needsYou": true}));
    terminal.press("C-\\");
    assert_eq!(session.reply(&held), "heard: one");
    terminal.run(&format!("canopy claude {}", session.key));
    await_input_box(&terminal, "my draft");
}

#[test]
fn a_prompt_waits_for_a_dialog_to_close() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    let terminal = attach(&world, &session);
    session.reply(&session.send("/cost"));
    terminal.await_text("to close");
    let sent = session.call("send_message", json!({"text": "one"}));
    assert_fits(&sent, json!({"disposition": "queued", "queueHeld": "dialog"}));
    terminal.press("Escape");
    assert_eq!(session.reply(sent["replyId"].as_str().unwrap()), "heard: one");
    await_input_box(&terminal, "");
}

#[test]
fn a_turn_is_cancelled_from_any_client() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    let gate = hold(&world, "slow");
    let slow = session.send("slow");
    gate.await_arrival().unwrap();
    session.tell("cancel");
    assert_fits(&session.wait(&slow), json!({"stopReason": "cancelled"}));

    let asking = session.send(&bash(TALLY));
    session.await_request();
    session.tell("cancel");
    assert_fits(&session.wait(&asking), json!({"stopReason": "cancelled"}));
    assert!(session.ask("next").ends_with("next"));
    assert_eq!(prompts_heard(&world), ["slow", &bash(TALLY), "next"]);
}

#[test]
fn prompts_typed_ahead_in_the_terminal_each_get_their_turn() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    let (terminal, gate) = (attach(&world, &session), hold(&world, "slow"));
    say(&terminal, "slow");
    gate.await_arrival().unwrap();
    terminal.type_text("two");
    await_input_box(&terminal, "two");
    terminal.press("Enter");
    terminal.await_text("queued");
    let third = session.send("three");
    gate.open();
    assert_eq!(session.reply(&third), "heard: slow | two | three");
    assert_eq!(prompts(&session), ["slow", "two", "three"]);
}

#[test]
fn a_prompt_typed_ahead_and_then_edited_is_recorded_as_it_was_sent() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    let terminal = attach(&world, &session);
    let gates = ["slow", "two more"].map(|prompt| hold(&world, prompt));
    say(&terminal, "slow");
    gates[0].await_arrival().unwrap();
    terminal.type_text("two");
    await_input_box(&terminal, "two");
    terminal.press("Enter");
    terminal.await_text("queued");
    terminal.press("Up");
    await_input_box(&terminal, "two");
    terminal.type_text(" more");
    await_input_box(&terminal, "two more");
    terminal.press("Enter");
    terminal.await_text("queued");
    gates[0].open();
    session.await_row(json!({"turnsEnded": 1, "state": "working"}));
    gates[1].open();
    await_turns(&session, 2);
    assert_eq!(prompts(&session), ["slow", "two more"]);
}

#[test]
fn a_slash_commands_output_is_its_reply_and_only_the_owner_may_send_one() {
    let world = onboarded("");
    let session = open_detached(&world, &[]);
    session.ask("one");
    let output = session.ask("/context");
    assert!(output.contains("Context usage") && !output.contains('\x1b'), "{output}");
    let said = world.canopy(&["send", "--wait", &session.key, "/nosuch"]).fails(1);
    assert_contains(&said, &["Unknown command: /nosuch"]);

    let as_agent = world.canopy(&["send", &session.key, "/logout"]);
    let said = as_agent.env("CANOPY_SESSION", &session.key).fails(1);
    assert_contains(&said, &["an agent may not send a /command"]);
}
