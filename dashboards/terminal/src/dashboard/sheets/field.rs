//! A line of a form: text, a choice, or text with suggestions.

use std::collections::HashSet;

use crossterm::event::KeyCode;

use crate::text::{Line, Tone};
use crate::tty::{Frame, Key};
use crate::widgets::Editor;

const LABEL_COLUMNS: usize = 9;

#[derive(Default)]
pub struct Field {
    label: &'static str,
    /// What the field means when it is empty.
    pub placeholder: String,
    pub editor: Editor,
    suggestions: Vec<String>,
    /// The typed text, which the suggestions must begin with.
    pub stem: String,
    takes_text: bool,
}

impl Field {
    pub fn text(label: &'static str, placeholder: &str) -> Self {
        Self { takes_text: true, ..Self::choice(label, placeholder) }
    }

    pub fn choice(label: &'static str, placeholder: &str) -> Self {
        Self { label, placeholder: placeholder.into(), ..Self::default() }
    }

    pub fn value(&self) -> Option<String> {
        Some(self.editor.text().trim().to_owned()).filter(|text| !text.is_empty())
    }

    pub fn suggest(&mut self, more: impl IntoIterator<Item = String>) {
        let mut known: HashSet<_> = self.suggestions.iter().cloned().collect();
        self.suggestions
            .extend(more.into_iter().filter(|it| !it.is_empty() && known.insert(it.clone())));
    }

    pub fn clear(&mut self) {
        self.suggestions.clear();
        self.editor.take();
    }

    pub fn has_suggestions(&self) -> bool {
        self.candidates().len() > 1
    }

    pub fn press(&mut self, key: Key) {
        let candidates = self.candidates();
        let all = candidates.len();
        let place = self.place(&candidates);
        let step = match key {
            Key::Plain(KeyCode::Right) if self.editor.is_at_end() => 1,
            Key::Char(' ') if !self.takes_text => 1,
            Key::Plain(KeyCode::Left) if !self.takes_text => all - 1,
            key if self.takes_text => {
                self.editor.press(key);
                self.stem = self.editor.text().into();
                return;
            }
            _ => return,
        };
        let next = candidates[(place + step) % all].to_owned();
        self.editor.set(next);
    }

    pub fn draw(&self, focused: bool, frame: &mut Frame) {
        let label = Line::new(
            if focused { Tone::Strong } else { Tone::Dim },
            format!("{:<LABEL_COLUMNS$}", self.label),
        );
        if !focused {
            let value = self
                .value()
                .map_or(Line::new(Tone::Dim, &self.placeholder), |it| Line::new(Tone::Plain, it));
            return frame.push(&label.and(Tone::Plain, "  ").then(&value).clipped());
        }
        let mut inner =
            Frame::new((frame.width() + 1).saturating_sub(LABEL_COLUMNS), frame.height());
        self.editor.draw(&self.placeholder, &mut inner);
        inner.rows.extend(self.upcoming());
        let margins = std::iter::once(label)
            .chain(std::iter::repeat(Line::default().indented(LABEL_COLUMNS)));
        for (place, (margin, row)) in margins.zip(&inner.rows).enumerate() {
            match inner.cursor {
                Some((at, column)) if at == place && self.takes_text => {
                    frame.cursor_in_next_row(column + LABEL_COLUMNS)
                }
                Some((at, _)) if at == place => frame.focus_next_row(),
                _ => {}
            }
            frame.push(&margin.then(row).clipped());
        }
    }

    /// The suggestions that → will step through, without the parent folder that they share with the
    /// typed text.
    fn upcoming(&self) -> Option<Line> {
        let mut candidates = self.candidates();
        let place = self.place(&candidates);
        candidates.rotate_left(place);
        let shared = self.stem.rfind('/').map_or(0, |slash| slash + 1);
        let names: Vec<_> = candidates[1..]
            .iter()
            .filter(|it| **it != self.stem)
            .take(20)
            .map(|it| &it[shared..])
            .collect();
        (!names.is_empty()).then(|| Line::new(Tone::Dim, format!("→ {}", names.join("  "))))
    }

    /// The typed text, followed by the suggestions that match it.
    fn candidates(&self) -> Vec<&str> {
        let fits = |it: &&str| it.starts_with(&self.stem) && *it != self.stem;
        std::iter::once(&*self.stem)
            .chain(self.suggestions.iter().map(String::as_str).filter(fits))
            .collect()
    }

    fn place(&self, candidates: &[&str]) -> usize {
        candidates.iter().position(|it| *it == self.editor.text()).unwrap_or(0)
    }
}
