//! Tells apart the things that a terminal sends: keys, pasted text, and reports that no person typed.

const ESC: u8 = 0x1b;
pub const PASTE_START: &str = "\x1b[200~";
pub const PASTE_END: &str = "\x1b[201~";

/// What a piece of a terminal's input is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum InputKind {
    /// Ctrl with this key, in lower case, in whichever way the terminal encodes that.
    Control(char),
    /// Any other key, or pasted text.
    Typed,
    /// A report of the mouse, of the focus, or of a key's release.
    Event,
    /// The terminal's answer to a question from the program, such as where the cursor is.
    Answer,
}

/// Splits a terminal's input into pieces. A paste may span many reads, so this remembers being inside one.
#[derive(Default)]
pub struct InputSplitter {
    /// During a paste, how many bytes of its end marker have just been seen.
    paste: Option<usize>,
}

impl InputSplitter {
    pub fn split<'a>(&mut self, mut input: &'a [u8]) -> Vec<(InputKind, &'a [u8])> {
        let mut pieces = Vec::new();
        while !input.is_empty() {
            let (kind, length) = self.next_piece(input);
            pieces.push((kind, &input[..length]));
            input = &input[length..];
        }
        pieces
    }

    fn next_piece(&mut self, input: &[u8]) -> (InputKind, usize) {
        if let Some(matched) = self.paste {
            return (InputKind::Typed, self.rest_of_paste(matched, input));
        }
        match input {
            _ if input.starts_with(PASTE_START.as_bytes()) => {
                self.paste = Some(0);
                (InputKind::Typed, PASTE_START.len())
            }
            [ESC, b'[', rest @ ..] => match rest.iter().position(|it| (0x40..0x7f).contains(it)) {
                Some(end) => (control_sequence(&rest[..end], rest[end]), end + 3),
                None => (InputKind::Event, input.len()),
            },
            [ESC, b']' | b'P' | b'_', rest @ ..] if let Some(end) = end_of_string(rest) => {
                (InputKind::Answer, end + 2)
            }
            [byte @ 0x01..=0x1a, ..] => (InputKind::Control((byte + 0x60).into()), 1),
            [byte @ 0x1c..=0x1f, ..] => (InputKind::Control((byte + 0x40).into()), 1),
            _ => (InputKind::Typed, 1 + input[1..].iter().take_while(|it| **it >= b' ').count()),
        }
    }

    /// Returns how many bytes of `input` belong to the paste.
    fn rest_of_paste(&mut self, mut matched: usize, input: &[u8]) -> usize {
        for (place, byte) in input.iter().enumerate() {
            let continues = *byte == PASTE_END.as_bytes()[matched];
            matched = if continues { matched + 1 } else { usize::from(*byte == ESC) };
            if matched == PASTE_END.len() {
                self.paste = None;
                return place + 1;
            }
        }
        self.paste = Some(matched);
        input.len()
    }
}

/// Returns the length of an OSC, DCS or APC string's text, with its terminator.
pub fn end_of_string(text: &[u8]) -> Option<usize> {
    let end = memchr::memchr2(0x07, ESC, text)?;
    Some(if text[end] == ESC { end + 2 } else { end + 1 }).filter(|end| *end <= text.len())
}

/// Classifies `ESC [`, then `parameters`, then `last`.
fn control_sequence(parameters: &[u8], last: u8) -> InputKind {
    let text = String::from_utf8_lossy(parameters);
    let number = |field: usize, part: usize| -> Option<u32> {
        text.split(';').nth(field)?.split(':').nth(part)?.parse().ok()
    };
    match (parameters.first(), last) {
        (Some(b'<'), _) | (None, b'I' | b'O') => InputKind::Event,
        (Some(b'?' | b'>'), _) | (_, b'R' | b't' | b'n' | b'y') => InputKind::Answer,
        // The kitty keyboard protocol reports a key's release as the event type 3.
        _ if number(1, 1) == Some(3) => InputKind::Event,
        (_, b'u') => modified_key(number(0, 0), number(1, 0)),
        // This is xterm's `modifyOtherKeys`, which tmux uses too.
        (_, b'~') if number(0, 0) == Some(27) => modified_key(number(2, 0), number(1, 0)),
        _ => InputKind::Typed,
    }
}

fn modified_key(code: Option<u32>, modifiers: Option<u32>) -> InputKind {
    const CTRL: u32 = 4;
    const CAPS_AND_NUM_LOCK: u32 = 64 | 128;
    let held = modifiers.map(|it| it.saturating_sub(1) & !CAPS_AND_NUM_LOCK);
    match code.and_then(char::from_u32) {
        Some(key) if held == Some(CTRL) => InputKind::Control(key),
        _ => InputKind::Typed,
    }
}

#[cfg(test)]
mod tests {
    use super::InputKind::{Answer, Control, Event, Typed};
    use super::*;

    fn kinds(reads: &[&str]) -> Vec<InputKind> {
        let mut splitter = InputSplitter::default();
        reads.iter().flat_map(|read| splitter.split(read.as_bytes())).map(|it| it.0).collect()
    }

    #[test]
    fn a_control_key_is_known_in_every_encoding() {
        for key in ["\x1c", "\x1b[92;5u", "\x1b[92:124;5:1u", "\x1b[92;133u", "\x1b[27;5;92~"] {
            assert_eq!(kinds(&[key]), [Control('\\')], "{key:?}");
        }
        assert_eq!(
            kinds(&["\x1b[92;6u", "\x1b[92;5:3u", "é\x1a"]),
            [Typed, Event, Typed, Control('z')]
        );
    }

    #[test]
    fn reports_are_not_typing() {
        assert_eq!(kinds(&["\x1b[<35;10;4M\x1b[I"]), [Event, Event]);
        let answers = "\x1b[?62;4c\x1b[12;1R\x1b]11;rgb:00/00/00\x1b\\\x1bP>|tmux 3.3\x1b\\";
        assert_eq!(kinds(&[answers]), [Answer; 4]);
        assert_eq!(kinds(&["\x1b", "\x1b[A", "\x1b]"]), [Typed; 3]);
    }

    #[test]
    fn pasted_text_holds_no_key_however_it_is_cut() {
        let rest = "a\x1cb\x1b\x1b[201~";
        for cut in 1..rest.len() {
            let found = kinds(&[PASTE_START, &rest[..cut], &rest[cut..], "\x1c"]);
            assert_eq!(found, [Typed, Typed, Typed, Control('\\')]);
        }
    }
}
