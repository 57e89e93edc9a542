//! The lines that the agent has yet to get, and a file that tells the next holder how far they got.
//!
//! The file holds only numbers. The next daemon reads the lines themselves from the journal.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::time::UNIX_EPOCH;

use bytes::Bytes;
use canopy_wire::Seq;
use rustix::pipe::PIPE_BUF;

use super::pipes::{PROGRESS, Pipes, STDIN, read_numbers, write_numbers};
use crate::{crash, private};

/// The queue of lines for the agent's stdin. An offset counts all the bytes sent since the agent started.
#[derive(Default)]
pub struct Input {
    /// The `progress` file that the next holder reads. The bridge has none, since nothing adopts its agent.
    file: Option<File>,
    /// Each decision's lines, with its `seq`, until they are known to have arrived whole.
    queue: VecDeque<(Seq, Bytes)>,
    /// Every decision before this `seq` has been delivered.
    first_undelivered: Seq,
    /// The offset of the queue's first byte.
    start: u64,
    /// The offset up to which the agent is known to have the bytes.
    delivered: u64,
}

pub fn first_undelivered(pipes: &Pipes) -> io::Result<Seq> {
    let [seq] = read_numbers(&pipes.open(PROGRESS)?)?;
    Ok(seq)
}

impl Input {
    pub fn create(pipes: &Pipes, next_seq: Seq) -> io::Result<Self> {
        let file = Some(private::file().open(pipes.path(PROGRESS))?);
        let input = Self { file, first_undelivered: next_seq, ..Self::default() };
        input.save(0).map(|()| input)
    }

    /// Takes over from a holder that died. `inputs` are those from [`first_undelivered`] on.
    pub fn adopt(pipes: &Pipes, inputs: Vec<(Seq, String)>) -> io::Result<Self> {
        let file = pipes.open(PROGRESS)?;
        let [first_undelivered, start, delivered, attempted] = read_numbers(&file)?;
        let queue = inputs.into_iter().map(|(seq, lines)| (seq, lines.into())).collect();
        let mut input = Self { file: Some(file), queue, first_undelivered, start, delivered };
        let was_written = pipes.path(STDIN).metadata()?.modified()? != UNIX_EPOCH;
        input.confirm(delivered + if was_written { attempted } else { 0 });
        Ok(input)
    }

    pub fn push(&mut self, seq: Seq, lines: Bytes) {
        if !lines.is_empty() {
            self.queue.push_back((seq, lines));
        }
    }

    pub fn is_delivered(&self) -> bool {
        self.queue.is_empty()
    }

    /// How many of the bytes before `offset` are still in the queue.
    pub fn queued_before(&self, offset: u64) -> u64 {
        offset.saturating_sub(self.start)
    }

    /// The bytes from `offset` to the end of their decision's lines. This is empty if there are none yet.
    pub fn bytes_from(&self, offset: u64) -> &[u8] {
        let mut skipped = self.queued_before(offset) as usize;
        for (_, lines) in &self.queue {
            match skipped.checked_sub(lines.len()) {
                Some(rest) => skipped = rest,
                None => return &lines[skipped..],
            }
        }
        &[]
    }

    /// Notes that the agent has every byte before `offset`.
    pub fn confirm(&mut self, offset: u64) {
        self.delivered = offset;
        while let Some((seq, lines)) =
            self.queue.pop_front_if(|(_, lines)| self.start + lines.len() as u64 <= offset)
        {
            (self.first_undelivered, self.start) = (seq + 1, self.start + lines.len() as u64);
        }
        // A disk that refuses even an overwrite must not keep input from the agent.
        let _ = self.save(0);
    }

    /// Writes to a local agent's stdin until all is delivered or the pipe is full.
    ///
    /// A kill can come between a write and the note of it. So each write is short enough to be atomic, and is
    /// preceded by a reset of the pipe's modification time, which the write itself then changes.
    pub fn deliver(&mut self, mut stdin: &File) -> io::Result<()> {
        while !self.is_delivered() {
            let bytes = self.bytes_from(self.delivered);
            let piece = &bytes[..bytes.len().min(PIPE_BUF)];
            let _ = stdin.set_modified(UNIX_EPOCH).and_then(|()| self.save(piece.len() as u64));
            crash::point("holder.writing");
            let written = stdin.write(piece);
            crash::point("holder.written");
            self.confirm(self.delivered + *written.as_ref().unwrap_or(&0) as u64);
            written?;
        }
        Ok(())
    }

    /// `attempted` is the length of a write that is about to be made.
    fn save(&self, attempted: u64) -> io::Result<()> {
        let Some(file) = &self.file else { return Ok(()) };
        write_numbers(file, [self.first_undelivered, self.start, self.delivered, attempted])
    }
}
