//! Prompts and scripts that several topics use.

use std::fs;

use canopy_tests::harness::{Events, Session, World, await_true, items};
use canopy_tests::model::{Gate, Script};
use serde_json::{Value, json};

/// Claude asks before it runs this. The file shows how often it ran.
pub const TALLY: &str = "echo ran >> tally";

pub const QUESTION: &str = "Which tree?";

/// A prompt that makes the model call a tool, and then repeat its result.
pub fn tool(name: &str, input: Value) -> String {
    format!("@tool {name} {input}")
}

pub fn bash(command: &str) -> String {
    tool("Bash", json!({"command": command}))
}

/// A prompt that makes the model ask [`QUESTION`].
pub fn question() -> String {
    let options = json!([
        {"label": "Oak", "description": "slow and broad"},
        {"label": "Birch", "description": "quick and pale"},
    ]);
    let question =
        json!({"question": QUESTION, "header": "Tree", "multiSelect": false, "options": options});
    tool("AskUserQuestion", json!({"questions": [question]}))
}

/// Makes the model answer `prompt` with `before `, wait at the gate, and end with `after`.
pub fn hold(world: &World, prompt: &str) -> Gate {
    let gate = Gate::new();
    world.model.on(prompt, Script::new().text("before ").gate(&gate).text("after"));
    gate
}

/// Each prompt as it first reached the model.
pub fn prompts_heard(world: &World) -> Vec<String> {
    let requests = world.model.requests();
    requests.iter().filter_map(|request| request.prompt().map(str::to_owned)).collect()
}

/// A node of the supervision tree and all below it.
pub fn nodes(tree: &Value) -> Vec<&Value> {
    let below = items(&tree["children"]).iter().flat_map(nodes);
    std::iter::once(tree).chain(below).collect()
}

/// The first node with this name.
pub fn node<'a>(tree: &'a Value, name: &str) -> &'a Value {
    let found = nodes(tree).into_iter().find(|node| node["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {tree}"))
}

/// One field of every row.
pub fn column(rows: &[Value], field: &str) -> Value {
    rows.iter().map(|row| row[field].clone()).collect()
}

/// Waits until a daemon answers, and the session that a command is opening has said `text` in its newest turn.
pub fn await_said(world: &World, text: &str) {
    world.await_daemon();
    await_true("a session", || !world.rows(json!({})).is_empty());
    let session = world.latest_session();
    await_true(text, || {
        let events = session.history().0;
        let turn = events.rsplit(|event| event["event"] == "turn_ended").next();
        Events(turn.unwrap_or_default().to_vec()).text().contains(text)
    });
}

/// Deletes Claude's transcripts, and the copy that canopy makes of a stopped session's.
pub fn delete_transcripts(world: &World, stopped: &Session) {
    await_true("the copy", || fs::remove_file(stopped.file("transcript.br")).is_ok());
    fs::remove_dir_all(world.home.join(".claude/projects")).unwrap();
}
