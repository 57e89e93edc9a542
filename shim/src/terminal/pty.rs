//! A pseudo-terminal, and the program that runs in it.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use bytes::{Buf, BytesMut};
use canopy_journal::record::Process;
use canopy_wire::TerminalSize;
use rustix::io::FdFlags;
use rustix::process::Signal;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{InputModes, OptionalActions, Winsize, tcgetattr, tcsetattr, tcsetwinsize};

use crate::holding::{self, Watched};
use crate::process::ending::Group;
use crate::{process, sys};

/// The most output that is read at once.
const READ_SIZE: usize = 64 * 1024;
/// A read of this much has probably not emptied the terminal, so another follows at once.
const FULL_READ: usize = 1024;
/// Viewers are not read from while this much input is waiting for the program.
const INPUT_LIMIT: usize = 1 << 20;
/// How long the program has to exit after HUP. This is less than a holder gives the host itself.
const HANG_UP_GRACE: Duration = Duration::from_secs(2);

pub struct Pty {
    master: File,
    /// The program's end of the terminal. It is kept open so that the program's last output stays readable after
    /// the program has exited.
    _slave: File,
    child: Child,
    status: Option<u8>,
    input: BytesMut,
    output: Box<[u8]>,
    is_ending: bool,
    kill_at: Option<Instant>,
}

impl Pty {
    pub fn spawn(mut command: Command, size: TerminalSize) -> io::Result<Self> {
        let master = File::from(openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?);
        rustix::io::fcntl_setfd(&master, FdFlags::CLOEXEC)?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let name = ptsname(&master, Vec::new())?;
        let mut options = File::options();
        options.read(true).write(true).custom_flags(libc::O_NOCTTY);
        let slave = options.open(OsStr::from_bytes(name.as_bytes()))?;
        rustix::io::ioctl_fionbio(&master, true)?;
        let mut modes = tcgetattr(&slave)?;
        modes.input_modes |= InputModes::IUTF8;
        tcsetattr(&slave, OptionalActions::Now, &modes)?;
        tcsetwinsize(&slave, winsize(size))?;

        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave.try_clone()?);
        sys::before_exec(&mut command, || {
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        });
        let child = command.spawn().map_err(|error| {
            io::Error::other(format!("cannot run {}: {error}", command.get_program().display()))
        })?;
        Ok(Self {
            master,
            _slave: slave,
            child,
            status: None,
            input: BytesMut::new(),
            output: vec![0; READ_SIZE].into(),
            is_ending: false,
            kill_at: None,
        })
    }

    /// The program's process, unless it has already exited.
    pub fn process(&self) -> Option<Process> {
        process::identify(self.child.id())
    }

    pub fn watched(&self, reads: bool) -> Watched<'_> {
        holding::watched(self.master.as_fd(), reads, !self.input.is_empty())
    }

    /// Returns what the program has written, which may be nothing.
    pub fn read(&mut self) -> &[u8] {
        let mut filled = 0;
        while let Ok(got) = self.master.read(&mut self.output[filled..]) {
            filled += got;
            if got == 0 || (got < FULL_READ && self.status.is_none()) {
                break;
            }
        }
        &self.output[..filled]
    }

    pub fn has_room(&self) -> bool {
        self.input.len() < INPUT_LIMIT
    }

    /// Queues input for the program. [`Self::flush`] sends it.
    pub fn write(&mut self, input: &[u8]) {
        self.input.extend_from_slice(input);
    }

    /// Sends as much input as the terminal accepts, and kills a program that has outlived its grace.
    pub fn flush(&mut self) {
        if !self.input.is_empty()
            && let Ok(written) = self.master.write(&self.input)
        {
            self.input.advance(written);
        }
        if self.kill_at.take_if(|at| *at <= Instant::now()).is_some() {
            self.signal(&[Signal::KILL]);
        }
    }

    pub fn resize(&self, size: TerminalSize) {
        // This fails only once the terminal is gone.
        let _ = tcsetwinsize(&self.master, winsize(size));
    }

    /// Ends the program in the way that closing a terminal's window does.
    pub fn hang_up(&mut self) {
        if !std::mem::replace(&mut self.is_ending, true) {
            self.signal(&[Signal::HUP, Signal::CONT]);
            self.kill_at = Some(Instant::now() + HANG_UP_GRACE);
        }
    }

    pub fn is_ending(&self) -> bool {
        self.is_ending
    }

    pub fn kill_at(&self) -> Option<Instant> {
        self.kill_at
    }

    /// Notes the program's status, if it has exited.
    pub fn reap(&mut self) {
        if let Ok(Some(status)) = self.child.try_wait() {
            self.status = status.code().or(status.signal().map(|it| 128 + it)).map(|it| it as u8);
        }
    }

    /// How the program ended, as a shell would report it.
    pub fn status(&self) -> Option<u8> {
        self.status
    }

    fn signal(&self, signals: &[Signal]) {
        // Don't signal a program that has been reaped, because another process may have its pid by now.
        if self.status.is_none() {
            Group::of_child(&self.child).signal(signals);
        }
    }
}

fn winsize(TerminalSize { columns, rows }: TerminalSize) -> Winsize {
    Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 }
}
