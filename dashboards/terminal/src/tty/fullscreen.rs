//! The whole terminal, on its alternate screen.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;

use crossterm::terminal::{
    BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate, SetTitle,
};
use crossterm::{execute, queue};
use ratatui::backend::CrosstermBackend;
use rustix::process::{Signal, getpgrp, kill_current_process_group};
use rustix::termios::tcgetsid;
use tokio::process::Command;
use tokio::signal::unix::{self, SignalKind};

use super::keyboard::Keyboard;
use super::raw::{self, Extent};
use super::{Input, Key, Screen};

type Surface = ratatui::Terminal<CrosstermBackend<BufWriter<File>>>;

/// The terminal on its alternate screen. It is restored when this is dropped, on a panic, on a
/// fatal signal and while suspended.
pub(crate) struct Fullscreen {
    output: File,
    surface: Surface,
    title: String,
    keyboard: Keyboard,
    stops: unix::Signal,
}

impl Fullscreen {
    /// The key that SIGINT is delivered as.
    pub const QUIT: Key = Key::Ctrl('q');

    pub fn open(output: impl AsFd) -> io::Result<Self> {
        let output = File::from(output.as_fd().try_clone_to_owned()?);
        let screen = Self {
            stops: unix::signal(SignalKind::from_raw(Signal::TSTP.as_raw()))?,
            surface: surface(&output)?,
            title: String::new(),
            keyboard: Keyboard::listen(Self::QUIT)?,
            output,
        };
        raw::enter(&screen.output, Extent::Whole)?;
        Ok(screen)
    }

    /// Draws a frame. `title` is the window's title, and must not contain untrusted text.
    pub fn draw(
        &mut self,
        title: String,
        draw: impl FnOnce(&mut ratatui::Frame),
    ) -> io::Result<()> {
        queue!(self.surface.backend_mut(), BeginSynchronizedUpdate)?;
        if title != self.title {
            queue!(self.surface.backend_mut(), SetTitle(&title))?;
            self.title = title;
        }
        self.surface.draw(draw)?;
        execute!(self.surface.backend_mut(), EndSynchronizedUpdate)
    }

    /// Waits for a key. `None` means that the screen must be redrawn, as after a resize. Cancel
    /// safe.
    pub async fn input(&mut self) -> io::Result<Option<Input>> {
        let input = tokio::select! {
            input = self.keyboard.next() => input?,
            _ = self.stops.recv() => return self.suspend().map(|()| None),
        };
        match input {
            Some(Input { key: Key::Ctrl('z'), .. }) => self.suspend().map(|()| None),
            Some(Input { key: Key::Ctrl('l'), .. }) => self.invalidate().map(|()| None),
            input => Ok(input),
        }
    }

    pub fn ring(&mut self) -> io::Result<()> {
        self.output.write_all(b"\x07")
    }

    /// Whether a shell could resume this process. A session leader, as under `ssh -t HOST canopy`,
    /// has no shell above it.
    fn can_suspend(&self) -> bool {
        !tcgetsid(&self.output).is_ok_and(|leader| leader == getpgrp())
    }

    fn suspend(&mut self) -> io::Result<()> {
        if !self.can_suspend() {
            return Ok(());
        }
        raw::leave();
        kill_current_process_group(Signal::STOP)?;
        raw::enter(&self.output, Extent::Whole)?;
        self.invalidate()
    }

    /// Makes the next draw repaint everything.
    fn invalidate(&mut self) -> io::Result<()> {
        self.surface = surface(&self.output)?;
        self.title.clear();
        execute!(self.output, Clear(ClearType::All))
    }
}

impl Screen for Fullscreen {
    async fn run_in_terminal(
        &mut self,
        command: &mut Command,
        pause_after: bool,
    ) -> io::Result<bool> {
        self.keyboard.stop().await;
        raw::leave();
        let mut child = command.spawn()?;
        let can_suspend = self.can_suspend();
        let status = loop {
            tokio::select! {
                status = child.wait() => break status?,
                // Ctrl-Z has suspended the child. The user's shell shows its prompt only once this process stops too.
                _ = self.stops.recv(), if can_suspend => kill_current_process_group(Signal::STOP)?,
            }
        };
        if pause_after || !status.success() {
            write!(self.output, "Press Enter to go back. ")?;
            io::stdin().read_line(&mut String::new())?;
        }
        self.keyboard = Keyboard::listen(Self::QUIT)?;
        raw::enter(&self.output, Extent::Whole)?;
        self.invalidate()?;
        Ok(status.success())
    }
}

impl Drop for Fullscreen {
    fn drop(&mut self) {
        raw::leave();
    }
}

fn surface(output: &File) -> io::Result<Surface> {
    Surface::new(CrosstermBackend::new(BufWriter::with_capacity(1 << 16, output.try_clone()?)))
}
