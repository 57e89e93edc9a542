//! Emulates a terminal, so that a viewer that attaches late can be shown the program's screen and recent scrollback.

use std::fmt::Write;
use std::num::NonZeroU16;

use canopy_journal::keys::end_of_string;
use canopy_wire::TerminalSize;
use vt100::Parser;
use vt100::capture::{BasicFormattedCaptureRange, BasicFormattedCaptureState};

use super::backlog::Backlog;
use super::modes::Modes;

const SCROLLBACK_LINES: usize = 2000;
const ENTER_ALTERNATE_SCREEN: &str = "\x1b[?1049h";
const LEAVE_ALTERNATE_SCREEN: &str = "\x1b[?1049l";
const PLAIN_TEXT: &str = "\x1b[m";
/// Removes any scrolling region. That moves the cursor, so the cursor is saved and restored around it.
const SCROLL_WHOLE_SCREEN: &str = "\x1b7\x1b[r\x1b8";
const SHOW_CURSOR: &str = "\x1b[?25h";
/// An unfinished escape sequence is looked for only this near the end of the output.
const LONGEST_SEQUENCE: usize = 4096;

pub struct Screen {
    parser: Parser<Modes>,
    backlog: Backlog,
    /// The start of an escape sequence or a character whose end the program has yet to write.
    unfinished: Vec<u8>,
    /// A terminal as it is before any program has used it.
    untouched: vt100::Screen,
}

impl Screen {
    pub fn new(size: TerminalSize) -> Self {
        let untouched = Parser::new(NonZeroU16::MIN, NonZeroU16::MIN, 0).screen().clone();
        Self { parser: blank(size), backlog: Backlog::default(), unfinished: Vec::new(), untouched }
    }

    pub fn size(&self) -> TerminalSize {
        let (rows, columns) = self.parser.screen().size();
        TerminalSize { columns: columns.get(), rows: rows.get() }
    }

    /// Applies the program's output. Returns a terminal's answers to any questions in it.
    pub fn process(&mut self, output: &[u8]) -> Vec<u8> {
        if !self.backlog.push(output, self.lines_kept()) {
            self.catch_up();
        }
        self.unfinished.extend(&output[output.len().saturating_sub(LONGEST_SEQUENCE)..]);
        let finished = self.unfinished.len() - unfinished_length(&self.unfinished);
        self.unfinished.drain(..finished);
        self.parser.callbacks_mut().take_answers()
    }

    /// How many lines of output push every earlier line out of the scrollback, wherever on the screen the cursor began.
    fn lines_kept(&self) -> usize {
        SCROLLBACK_LINES + 2 * usize::from(self.size().rows)
    }

    /// Gives the emulator the output that the backlog has held back.
    fn catch_up(&mut self) {
        let output = self.backlog.take(self.lines_kept());
        self.parser.process(&output);
    }

    pub fn resize(&mut self, size: TerminalSize) {
        self.catch_up();
        let mut resized = blank(size);
        if size.columns == self.size().columns {
            let (rows, columns) = resized.screen().size();
            return self.parser.set_size(rows, columns);
        }
        // Resizing the emulator would cut the lines that no longer fit. Writing them to a new emulator wraps them
        // instead, as terminals do.
        resized.process(rewrappable(&self.main_screen()).as_bytes());
        resized.process(self.top_layer().as_bytes());
        *self.parser.screen_mut() = resized.screen().clone();
    }

    /// The bytes that bring a terminal of the same size to this state. They scroll away what it showed.
    pub fn repaint(&mut self) -> Vec<u8> {
        self.catch_up();
        let (main, modes) = (self.main_screen(), self.parser.callbacks());
        let lines = all_lines(&main);
        // If the main screen is blank, leave the viewer's screen as it is, as if the program had been started there.
        let is_blank =
            lines.replace(PLAIN_TEXT, "").trim().is_empty() && main.cursor_position() == (0, 0);
        let text = if is_blank {
            String::new()
        } else {
            ["\r", &lines, &main.cursor_state_formatted()].concat()
        };
        let layers = [&*text, &modes.set_main_modes(), &self.top_layer(), &modes.set_top_modes()];
        [layers.concat().as_bytes(), self.scrolling_region().as_bytes(), &self.unfinished].concat()
    }

    /// The bytes that set the program's scrolling region, if it has one.
    fn scrolling_region(&self) -> String {
        // The emulator does not expose its scrolling region. In origin mode the cursor cannot leave the region, so
        // moving the cursor as far as it goes in a copy finds the edges.
        let mut copy = self.copy();
        let [top, bottom] = ["\x1b[?6h\x1b[H", "\x1b[9999B"].map(|movement| {
            copy.process(movement.as_bytes());
            copy.screen().cursor_position().0 + 1
        });
        if (top, bottom) == (1, self.size().rows) {
            return String::new();
        }
        let (row, column) = self.parser.screen().cursor_position();
        format!("\x1b[{top};{bottom}r\x1b[{};{}H", row + 1, column + 1)
    }

