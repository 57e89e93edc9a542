//! A world whose agent is `witness-agent`, and how to gather the evidence from it.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Caller, Entry};
use crate::harness::{World, await_true, helper, items, read};

/// With no daemon yet. Agents are relaunched at once, however often they die.
pub fn stage() -> World {
    let world = World::bare();
    let (agent, notebooks) = (helper("witness-agent"), notebooks(&world));
    fs::create_dir(&notebooks).unwrap();
    world.configure(&format!(
        "sessions.agent = 'witness'
         agents.witness = {{ protocol = 'acp', command = [{agent:?}, {notebooks:?}] }}
         restart.fast_fail = '1ms'
         restart.park_after = 1000"
    ));
    world
}

/// Empties the queue, and runs one more prompt to show that the session still works.
#[track_caller]
pub fn finish_work(mut caller: Caller, key: &str) {
    let session = json!({"key": key});
    for attempt in 0.. {
        let id = format!("last-{attempt}");
        let prompt = json!({"key": key, "replyId": id, "text": format!("{id} s")});
        caller.call("send_message", &prompt);
        await_true("the queue to empty", || {
            caller.call("resume_queue", &session);
            let status = caller.call("session_status", &session);
            status["state"] == "idle" && items(&status["queue"]).is_empty()
        });
        // A kill or a cancel that was still on its way may have caught it.
        let reply = caller.call("wait_turn", &prompt);
        if reply["stopReason"] == "end_turn" {
            return;
        }
        assert!(attempt < 3, "the session no longer works: {reply}");
    }
}

/// What the session's agents wrote down.
pub fn notes(world: &World, key: &str) -> Vec<Entry> {
    parse_notes(&read(notebooks(world).join(key)))
}

pub fn parse_notes(notebook: &str) -> Vec<Entry> {
    let note = |line: &str| {
        let note: Value = serde_json::from_str(line).ok()?;
        Some(Entry::new(note["did"].as_str()?, note["what"].as_str()?, note["detail"].as_str()?))
    };
    notebook.lines().filter_map(note).collect()
}

/// Each session's history as a new daemon tells it with no cache to go by.
#[track_caller]
pub fn history_from_journal(world: &World, keys: &[String]) -> Vec<Vec<Entry>> {
    world.kill_daemon();
    for cache in ["checkpoint", "events"] {
        keys.iter().for_each(|key| drop(fs::remove_file(world.session(key).file(cache))));
    }
    world.start_daemon();
    keys.iter().map(|key| Entry::all_of(&world.session(key).history())).collect()
}

fn notebooks(world: &World) -> PathBuf {
    world.root.join("notebooks")
}
