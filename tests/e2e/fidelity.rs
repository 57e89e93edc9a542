//! canopy does with a prompt what plain `claude` does, and shows what Claude would show.

use std::collections::BTreeSet;
use std::fs;

use canopy_tests::harness::{
    Invocation, Session, World, assert_contains, assert_fits, await_some, read, repository, string,
    write,
};
use canopy_tests::model::{Gate, Script};
use serde_json::json;

use crate::engine::subagent;
use crate::prompts::PIXEL;
use crate::support::hold;

fn plain_claude(world: &World, session: &Session, prompt: &str) -> Invocation {
    let conversation = string(&session.row()["sessionId"]);
    world.program(world.root.join("bin/claude"), &["-p", "--resume", &conversation, prompt])
}

/// The `type` or `subtype` of each member of the union `name`, as the table of lines has it.
fn kinds_in(types: &str, name: &str) -> Vec<String> {
    let name = name.trim_start_matches("coreTypes.");
    let (_, definition) = types.split_once(&format!(" type {name} = ")).expect(name);
    if !definition.starts_with('{') {
        let members = definition.split_once(';').unwrap().0.split(" | ");
        return members.flat_map(|member| kinds_in(types, member)).collect();
    }
    let body = definition.split_once("\n}").unwrap().0;
    let field = |field| Some(body.split_once(&format!("\n    {field}: '"))?.1.split_once('\'')?.0);
    vec![field("type").filter(|it| *it != "system").or(field("subtype")).expect(name).into()]
}

#[test]
fn the_table_of_lines_has_every_kind_in_the_agent_sdk() {
    let types =
        read(repository().join("tests/node_modules/@anthropic-ai/claude-agent-sdk/sdk.d.ts"));
    let table = read(repository().join("protocol/session/src/engine/claude/lines.rs"));
    let kinds = BTreeSet::from_iter(kinds_in(&types, "StdoutMessage"));
    assert!(kinds.len() > 40, "{kinds:?}");
    let missing =
        Vec::from_iter(kinds.iter().filter(|kind| !table.contains(&format!("\"{kind}\","))));
    assert_eq!(missing, [""; 0]);
}

#[test]
fn a_command_and_a_mention_are_expanded_beside_an_attachment() {
    let world = World::start();
    write(world.home.join(".claude/commands/greet.md"), "Greet $ARGUMENTS warmly");
    write(world.project.join("notes.md"), "the gate code is 4711");
    let session = world.open();
    for (text, expanded) in [("/greet Ada", "Greet Ada warmly"), ("read @notes.md", "4711")] {
        let image = json!({"type": "image", "mimeType": "image/png", "data": PIXEL});
        let sent = session.call("send_message", json!({"text": text, "attachments": [image]}));
        session.reply(&string(&sent["replyId"]));
        let request = world.model.requests().pop().unwrap();
        assert!(
            request.mentions(expanded) && request.body.to_string().contains("image/png"),
            "{text}"
        );
    }
}

#[test]
fn a_background_subagent_outlives_a_cancelled_turn_and_keeps_its_own_row() {
    let (world, gate) = (World::start(), Gate::new());
    write(world.project.join("notes"), "words");
    let read_notes = json!({"file_path": world.project.join("notes")});
    world.model.on(
        "scout ahead",
        Script::new().gate(&gate).tool("Read", read_notes.clone()).text("clear"),
    );
    world.model.on(
        "delegate",
        Script::new().tool("Agent", subagent(true)).tool("Read", read_notes).text("Sent."),
    );
    world.model.otherwise(Script::new().text("It is back."));
    hold(&world, "slow");
    let session = world.open();
    session.ask("delegate");
    let mut watcher = session.watch();
    let call = watcher.events.updates("tool_call")[0]["toolCallId"].clone();
    let ended = json!({"update": {"toolCallId": call, "status": "completed"}});

    let slow = session.send("slow");
    watcher.until_text("before");
    session.tell("cancel");
    assert_eq!(session.wait(&slow)["stopReason"], "cancelled");
    assert!(session.history().all(ended.clone()).is_empty());
    gate.open();
    watcher.until_text("It is back.");
    watcher.events.one(ended);
    let parents = json!([{"_meta": null}, {"_meta": null}, {"_meta": {"parentToolCallId": call}}]);
    assert_fits(&watcher.events.updates("tool_call").into(), parents);
    // The subagent's step comes after other calls, so its heading is printed again.
    assert!(world.canopy(&["logs", &session.key]).ok().matches("Scout").count() >= 2);
}

