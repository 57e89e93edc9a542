//! Small slips at the command line, and that none does harm.

use canopy_tests::harness::{World, append, assert_contains};
use canopy_tests::model::{Gate, Script};
use serde_json::json;

use crate::support::await_said;

#[test]
fn a_late_cancel_spares_the_next_prompt_s_turn() {
    let world = World::start();
    let session = world.open_fake(&[]);
    let (done, running) = (session.send("say one"), session.send("hang"));
    session.watch().until(json!({"event": "turn_started", "replyId": running}));
    let waiting = session.send("say three");
    assert_eq!(session.call("cancel", json!({"replyId": done}))["withdrawn"], json!([]));
    let withdrawn = session.call("cancel", json!({"replyId": running}))["withdrawn"].take();
    assert_eq!(withdrawn, json!([{"replyId": waiting, "text": "say three"}]));
}

#[test]
fn rm_takes_no_short_word_for_the_start_of_a_key() {
    let world = World::start();
    let session =
        world.open_with(json!({"agent": "fake", "newKey": "db000000-0000-4000-8000-000000000000"}));
    assert_contains(&world.canopy(&["rm", "db0"]).fails(1), &["no session has the title"]);
    world.canopy(&["rm", &session.key[..8]]).ok();
}

#[test]
fn a_prompt_may_begin_with_a_hyphen_and_a_mistyped_flag_is_no_prompt() {
    let world = World::start();
    assert_eq!(world.canopy(&["run", "- one"]).ok(), "heard: - one\n");
    let key = world.latest_session().key;
    assert_eq!(
        world.canopy(&["send", &key, "--wait", "--", "--two"]).ok(),
        "heard: - one | --two\n"
    );
    assert_contains(&world.canopy(&["run", "--detatch"]).fails(2), &["no such flag"]);
}

#[test]
fn a_mistake_in_the_settings_is_shown_and_cuts_no_client_off() {
    let (world, gate) = (World::start(), Gate::new());
    world.model.on("go", Script::new().text("before ").gate(&gate).text("after"));
    append(world.canopy_home.join("config.toml"), "\n[sesions]\n");
    let run = world.canopy(&["run", "go"]).spawn();
    run.await_stderr("keeps its old settings");
    await_said(&world, "before");
    world.kill_daemon();
    gate.open();
    run.await_stderr("canopy daemon start");
    world.configure("");
    world.start_daemon();
    assert_eq!(run.finish().exited(0).stdout, "before after\n");
}

#[test]
fn a_restart_does_not_give_this_shell_s_secrets_to_other_sessions() {
    let world = World::cold();
    world.canopy(&["ls"]).ok();
    world.canopy(&["daemon", "restart"]).env("PROJECT_SECRET", "hunter2").ok();
    assert!(!world.open_fake(&[]).ask("env PROJECT_SECRET").contains("hunter2"));
}