    /// The last `count` lines of text on the screen that are not blank.
    pub fn last_lines(&mut self, count: usize) -> String {
        self.catch_up();
        let text = self.parser.screen().contents();
        let lines = Vec::from_iter(text.lines().map(str::trim).filter(|line| !line.is_empty()));
        lines[lines.len().saturating_sub(count)..].join("\n")
    }

    fn copy(&self) -> Parser {
        let mut copy = Parser::default();
        *copy.screen_mut() = self.parser.screen().clone();
        copy
    }

    /// The bytes that undo every mode that the program has set.
    pub fn reset(&self) -> String {
        let (screen, modes) = (self.parser.screen(), self.parser.callbacks());
        let leave = if screen.alternate_screen() { LEAVE_ALTERNATE_SCREEN } else { "" };
        let input = self.untouched.input_mode_diff(screen);
        [
            &modes.undo_top_modes(),
            leave,
            &modes.undo_main_modes(),
            &input,
            SCROLL_WHOLE_SCREEN,
            PLAIN_TEXT,
            SHOW_CURSOR,
        ]
        .concat()
    }

    /// The main screen with its scrollback, even while the alternate screen hides it.
    fn main_screen(&self) -> vt100::Screen {
        let mut copy = self.copy();
        if copy.screen().alternate_screen() {
            copy.process(LEAVE_ALTERNATE_SCREEN.as_bytes());
        }
        std::mem::replace(copy.screen_mut(), self.untouched.clone())
    }

    /// What goes on top of the main screen's text: any alternate screen, and the modes that the emulator knows.
    fn top_layer(&self) -> String {
        let screen = self.parser.screen();
        if screen.alternate_screen() {
            return [ENTER_ALTERNATE_SCREEN, &screen.state_formatted()].concat();
        }
        let hide_cursor = if screen.hide_cursor() { "\x1b[?25l" } else { "" };
        [&screen.attributes_formatted(), &screen.input_mode_formatted(), hide_cursor].concat()
    }
}

fn blank(TerminalSize { columns, rows }: TerminalSize) -> Parser<Modes> {
    let [rows, columns] = [rows, columns].map(|it| NonZeroU16::new(it).unwrap_or(NonZeroU16::MIN));
    Parser::new_with_callbacks(rows, columns, SCROLLBACK_LINES, Modes::default())
}

/// The scrollback and the screen as coloured text, in which a wrapped line has no break.
fn all_lines(screen: &vt100::Screen) -> String {
    let (mut text, mut state) = (String::from(PLAIN_TEXT), BasicFormattedCaptureState::new());
    // Writing to a string cannot fail.
    let _ = screen
        .write_contents_formatted_basic(&mut text, BasicFormattedCaptureRange::Full(&mut state));
    text.replace('\n', "\r\n") + PLAIN_TEXT
}

/// Like [`all_lines`], but for a screen of any size: it ends at the last row in use, and then moves to the cursor.
fn rewrappable(screen: &vt100::Screen) -> String {
    let ((_, columns), (row, column)) = (screen.size(), screen.cursor_position());
    let rows = Vec::from_iter(screen.rows(0, columns.get()));
    let last_used =
        rows.iter().rposition(|text| !text.trim().is_empty()).unwrap_or(0).max(row.into());
    let mut text = all_lines(screen);
    for _ in last_used + 1..rows.len() {
        text.truncate(text.rfind("\r\n").unwrap_or(text.len()));
    }
    text.push_str(&"\x1b[A".repeat(last_used - usize::from(row)));
    let _ = write!(text, "{PLAIN_TEXT}\x1b[{}G", column + 1);
    text
}

