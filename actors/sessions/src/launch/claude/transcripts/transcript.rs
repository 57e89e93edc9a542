//! One transcript on disk, read a line at a time. Everything here blocks.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use canopy_session::engine::claude::transcript::{Branch, Record, Summary, Tree};
use canopy_shim::journal::line_start;
use canopy_shim::private;
use canopy_wire::Millis;
use canopy_wire::limits::AGENT_LINE;
use canopy_wire::stamp::Stamp;
use memchr::memmem;
use uuid::Uuid;

/// How many bytes at the end of the file are read for a summary. Claude repeats the title so that it stays
/// near the end.
const TAIL: u64 = 128 * 1024;
/// A longer line in the tail is parsed only if it is a reply, because most are bookkeeping or tool output.
const SHORT_LINE: usize = 4096;

/// A transcript file as it was when it was found. Anything appended since is not read.
#[derive(Clone)]
pub struct Transcript {
    pub id: Uuid,
    pub file: PathBuf,
    /// The Claude config folder that contains the transcript.
    pub config: PathBuf,
    pub stamp: Stamp,
    pub length: u64,
}

/// The lines that begin in a part of a file.
pub struct Lines {
    reader: BufReader<File>,
    left: Range<u64>,
    line: Vec<u8>,
}

impl Transcript {
    /// Returns `None` unless `file` is a regular file named `<conversation id>.jsonl`.
    pub fn at(file: PathBuf, config: &Path) -> Option<Self> {
        let id = Uuid::try_parse(file.file_name()?.to_str()?.strip_suffix(".jsonl")?).ok()?;
        let found = fs::metadata(&file).ok().filter(fs::Metadata::is_file)?;
        Some(Self { id, file, config: config.into(), length: found.len(), stamp: found.into() })
    }

    pub fn modified(&self) -> Millis {
        let (seconds, nanoseconds) = self.stamp.modified;
        (seconds.saturating_mul(1000).saturating_add(nanoseconds / 1_000_000))
            .try_into()
            .unwrap_or(0)
    }

    pub fn lines(&self, range: Range<u64>) -> io::Result<Lines> {
        let mut file = File::open(&self.file)?;
        file.seek(SeekFrom::Start(range.start))?;
        Ok(Lines {
            reader: BufReader::with_capacity(32 * 1024, file),
            left: range,
            line: Vec::new(),
        })
    }

