//! A frame: the rows that are redrawn in place, as opposed to those that go to the scrollback.

use crate::text::Line;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Frame {
    pub(super) columns: usize,
    height: usize,
    pub rows: Vec<Line>,
    /// The row that is kept in view when the frame has more rows than fit.
    focus: Option<usize>,
    /// The row and column of the text cursor, if it shows.
    pub cursor: Option<(usize, usize)>,
}

impl Frame {
    pub fn new(columns: usize, height: usize) -> Self {
        Self { columns, height, ..Self::default() }
    }

    /// The usable width. The last column stays free, since terminals disagree on where the cursor
    /// is once it is filled.
    pub fn width(&self) -> usize {
        self.columns.saturating_sub(1).max(1)
    }

    pub fn height(&self) -> usize {
        self.height
    }

    /// How many more rows fit below those that the frame has.
    pub fn rows_left(&self) -> usize {
        self.height.saturating_sub(self.rows.len())
    }

    pub fn push(&mut self, line: &Line) {
        self.rows.extend(line.rows(self.width()));
    }

    pub fn focus_next_row(&mut self) {
        self.focus = Some(self.rows.len());
    }

    pub fn cursor_in_next_row(&mut self, column: usize) {
        self.focus_next_row();
        self.cursor = Some((self.rows.len(), column));
    }

    /// Drops the rows that do not fit the screen, since a row that scrolled off the top could never
    /// be redrawn.
    pub(crate) fn fit(&mut self) {
        let first =
            self.rows.len().saturating_sub(self.height).min(self.focus.unwrap_or(usize::MAX));
        self.rows.drain(..first);
        self.rows.truncate(self.height);
        self.cursor = self.cursor.map(|(row, column)| (row - first, column));
    }
}
