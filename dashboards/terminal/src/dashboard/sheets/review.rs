//! The sheet of a session's changes: a list of files, their numbered lines, and the comments on those.

use canopy_client::Error;
use canopy_wire::changes::Comment;
use canopy_wire::verbs::Changes;
use crossterm::event::KeyCode;
use uuid::Uuid;

use super::SheetAction;
use super::review_rows::{Item, items};
use crate::dashboard::machines::SessionId;
use crate::dashboard::paint::Hint;
use crate::dashboard::tasks::{MachineTask, SessionCommand, Span};
use crate::text::{Line, Tone};
use crate::tty::{Frame, Key, Mouse};
use crate::widgets::Editor;

/// The most lines that one comment quotes.
const LONGEST_SNIPPET: usize = 40;

pub struct Review {
    pub id: SessionId,
    span: Span,
    changes: Option<Changes>,
    comments: Vec<Comment>,
    items: Vec<(Item, Line)>,
    cursor: usize,
    /// The item at which a selection of lines began. The cursor is the selection's other end.
    anchor: Option<usize>,
    top: usize,
    page: usize,
    writing: Option<(Comment, Editor)>,
}

impl Review {
    pub fn new(id: SessionId) -> Self {
        let items = vec![(Item::Text, Line::new(Tone::Dim, "Loading…"))];
        Self {
            id,
            span: Span::All,
            changes: None,
            comments: Vec::new(),
            items,
            cursor: 0,
            anchor: None,
            top: 0,
            page: 1,
            writing: None,
        }
    }

    pub fn load(&self) -> MachineTask {
        MachineTask::on(self.id, SessionCommand::Changes(self.span))
    }

    pub fn on_changes(&mut self, span: Span, outcome: Result<(Changes, Vec<Comment>), Error>) {
        match outcome {
            _ if span != self.span => return,
            Ok((changes, comments)) => (self.changes, self.comments) = (Some(changes), comments),
            Err(error) => {
                self.changes = None;
                self.items = vec![(Item::Text, Line::new(Tone::Bad, error.to_string()))];
            }
        }
        (self.cursor, self.anchor) = (0, None);
        self.lay_out();
    }

    /// Reopens a comment that could not be saved, so that its text is not lost.
    pub fn on_refused(&mut self, comment: Comment) {
        self.comments.retain(|it| it.id != comment.id);
        self.lay_out();
        self.edit_comment(comment);
    }

    fn lay_out(&mut self) {
        if let Some(changes) = &self.changes {
            self.items = items(changes, &self.comments);
        }
        self.cursor = self.cursor.min(self.items.len() - 1);
    }

    pub fn keys(&self) -> Vec<Hint> {
        if self.writing.is_some() {
            return vec![("enter", "save; empty deletes"), ("esc", "discard")];
        }
        let next_span = match self.span {
            Span::All => "since you looked",
            Span::SinceLooked => "last turn",
            Span::LastTurn => "all changes",
        };
        let send = (!self.comments.is_empty()).then_some(("s", "send comments"));
        [("esc", "close"), ("c", "comment")]
            .into_iter()
            .chain(send)
            .chain([("tab", next_span), ("n p", "file"), ("v", "select")])
            .collect()
    }

    pub fn press(&mut self, key: Key) -> SheetAction {
        if self.writing.is_some() {
            return self.press_in_comment(key);
        }
        let is_heading = |(item, _): &(Item, Line)| matches!(item, Item::Heading(_));
        let cursor = self.cursor;
        self.cursor = match key {
            Key::Plain(KeyCode::Esc) | Key::Char('q') | Key::Ctrl('c') => return self.close(None),
            Key::Char('s') if !self.comments.is_empty() => {
                return self.close(Some(SessionCommand::SendReview));
            }
            Key::Plain(KeyCode::Tab) => {
                self.span = match self.span {
                    Span::All => Span::SinceLooked,
                    Span::SinceLooked => Span::LastTurn,
                    Span::LastTurn => Span::All,
                };
                return SheetAction::Stay(vec![self.load()]);
            }
            Key::Plain(KeyCode::Up) | Key::Char('k') => cursor.saturating_sub(1),
            Key::Plain(KeyCode::Down) | Key::Char('j') => cursor + 1,
            Key::Mouse(Mouse::Wheel { up }) => {
                cursor.saturating_add_signed(if up { -3 } else { 3 })
            }
            Key::Plain(KeyCode::PageUp) | Key::Char('b') => cursor.saturating_sub(self.page),
            Key::Plain(KeyCode::PageDown) | Key::Char(' ') => cursor + self.page,
            Key::Plain(KeyCode::Home) | Key::Char('g') => 0,
            Key::Plain(KeyCode::End) | Key::Char('G') => usize::MAX,
            Key::Char('n') => self.items[cursor + 1..]
                .iter()
                .position(is_heading)
                .map_or(cursor, |it| cursor + 1 + it),
            Key::Char('p') => self.items[..cursor].iter().rposition(is_heading).unwrap_or(0),
            Key::Char('v') => {
                self.anchor = self.anchor.xor(Some(cursor));
                cursor
            }
            Key::Plain(KeyCode::Enter) | Key::Char('c') => self.open(),
            _ => cursor,
        }
        .min(self.items.len() - 1);
        // After a jump to a file, put its heading at the top, so that its changes are in view.
        if is_heading(&self.items[self.cursor]) && self.cursor.abs_diff(cursor) > 1 {
            self.top = self.cursor;
        }
        SheetAction::STAY
    }

