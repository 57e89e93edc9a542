//! A worker's log: at most four files of about 1 MiB.

use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

use file_rotate::compression::Compression;
use file_rotate::suffix::AppendCount;
use file_rotate::{ContentLimit, FileRotate};

use crate::private;

const FILE_BYTES: usize = 1 << 20;
const OLD_FILES: usize = 3;
const LAST_BYTES: usize = 1024;
const LAST_LINES: usize = 5;

pub struct Log {
    file: FileRotate<AppendCount>,
    /// The end of this run's output.
    tail: Vec<u8>,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        let mut options = private::file();
        options.append(true).open(path)?;
        let (old, limit) = (AppendCount::new(OLD_FILES), ContentLimit::BytesSurpassed(FILE_BYTES));
        let file = FileRotate::new(path, old, limit, Compression::None, Some(options));
        let mut log = Self { file, tail: Vec::new() };
        log.remark("starting");
        Ok(log)
    }

    /// Appends the command's output. If the disk is full, the output is lost and the command keeps running.
    pub fn append(&mut self, output: &[u8]) {
        let _ = self.file.write_all(output);
        self.tail.extend(&output[output.len().saturating_sub(LAST_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(LAST_BYTES));
    }

    /// Writes a timestamped line from canopy itself. These lines separate one run from the next.
    pub fn remark(&mut self, text: &str) {
        let open_line = if self.tail.last().is_some_and(|byte| *byte != b'\n') { "\n" } else { "" };
        let time = humantime::format_rfc3339_seconds(SystemTime::now());
        let _ = self.file.write_all(format!("{open_line}[canopy {time}] {text}\n").as_bytes());
    }

    pub fn last_words(&self) -> String {
        let tail = String::from_utf8_lossy(&self.tail);
        let lines: Vec<_> = tail.trim().lines().collect();
        lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
    }
}