/// How many bytes at the end of `output` are the start of an escape sequence or of a character.
fn unfinished_length(output: &[u8]) -> usize {
    let output = &output[output.len().saturating_sub(LONGEST_SEQUENCE)..];
    let sequence = memchr::memrchr(0x1b, output).map_or(output, |start| &output[start..]);
    let is_unfinished = match sequence {
        [0x1b] | [0x1b, b' '..=b'/'] => true,
        [0x1b, b'[', rest @ ..] => rest.iter().all(|byte| (b' '..b'@').contains(byte)),
        [0x1b, b']' | b'P' | b'_', rest @ ..] => end_of_string(rest).is_none(),
        _ => false,
    };
    if is_unfinished {
        return sequence.len();
    }
    let last_bytes = &output[output.len().saturating_sub(3)..];
    let last_lead = last_bytes.iter().rposition(|byte| *byte >= 0xc0);
    let character = last_lead.map_or(&[][..], |start| &last_bytes[start..]);
    match std::str::from_utf8(character) {
        Err(error) if error.valid_up_to() == 0 && error.error_len().is_none() => character.len(),
        _ => 0,
    }
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SIZE: TerminalSize = TerminalSize { columns: 10, rows: 4 };

    fn after(output: &[u8]) -> Screen {
        let mut screen = Screen::new(SIZE);
        screen.process(output);
        screen.catch_up();
        screen
    }

    fn text(screen: &Screen) -> String {
        all_lines(&screen.main_screen()).replace(PLAIN_TEXT, "").replace('\r', "")
    }

    #[test]
    fn a_viewer_that_attaches_at_any_byte_ends_up_with_the_same_screen() {
        let output = "one\r\n\x1b[31mtwo is wrapped\x1b[m\r\né界\r\n4\r\n5\x1b]0;title\x07\x1b[?2004h\x1b[>1u\
            \x1b[?1049h\x1b[>5u\x1b[?1004h\x1b[>4;2m\x1b[2;3Hover\x1b[?1003h\x1b[?25l";
        for cut in 0..=output.len() {
            let (before, rest) = output.as_bytes().split_at(cut);
            let mut viewer = after(&[&after(before).repaint(), rest].concat());
            assert_eq!(viewer.repaint(), after(output.as_bytes()).repaint(), "at {cut}");
        }
    }

    #[test]
    fn a_viewer_scrolls_only_the_region_that_the_program_has_set() {
        let mut viewer = after(&after(b"top\r\na\r\nb\r\nbottom\x1b[2;3r\x1b[3;2H").repaint());
        viewer.process(b"\r\nc");
        assert_eq!(viewer.last_lines(4), "top\nb\nc\nbottom");
    }

    #[test]
    fn the_reset_undoes_every_mode() {
        let modes = b"\x1b[?2004h\x1b[>1u\x1b[?1h\x1b[?1049h\x1b[>5u\x1b[?1004;2031h\x1b[>4;2m\x1b[?1003h\x1b[?1006h\x1b[?25l\x1b[1m";
        let mut screen = after(modes);
        screen.process(screen.reset().as_bytes());
        assert_eq!(screen.repaint(), Screen::new(SIZE).repaint());
    }

    #[test]
    fn lines_are_wrapped_again_at_a_new_width() {
        let mut screen = after(b"0123456789abc\r\n$ ");
        screen.resize(TerminalSize { columns: 5, rows: 3 });
        assert_eq!(screen.parser.screen().contents(), "56789abc\n$ ");
        screen.resize(TerminalSize { columns: 20, rows: 3 });
        assert_eq!(text(&screen), "0123456789abc\n$ \n");
        assert_eq!(screen.parser.screen().cursor_position(), (1, 2));
    }

    #[test]
    fn scrollback_is_bounded() {
        let screen = after("line\r\n".repeat(3 * SCROLLBACK_LINES).as_bytes());
        assert_eq!(text(&screen).split('\n').count(), SCROLLBACK_LINES + usize::from(SIZE.rows));
    }

    #[test]
    fn skipping_most_of_a_flood_changes_nothing_that_can_be_seen() {
        let line = |number| match number % 7001 {
            0 => format!("\x1b[0m\x1b[3{}m\x1b[1m{number}\r\n", number % 8),
            _ => format!("line {number} 界\x1b[K\r\n"),
        };
        let flood = String::from_iter((0..150_000).map(line));
        for start in ["", "\x1b[4m\x1b[1;3Hx", "\x1b[?1049h"] {
            let output = [start, &flood, "\x1b[A\x1b[?2004hend"].concat();
            let (mut skipping, mut whole) = (Screen::new(SIZE), Screen::new(SIZE));
            output.as_bytes().chunks(4093).for_each(|chunk| drop(skipping.process(chunk)));
            whole.parser.process(output.as_bytes());
            assert!(skipping.repaint() == whole.repaint(), "after {start:?}");
        }
    }

    /// Output that is dense in the things that move the cursor, among characters of every width.
    fn output() -> impl Strategy<Value = String> {
        let sequence = (0..12u8, 0..12u8, "[@A-HJ-MPSTX`bdmr]")
            .prop_map(|(a, b, last)| format!("\x1b[{a};{b}{last}"));
        let others = [
            "界",
            "é",
            "\u{301}",
            "ab",
            "\r",
            "\n",
            "\t",
            "\x08",
            "\x1b7",
            "\x1b8",
            "\x1bM",
            "\x1bc",
            "\x1b[?6h",
            "\x1b[?47h",
            "\x1b[?1049h",
            "\x1b[?1049l",
        ];
        let other = proptest::sample::select(others.to_vec()).prop_map(String::from);
        vec(prop_oneof![1 => sequence, 2 => other], 0..30).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        /// A panic here would end the host, and the person's program with it.
        #[test]
        fn no_output_or_resize_breaks_the_screen(steps in vec((output(), 2..9u16, 2..6u16), 1..5)) {
            let mut screen = Screen::new(SIZE);
            for (output, columns, rows) in steps {
                screen.process(output.as_bytes());
                screen.resize(TerminalSize { columns, rows });
                screen.repaint();
                prop_assert_eq!(screen.size(), TerminalSize { columns, rows });
            }
        }
    }

    #[test]
    fn the_questions_that_programs_wait_on_are_answered() {
        assert_eq!(Screen::new(SIZE).process(b"ab\x1b[6n\x1b[c"), b"\x1b[1;3R\x1b[?62;22c");
    }
}