    /// Acts on the item under the cursor: jumps to a listed file, edits a comment, or begins one on
    /// the selected lines. Returns the cursor's new position.
    fn open(&mut self) -> usize {
        match self.items[self.cursor].0.clone() {
            Item::Listed(file) => {
                return self
                    .items
                    .iter()
                    .position(|it| it.0 == Item::Heading(file))
                    .unwrap_or(self.cursor);
            }
            Item::Comment(place) => self.edit_comment(self.comments[place].clone()),
            Item::Code { file, .. } => {
                let anchor = self.anchor.take().unwrap_or(self.cursor);
                let selected = self.items[anchor.min(self.cursor)..=anchor.max(self.cursor)]
                    .iter()
                    .filter_map(|(item, _)| match item {
                        Item::Code { file: of, number, text } if *of == file => {
                            Some((*number, &**text))
                        }
                        _ => None,
                    });
                let (numbers, lines): (Vec<_>, Vec<_>) = selected.take(LONGEST_SNIPPET).unzip();
                let path =
                    self.changes.as_ref().map(|it| it.files[file].path.clone()).unwrap_or_default();
                self.edit_comment(Comment {
                    id: Uuid::new_v4().to_string(),
                    path,
                    line: numbers[0],
                    snippet: lines.join("\n"),
                    text: String::new(),
                });
            }
            Item::Heading(_) | Item::Text => {}
        }
        self.cursor
    }

    fn edit_comment(&mut self, comment: Comment) {
        let mut editor = Editor::default();
        editor.set(&comment.text);
        self.writing = Some((comment, editor));
    }

    fn press_in_comment(&mut self, key: Key) -> SheetAction {
        let Some((mut comment, mut editor)) = self.writing.take() else { return SheetAction::STAY };
        if matches!(key, Key::Plain(KeyCode::Esc) | Key::Ctrl('c')) {
            return SheetAction::STAY;
        }
        let Some(text) = editor.press(key) else {
            self.writing = Some((comment, editor));
            return SheetAction::STAY;
        };
        comment.text = text;
        self.comments.retain(|it| it.id != comment.id);
        if !comment.text.trim().is_empty() {
            self.comments.push(comment.clone());
        }
        self.lay_out();
        SheetAction::Stay(vec![MachineTask::on(self.id, SessionCommand::SaveComment(comment))])
    }

    fn close(&self, command: Option<SessionCommand>) -> SheetAction {
        let seen = self.changes.as_ref().filter(|it| self.span != Span::LastTurn && it.mark > 0);
        let commands =
            command.into_iter().chain(seen.map(|it| SessionCommand::MarkLooked(it.mark)));
        SheetAction::Close(commands.map(|command| MachineTask::on(self.id, command)).collect())
    }

    pub fn draw(&mut self, frame: &mut Frame) {
        const EDITOR_ROWS: usize = 5;
        let height = frame
            .height()
            .saturating_sub(if self.writing.is_some() { EDITOR_ROWS } else { 0 })
            .max(1);
        let width = frame.width().saturating_sub(2).max(1);
        let rows_of = |place: usize| self.items[place].1.rows(width);
        let mut used = 0;
        let lowest_top = (0..=self.cursor).rev().take_while(|place| {
            used += rows_of(*place).len();
            used <= height
        });
        self.top = self.top.clamp(lowest_top.last().unwrap_or(self.cursor), self.cursor);
        let anchor = self.anchor.unwrap_or(self.cursor);
        let selected = anchor.min(self.cursor)..=anchor.max(self.cursor);
        let rows = (self.top..self.items.len()).flat_map(|place| {
            let mark = if place == self.cursor {
                "❯ "
            } else if selected.contains(&place) {
                "▌ "
            } else {
                "  "
            };
            rows_of(place).into_iter().map(move |row| Line::new(Tone::Accent, mark).then(&row))
        });
        frame.rows.extend(rows.take(height));
        self.page = height.saturating_sub(2).max(1);
        if let Some((comment, editor)) = &self.writing {
            frame.push(&Line::default());
            frame.push(
                &Line::new(Tone::Dim, format!("Comment on {}:{}", comment.path, comment.line))
                    .clipped(),
            );
            editor.draw("", frame);
        }
    }
}
