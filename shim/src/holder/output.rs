//! Moves the agent's stdout into the journal so that a kill at any instant loses and repeats nothing.
//!
//! The holder reads from the pipe straight into a mapped file. One system call therefore both takes bytes out
//! of the pipe and puts them where the next holder finds them. The file's current *region* starts out as
//! zeros, so its last non-zero byte shows how much was read. Each of the region's lines becomes one record, so
//! counting the records since the region began shows how much was recorded.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use canopy_journal::record::{Fact, Kind, Record};
use canopy_wire::limits::AGENT_LINE;
use canopy_wire::{Millis, json};
use memmap2::MmapMut;

use super::pipes::{OUTPUT, Pipes, read_numbers, write_numbers};
use crate::journal::Writer;
use crate::{crash, private, sys};

/// Where in the file the first region may start. The header comes before it.
const FRONT: usize = 64;
const PIPE_SIZE: usize = 64 * 1024;
const SMALLEST_REGION: usize = 16 * 1024;
/// How many bytes are kept from the start of a line that exceeds the length limit.
const HEAD: usize = 4096;

/// The file's header, which describes its current region.
#[derive(Clone, Copy)]
struct Region {
    start: usize,
    length: usize,
    /// The journal's length when the region began.
    journal_length: u64,
    /// How many bytes the agent had written before the region's first.
    offset: u64,
    /// Whether the middle of the region's first line was dropped, because the line is too long.
    begins_overlong: bool,
}

pub struct Output {
    file: File,
    map: MmapMut,
    /// `/dev/zero`.
    zeros: File,
    region: Region,
    /// How many of the region's bytes have been read, and how many of those are recorded.
    filled: usize,
    recorded: usize,
    /// The most bytes that one read into this region gave, which shows how fast the agent writes.
    largest_read: usize,
    /// Whether the last read failed on a full disk. A copy-on-write file system needs room even to overwrite.
    was_refused: bool,
}

impl Output {
    pub fn create(pipes: &Pipes, journal: &Writer) -> io::Result<Self> {
        let file = private::file().open(pipes.path(OUTPUT))?;
        let region = Region {
            start: FRONT,
            length: SMALLEST_REGION,
            journal_length: journal.length()?,
            offset: 0,
            begins_overlong: false,
        };
        file.set_len(region.end() as u64)?;
        let mut output = Self::open(file, region)?;
        output.clear(region.start..region.end())?;
        region.activate(&output.file)?;
        Ok(output)
    }

    fn open(file: File, region: Region) -> io::Result<Self> {
        let (map, zeros) = (sys::map(&file)?, File::open("/dev/zero")?);
        Ok(Self {
            file,
            map,
            zeros,
            region,
            filled: 0,
            recorded: 0,
            largest_read: 0,
            was_refused: false,
        })
    }

    /// Takes over from a holder that died, and records the lines that it had read but not recorded.
    pub fn adopt(pipes: &Pipes, journal: &mut Writer) -> io::Result<Self> {
        let file = pipes.open(OUTPUT)?;
        let region = Region::read(&file)?;
        let mut output = Self::open(file, region)?;
        let bytes = output.map.get(region.start..region.end()).ok_or(io::ErrorKind::InvalidData)?;
        let filled = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
        let line_ends = memchr::memchr_iter(b'\n', bytes).map(|newline| newline + 1);
        let lines = lines_recorded_since(journal, region.journal_length)?;
        let recorded = std::iter::once(0).chain(line_ends).nth(lines).unwrap_or(filled);
        (output.filled, output.recorded) = (filled, recorded);
        output.record_lines(recorded, journal);
        Ok(output)
    }

    /// How many bytes of the agent's have been read since it started.
    pub fn offset(&self) -> u64 {
        self.region.offset + self.filled as u64
    }

