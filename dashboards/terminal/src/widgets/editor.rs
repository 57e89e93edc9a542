//! A text field of several lines, with a history.

use crossterm::event::KeyCode;
use tui_input::{Input, InputRequest};
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

use crate::text::{Line, Tone};
use crate::tty::{Frame, Key};

const MOST_ROWS: usize = 10;
const MARGIN: usize = 2;

#[derive(Debug, Default)]
pub struct Editor {
    input: Input,
    history: Vec<String>,
    /// The place in the history that is shown, and the draft that it displaced.
    recalled: Option<(usize, String)>,
}

impl Editor {
    pub fn text(&self) -> &str {
        self.input.value()
    }

    pub fn set(&mut self, text: impl Into<String>) {
        self.input = Input::new(text.into());
    }

    pub fn is_at_end(&self) -> bool {
        self.halves().1.is_empty()
    }

    pub fn take(&mut self) -> String {
        self.recalled = None;
        self.input.value_and_reset()
    }

    pub fn remember(&mut self, text: &str) {
        if !text.trim().is_empty() && self.history.last().is_none_or(|last| last != text) {
            self.history.push(text.into());
        }
    }

    /// Handles a key. If that is Enter, this empties the editor and returns its text.
    pub fn press(&mut self, key: Key) -> Option<String> {
        let (before, after) = self.halves();
        let cursor = self.input.cursor();
        let column = before.chars().rev().take_while(|c| *c != '\n').count();
        let to_end = after.chars().take_while(|c| *c != '\n').count();
        let request = match key {
            Key::Plain(KeyCode::Enter) if before.ends_with('\\') => {
                self.input.handle(InputRequest::DeletePrevChar);
                InputRequest::InsertChar('\n')
            }
            Key::Plain(KeyCode::Enter) => return Some(self.take()),
            Key::Alt(KeyCode::Enter) | Key::Ctrl('j') => InputRequest::InsertChar('\n'),
            Key::Char(c) => InputRequest::InsertChar(c),
            Key::Paste(text) => {
                self.set(format!("{before}{text}{after}"));
                InputRequest::SetCursor(cursor + text.chars().count())
            }
            Key::Plain(KeyCode::Up) | Key::Ctrl('p') => match before.rsplit('\n').nth(1) {
                Some(above) => InputRequest::SetCursor(
                    cursor - column - 1 - above.chars().count().saturating_sub(column),
                ),
                None => self.recall_older()?,
            },
            Key::Plain(KeyCode::Down) | Key::Ctrl('n') => match after.split('\n').nth(1) {
                Some(below) => {
                    InputRequest::SetCursor(cursor + to_end + 1 + below.chars().count().min(column))
                }
                None => self.recall_newer()?,
            },
            Key::Plain(KeyCode::Home) | Key::Ctrl('a') => InputRequest::SetCursor(cursor - column),
            Key::Plain(KeyCode::End) | Key::Ctrl('e') => InputRequest::SetCursor(cursor + to_end),
            Key::Plain(KeyCode::Left) | Key::Ctrl('b') => InputRequest::GoToPrevChar,
            Key::Plain(KeyCode::Right) | Key::Ctrl('f') => InputRequest::GoToNextChar,
            Key::Alt(KeyCode::Left | KeyCode::Char('b')) => InputRequest::GoToPrevWord,
            Key::Alt(KeyCode::Right | KeyCode::Char('f')) => InputRequest::GoToNextWord,
            Key::Plain(KeyCode::Backspace) | Key::Ctrl('h') => InputRequest::DeletePrevChar,
            Key::Plain(KeyCode::Delete) | Key::Ctrl('d') => InputRequest::DeleteNextChar,
            Key::Alt(KeyCode::Backspace) | Key::Ctrl('w') => InputRequest::DeletePrevWord,
            Key::Alt(KeyCode::Delete | KeyCode::Char('d')) => InputRequest::DeleteNextWord,
            Key::Ctrl('u') => InputRequest::DeleteFromStart,
            Key::Ctrl('k') => InputRequest::DeleteTillEnd,
            Key::Ctrl('y') => InputRequest::Yank,
            Key::Plain(_) | Key::Alt(_) | Key::Ctrl(_) | Key::Mouse(_) => return None,
        };
        self.input.handle(request);
        None
    }

