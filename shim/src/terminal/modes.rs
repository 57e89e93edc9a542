//! Tracks the terminal modes that the emulator ignores, so that they can be set for a viewer that attaches later.

use std::collections::BTreeSet;

/// The private modes to keep: focus reports, the wheel as arrow keys, two encodings of the mouse, and reports
/// of a change of theme.
const PRIVATE_MODES: [u16; 5] = [1004, 1007, 1015, 1016, 2031];
/// The depth at which terminals begin to forget the oldest keyboard flags.
const KEYBOARD_STACK_DEPTH: usize = 16;
const LONGEST_TITLE: usize = 512;
const END_SYNCHRONIZED_UPDATE: &str = "\x1b[?2026l";

#[derive(Default)]
pub struct Modes {
    private: BTreeSet<u16>,
    /// The flags of the kitty keyboard protocol, which tells Shift-Enter from Enter. The main screen and the
    /// alternate screen each have a stack of them.
    main_keyboard: Vec<u16>,
    alternate_keyboard: Vec<u16>,
    /// The level of xterm's `modifyOtherKeys`, which does the same job.
    modify_other_keys: u16,
    title: String,
    /// The answers to the program's queries, which are sent to it while no viewer is there to answer.
    answers: Vec<u8>,
}

impl Modes {
    pub fn take_answers(&mut self) -> Vec<u8> {
        std::mem::take(&mut self.answers)
    }

    /// Returns the escape sequences that set the main screen's modes. Write them before entering the alternate screen.
    pub fn set_main_modes(&self) -> String {
        push_keyboard(&self.main_keyboard)
    }

    /// Returns the escape sequences that set all other modes. Write them after entering any alternate screen.
    pub fn set_top_modes(&self) -> String {
        let mut modes = push_keyboard(&self.alternate_keyboard);
        modes.extend(self.private.iter().map(|mode| format!("\x1b[?{mode}h")));
        if self.modify_other_keys > 0 {
            modes += &format!("\x1b[>4;{}m", self.modify_other_keys);
        }
        if !self.title.is_empty() {
            modes += &format!("\x1b]0;{}\x07", self.title);
        }
        modes
    }

    /// Returns the escape sequences that undo [`Self::set_top_modes`].
    pub fn undo_top_modes(&self) -> String {
        let mut modes = pop_keyboard(&self.alternate_keyboard) + END_SYNCHRONIZED_UPDATE;
        modes.extend(self.private.iter().map(|mode| format!("\x1b[?{mode}l")));
        if self.modify_other_keys > 0 {
            modes += "\x1b[>4m";
        }
        if !self.title.is_empty() {
            modes += "\x1b]0;\x07";
        }
        modes
    }

    /// Returns the escape sequences that undo [`Self::set_main_modes`].
    pub fn undo_main_modes(&self) -> String {
        pop_keyboard(&self.main_keyboard)
    }
}

fn push_keyboard(stack: &[u16]) -> String {
    stack.iter().map(|flags| format!("\x1b[>{flags}u")).collect()
}

fn pop_keyboard(stack: &[u16]) -> String {
    "\x1b[<u".repeat(stack.len())
}

impl vt100::Callbacks for Modes {
    fn set_window_title(&mut self, _: &mut vt100::Screen, title: &[u8]) {
        let title = String::from_utf8_lossy(title);
        self.title = title.chars().filter(|it| !it.is_control()).take(LONGEST_TITLE).collect();
    }

    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        prefix: Option<u8>,
        intermediate: Option<u8>,
        params: &[&[u16]],
        last: char,
    ) {
        let numbers = || params.iter().filter_map(|param| param.first().copied());
        let [first, second] = [0, 1].map(|place| numbers().nth(place).unwrap_or(0));
        let keyboard = if screen.alternate_screen() {
            &mut self.alternate_keyboard
        } else {
            &mut self.main_keyboard
        };
        match (prefix, intermediate, last) {
            (Some(b'?'), None, 'h') => {
                self.private.extend(numbers().filter(|it| PRIVATE_MODES.contains(it)))
            }
            (Some(b'?'), None, 'l') => self.private.retain(|mode| numbers().all(|it| it != *mode)),
            (Some(b'>'), None, 'm') if first == 4 => self.modify_other_keys = second,
            (Some(b'>'), None, 'u') if keyboard.len() < KEYBOARD_STACK_DEPTH => {
                keyboard.push(first)
            }
            (Some(b'<'), None, 'u') => {
                keyboard.truncate(keyboard.len().saturating_sub(first.max(1).into()))
            }
            (Some(b'='), None, 'u') => {
                keyboard.pop();
                if first > 0 {
                    keyboard.push(first);
                }
            }
            // Programs wait for the answers to these two questions: what the terminal is, and where its cursor is.
            (None, None, 'c') => self.answers.extend(b"\x1b[?62;22c"),
            (None, None, 'n') if first == 6 => {
                let (row, column) = screen.cursor_position();
                self.answers.extend(format!("\x1b[{};{}R", row + 1, column + 1).bytes());
            }
            _ => {}
        }
    }
}
