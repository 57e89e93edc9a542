//! Completing a `/command` or an `@file`.

use canopy_wire::Snapshot;
use crossterm::event::KeyCode;

use super::slash;
use crate::text::{Line, Tone};
use crate::tty::{Frame, Key};
use crate::widgets::Editor;

const MOST_SHOWN: usize = 5;

#[derive(Default)]
pub struct Completion {
    /// The text after the `@` that is being typed, if any.
    query: Option<String>,
    /// The query of the latest search.
    searched: Option<String>,
    files: Vec<String>,
    /// Whether a search is under way. Only one runs at a time, since each reads the whole folder,
    /// and needs an SSH login if the folder is on a host.
    is_searching: bool,
    selected: usize,
    /// Whether candidates are offered. They are not for a draft that was recalled from the history,
    /// where the arrow keys must keep moving through the history.
    is_open: bool,
}

impl Completion {
    /// Returns the query to search for, if a new search is due. The caller passes the result to
    /// [`Self::on_files`].
    pub fn take_query(&mut self) -> Option<String> {
        let is_due = !self.is_searching && self.query != self.searched;
        if !is_due {
            return None;
        }
        let query = self.query.clone()?;
        self.is_searching = true;
        self.searched = Some(query.clone());
        Some(query)
    }

    /// Updates the completion after a key has reached the editor.
    pub fn on_edit(&mut self, key: &Key, editor: &Editor) {
        let is_typed = matches!(key, Key::Char(_) | Key::Plain(KeyCode::Backspace));
        self.selected = 0;
        self.is_open = is_typed && editor.is_at_end();
        self.query = last_word(editor).strip_prefix('@').filter(|_| self.is_open).map(String::from);
        if self.query.is_none() {
            self.files.clear();
            self.searched = None;
        }
    }

    pub fn on_files(&mut self, query: &str, files: Vec<String>) {
        self.is_searching = false;
        if self.query.as_deref() == Some(query) {
            self.files = files;
            self.selected = 0;
        } else {
            self.searched = None;
        }
    }

    /// Returns whether the key was handled.
    pub fn press(&mut self, key: &Key, editor: &mut Editor, session: &Snapshot) -> bool {
        let candidates = self.candidates(editor, session);
        let Some((chosen, _)) = candidates.get(self.selected) else { return false };
        match key {
            Key::Plain(KeyCode::Up) => self.selected = self.selected.saturating_sub(1),
            Key::Plain(KeyCode::Down) => {
                self.selected = (self.selected + 1).min(candidates.len() - 1)
            }
            Key::Plain(KeyCode::Esc) => *self = Self::default(),
            // Unless the person has moved the selection, Enter sends a mention or a complete command
            // as it was typed.
            Key::Plain(KeyCode::Enter)
                if self.selected == 0
                    && (chosen.starts_with('@')
                        || candidates.iter().any(|it| it.0 == editor.text())) =>
            {
                return false;
            }
            // Ignore Tab during a search, since the files that are shown match an older query.
            Key::Plain(KeyCode::Tab) if self.is_searching => {}
            // Enter completes too, since a half-typed command would reach the agent as a prompt.
            Key::Plain(KeyCode::Tab | KeyCode::Enter) => {
                let kept = &editor.text()[..editor.text().len() - last_word(editor).len()];
                editor.set(format!("{kept}{chosen} "));
                *self = Self::default();
            }
            _ => return false,
        }
        true
    }

    pub fn is_shown(&self, editor: &Editor, session: &Snapshot) -> bool {
        !self.candidates(editor, session).is_empty()
    }

    pub fn draw(&self, editor: &Editor, session: &Snapshot, frame: &mut Frame) {
        let first = (self.selected + 1).saturating_sub(MOST_SHOWN);
        let candidates = self.candidates(editor, session).into_iter().enumerate();
        for (place, (name, about)) in candidates.skip(first).take(MOST_SHOWN) {
            let (tone, pointer) =
                if place == self.selected { (Tone::Accent, '❯') } else { (Tone::Plain, ' ') };
            frame.push(
                &Line::new(tone, format!("{pointer} {name:<12} ")).and(Tone::Dim, about).clipped(),
            );
        }
    }

    /// The possible completions, each with its description.
    fn candidates(&self, editor: &Editor, session: &Snapshot) -> Vec<(String, String)> {
        let commands = slash::candidates(editor.text(), session);
        let commands = commands.map(|(name, about)| (format!("/{name}"), about.into()));
        let mention = |file: &String| {
            if file.contains(' ') { format!("@\"{file}\"") } else { format!("@{file}") }
        };
        let files = self.files.iter().map(|file| (mention(file), String::new()));
        commands.chain(files).filter(|_| self.is_open).collect()
    }
}

fn last_word(editor: &Editor) -> &str {
    editor.text().rsplit(char::is_whitespace).next().unwrap_or_default()
}
