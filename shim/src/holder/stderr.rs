//! Splits a process's stderr into lines.

use std::io::{self, Read};

/// A longer line is given in several parts.
const LONGEST_LINE: usize = 64 * 1024;

#[derive(Default)]
pub struct StderrLines {
    unfinished: Vec<u8>,
}

impl StderrLines {
    /// Reads from `pipe` once, and gives each complete line to `take`. Returns how many bytes were read.
    pub fn read(&mut self, mut pipe: impl Read, mut take: impl FnMut(&[u8])) -> io::Result<usize> {
        let mut block = [0; 8 * 1024];
        let got = pipe.read(&mut block)?;
        for piece in block[..got].split_inclusive(|byte| *byte == b'\n') {
            self.unfinished.extend(piece);
            if self.unfinished.pop_if(|last| *last == b'\n').is_some()
                || self.unfinished.len() > LONGEST_LINE
            {
                take(&std::mem::take(&mut self.unfinished));
            }
        }
        Ok(got)
    }

    /// Gives `take` a last line that has no newline.
    pub fn finish(&mut self, take: impl FnOnce(&[u8])) {
        if !self.unfinished.is_empty() {
            take(&std::mem::take(&mut self.unfinished));
        }
    }
}