    /// Reads from `pipe` once, and records each line that is now complete. Call [`Self::make_room`] first.
    pub fn read(&mut self, mut pipe: impl Read, journal: &mut Writer) -> io::Result<usize> {
        let (Region { start, .. }, searched) = (self.region, self.filled);
        let read = pipe.read(&mut self.map[start + searched..self.region.end()]);
        self.was_refused =
            read.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EFAULT));
        if self.was_refused {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        let got = read?;
        (self.filled, self.largest_read) = (self.filled + got, self.largest_read.max(got));
        crash::point("holder.read");
        self.record_lines(searched, journal);
        Ok(got)
    }

    /// Records a last line that has no newline.
    pub fn finish(&mut self, journal: &mut Writer) {
        if self.recorded < self.filled {
            self.record_line(self.filled, crate::now(), journal);
        }
    }

    /// Begins a new region if the current one is full. The journal must have no pending records.
    pub fn make_room(&mut self, journal: &Writer) -> io::Result<()> {
        if self.was_refused {
            // This fails for as long as the disk is full, which pauses the agent.
            self.clear(self.region.start + self.filled..self.region.end())?;
            self.was_refused = false;
        }
        if self.filled < self.region.length {
            return Ok(());
        }
        self.begin_region(journal)
    }

    /// Begins a new region with the unfinished line, after which an adoption needs none of the journal's
    /// present records. The journal must have no pending records.
    pub fn begin_region(&mut self, journal: &Writer) -> io::Result<()> {
        let unfinished = self.region.start + self.recorded..self.region.start + self.filled;
        let is_overlong = self.is_overlong(&self.map[unfinished.clone()]);
        let kept = if is_overlong { HEAD } else { unfinished.len() };
        // Grow with the line and with the agent's pace, so that a region never has to change often.
        let spare = (kept + 2 * self.largest_read.min(PIPE_SIZE)).min(AGENT_LINE - kept);
        // Regions of equal length take turns in the same two places, so the file need not be mapped again.
        let length = (kept + spare + 1).next_multiple_of(SMALLEST_REGION);
        let next = Region {
            // The current region must stay whole until the header names the next.
            start: if FRONT + length <= self.region.start { FRONT } else { self.region.end() },
            length,
            journal_length: journal.length()?,
            offset: self.offset() - kept as u64,
            begins_overlong: is_overlong,
        };
        if next.end() > self.map.len() {
            self.resize(next.end())?;
        }
        self.file.write_all_at(&self.map[unfinished][..kept], next.start as u64)?;
        self.clear(next.start + kept..next.end())?;
        crash::point("holder.region");
        next.activate(&self.file)?;
        (self.region, self.filled, self.recorded, self.largest_read) = (next, kept, 0, 0);
        // Give back the room that a long line or a burst took.
        if self.map.len() > 3 * next.end() {
            self.resize(next.end())?;
        }
        Ok(())
    }

    fn resize(&mut self, length: usize) -> io::Result<()> {
        self.file.set_len(length as u64)?;
        self.map = sys::map(&self.file)?;
        Ok(())
    }

    /// Fills a part of the file with zeros. The kernel does the writing, because on a full disk it then gives an
    /// error, where a write by this process would raise SIGBUS.
    fn clear(&mut self, part: Range<usize>) -> io::Result<()> {
        self.zeros
            .read_exact(&mut self.map[part])
            .map_err(|_| io::Error::from_raw_os_error(libc::ENOSPC))
    }

    fn record_lines(&mut self, mut searched: usize, journal: &mut Writer) {
        let (start, at) = (self.region.start, crate::now());
        while let Some(newline) =
            memchr::memchr(b'\n', &self.map[start + searched..start + self.filled])
        {
            self.record_line(searched + newline, at, journal);
            searched = self.recorded;
        }
    }

    /// Records the line that ends at `end` in the region.
    fn record_line(&mut self, end: usize, at: Millis, journal: &mut Writer) {
        let line = &self.map[self.region.start..][self.recorded..end];
        if self.is_overlong(line) {
            journal.record(&Fact::Overlong { head: String::from_utf8_lossy(&line[..HEAD]).into() });
        } else {
            journal.push(at, Kind::Output, line);
        }
        self.recorded = self.filled.min(end + 1);
    }

    /// Whether `line`, the first that is not recorded, exceeds the length limit.
    fn is_overlong(&self, line: &[u8]) -> bool {
        line.len() > AGENT_LINE || (self.region.begins_overlong && self.recorded == 0)
    }
}

impl Region {
    fn read(file: &File) -> io::Result<Self> {
        let [start, length, journal_length, offset, overlong] = read_numbers(file)?;
        let (start, length) = (start as usize, length as usize);
        Ok(Self { start, length, journal_length, offset, begins_overlong: overlong != 0 })
    }

    fn end(&self) -> usize {
        self.start + self.length
    }

    /// Makes this the file's current region.
    fn activate(&self, file: &File) -> io::Result<()> {
        let Self { start, length, journal_length, offset, begins_overlong } = *self;
        write_numbers(
            file,
            [start as u64, length as u64, journal_length, offset, begins_overlong.into()],
        )
    }
}

/// Counts the lines of the agent's stdout that the journal has from `position` on. A region never begins in
/// the sealed part.
fn lines_recorded_since(journal: &Writer, position: u64) -> io::Result<usize> {
    let stands_for_a_line = |record: Record| match record.kind {
        Kind::Output => true,
        Kind::Fact => matches!(json::parse_own(record.payload), Ok(Fact::Overlong { .. })),
        Kind::Diagnostic | Kind::Decision => false,
    };
    let mut file: &File = journal.file();
    file.seek(SeekFrom::Start(position.saturating_sub(journal.base())))?;
    let mut count = 0;
    for line in BufReader::new(file).split(b'\n') {
        count += usize::from(Record::decode(&line?).is_some_and(stands_for_a_line));
    }
    Ok(count)
}
