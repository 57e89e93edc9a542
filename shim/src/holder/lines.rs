//! Reads one of the agent's output pipes, and records each line in the journal.

use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, BorrowedFd};

use canopy_journal::record::{Fact, Kind};
use canopy_wire::Millis;
use canopy_wire::limits::AGENT_LINE;

use crate::journal::Writer;

const READ_SIZE: usize = 64 * 1024;
/// How many bytes are kept from the start of a line that exceeds the length limit.
const HEAD: usize = 4096;

pub struct Lines {
    pipe: Option<PipeReader>,
    kind: Kind,
    unfinished: Vec<u8>,
    /// Whether the current line has exceeded the length limit, so that the rest of it is being dropped.
    skipping: bool,
}

impl Lines {
    pub fn new(pipe: PipeReader, kind: Kind) -> Self {
        Self { pipe: Some(pipe), kind, unfinished: Vec::new(), skipping: false }
    }

    pub fn fd(&self) -> Option<BorrowedFd<'_>> {
        self.pipe.as_ref().map(AsFd::as_fd)
    }

    /// Reads from the pipe once, records each complete line, and returns how many bytes were read.
    pub fn read(&mut self, journal: &mut Writer) -> usize {
        let Some(pipe) = &mut self.pipe else { return 0 };
        let mut block = [0; READ_SIZE];
        let got = match pipe.read(&mut block) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => return 0,
            Ok(0) | Err(_) => {
                self.pipe = None;
                return 0;
            }
            Ok(got) => got,
        };
        let (at, mut start) = (crate::now(), 0);
        for end in memchr::memchr_iter(b'\n', &block[..got]) {
            self.end_line(&block[start..end], at, journal);
            start = end + 1;
        }
        self.extend_line(&block[start..got], journal);
        got
    }

    /// Records what an exited agent left in the pipe. This does not read to the end of the pipe,
    /// because a child of the agent may keep writing forever.
    pub fn drain(&mut self, journal: &mut Writer) {
        let mut left =
            self.fd().and_then(|fd| rustix::io::ioctl_fionread(fd).ok()).unwrap_or(0) as usize;
        while left > 0
            && let got @ 1.. = self.read(journal)
        {
            left = left.saturating_sub(got);
        }
        if !self.unfinished.is_empty() {
            self.end_line(b"", crate::now(), journal);
        }
    }

    fn end_line(&mut self, rest: &[u8], at: Millis, journal: &mut Writer) {
        if self.unfinished.is_empty() && !self.skipping {
            return journal.push(at, self.kind, rest);
        }
        self.extend_line(rest, journal);
        if !std::mem::take(&mut self.skipping) {
            journal.push(at, self.kind, &std::mem::take(&mut self.unfinished));
        }
    }

    fn extend_line(&mut self, more: &[u8], journal: &mut Writer) {
        if self.skipping {
            return;
        }
        if self.unfinished.len() + more.len() <= AGENT_LINE {
            return self.unfinished.extend(more);
        }
        let line = std::mem::take(&mut self.unfinished);
        journal.record(&Fact::Overlong { head: String::from_utf8_lossy(&line[..HEAD]).into() });
        self.skipping = true;
    }
}
