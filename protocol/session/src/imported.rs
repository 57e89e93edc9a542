//! Turns that were made outside canopy, as an engine reads them from its agent's own files.

use std::sync::Arc;

use canopy_wire::acp::{Content, Update};
use canopy_wire::event::Ending;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

const FIRST_PROMPT_CHARS: usize = 200;

/// A turn, or a part of a long one. Its record has the time when it happened.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImportedTurn {
    /// The prompt that begins the turn. `None` continues the open turn, or is a turn that the agent began.
    pub prompt: Option<ImportedPrompt>,
    pub updates: Vec<Update>,
    pub notices: Vec<String>,
    pub ending: Option<Ending>,
    /// The id of the last of the agent's records that this turn includes.
    pub through: Uuid,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ImportedPrompt {
    /// The agent's own id for the prompt.
    pub reply_id: String,
    pub content: Arc<[Content]>,
}

/// The beginning of a prompt, on one line.
pub fn opening_words(text: &str) -> String {
    let words = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars()));
    words.skip(1).take(FIRST_PROMPT_CHARS).collect()
}
