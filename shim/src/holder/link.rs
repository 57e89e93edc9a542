//! The holder's end of its socket to a daemon, which may stall or vanish at any time.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;

use bytes::{Buf, BytesMut};
use canopy_journal::holder::{Assignment, FromHolder, Message, ToHolder};
use rustix::event::PollFlags;

pub struct Link {
    pub greeted: bool,
    stream: UnixStream,
    inbox: BytesMut,
    outbox: BytesMut,
    /// Whether the outbox ends in a nudge (a `Grew` message), in which case another would add nothing.
    nudged: bool,
    /// The error that is blocking journal writes, as last reported to this daemon.
    blocked: Option<String>,
}

impl Link {
    pub fn new(stream: UnixStream) -> Self {
        Self {
            greeted: false,
            stream,
            inbox: BytesMut::new(),
            outbox: BytesMut::new(),
            nudged: false,
            blocked: None,
        }
    }

    /// Blocks until the daemon's assignment arrives, and then makes the link non-blocking.
    pub fn await_assignment(&mut self) -> io::Result<Assignment> {
        loop {
            if let Some(ToHolder::Assign(assignment)) = ToHolder::decode(&mut self.inbox)? {
                self.stream.set_nonblocking(true)?;
                return Ok(*assignment);
            }
            self.read()?;
        }
    }

    pub fn watched(&self) -> (BorrowedFd<'_>, PollFlags) {
        let events = if self.has_unsent() { PollFlags::IN | PollFlags::OUT } else { PollFlags::IN };
        (self.stream.as_fd(), events)
    }

    /// Returns every complete message that has arrived, and whether the link is still open.
    pub fn receive(&mut self) -> (Vec<ToHolder>, bool) {
        let open = loop {
            if let Err(error) = self.read() {
                break error.kind() == io::ErrorKind::WouldBlock;
            }
        };
        let mut messages = Vec::new();
        let understood = loop {
            match ToHolder::decode(&mut self.inbox) {
                Ok(Some(message)) => messages.push(message),
                end => break end.is_ok(),
            }
        };
        if self.inbox.is_empty() {
            self.inbox = BytesMut::new();
        }
        (messages, open && understood)
    }

    pub fn send(&mut self, message: &FromHolder) {
        message.encode(&mut self.outbox);
        self.nudged = false;
    }

    pub fn nudge(&mut self) {
        if !self.nudged {
            self.send(&FromHolder::Grew);
            self.nudged = true;
        }
    }

    pub fn set_blocked(&mut self, cause: Option<String>) {
        if self.greeted && self.blocked != cause {
            self.blocked.clone_from(&cause);
            self.send(&FromHolder::Blocked(cause));
        }
    }

    fn has_unsent(&self) -> bool {
        !self.outbox.is_empty()
    }

    /// Writes as much of the outbox as the socket accepts. Errors are ignored: a broken link is
    /// detected when it is read, after its last messages have been received.
    pub fn flush(&mut self) {
        if self.has_unsent()
            && let Ok(written) = self.stream.write(&self.outbox)
        {
            self.outbox.advance(written);
            self.nudged &= self.has_unsent();
        }
    }

    fn read(&mut self) -> io::Result<()> {
        let mut block = [0; 16 * 1024];
        match self.stream.read(&mut block)? {
            0 => Err(io::ErrorKind::UnexpectedEof.into()),
            got => {
                self.inbox.extend_from_slice(&block[..got]);
                Ok(())
            }
        }
    }
}
