//! A line of styled text.

use std::fmt;

use anstyle::{AnsiColor, Style};
use unicode_width::UnicodeWidthStr;

use super::grid::GridRow;
use super::{Hidden, safe};

/// What a piece of text is for, which decides how it looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Plain,
    Dim,
    Thought,
    Strong,
    Emphasis,
    Link,
    Accent,
    Good,
    Warning,
    Bad,
}

impl Tone {
    pub fn style(self) -> Style {
        match self {
            Self::Plain => Style::new(),
            Self::Dim => Style::new().dimmed(),
            Self::Thought => Style::new().dimmed().italic(),
            Self::Strong => Style::new().bold(),
            Self::Emphasis => Style::new().italic(),
            Self::Link => Style::new().underline(),
            Self::Accent => AnsiColor::Cyan.on_default(),
            Self::Good => AnsiColor::Green.on_default(),
            Self::Warning => AnsiColor::Yellow.on_default(),
            Self::Bad => AnsiColor::Red.on_default(),
        }
    }
}

/// What happens to a line that is wider than the screen.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Flow {
    /// The line breaks between words.
    #[default]
    Wrap,
    /// The line is cut, and ends in `…`.
    Clip,
    /// The terminal wraps the line where possible, so that it can be copied in one piece.
    Verbatim,
}

/// One line of styled text. Invariant: it holds no control character, not even a newline or a tab.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Line {
    pub(super) spans: Vec<(Tone, String)>,
    /// The indent of each row after the first.
    pub(super) hang: usize,
    pub flow: Flow,
    pub(super) grid: Option<Box<GridRow>>,
    pub fold: Option<Box<Fold>>,
}

/// The other form of the lines below a heading, such as a tool's full output. Folding or unfolding
/// swaps it with the lines that are shown.
#[derive(Clone, Debug, PartialEq)]
pub struct Fold {
    /// How many of the lines that follow the heading belong to it.
    pub shown: usize,
    pub hidden: Vec<Line>,
}

impl Line {
    pub fn new(tone: Tone, text: impl AsRef<str>) -> Self {
        Self::default().and(tone, text)
    }

    /// A line that begins with `marker`, and whose later rows are indented past it.
    pub fn marked(tone: Tone, marker: impl AsRef<str>) -> Self {
        let line = Self::new(tone, marker);
        Self { hang: line.width(), ..line }
    }

    /// One line for each line of `text`. The first follows `marker`, and the rest are aligned with
    /// it.
    pub fn block(marker: Self, tone: Tone, text: &str) -> impl Iterator<Item = Self> {
        let indent = Self::marked(Tone::Plain, " ".repeat(marker.width()));
        let markers = std::iter::once(marker).chain(std::iter::repeat(indent));
        markers.zip(text.lines()).map(move |(marker, text)| marker.and(tone, text))
    }

    /// Joins `parts` into one line, with a dim ` · ` between them.
    pub fn dotted(parts: impl IntoIterator<Item = Self>) -> Self {
        parts
            .into_iter()
            .reduce(|all, part| all.and(Tone::Dim, " · ").then(&part))
            .unwrap_or_default()
    }

    /// Appends `text` in this tone.
    pub fn and(mut self, tone: Tone, text: impl AsRef<str>) -> Self {
        self.push(tone, text.as_ref());
        self
    }

    /// Appends another line's text, keeping its tones.
    pub fn then(mut self, other: &Self) -> Self {
        other.spans().for_each(|(tone, text)| self.push_safe(tone, text));
        self
    }

    pub fn push(&mut self, tone: Tone, text: &str) {
        let mut text = safe(text, Hidden::Muted);
        if text.contains(['\n', '\t']) {
            text = text.replace('\n', "↵").replace('\t', "    ").into();
        }
        self.push_safe(tone, &text);
    }

    fn push_safe(&mut self, tone: Tone, text: &str) {
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some((last, span)) if *last == tone => span.push_str(text),
            _ => self.spans.push((tone, text.into())),
        }
    }

    pub fn without_fold(&self) -> Self {
        let Self { spans, hang, flow, grid, fold: _ } = self;
        Self { spans: spans.clone(), hang: *hang, flow: *flow, grid: grid.clone(), fold: None }
    }

    pub fn clipped(self) -> Self {
        Self { flow: Flow::Clip, ..self }
    }

    pub fn indented(mut self, columns: usize) -> Self {
        if columns > 0 {
            self.spans.insert(0, (Tone::Plain, " ".repeat(columns)));
            self.hang += columns;
            if let Some(fold) = &mut self.fold {
                fold.hidden = fold.hidden.drain(..).map(|line| line.indented(columns)).collect();
            }
        }
        self
    }

    pub fn spans(&self) -> impl Iterator<Item = (Tone, &str)> {
        self.spans.iter().map(|(tone, text)| (*tone, text.as_str()))
    }

    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The width in columns.
    pub fn width(&self) -> usize {
        self.spans().map(|(_, text)| text.width()).sum()
    }

    /// The text, with the escape sequences for its tones if `colour` is wanted.
    pub fn paint(&self, colour: bool) -> String {
        let style = |tone: Tone| if colour { tone.style() } else { Style::new() };
        self.spans().map(|(tone, text)| format!("{0}{text}{0:#}", style(tone))).collect()
    }
}

impl fmt::Display for Line {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.paint(false))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_tones_become_escape_sequences() {
        let line = Line::new(Tone::Bad, "a\x1b[0m\n").and(Tone::Plain, "\tb");
        assert_eq!(line.paint(true), "\x1b[31ma␛[0m↵\x1b[0m    b");
        assert_eq!(line.paint(false), "a␛[0m↵    b");
    }
}
