//! Reads a session's event cache by `seq`. Functions here block unless their documentation says otherwise.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use canopy_journal::event_cache::{self, Damaged};
use canopy_journal::record::Record;
use canopy_session::fold::{Session, Span};
use canopy_shim::journal::{BlockWriter, LastBlock, ReadAt, SealedFile, line_around, line_start};
use canopy_shim::private;
use canopy_wire::Seq;
use canopy_wire::event::{Ending, Event};
use canopy_wire::limits::WIRE_PAYLOAD;
use canopy_wire::reply::ReplyText;
use serde_json::Value;

/// How many bytes one reader holds in memory, unless a single line is longer.
const CHUNK: u64 = 128 * 1024;
/// How many bytes of the latest events stay in memory, so that a reader that keeps up needs no disk access.
const USUAL_UNFLUSHED: usize = 16 * 1024;
/// How many bytes of events may wait in memory while the disk is full.
const MAX_UNFLUSHED: usize = 64 << 20;

/// The limit on a reply's text, which leaves room in a wire line for the reply's other fields.
const LONGEST_REPLY: usize = WIRE_PAYLOAD - (1 << 20);

const LIVE_FILE: &str = "events";
const SEALED_FILE: &str = "events.sealed";
/// The size of the cache's compressed blocks. It is small, because a search decompresses a block at each step.
const SEALED_BLOCK: u64 = 64 * 1024;

/// A snapshot of the event cache: its first `length` bytes, which are whole lines and never change. They are
/// in three places, in this order: the sealed (compressed) file, the live file, and memory.
pub struct History {
    sealed: Option<Arc<SealedFile>>,
    live: Arc<File>,
    /// The end of the `length` bytes, which is held in memory and not yet written to the file.
    unflushed: Arc<Vec<u8>>,
    pub length: u64,
    /// The cache holds the events after this cursor. A request for older events rebuilds the cache, as if it
    /// were damaged.
    pub after: Seq,
    /// A number that changes whenever the cache is opened or rebuilt. An offset is valid for one generation.
    pub generation: u64,
    last_block: RefCell<LastBlock>,
}

impl Clone for History {
    /// Leaves out the decompressed block, so that only a reader at work takes memory for one.
    fn clone(&self) -> Self {
        Self {
            sealed: self.sealed.clone(),
            live: self.live.clone(),
            unflushed: self.unflushed.clone(),
            last_block: RefCell::default(),
            ..*self
        }
    }
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub truncated: bool,
    pub ending: Option<Ending>,
}

/// Treats an unreadable cache as damaged, because either way the cache is rebuilt.
fn damaged(_: io::Error) -> Damaged {
    Damaged
}

impl History {
    /// Reads the first `length` bytes of one uncompressed file.
    pub(crate) fn of_file(file: File, length: u64, after: Seq) -> Self {
        static GENERATIONS: AtomicU64 = AtomicU64::new(0);
        Self {
            sealed: None,
            live: file.into(),
            unflushed: Arc::default(),
            length,
            after,
            generation: GENERATIONS.fetch_add(1, Ordering::Relaxed),
            last_block: RefCell::default(),
        }
    }

    /// Opens the first `length` bytes of the cache in `folder`, of which the first `sealed` are compressed.
    pub(crate) fn open(folder: &Path, sealed: u64, length: u64, after: Seq) -> io::Result<Self> {
        let mut history =
            Self::of_file(private::file().open(folder.join(LIVE_FILE))?, length, after);
        if sealed > 0 {
            history.sealed = Some(SealedFile::open(&folder.join(SEALED_FILE), sealed)?.into());
        }
        Ok(history)
    }

    /// Begins an empty cache. Its files are new ones, because readers may be partway through the old ones.
    pub(crate) fn create(folder: &Path, after: Seq) -> io::Result<Self> {
        private::delete(&folder.join(SEALED_FILE))?;
        private::delete(&folder.join(LIVE_FILE))?;
        Self::open(folder, 0, 0, after)
    }

    pub(crate) fn live(&self) -> &File {
        &self.live
    }

    /// How many bytes are sealed, which is the offset of the live file's first byte.
    pub(crate) fn base(&self) -> u64 {
        self.sealed.as_ref().map_or(0, |sealed| sealed.length())
    }

