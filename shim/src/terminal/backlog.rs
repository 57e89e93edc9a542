//! Holds back plain output from the terminal emulator. Emulation is the main cost of a flood of text, and nearly all
//! of a flood scrolls out of the scrollback before any viewer needs the screen, so those lines are never emulated.
//!
//! Only text, colours and "erase to the end of the line" can wait here, because they change no mode, ask no
//! question, and have no effect on later lines other than the colour.

use memchr::memmem;

const ESC: u8 = 0x1b;
/// How many bytes may wait before the lines that have scrolled away are dropped.
const TRIM_AT: usize = 2 << 20;

#[derive(Default)]
pub struct Backlog {
    bytes: Vec<u8>,
    /// How many bytes at the start have been checked, and hold only output that may be held back.
    checked: usize,
}

impl Backlog {
    /// Adds `output`. Only the last `lines` lines can ever be seen, so earlier ones may be dropped. Returns
    /// false if the backlog must now be given to the emulator.
    pub fn push(&mut self, output: &[u8], lines: usize) -> bool {
        self.bytes.extend(output);
        while let Some(start) = memchr::memchr(ESC, &self.bytes[self.checked..]) {
            self.checked += start;
            match sequence_at(&self.bytes[self.checked..]) {
                Sequence::Colour(length) | Sequence::Erase(length) => self.checked += length,
                Sequence::Unfinished if self.bytes.len() < 2 * TRIM_AT => return true,
                Sequence::Unfinished | Sequence::Other => return false,
            }
        }
        self.checked = self.bytes.len();
        if self.bytes.len() < TRIM_AT {
            return true;
        }
        self.trim(lines);
        self.bytes.len() < TRIM_AT / 2
    }

    /// Empties the backlog, and returns output that has the same effect as all that it held.
    pub fn take(&mut self, lines: usize) -> Vec<u8> {
        self.trim(lines);
        std::mem::take(self).bytes
    }

    /// Replaces all but the last `lines` of the checked bytes by the colours that they leave set.
    fn trim(&mut self, lines: usize) {
        let Some(cut) = memmem::rfind_iter(&self.bytes[..self.checked], b"\r\n").nth(lines) else {
            return;
        };
        let mut colours = Vec::new();
        for start in memchr::memrchr_iter(ESC, &self.bytes[..cut]) {
            if let Sequence::Colour(length) = sequence_at(&self.bytes[start..]) {
                let colour = &self.bytes[start..start + length];
                colours.push(colour);
                if matches!(colour, b"\x1b[m" | b"\x1b[0m") {
                    break;
                }
            }
        }
        colours.reverse();
        let colours = colours.concat();
        self.checked = self.checked - cut + colours.len();
        self.bytes.splice(..cut, colours);
    }
}

/// An escape sequence, with its length.
enum Sequence {
    Colour(usize),
    Erase(usize),
    Unfinished,
    Other,
}

fn sequence_at(bytes: &[u8]) -> Sequence {
    let [ESC, b'[', rest @ ..] = bytes else {
        return if bytes.len() == 1 { Sequence::Unfinished } else { Sequence::Other };
    };
    let parameters = rest.iter().take_while(|byte| matches!(byte, b'0'..=b';')).count();
    match rest.get(parameters) {
        Some(b'm') => Sequence::Colour(parameters + 3),
        Some(b'K') => Sequence::Erase(parameters + 3),
        Some(_) => Sequence::Other,
        None => Sequence::Unfinished,
    }
}
