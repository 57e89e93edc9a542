//! A conversation's scrolling history. Each line is wrapped into rows once, and only when the view
//! comes near it.

use std::collections::VecDeque;
use std::ops::Range;

use crate::text::Line;

#[derive(Default)]
pub struct Scrollback {
    lines: VecDeque<Line>,
    width: usize,
    /// The wrapped rows of the newest lines. `heights` has the number of rows in each of those
    /// lines.
    rows: VecDeque<Line>,
    heights: VecDeque<usize>,
    /// How many lines have been appended since the last layout.
    fresh: usize,
    /// The unfinished lines at the end, and their wrapped rows.
    tail: (Vec<Line>, Vec<Line>),
    /// How many rows are below the view. At zero, the view follows the end.
    below: usize,
    height: usize,
}

impl Scrollback {
    pub fn append(&mut self, lines: Vec<Line>) {
        self.fresh += lines.len();
        self.lines.extend(lines);
    }

    pub fn prepend(&mut self, lines: Vec<Line>) {
        lines.into_iter().rev().for_each(|line| self.lines.push_front(line));
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn below(&self) -> usize {
        self.below
    }

    pub fn page(&self) -> isize {
        self.height.saturating_sub(2).max(1) as isize
    }

    /// Scrolls up by `rows`, or down if that is negative.
    pub fn scroll(&mut self, rows: isize) {
        self.below = self.below.saturating_add_signed(rows);
    }

    /// Whether less than a screen of rows is left above the view.
    pub fn is_near_start(&self) -> bool {
        self.heights.len() == self.lines.len() && self.len() < self.below + 2 * self.height
    }

    /// Returns the rows that are visible in an area of this size. `tail` has the unfinished lines.
    pub fn view(&mut self, tail: Vec<Line>, width: usize, height: usize) -> Vec<Line> {
        self.height = height;
        if width != self.width {
            self.reflow(width);
        }
        let before = self.len();
        self.lay_out_fresh();
        if tail != self.tail.0 {
            let rows = tail.iter().flat_map(|line| line.rows(width)).collect();
            self.tail = (tail, rows);
        }
        if self.below > 0 {
            // Adjust the offset, so that the text that the person is reading does not move.
            self.below = (self.below + self.len()).saturating_sub(before);
        }
        while self.len() < self.below + 2 * height && self.lay_out_older() {}
        self.below = self.below.min(self.len().saturating_sub(height));
        let end = self.len() - self.below;
        let row =
            |place| self.rows.get(place).unwrap_or_else(|| &self.tail.1[place - self.rows.len()]);
        (end.saturating_sub(height)..end).map(row).cloned().collect()
    }

    /// Unfolds the tool call on this row of the view, or folds it again. With no `row`, it toggles
    /// the last call whose heading is in the view or above it.
    pub fn toggle(&mut self, row: Option<usize>) {
        let end = self.len() - self.below.min(self.len());
        let place = row.map_or(end.saturating_sub(1), |row| end.saturating_sub(self.height) + row);
        let first_line = self.lines.len() - self.fresh - self.heights.len();
        let starts = self
            .heights
            .iter()
            .scan(0, |next, height| Some(std::mem::replace(next, *next + height)));
        let starts = Vec::from_iter(starts.take_while(|start| *start <= place));
        let Some(heading) =
            (0..starts.len()).rfind(|it| self.lines[first_line + it].fold.is_some())
        else {
            return;
        };
        let Some(mut fold) = self.lines[first_line + heading].fold.take() else { return };
        let own = heading + 1..heading + 1 + fold.shown;
        let first_row = starts[heading] + self.heights[heading];
        let own_rows = first_row..first_row + self.heights.range(own.clone()).sum::<usize>();
        if row.is_none() || place < own_rows.end {
            let new_rows = Vec::from_iter(fold.hidden.iter().map(|line| line.rows(self.width)));
            // Keep the heading where it is on the screen, so that the output opens downwards.
            let added: usize = new_rows.iter().map(Vec::len).sum();
            self.below = (self.below + added).saturating_sub(own_rows.len());
            splice(&mut self.heights, own.clone(), new_rows.iter().map(Vec::len).collect());
            splice(&mut self.rows, own_rows, new_rows.concat());
            fold.shown = fold.hidden.len();
            fold.hidden =
                splice(&mut self.lines, first_line + own.start..first_line + own.end, fold.hidden);
        }
        self.lines[first_line + heading].fold = Some(fold);
    }

    fn len(&self) -> usize {
        self.rows.len() + self.tail.1.len()
    }

    fn lay_out_fresh(&mut self) {
        let fresh = std::mem::take(&mut self.fresh);
        if self.below == 0 && fresh > self.height {
            // Drop the layout and redo it on demand, since most of these lines may never be looked
            // at.
            (self.rows, self.heights) = Default::default();
            return;
        }
        for line in self.lines.range(self.lines.len() - fresh..) {
            let rows = line.rows(self.width);
            self.heights.push_back(rows.len());
            self.rows.extend(rows);
        }
    }

    fn lay_out_older(&mut self) -> bool {
        let laid_out = self.heights.len() + self.fresh;
        let Some(line) = self.lines.iter().nth_back(laid_out) else { return false };
        let rows = line.rows(self.width);
        self.heights.push_front(rows.len());
        rows.into_iter().rev().for_each(|row| self.rows.push_front(row));
        true
    }

    /// Lays the lines out for a new width, keeping the same line at the bottom of the view.
    fn reflow(&mut self, width: usize) {
        let mut hidden = self.below.saturating_sub(self.tail.1.len());
        let is_hidden =
            |height: &&usize| hidden.checked_sub(**height).map(|rest| hidden = rest).is_some();
        let hidden_lines = self.heights.iter().rev().take_while(is_hidden).count();
        (self.rows, self.heights, self.tail) = Default::default();
        self.width = width;
        while self.heights.len() < hidden_lines && self.lay_out_older() {}
        self.below = self.rows.len();
    }
}

/// Puts `new` in the place of `range`, and returns what was there.
fn splice<T>(all: &mut VecDeque<T>, range: Range<usize>, new: Vec<T>) -> Vec<T> {
    let mut after = all.split_off(range.end);
    let old = all.split_off(range.start);
    all.extend(new);
    all.append(&mut after);
    old.into()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::samples::screen;
    use crate::text::Tone;

    fn lines(numbers: std::ops::Range<usize>) -> Vec<Line> {
        numbers.map(|number| Line::new(Tone::Plain, format!("line {number}"))).collect()
    }

    #[test]
    fn only_what_is_near_the_view_is_laid_out() {
        let mut scrollback = Scrollback::default();
        scrollback.append(lines(0..100_000));
        assert_eq!(screen(&scrollback.view(vec![], 20, 2)), "line 99998\nline 99999\n");
        assert_eq!((scrollback.rows.len(), scrollback.is_near_start()), (4, false));
    }

    #[test]
    fn a_call_unfolds_below_its_heading_and_folds_again() {
        let mut all = lines(0..6);
        all[3].fold = Some(crate::text::Fold { shown: 1, hidden: lines(10..14) }.into());
        let mut scrollback = Scrollback::default();
        scrollback.append(all);
        let mut after = |row| {
            scrollback.view(vec![], 20, 4);
            scrollback.toggle(row);
            screen(&scrollback.view(vec![], 20, 4)).replace("line ", "").replace('\n', " ")
        };
        let views = [Some(3), Some(0), None, Some(3)].map(&mut after);
        assert_eq!(views, ["2 3 4 5 ", "2 3 4 5 ", "2 3 10 11 ", "2 3 4 5 "]);
    }

    #[test]
    fn the_view_stays_put_as_lines_come_and_the_width_changes() {
        let mut scrollback = Scrollback::default();
        scrollback.append(lines(3..8));
        scrollback.view(vec![], 20, 2);
        scrollback.scroll(50);
        assert_eq!(screen(&scrollback.view(vec![], 20, 2)), "line 3\nline 4\n");
        assert!(scrollback.is_near_start());
        scrollback.prepend(lines(0..3));
        scrollback.append(lines(8..20));
        assert_eq!(screen(&scrollback.view(lines(20..21), 20, 2)), "line 3\nline 4\n");
        assert_eq!(screen(&scrollback.view(lines(20..21), 5, 2)), "line \n4\n");
        scrollback.scroll(isize::MIN);
        assert_eq!(screen(&scrollback.view(lines(20..21), 20, 2)), "line 19\nline 20\n");
    }
}