    /// Shows the rows around the cursor, or `placeholder` while there is no text.
    pub fn draw(&self, placeholder: &str, frame: &mut Frame) {
        let mut rows = Rows {
            rows: vec![String::new()],
            width: frame.width().saturating_sub(MARGIN),
            cursor: None,
        };
        let (before, after) = self.halves();
        // Lay out only the text near the cursor, so that a large paste does not slow every key.
        let reach = MOST_ROWS * frame.width() * 4;
        rows.write(&before[before.floor_char_boundary(before.len().saturating_sub(reach))..]);
        rows.cursor = rows.rows.last().map(|last| (rows.rows.len() - 1, last.len()));
        rows.write(&after[..after.floor_char_boundary(reach)]);
        let (row, offset) = rows.cursor.unwrap_or_default();
        let first = (row + 1).saturating_sub(MOST_ROWS);
        for (place, text) in rows.rows.iter().enumerate().skip(first).take(MOST_ROWS) {
            if place == row {
                frame.cursor_in_next_row(MARGIN + text[..offset].width());
            }
            let line = Line::new(Tone::Accent, if place == 0 { "› " } else { "  " })
                .and(Tone::Plain, text);
            frame.push(
                &line
                    .and(Tone::Dim, if self.text().is_empty() { placeholder } else { "" })
                    .clipped(),
            );
        }
    }

    /// The text before the cursor, and the text after it.
    fn halves(&self) -> (&str, &str) {
        let text = self.text();
        text.split_at(text.char_indices().nth(self.input.cursor()).map_or(text.len(), |(at, _)| at))
    }

    fn recall_older(&mut self) -> Option<InputRequest> {
        let place = self
            .recalled
            .as_ref()
            .map_or(self.history.len(), |(place, _)| *place)
            .checked_sub(1)?;
        self.recalled.get_or_insert_with(|| (place, self.input.value().into())).0 = place;
        self.set(self.history[place].clone());
        Some(InputRequest::GoToEnd)
    }

    fn recall_newer(&mut self) -> Option<InputRequest> {
        let (place, draft) = self.recalled.take()?;
        let newer = self.history.get(place + 1).cloned();
        self.set(newer.as_ref().unwrap_or(&draft));
        self.recalled = newer.map(|_| (place + 1, draft));
        Some(InputRequest::GoToEnd)
    }
}

struct Rows {
    rows: Vec<String>,
    width: usize,
    /// The cursor's row, and its byte offset in that row.
    cursor: Option<(usize, usize)>,
}

impl Rows {
    fn write(&mut self, text: &str) {
        for cell in text.graphemes(true) {
            if cell == "\n" {
                self.rows.push(String::new());
                continue;
            }
            let shown = Line::new(Tone::Plain, cell).to_string();
            let last = self.rows.len() - 1;
            let row = &mut self.rows[last];
            if row.width() + shown.width() <= self.width {
                *row += &shown;
                continue;
            }
            // Move the whole word that does not fit to the next row, and the cursor too if it is in
            // that word.
            let start = row.rfind(' ').filter(|_| cell != " ").map_or(row.len(), |space| space + 1);
            let word = row.split_off(start);
            self.rows.push(word + &shown);
            if let Some((_, offset)) = self.cursor.filter(|it| it.0 == last && it.1 >= start) {
                self.cursor = Some((last + 1, offset - start));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::screen;

    const UP: Key = Key::Plain(KeyCode::Up);
    const DOWN: Key = Key::Plain(KeyCode::Down);

    #[test]
    fn a_paste_of_several_lines_is_one_draft() {
        let mut editor = Editor::default();
        for key in [Key::Paste("日本語です\nab".into()), UP, Key::Char('!')] {
            assert_eq!(editor.press(key), None);
        }
        let mut frame = Frame::new(10, 5);
        editor.draw("", &mut frame);
        assert_eq!(
            (screen(&frame.rows).as_str(), frame.cursor),
            ("› 日本!語\n  です\n  ab\n", Some((0, 7)))
        );
        assert_eq!(editor.press(Key::Plain(KeyCode::Enter)).unwrap(), "日本!語です\nab");
    }

    #[test]
    fn a_word_wraps_whole_with_the_cursor_in_it() {
        let (mut editor, mut frame) = (Editor::default(), Frame::new(11, 5));
        editor.set("one second");
        (0..4).for_each(|_| drop(editor.press(Key::Plain(KeyCode::Left))));
        editor.draw("", &mut frame);
        assert_eq!(
            (screen(&frame.rows).as_str(), frame.cursor),
            ("› one \n  second\n", Some((1, 4)))
        );
    }

    #[test]
    fn history_gives_the_draft_back() {
        let mut editor = Editor::default();
        editor.remember("one");
        editor.remember("two");
        editor.set("draft");
        for (key, expected) in
            [(UP, "two"), (UP, "one"), (UP, "one"), (DOWN, "two"), (DOWN, "draft"), (DOWN, "draft")]
        {
            editor.press(key);
            assert_eq!(editor.text(), expected);
        }
    }
}
