//! Attaches this terminal to a terminal host. Bytes pass both ways untouched, and no daemon is involved.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use bytes::{Buf, Bytes, BytesMut};
use canopy_journal::holder::Message;
use canopy_journal::keys::{InputKind, InputSplitter};
use canopy_journal::terminal::{FromHost, ToHost};
use canopy_wire::TerminalSize;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Signal, kill_current_process_group};
use signal_hook::consts::{SIGINT, SIGWINCH};

use super::raw;

const DETACH: InputKind = InputKind::Control('\\');
const SUSPEND: InputKind = InputKind::Control('z');
const READ_SIZE: usize = 64 * 1024;

/// Why this terminal is no longer attached.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Detached {
    /// The person pressed Ctrl-\, or closed the terminal. The program runs on.
    Left,
    /// The program exited with this status.
    Exited(u8),
    /// The connection to the host ended with no exit status, as when the host is killed.
    Lost,
}

/// What Ctrl-Z does.
#[derive(Clone, Copy, PartialEq)]
pub enum CtrlZ {
    /// Ctrl-Z is passed to the program, which is a shell with its own job control.
    Pass,
    /// Ctrl-Z suspends this process until `fg`, while the program keeps running.
    Suspend,
}

/// This terminal's size, or the usual one if there is no terminal.
pub fn own_size() -> TerminalSize {
    let size = super::size(io::stdout()).or_else(|| super::size(io::stdin()));
    size.map_or_else(TerminalSize::default, |(columns, rows)| TerminalSize {
        columns: columns as u16,
        rows: rows as u16,
    })
}

/// Connects this terminal to the host at `socket`, and blocks until the person detaches or the program ends.
pub fn attach(socket: &Path, ctrl_z: CtrlZ) -> io::Result<Detached> {
    let (resizes, signalled) = UnixStream::pair()?;
    let handler = signal_hook::low_level::pipe::register(SIGWINCH, signalled)?;
    raw::restore_on(&[SIGINT])?;
    let detached = loop {
        let Ok(host) = UnixStream::connect(socket) else { break Ok(Detached::Lost) };
        match Attachment::open(host, ctrl_z).and_then(|attachment| attachment.run(&resizes)) {
            Ok(Stop::Suspended) => kill_current_process_group(Signal::TSTP)?,
            Ok(Stop::Detached(detached)) => break Ok(detached),
            Err(error) => break Err(error),
        }
    };
    signal_hook::low_level::unregister(handler);
    detached
}

enum Stop {
    Detached(Detached),
    Suspended,
}

/// One connection to a terminal host. This terminal is in raw mode for as long as it exists.
struct Attachment {
    host: UnixStream,
    keyboard: File,
    screen: File,
    splitter: InputSplitter,
    inbox: BytesMut,
    /// Input that the host has not read yet. It is buffered because a blocking write of a long
    /// paste would keep Ctrl-\ from being read.
    outbox: BytesMut,
    ctrl_z: CtrlZ,
}

impl Attachment {
    fn open(host: UnixStream, ctrl_z: CtrlZ) -> io::Result<Self> {
        let keyboard = io::stdin().as_fd().try_clone_to_owned()?.into();
        let screen = io::stdout().as_fd().try_clone_to_owned()?.into();
        host.set_nonblocking(true)?;
        raw::enter(&screen, raw::Extent::Passthrough)?;
        Ok(Self {
            host,
            keyboard,
            screen,
            splitter: InputSplitter::default(),
            inbox: BytesMut::new(),
            outbox: BytesMut::new(),
            ctrl_z,
        })
    }

    fn run(mut self, mut resizes: &UnixStream) -> io::Result<Stop> {
        let mut block = vec![0; READ_SIZE];
        self.send(ToHost::Size(own_size()));
        loop {
            let sources = [self.keyboard.as_fd(), self.host.as_fd(), resizes.as_fd()];
            let mut watched = sources.map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN));
            if !self.outbox.is_empty() {
                watched[1] = PollFd::new(&self.host, PollFlags::IN | PollFlags::OUT);
            }
            rustix::io::retry_on_intr(|| poll(&mut watched, None))?;
            let [keyboard, host, resized] =
                watched.map(|fd| !fd.revents().difference(PollFlags::OUT).is_empty());
            self.flush();
            if resized && resizes.read(&mut block)? > 0 {
                self.send(ToHost::Size(own_size()));
            }
            if keyboard && let Some(stop) = self.pass_input(&mut block) {
                // The program may have left the cursor anywhere, so start a fresh line for whatever
                // is printed next.
                raw::leave();
                let _ = self.screen.write_all(b"\r\n\x1b[J");
                return Ok(stop);
            }
            if host && let Some(detached) = self.pass_output(&mut block)? {
                return Ok(Stop::Detached(detached));
            }
        }
    }

    fn pass_input(&mut self, block: &mut [u8]) -> Option<Stop> {
        let Ok(got @ 1..) = self.keyboard.read(block) else {
            return Some(Stop::Detached(Detached::Left));
        };
        let mut passed = 0;
        let mut stop = None;
        for (kind, piece) in self.splitter.split(&block[..got]) {
            match kind {
                DETACH => stop = Some(Stop::Detached(Detached::Left)),
                SUSPEND if self.ctrl_z == CtrlZ::Suspend => stop = Some(Stop::Suspended),
                _ if stop.is_none() => passed += piece.len(),
                _ => {}
            }
        }
        self.send(ToHost::Input(Bytes::copy_from_slice(&block[..passed])));
        stop
    }

    fn pass_output(&mut self, block: &mut [u8]) -> io::Result<Option<Detached>> {
        let Ok(got @ 1..) = self.host.read(block) else { return Ok(Some(Detached::Lost)) };
        self.inbox.extend_from_slice(&block[..got]);
        while let Some(message) = FromHost::decode(&mut self.inbox)? {
            match message {
                FromHost::Output(bytes) => self.screen.write_all(&bytes)?,
                FromHost::Reset(bytes) => raw::write_on_leaving(&bytes),
                FromHost::Exited(status) => return Ok(Some(Detached::Exited(status))),
            }
        }
        Ok(None)
    }

    fn send(&mut self, message: ToHost) {
        message.encode(&mut self.outbox);
        self.flush();
    }

    /// Writes as much buffered input as the host takes. Errors are ignored, because a host that has
    /// gone is noticed when reading, after its last output.
    fn flush(&mut self) {
        if !self.outbox.is_empty()
            && let Ok(written) = self.host.write(&self.outbox)
        {
            self.outbox.advance(written);
        }
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        raw::leave();
    }
}