    pub fn summary(&self) -> io::Result<Summary> {
        let mut summary = Summary::default();
        let mut head = self.lines(0..self.length)?;
        while !summary.has_begun()
            && let Some((_, line)) = head.next()?
        {
            Record::parse(line).iter().for_each(|record| summary.read(record));
        }
        let mut tail =
            self.lines(head.left.start.max(self.length.saturating_sub(TAIL))..self.length)?;
        let reply = memmem::Finder::new(br#""type":"assistant""#);
        while let Some((_, line)) = tail.next()? {
            if line.len() <= SHORT_LINE || reply.find(line).is_some() {
                Record::parse(line).iter().for_each(|record| summary.read(record));
            }
        }
        Ok(summary)
    }

    /// Finds the last message by reading backward from the end, not much further than needed.
    pub fn last_message(&self) -> io::Result<Option<Record>> {
        let mut end = self.length;
        let mut reach = TAIL;
        while end > 0 {
            let start = line_start(&File::open(&self.file)?, end.saturating_sub(reach))?;
            let mut lines = self.lines(start..end)?;
            let mut last = None;
            while let Some((_, line)) = lines.next()? {
                last = Record::parse_node(line).filter(Record::is_message).or(last);
            }
            if last.is_some() {
                return Ok(last);
            }
            end = start;
            reach *= 2;
        }
        Ok(None)
    }

    pub fn branch(&self) -> io::Result<Branch> {
        self.tree().map(Tree::branch)
    }

    pub fn tree(&self) -> io::Result<Tree> {
        let mut tree = Tree::default();
        self.add_to_tree(&mut tree, 0..self.length).map(|()| tree)
    }

    /// Adds the records from the byte `start` on to `tree`. Returns where the last whole line ends.
    pub fn extend_tree(&self, tree: &mut Tree, start: u64) -> io::Result<u64> {
        let end = line_start(&File::open(&self.file)?, self.length)?;
        self.add_to_tree(tree, start..end).map(|()| end)
    }

    fn add_to_tree(&self, tree: &mut Tree, range: Range<u64>) -> io::Result<()> {
        let mut lines = self.lines(range)?;
        while let Some((offset, line)) = lines.next()? {
            Record::parse_node(line).iter().for_each(|record| tree.add(record, offset));
        }
        Ok(())
    }

    /// Returns the id and the time of each prompt from the byte `start` on, and the offset at which
    /// the last whole line ends.
    pub fn prompts_from(&self, start: u64) -> io::Result<(Vec<(Uuid, Millis)>, u64)> {
        let end = line_start(&File::open(&self.file)?, self.length)?;
        let mut lines = self.lines(start..end)?;
        let mut prompts = Vec::new();
        let from_user = memmem::Finder::new(br#""type":"user""#);
        while let Some((_, line)) = lines.next()? {
            let record = from_user.find(line).and_then(|_| Record::parse_node(line));
            prompts.extend(record.and_then(|record| record.as_prompt()));
        }
        Ok((prompts, end))
    }

    /// Copies the conversation under the new id `id`. The copy stops before the prompt that has one
    /// of the ids in `before`, or is complete if `before` is `None`.
    ///
    /// Returns `None` if no turn began with such a prompt, and `Some(None)` if no file was written
    /// because the copy would have no turn.
    pub fn copy_until(
        &self,
        before: Option<&[Uuid]>,
        id: Uuid,
    ) -> io::Result<Option<Option<PathBuf>>> {
        let branch = self.branch()?;
        let Some(end) =
            before.map_or(Some(self.length), |ids| ids.iter().find_map(|id| branch.start_of(*id)))
        else {
            return Ok(None);
        };
        let is_empty = branch.start_of_last(usize::MAX).is_none_or(|first| first >= end);
        if is_empty {
            return Ok(Some(None));
        }
        Ok(Some(Some(self.copy(&branch, end, id)?)))
    }

    /// Copies the records of `branch` before the byte `end` to a file beside this one, as the conversation
    /// `id`.
    ///
    /// Claude's own fork copies nothing until its first turn, and by then the original conversation may have
    /// moved on.
    pub fn copy(&self, branch: &Branch, end: u64, id: Uuid) -> io::Result<PathBuf> {
        let copy = self.file.with_file_name(format!("{id}.jsonl"));
        let draft = copy.with_extension("new");
        let [old, new] = [self.id, id].map(|id| format!(r#""sessionId":"{id}""#));
        let write = || {
            let mut out = BufWriter::new(private::file().truncate(true).open(&draft)?);
            let mut lines = self.lines(0..end)?;
            while let Some((offset, line)) = lines.next()? {
                if Record::parse_node(line).is_some_and(|record| branch.holds(&record, offset)) {
                    writeln!(out, "{}", String::from_utf8_lossy(line).replace(&old, &new))?;
                }
            }
            out.into_inner()?.sync_data()?;
            fs::rename(&draft, &copy)?;
            private::sync_entry(&copy)
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft))).map(|()| copy)
    }
}

impl Lines {
    /// Returns the next line with its byte offset. An overlong line is truncated, so it looks like a partly
    /// written record.
    pub fn next(&mut self) -> io::Result<Option<(u64, &[u8])>> {
        let offset = self.left.start;
        self.line.clear();
        let mut limited = self.reader.by_ref().take(AGENT_LINE as u64);
        if self.left.is_empty() || limited.read_until(b'\n', &mut self.line)? == 0 {
            return Ok(None);
        }
        let skipped = if self.line.ends_with(b"\n") { 0 } else { self.reader.skip_until(b'\n')? };
        self.left.start += (self.line.len() + skipped) as u64;
        Ok(Some((offset, self.line.trim_ascii_end())))
    }
}