    /// Whether the cache has been rebuilt or deleted since this snapshot was taken.
    pub(crate) fn is_outdated(&self, folder: &Path) -> bool {
        !private::is_at(&self.live, &folder.join(LIVE_FILE)).unwrap_or(false)
    }

    /// Copies all of this snapshot into the sealed file. Returns false if `should_stop` ended the work.
    pub(crate) fn compress(
        &self,
        folder: &Path,
        should_stop: impl Fn() -> bool,
    ) -> io::Result<bool> {
        let blocks = BlockWriter::open(&folder.join(SEALED_FILE))?;
        blocks.extend(self, self.base()..self.length, |_| SEALED_BLOCK, should_stop)
    }

    /// Replaces the live file by an empty one, after [`Self::compress`]. Offsets stay valid.
    pub(crate) fn start_new_file(&mut self, folder: &Path) -> io::Result<()> {
        private::delete(&folder.join(LIVE_FILE))?;
        let emptied = Self::open(folder, self.length, self.length, self.after)?;
        *self = Self { generation: self.generation, ..emptied };
        Ok(())
    }

    /// Appends `lines` in memory only. This method does not block.
    pub fn hold(&mut self, lines: &[u8]) {
        Arc::make_mut(&mut self.unflushed).extend(lines);
        self.length += lines.len() as u64;
    }

    /// Returns whether a few more lines may be held in memory.
    pub fn has_room(&self) -> bool {
        self.unflushed.len() < USUAL_UNFLUSHED
    }

