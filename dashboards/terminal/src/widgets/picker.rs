//! Choosing a session from a list that typing narrows.

use canopy_wire::Row;
use uuid::Uuid;

use super::Editor;
use super::menu::Menu;
use crate::render::listing;
use crate::text::{Line, Tone};
use crate::tty::{Frame, Key};

const MOST_ROWS: usize = 12;

pub struct Picker {
    heading: Line,
    sessions: Vec<(Uuid, Line)>,
    filter: Editor,
    menu: Menu,
}

impl Picker {
    /// `now` is in Unix seconds.
    pub fn new(rows: &[Row], now: u64) -> Self {
        let mut lines = listing::sessions(rows, now).into_iter();
        let heading = lines.next().unwrap_or_default();
        let sessions = rows.iter().map(|row| row.key).zip(lines).collect();
        Self { heading, sessions, filter: Editor::default(), menu: Menu::default() }
    }

    pub fn press(&mut self, key: Key) -> Option<Uuid> {
        use crossterm::event::KeyCode::{Down, Enter, Tab, Up};
        if matches!(key, Key::Plain(Up | Down | Tab | Enter) | Key::Ctrl('p' | 'n')) {
            let place = self.menu.press(&key, self.matching().count())?;
            return self.matching().nth(place).map(|(key, _)| *key);
        }
        self.filter.press(key);
        self.menu = Menu::default();
        None
    }

    pub fn draw(&self, frame: &mut Frame) {
        self.filter.draw("Type to narrow · ↑↓ and Enter to attach · Esc to leave", frame);
        frame.push(&self.heading.clone().indented(2));
        let room = MOST_ROWS.min(frame.height().saturating_sub(2));
        let first = (self.menu.selected + 1).saturating_sub(room);
        for (place, (_, line)) in self.matching().enumerate().skip(first).take(room) {
            let pointer =
                Line::new(Tone::Accent, if place == self.menu.selected { "❯ " } else { "  " });
            frame.push(
                &line.spans().fold(pointer, |row, (tone, text)| row.and(tone, text)).clipped(),
            );
        }
    }

    fn matching(&self) -> impl Iterator<Item = &(Uuid, Line)> {
        let wanted = self.filter.text().to_lowercase();
        self.sessions.iter().filter(move |(_, line)| {
            let line = line.to_string().to_lowercase();
            wanted.split_whitespace().all(|word| line.contains(word))
        })
    }
}
