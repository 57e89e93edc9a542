//! The bytes that turn one frame into the next.

use crossterm::Command;
use crossterm::cursor::{Hide, MoveRight, MoveToColumn, MoveUp, Show};
use crossterm::terminal::{BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate};

use super::Frame;
use crate::text::{Flow, Line};

pub(super) struct Screen {
    colour: bool,
    shown: Frame,
}

impl Screen {
    pub fn new(colour: bool) -> Self {
        Self { colour, shown: Frame::default() }
    }

    pub fn update(&mut self, finished: &[Line], mut frame: Frame) -> String {
        frame.fit();
        let mut out = Output::default();
        if finished.is_empty()
            && (frame == self.shown || frame.rows.is_empty() && self.shown.rows.is_empty())
        {
            return out.0;
        }
        out.command(BeginSynchronizedUpdate)
            .command(Hide)
            .go_up(self.rows_above_cursor(frame.columns), 0);
        // Clear in two steps, since tmux saves the screen to its history when it is cleared from
        // the top left corner.
        out.command(Clear(ClearType::CurrentLine))
            .command(MoveRight(1))
            .command(Clear(ClearType::FromCursorDown));
        out.0.push('\r');
        for line in finished {
            let rows = if line.flow == Flow::Verbatim {
                vec![line.clone()]
            } else {
                line.rows(frame.width())
            };
            out.0.extend(rows.iter().map(|row| row.paint(self.colour) + "\r\n"));
        }
        out.0 +=
            &frame.rows.iter().map(|row| row.paint(self.colour)).collect::<Vec<_>>().join("\r\n");
        // Put a hidden cursor at the top of the frame, where resizing the terminal cannot move it.
        let (row, column) = frame.cursor.unwrap_or_default();
        out.go_up(frame.rows.len().saturating_sub(row + 1), column);
        if frame.cursor.is_some() {
            out.command(Show);
        }
        out.command(EndSynchronizedUpdate);
        self.shown = frame;
        out.0
    }

    /// Counts the rows of the last frame that are above the cursor now. If the terminal has become
    /// narrower, it has wrapped some of them.
    fn rows_above_cursor(&self, columns: usize) -> usize {
        let (row, column) = self.shown.cursor.unwrap_or_default();
        let above =
            self.shown.rows.iter().take(row).map(|row| row.width().div_ceil(columns).max(1));
        above.sum::<usize>() + column / columns
    }
}

#[derive(Default)]
struct Output(String);

impl Output {
    fn command(&mut self, command: impl Command) -> &mut Self {
        // Writing to a string cannot fail.
        let _ = command.write_ansi(&mut self.0);
        self
    }

    fn go_up(&mut self, rows: usize, column: usize) {
        // Skip a move of 0, which a terminal treats as a move of 1.
        if rows > 0 {
            self.command(MoveUp(rows as u16));
        }
        self.command(MoveToColumn(column as u16));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::text::Tone;

    fn frame(columns: usize) -> Frame {
        let mut frame = Frame::new(columns, 10);
        frame.push(&Line::new(Tone::Plain, "x".repeat(30)));
        frame.cursor_in_next_row(2);
        frame.push(&Line::new(Tone::Plain, "> "));
        frame
    }

    #[test]
    fn only_a_change_is_drawn_and_folded_rows_are_erased() {
        let mut screen = Screen::new(false);
        assert!(!screen.update(&[], frame(40)).is_empty());
        assert!(screen.update(&[], frame(40)).is_empty());
        assert_eq!([40, 30, 12].map(|columns| screen.rows_above_cursor(columns)), [1, 1, 3]);
    }
}
