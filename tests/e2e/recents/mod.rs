//! Conversations that were begun, or go on, outside canopy.

mod forks;
mod listing;
mod resuming;

use std::path::Path;

use canopy_tests::harness::{Session, World, string};
use serde_json::json;
use uuid::Uuid;

/// Begins a conversation with plain `claude -p`, and returns its id.
pub fn begin(world: &World, folder: &Path, prompt: &str) -> String {
    let id = Uuid::new_v4().to_string();
    world.program("claude", &["-p", "--session-id", &id, prompt]).in_folder(folder).ok();
    id
}

/// The prompt of each turn, as a client that attaches sees them.
pub fn prompts(session: &Session) -> Vec<String> {
    let turns = session.history().all(json!({"event": "turn_started"}));
    turns.iter().map(|turn| string(&turn["content"][0]["text"])).collect()
}
