//! Summarizes a transcript for a listing, from its first and last records.

use std::path::PathBuf;

use canopy_wire::Millis;
use canopy_wire::names::shorten_name;

use super::{Record, RecordRole};
use crate::engine::claude::{SYNTHETIC_MODEL, owned};
use crate::imported::opening_words;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Summary {
    pub cwd: PathBuf,
    pub first_prompt: String,
    pub started: Millis,
    pub model: Option<String>,
    pub mode: Option<String>,
    users_title: Option<String>,
    agents_title: Option<String>,
    has_begun: bool,
}

impl Summary {
    /// Whether the records so far begin a conversation. Slash commands alone do not.
    pub fn has_begun(&self) -> bool {
        self.has_begun
    }

    pub fn title(&self) -> Option<&str> {
        self.users_title.as_deref().or(self.agents_title.as_deref())
    }

    /// Reads one record. Pass every record until the conversation [has begun](Self::has_begun). After that,
    /// records may be skipped.
    pub fn read(&mut self, record: &Record) {
        let name = |value| owned(value).map(|it| shorten_name(&it));
        let role = record.role();
        if !self.has_begun {
            self.begin(record, &role);
        }
        let model = name(&record.message["model"])
            .filter(|it| role == RecordRole::Reply && it != SYNTHETIC_MODEL);
        self.model = model.or(self.model.take());
        self.mode = name(&record.permission_mode).or(self.mode.take());
        self.users_title = name(&record.custom_title).or(self.users_title.take());
        self.agents_title = name(&record.ai_title).or(self.agents_title.take());
        if let Some(cwd) = owned(&record.relocated_cwd) {
            self.cwd = cwd.into();
        }
    }

    fn begin(&mut self, record: &Record, role: &RecordRole) {
        // Keep the first `cwd`, because later records follow the shell as it changes folder.
        if let Some(cwd) = owned(&record.cwd).filter(|_| self.cwd.as_os_str().is_empty()) {
            self.cwd = cwd.into();
            self.started = record.at().unwrap_or_default();
        }
        match role {
            RecordRole::Prompt => {
                self.first_prompt = opening_words(record.texts().last().unwrap_or_default())
            }
            RecordRole::Command(line) => self.first_prompt = opening_words(line),
            _ => {}
        }
        self.has_begun = matches!(role, RecordRole::Prompt | RecordRole::Reply);
    }
}
