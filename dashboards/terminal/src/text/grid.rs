//! Tables, whose cells wrap when the screen is too narrow for them.

use std::sync::Arc;

use super::{Line, Tone};

const SEPARATOR: &str = " │ ";
const RULE_SEPARATOR: &str = "─┼─";
const SEPARATOR_COLUMNS: usize = 3;
/// The widest that a cell is padded to. One long cell must not make every row long.
const WIDEST: usize = 100;
/// The most columns in a table. Any further cells share the last column.
const MOST_COLUMNS: usize = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Align {
    Left,
    Right,
}

/// What a table's row needs to lay itself out again, aligned with the other rows.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct GridRow {
    columns: Arc<[(usize, Align)]>,
    /// The row's cells, or `None` for the rule below the heading.
    cells: Option<Vec<Line>>,
}

impl Line {
    /// A line for each row, and a rule after the first.
    pub fn table(mut rows: Vec<Vec<Self>>, aligns: &[Align]) -> Vec<Self> {
        for row in rows.iter_mut().filter(|row| row.len() > MOST_COLUMNS) {
            let join = |all: Self, cell| all.and(Tone::Dim, SEPARATOR).then(&cell);
            let last = row.drain(MOST_COLUMNS - 1..).reduce(join);
            row.extend(last);
        }
        let column = |place| {
            let widest = rows.iter().filter_map(|row| row.get(place)).map(Self::width).max();
            let align = aligns.get(place).copied().unwrap_or(Align::Left);
            (widest.unwrap_or(0).clamp(1, WIDEST), align)
        };
        let columns: Arc<[_]> =
            (0..rows.iter().map(Vec::len).max().unwrap_or(0)).map(column).collect();
        let mut rows: Vec<_> = rows.into_iter().map(Some).collect();
        rows.insert(rows.len().min(1), None);
        let line = |cells| {
            let row = GridRow { columns: columns.clone(), cells };
            let whole = match &row.cells {
                Some(cells) => join(&columns, |place| cells.get(place)),
                None => rule(&columns),
            };
            Self { grid: Some(row.into()), ..whole }
        };
        rows.into_iter().map(line).collect()
    }
}

impl GridRow {
    /// Lays the row out. Returns `None` if `width` lacks room for even one wide character in each
    /// column.
    pub(super) fn rows(&self, width: usize) -> Option<Vec<Line>> {
        let room = width.checked_sub(self.columns.len().saturating_sub(1) * SEPARATOR_COLUMNS)?;
        let fits =
            |most: &usize| self.columns.iter().map(|it| it.0.min(*most)).sum::<usize>() <= room;
        let most = (2..=WIDEST).rev().find(fits)?;
        let columns: Vec<_> = self.columns.iter().map(|it| (it.0.min(most), it.1)).collect();
        let Some(cells) = &self.cells else { return Some(vec![rule(&columns)]) };
        let cells: Vec<_> = cells.iter().zip(&columns).map(|(cell, it)| cell.rows(it.0)).collect();
        let height = cells.iter().map(Vec::len).max().unwrap_or(1);
        Some((0..height).map(|row| join(&columns, |place| cells.get(place)?.get(row))).collect())
    }
}

fn rule(columns: &[(usize, Align)]) -> Line {
    let dashes: Vec<_> = columns.iter().map(|(width, _)| "─".repeat(*width)).collect();
    Line::new(Tone::Dim, dashes.join(RULE_SEPARATOR))
}

fn join<'a>(columns: &[(usize, Align)], cell: impl Fn(usize) -> Option<&'a Line>) -> Line {
    let (mut line, empty) = (Line::default(), Line::default());
    for (place, (width, align)) in columns.iter().enumerate() {
        let cell = cell(place).unwrap_or(&empty);
        let padding = " ".repeat(width.saturating_sub(cell.width()));
        line.push(Tone::Dim, if place == 0 { "" } else { SEPARATOR });
        line = match align {
            Align::Left => line.then(cell).and(Tone::Plain, padding),
            Align::Right => line.and(Tone::Plain, padding).then(cell),
        };
    }
    line
}
