//! A scrollable view of lines, which starts at the top.

use canopy_client::Error;
use crossterm::event::KeyCode;

use super::SheetAction;
use crate::dashboard::tasks::TaskOutput;
use crate::render::{digest, listing};
use crate::text::{Line, Tone, count};
use crate::tty::{Frame, Key, Mouse};

#[derive(Default)]
pub struct Pager {
    /// The lines to show, or `None` until they have arrived.
    lines: Option<Vec<Line>>,
    /// The cached layout: a width, and the rows at that width.
    layout: Option<(usize, Vec<Line>)>,
    top: usize,
    page: isize,
}

impl Pager {
    pub fn show(&mut self, lines: Vec<Line>) {
        (self.lines, self.layout) = (Some(lines), None);
    }

    pub fn show_output(&mut self, outcome: Result<TaskOutput, Error>) {
        match outcome {
            Ok(TaskOutput::Tree(root)) => self.show(listing::tree(&root)),
            Ok(TaskOutput::Digest(it)) => self.show(digest::digest(&it, it.until as u64)),
            Ok(_) => {}
            Err(error) => self.show(vec![Line::new(Tone::Bad, error.to_string())]),
        }
    }

    pub fn press(&mut self, key: &Key) -> SheetAction {
        let rows = match key {
            Key::Plain(KeyCode::Up) | Key::Char('k') => -1,
            Key::Plain(KeyCode::Down) | Key::Char('j') => 1,
            Key::Mouse(Mouse::Wheel { up }) => {
                if *up {
                    -3
                } else {
                    3
                }
            }
            Key::Plain(KeyCode::PageUp) | Key::Char('b') => -self.page,
            Key::Plain(KeyCode::PageDown) | Key::Char(' ') => self.page,
            Key::Plain(KeyCode::Home) | Key::Char('g') => isize::MIN,
            Key::Plain(KeyCode::End) | Key::Char('G') => isize::MAX,
            Key::Plain(KeyCode::Enter) | Key::Char('q' | '?') => return SheetAction::CLOSE,
            _ => 0,
        };
        self.top = self.top.saturating_add_signed(rows);
        SheetAction::STAY
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        let Some(lines) = &self.lines else {
            return frame.push(&Line::new(Tone::Dim, "Loading…"));
        };
        let (width, height) = (frame.width(), frame.height());
        self.layout.take_if(|(laid_out_at, _)| *laid_out_at != width);
        let lay_out = || (width, lines.iter().flat_map(|line| line.rows(width)).collect());
        let (_, rows) = self.layout.get_or_insert_with(lay_out);
        self.top = self.top.min(rows.len().saturating_sub(height));
        self.page = height.saturating_sub(2).max(1) as isize;
        frame.rows.extend(rows.iter().skip(self.top).take(height).cloned());
        if let more @ 1.. = rows.len().saturating_sub(self.top + height) {
            frame.rows.pop();
            frame.push(&Line::new(Tone::Dim, format!("↓ {}", count(more + 1, "more row"))));
        }
    }
}
