//! Generates a title once the user has said enough. This happens once, so that a session keeps its name.

use std::sync::Arc;

use canopy_wire::acp::{Content, Update};
use canopy_wire::names::shorten_name;
use serde::{Deserialize, Serialize};

use crate::fold::prompts::summary;
use crate::fold::views::TITLE_CHARS;
use crate::fold::{Session, Step};

/// A title is generated after one prompt of this many characters, or after any two prompts.
const ENOUGH_CHARS: usize = 40;
/// How many prompts are kept to generate a title from: the first one, and the latest ones.
const PROMPTS_KEPT: usize = 5;
const TRIES_PER_LAUNCH: u8 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Title {
    /// The opening words of the prompts to generate the title from.
    pub said: Arc<Vec<String>>,
    /// Whether a prompt has arrived since the last attempt at a title.
    has_news: bool,
    tries: u8,
}

impl Title {
    pub fn add_prompt(&mut self, content: &[Content]) {
        let text = summary(content);
        let is_command = |word: &str| word.starts_with('/') && !word[1..].contains('/');
        // A command with nothing after it, such as `/compact`, names no subject.
        if text.is_empty() || (!text.contains(' ') && is_command(&text)) {
            return;
        }
        let said = Arc::make_mut(&mut self.said);
        if said.len() == PROMPTS_KEPT {
            said.remove(1);
        }
        said.push(text);
        self.has_news = true;
    }

    pub fn asked(&mut self) {
        self.has_news = false;
        self.tries = self.tries.saturating_add(1);
    }

    pub fn launching(&mut self) {
        self.tries = 0;
    }
}

impl Session {
    pub(super) fn is_title_due(&self) -> bool {
        let Title { said, has_news, tries } = &self.side_queries.title;
        self.title.is_none()
            && self.agent_title.is_none()
            && *has_news
            && *tries < TRIES_PER_LAUNCH
            && (said.len() > 1 || said.iter().any(|text| text.chars().count() >= ENOUGH_CHARS))
    }

    /// Sets the agent's title, which is shown unless the user has given one.
    pub(in crate::fold) fn set_agent_title(&mut self, title: String, step: &mut Step) {
        let title = shorten_name(&title);
        if title.is_empty() || self.agent_title.as_ref() == Some(&title) {
            return;
        }
        self.agent_title = Some(title.clone());
        if self.title.is_none() {
            step.update(Update::SessionInfoUpdate { title });
        }
    }
}

/// Reduces a title to one short line.
pub(super) fn tidy(title: &str) -> String {
    let words = title.split(|it: char| it.is_whitespace() || it.is_control());
    let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
    line.chars().take(TITLE_CHARS).collect::<String>().trim_end().into()
}
