//! The host's end of a connection from a viewer or a hook, either of which may stall or vanish at any time.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};

use bytes::{Buf, BytesMut};
use canopy_journal::holder::Message;
use canopy_journal::terminal::{FromHost, ToHost};

use crate::holding::{self, Watched};
use crate::process;

pub struct Client {
    stream: UnixStream,
    inbox: BytesMut,
    outbox: BytesMut,
    is_open: bool,
}

impl Client {
    pub fn accept(listener: &UnixListener) -> Option<Self> {
        let (stream, _) = listener.accept().ok()?;
        stream.set_nonblocking(true).ok()?;
        Some(Self { stream, inbox: BytesMut::new(), outbox: BytesMut::new(), is_open: true })
    }

    pub fn watched(&self, reads: bool) -> Watched<'_> {
        holding::watched(self.stream.as_fd(), reads, self.unsent() > 0)
    }

    pub fn is_open(&self) -> bool {
        self.is_open
    }

    /// Whether the client runs inside an agent. `hosts_agent` says whether this host's own program is one.
    pub fn is_inside_agent(&self, hosts_agent: bool) -> bool {
        process::peer(&self.stream).is_some_and(|pid| process::is_inside_agent(pid, hosts_agent))
    }

    /// Reads from the socket once. [`Self::next_message`] then gives the messages that are complete.
    pub fn receive(&mut self) {
        let mut block = [0; 16 * 1024];
        match self.stream.read(&mut block) {
            Ok(got @ 1..) => self.inbox.extend_from_slice(&block[..got]),
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Ok(0) | Err(_) => self.is_open = false,
        }
    }

    pub fn next_message(&mut self) -> Option<ToHost> {
        ToHost::decode(&mut self.inbox).inspect_err(|_| self.is_open = false).ok()?
    }

    /// Queues a message. [`Self::flush`] sends it.
    pub fn send(&mut self, message: &FromHost) {
        message.encode(&mut self.outbox);
    }

    /// How many bytes the client has yet to be sent.
    pub fn unsent(&self) -> usize {
        self.outbox.len()
    }

    /// Writes as much as the socket accepts, and returns whether it accepted anything.
    pub fn flush(&mut self) -> bool {
        if self.outbox.is_empty() {
            return false;
        }
        let written = self.stream.write(&self.outbox);
        match &written {
            Ok(count) => self.outbox.advance(*count),
            Err(error) => self.is_open &= error.kind() == io::ErrorKind::WouldBlock,
        }
        written.is_ok()
    }
}