#[test]
fn renaming_by_command_changes_the_title() {
    let world = World::start();
    let session = world.open_with(json!({"title": "Old name"}));
    session.ask("hello");
    session.ask("/rename New name");
    session.await_row(json!({"title": "New name"}));
    session.tell("stop_session");
    session.ask("again");
    assert_eq!(session.row()["title"], "New name");
}

#[test]
fn compacting_does_not_repeat_the_output_of_earlier_commands() {
    let world = World::start();
    let session = world.open();
    session.ask("hello");
    let outputs = ["/model", "/mcp"].map(|command| session.ask(command));
    session.ask("/compact");
    let all = session.history().text();
    assert_eq!(outputs.map(|output| all.matches(&output).count()), [1, 1], "{all}");
}

#[test]
fn a_request_to_overwrite_shows_what_goes_and_who_asks() {
    let world = World::start();
    let file = world.project.join("long");
    let old = String::from_iter((1..=200).map(|number| format!("line {number}\n")));
    write(&file, &old);
    let steps = Script::new()
        .tool("Read", json!({"file_path": file}))
        .tool("Write", json!({"file_path": file, "content": "line 1\nfresh\n"}));
    world.model.on("scout ahead", steps);
    let session = world.open();
    world.model.on("delegate", Script::new().tool("Agent", subagent(false)));
    session.send("delegate");
    let request = session.await_request();
    assert!(
        request["toolCall"]["content"].as_array().unwrap().iter().any(|it| it["oldText"] == old)
    );
    let shown = world.canopy(&["requests"]).ok();
    assert_contains(&shown, &["subagent", "line 1", "- line 2", "+ fresh"]);
}

#[test]
fn a_turn_that_plain_claude_adds_to_a_live_session_is_kept() {
    let world = World::start();
    let session = world.open();
    session.ask("one");
    assert_eq!(plain_claude(&world, &session, "outside").ok(), "heard: one | outside\n");
    assert_eq!(session.ask("two"), "heard: one | outside | two");
    let history = session.history();
    assert_contains(&world.canopy(&["logs", &session.key]).ok(), &["another Claude"]);
    assert_contains(&history.text(), &["heard: one | outsideheard: one | outside | two"]);
}

#[test]
fn a_turn_that_plain_claude_makes_beside_one_of_ours_is_offered_as_a_fork() {
    for ours_ends_first in [false, true] {
        let (world, outside) = (World::start(), Gate::new());
        let session = world.open();
        session.ask("one");
        let ours = hold(&world, "slow");
        world.model.on("outside", Script::new().gate(&outside).text("said outside"));
        let slow = session.send("slow");
        ours.await_arrival().unwrap();
        let plain = plain_claude(&world, &session, "outside").spawn();
        outside.await_arrival().unwrap();
        if ours_ends_first {
            ours.open();
            session.reply(&slow);
        }
        outside.open();
        plain.finish().exited(0);
        ours.open();
        session.reply(&slow);

        let fork = await_some("a notice", || {
            Some(session.history().notices().split_once("canopy resume ")?.1[..36].to_owned())
        });
        let fork = world.session(&world.canopy(&["resume", "-d", &fork]).ok());
        assert_contains(&fork.history().text(), &["said outside"]);

        // Ours is the branch that goes on, even in a new agent.
        session.tell("stop_session");
        assert_eq!(session.ask("two"), "heard: one | slow | two");
        assert!(world.model.requests().pop().unwrap().mentions("before after"));
    }
}

#[test]
fn a_session_goes_on_and_forks_after_claude_has_deleted_its_transcript() {
    let world = World::start();
    let session = world.open();
    session.ask("one");
    let delete_transcripts = || {
        world.canopy(&["stop", &session.key]).ok();
        fs::remove_dir_all(world.home.join(".claude/projects")).unwrap();
    };
    delete_transcripts();
    assert_eq!(session.ask("two"), "heard: one | two");
    delete_transcripts();
    let fork = world.session(&world.canopy(&["fork", "-d", &session.key]).ok());
    assert_eq!(fork.ask("three"), "heard: one | two | three");
}
