//! Lays a listing out in columns. A row that is too wide is cut, and never wrapped.

use crate::text::{Line, Tone};

pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [Line; N]>,
) -> Vec<Line> {
    let heading = heading.map(|name| Line::new(Tone::Dim, name));
    let measured = |row: [Line; N]| row.map(|cell| (cell.width(), cell));
    let rows = Vec::from_iter(std::iter::once(heading).chain(rows).map(measured));
    let columns: [usize; N] =
        std::array::from_fn(|column| rows.iter().map(|row| row[column].0).max().unwrap_or(0));
    let join = |row: [(usize, Line); N]| {
        let (mut line, mut padding) = (Line::default().clipped(), 0);
        for ((width, cell), column) in row.into_iter().zip(columns) {
            line = line.and(Tone::Plain, " ".repeat(padding)).then(&cell);
            padding = column - width + 2;
        }
        line
    };
    rows.into_iter().map(join).collect()
}
