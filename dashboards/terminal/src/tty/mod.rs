//! The terminal itself. It reads keys, and draws either a region below the scrollback or the whole
//! screen.

mod frame;
mod fullscreen;
mod keyboard;
pub mod passthrough;
mod raw;
mod screen;

use std::fs::File;
use std::io::{self, IsTerminal};
use std::os::fd::AsFd;

use rustix::process::{Signal, getpgrp, kill_current_process_group};
use rustix::termios::{tcgetpgrp, tcgetwinsize};
use tokio::process::Command;

use crate::text::Line;

pub(crate) use frame::Frame;
pub(crate) use fullscreen::Fullscreen;
pub(crate) use keyboard::{Input, Key, Mouse};

const USUAL_SIZE: (usize, usize) = (80, 24);
const SAVE_TITLE_AND_ALERT: &str = "\x1b[22;0t\x1b]0;canopy needs you\x1b\\\x07";
const RESTORE_TITLE: &str = "\x1b[23;0t";

/// Whether a person can be asked something on `output`, and answer on stdin.
pub fn is_interactive(output: impl IsTerminal) -> bool {
    // A job in the background would be stopped as soon as it touched the terminal.
    let in_foreground = tcgetpgrp(io::stdin()).ok().is_none_or(|group| group == getpgrp());
    io::stdin().is_terminal() && output.is_terminal() && in_foreground && !is_dumb()
}

pub fn wants_colour(output: &impl IsTerminal) -> bool {
    output.is_terminal()
        && !is_dumb()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
}

/// Columns and rows, if `output` is a terminal that knows them.
pub fn size(output: impl AsFd) -> Option<(usize, usize)> {
    let size = tcgetwinsize(output).ok().filter(|size| size.ws_col > 0 && size.ws_row > 0)?;
    Some((size.ws_col.into(), size.ws_row.into()))
}

fn is_dumb() -> bool {
    std::env::var_os("TERM").is_some_and(|term| term == "dumb")
}

/// A screen that can lend its terminal to another program.
pub(crate) trait Screen {
    /// Runs `command` in the terminal until it ends, and returns whether it succeeded. With
    /// `pause_after`, a full screen waits for Enter before it covers the command's output.
    async fn run_in_terminal(
        &mut self,
        command: &mut Command,
        pause_after: bool,
    ) -> io::Result<bool>;
}

/// A terminal in raw mode. It is restored when this is dropped, on a panic, and on a fatal signal.
pub struct Terminal {
    output: File,
    screen: screen::Screen,
    keyboard: keyboard::Keyboard,
    /// The request for which the bell was rung, while it is still open.
    alerted_for: Option<String>,
}

impl Terminal {
    pub fn open(output: impl AsFd) -> io::Result<Self> {
        let output = File::from(output.as_fd().try_clone_to_owned()?);
        raw::enter(&output, raw::Extent::Inline)?;
        Ok(Self {
            screen: screen::Screen::new(wants_colour(&output)),
            keyboard: keyboard::Keyboard::listen(Key::Ctrl('c'))?,
            output,
            alerted_for: None,
        })
    }

    /// An empty frame of the screen's present size.
    pub(crate) fn frame(&self) -> Frame {
        let (columns, rows) = size(&self.output).unwrap_or(USUAL_SIZE);
        Frame::new(columns, rows)
    }

    /// Adds `finished` to the scrollback, and shows `frame` below it in place of the last one.
    pub(crate) fn draw(&mut self, finished: &[Line], frame: Frame) -> io::Result<()> {
        io::Write::write_all(&mut self.output, self.screen.update(finished, frame).as_bytes())
    }

    /// Rings the bell once for each new request, and sets the window's title to "canopy needs you"
    /// while one is open.
    pub(crate) fn alert_for(&mut self, request_id: Option<&str>) -> io::Result<()> {
        if self.alerted_for.as_deref() == request_id {
            return Ok(());
        }
        let restore = if self.alerted_for.is_some() { RESTORE_TITLE } else { "" };
        let alert = if request_id.is_some() { SAVE_TITLE_AND_ALERT } else { "" };
        self.alerted_for = request_id.map(Into::into);
        raw::write_on_leaving(if request_id.is_some() { RESTORE_TITLE.as_bytes() } else { b"" });
        io::Write::write_all(&mut self.output, [restore, alert].concat().as_bytes())
    }

    /// Waits for a key. `None` means that the screen must be redrawn, as after a resize. Cancel
    /// safe.
    pub(crate) async fn input(&mut self) -> io::Result<Option<Input>> {
        match self.keyboard.next().await? {
            Some(Input { key: Key::Ctrl('z'), .. }) => self.suspend().map(|()| None),
            input => Ok(input),
        }
    }

    fn suspend(&mut self) -> io::Result<()> {
        self.draw(&[], self.frame())?;
        self.alert_for(None)?;
        raw::leave();
        kill_current_process_group(Signal::TSTP)?;
        raw::enter(&self.output, raw::Extent::Inline)
    }
}

impl Screen for Terminal {
    async fn run_in_terminal(&mut self, command: &mut Command, _: bool) -> io::Result<bool> {
        self.alert_for(None)?;
        self.keyboard.stop().await;
        raw::leave();
        let status = command.status().await?;
        self.keyboard = keyboard::Keyboard::listen(Key::Ctrl('c'))?;
        raw::enter(&self.output, raw::Extent::Inline)?;
        Ok(status.success())
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            let _ = self.draw(&[], self.frame());
        }
        raw::leave();
    }
}
