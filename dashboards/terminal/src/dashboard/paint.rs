//! Paints lines onto ratatui's buffer. It uses the terminal's own palette, which suits both light
//! and dark themes.

use std::io;
use std::sync::LazyLock;

use ratatui::layout::Rect;
use ratatui::style::{Color, Style};

use crate::text::{Line, Tone};
use crate::tty::{self, Frame};

static COLOUR: LazyLock<bool> = LazyLock::new(|| tty::wants_colour(&io::stdout()));

/// A key, and what it does.
pub type Hint = (&'static str, &'static str);

pub fn style(tone: Tone) -> Style {
    let plain = Style::new();
    let coloured = |colour| if *COLOUR { plain.fg(colour) } else { plain };
    match tone {
        Tone::Plain => plain,
        Tone::Dim => plain.dim(),
        Tone::Thought => plain.dim().italic(),
        Tone::Strong => plain.bold(),
        Tone::Emphasis => plain.italic(),
        Tone::Link => plain.underlined(),
        Tone::Accent => coloured(Color::Cyan),
        Tone::Good => coloured(Color::Green),
        Tone::Warning => coloured(Color::Yellow),
        Tone::Bad => coloured(Color::Red),
    }
}

/// Paints as many of `lines` as fit in `area`.
pub fn lines(screen: &mut ratatui::Frame, area: Rect, lines: &[Line]) {
    let area = area.intersection(screen.area());
    for (line, y) in lines.iter().zip(area.top()..area.bottom()) {
        let mut x = area.left();
        for (tone, text) in line.spans() {
            let room = usize::from(area.right() - x);
            x = screen.buffer_mut().set_stringn(x, y, text, room, style(tone)).0;
        }
    }
}

/// An empty frame for widgets to draw on, as wide as `area`.
pub fn blank(area: Rect) -> Frame {
    Frame::new(usize::from(area.width) + 1, area.height.into())
}

/// Paints `frame`, and places its cursor.
pub fn frame(screen: &mut ratatui::Frame, area: Rect, frame: &Frame) {
    lines(screen, area, &frame.rows);
    if let Some((row, column)) = frame.cursor {
        screen.set_cursor_position((area.x + column as u16, area.y + row as u16));
    }
}

/// A line with as many of `hints` as fit, starting from the first.
pub fn hints(hints: &[Hint], width: usize) -> Line {
    let mut line = Line::default();
    for (key, does) in hints {
        let gap = if line.is_empty() { "" } else { "   " };
        let hint = Line::new(Tone::Strong, format!("{gap}{key} ")).and(Tone::Dim, does);
        if line.width() + hint.width() > width {
            break;
        }
        line = line.then(&hint);
    }
    line
}
