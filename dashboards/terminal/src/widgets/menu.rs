//! A choice among numbered rows.

use crossterm::event::KeyCode;

use crate::text::{Line, Tone};
use crate::tty::{Frame, Key};

#[derive(Debug, Default)]
pub struct Menu {
    pub selected: usize,
}

impl Menu {
    /// Moves among `rows` rows, and returns the one that `key` picks.
    pub fn press(&mut self, key: &Key, rows: usize) -> Option<usize> {
        match key {
            _ if rows == 0 => {}
            Key::Plain(KeyCode::Up | KeyCode::BackTab) | Key::Ctrl('p') => {
                self.selected = (self.selected + rows - 1) % rows
            }
            Key::Plain(KeyCode::Down | KeyCode::Tab) | Key::Ctrl('n') => {
                self.selected = (self.selected + 1) % rows
            }
            Key::Plain(KeyCode::Enter) => return Some(self.selected),
            Key::Char(digit @ '1'..='9') => {
                self.selected =
                    Some(*digit as usize - '1' as usize).filter(|place| *place < rows)?;
                return Some(self.selected);
            }
            _ => {}
        }
        None
    }

    /// Draws each row as a label and a description. The menu is dim until it is `active`.
    pub fn draw(
        &self,
        rows: impl IntoIterator<Item = (String, String)>,
        active: bool,
        frame: &mut Frame,
    ) {
        for (place, (label, aside)) in rows.into_iter().enumerate() {
            let (tone, pointer) = match (active, place == self.selected) {
                (true, true) => (Tone::Accent, '❯'),
                (true, false) => (Tone::Plain, ' '),
                (false, _) => (Tone::Dim, ' '),
            };
            if place == self.selected {
                frame.focus_next_row();
            }
            frame.push(
                &Line::marked(tone, format!("{pointer} {}. ", place + 1))
                    .and(tone, label)
                    .and(Tone::Dim, aside),
            );
        }
    }
}