    /// Appends `lines`. If the write fails they are held in memory, because a full disk should not keep
    /// clients from seeing what the journal already has.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        if self.has_room() && lines.len() < USUAL_UNFLUSHED {
            self.hold(lines);
            return Ok(());
        }
        // Overwriting is safe: any bytes past `length` were left by an earlier daemon, and equal these.
        match self.flush().and_then(|()| self.live.write_all_at(lines, self.length - self.base())) {
            Err(error) if self.unflushed.len() + lines.len() > MAX_UNFLUSHED => return Err(error),
            Err(_) => self.hold(lines),
            Ok(()) => self.length += lines.len() as u64,
        }
        Ok(())
    }

    /// Returns the lines from `offset` to the end, if they are few and in memory. This method does not block.
    pub fn tail(&self, offset: u64) -> Option<&[u8]> {
        self.unflushed
            .get(offset.checked_sub(self.filed())? as usize..)
            .filter(|tail| tail.len() < 2 * USUAL_UNFLUSHED)
    }

    /// Writes the lines that are held in memory to the file.
    pub fn flush(&mut self) -> io::Result<()> {
        if !self.unflushed.is_empty() {
            self.live.write_all_at(&self.unflushed, self.filed() - self.base())?;
            self.unflushed = Arc::default();
        }
        canopy_shim::crash::point("events.written");
        Ok(())
    }

    fn filed(&self) -> u64 {
        self.length - self.unflushed.len() as u64
    }

    /// Returns the byte offset of the first line after the cursor `seq`.
    pub fn offset_after(&self, seq: Seq) -> Result<u64, Damaged> {
        if seq < self.after {
            return Err(Damaged);
        }
        let mut between = 0..self.length;
        // Most cursors are recent, so the search begins near the end, where nothing needs decompressing.
        let mut step = 4096_u64;
        while !between.is_empty() {
            let probe = between.start.midpoint(between.end).max(between.end.saturating_sub(step));
            step = step.saturating_mul(8);
            let start = line_start(self, probe).map_err(damaged)?;
            let line = self.lines(start..self.length, 512)?;
            let first = event_cache::lines(&line).next().ok_or(Damaged)??;
            if first.seq > seq {
                between.end = start;
            } else {
                between.start = start + (first.last() - first.seq + 1);
            }
        }
        Ok(between.start)
    }

    /// The cursor of a client that has every event.
    pub fn last_seq(&self) -> Result<Seq, Damaged> {
        let Some(end) = self.length.checked_sub(1) else { return Ok(self.after) };
        Ok(Record::decode(&line_around(self, end).map_err(damaged)?).ok_or(Damaged)?.seq)
    }

    /// Reads whole lines from the start of `range`: about [`CHUNK`] bytes, but always at least one line.
    pub fn chunk(&self, range: Range<u64>) -> Result<Vec<u8>, Damaged> {
        self.lines(range, CHUNK)
    }

    fn lines(&self, range: Range<u64>, budget: u64) -> Result<Vec<u8>, Damaged> {
        let mut lines = Vec::new();
        loop {
            let had = lines.len();
            let more =
                range.end.saturating_sub(range.start + had as u64).min(budget.max(had as u64));
            lines.resize(had + more as usize, 0);
            self.fill_at(&mut lines[had..], range.start + had as u64).map_err(damaged)?;
            // If the first read had no whole line, stop at the end of the line that exceeded the budget.
            let end = if had == 0 {
                memchr::memrchr(b'\n', &lines)
            } else {
                memchr::memchr(b'\n', &lines[had..])
            };
            match end {
                Some(end) => lines.truncate(had + end + 1),
                None if more == 0 || had > 2 * WIRE_PAYLOAD => return Err(Damaged),
                None => continue,
            }
            return Ok(lines);
        }
    }

    /// Returns the agent's reply in the turn that the span covers, truncated to fit in a wire line.
    pub fn reply(&self, Span(after, until): Span) -> Result<Reply, Damaged> {
        let mut range = self.offset_after(after)?..self.offset_after(until)?;
        let (mut text, mut ending) = (None, None);
        while !range.is_empty() && ending.is_none() {
            let lines = self.chunk(range.clone())?;
            range.start += lines.len() as u64;
            // The first and last records may hold the end or start of a neighbouring turn too.
            for event in event_cache::parse::<Event>(&lines)? {
                match (event, &mut text) {
                    (Event::TurnStarted { .. }, None) => {
                        text = Some(ReplyText::with_limit(LONGEST_REPLY))
                    }
                    (_, None) => {}
                    (Event::TurnEnded { ending: ended, .. }, Some(_)) => {
                        ending = Some(ended);
                        break;
                    }
                    (event, Some(text)) => text.add(&event),
                }
            }
        }
        let reply = text.unwrap_or_default();
        let (mut text, mut truncated) = (reply.text(), reply.is_truncated());
        // JSON's escapes can make the text several times longer.
        while let length = canopy_wire::json::to_vec(&text).len()
            && length > LONGEST_REPLY + 2
        {
            text.truncate(text.floor_char_boundary(text.len() * LONGEST_REPLY / length));
            truncated = true;
        }
        Ok(Reply { text, truncated, ending })
    }

    /// Returns the latest events of the span that fit in a wire line, a `seq` that all of them are at or
    /// past, and whether older events exist.
    pub fn page(&self, Span(after, until): Span) -> Result<(Vec<Value>, Seq, bool), Damaged> {
        let (mut start, end) = (self.offset_after(after)?, self.offset_after(until)?);
        if end.saturating_sub(start) > WIRE_PAYLOAD as u64 {
            let overrun = line_start(self, end - WIRE_PAYLOAD as u64).map_err(damaged)?;
            let next = overrun + self.lines(overrun..end, 1)?.len() as u64;
            start = if next < end { next } else { overrun };
        }
        let mut lines = vec![0; end.saturating_sub(start) as usize];
        self.fill_at(&mut lines, start).map_err(damaged)?;
        let first =
            event_cache::lines(&lines).next().transpose()?.map_or(after + 1, |line| line.seq);
        Ok((event_cache::parse(&lines)?, first, start > 0 || self.after > 0))
    }
}

impl ReadAt for History {
    fn read_at(&self, buffer: &mut [u8], position: u64) -> io::Result<usize> {
        if let Some(offset) = position.checked_sub(self.filed()) {
            let mut rest = self.unflushed.get(offset as usize..).unwrap_or_default();
            return io::Read::read(&mut rest, buffer);
        }
        if let Some(sealed) = self.sealed.as_ref().filter(|sealed| position < sealed.length()) {
            return sealed.read_at(buffer, position, &mut self.last_block.borrow_mut());
        }
        let wanted = (self.filed() - position).min(buffer.len() as u64) as usize;
        FileExt::read_at(&*self.live, &mut buffer[..wanted], position - self.base())
    }
}

/// A session at one `seq`, with its events up to there.
#[derive(Clone)]
pub struct View {
    pub session: Arc<Session>,
    pub history: History,
}
