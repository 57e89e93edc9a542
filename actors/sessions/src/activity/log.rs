//! The activity log's file: a header, then one line for each activity event. Everything in this module
//! blocks.

use std::collections::{HashMap, VecDeque};
use std::fs::File;
use std::io::{self, BufRead, BufReader};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use canopy_journal::event_cache::{self, Damaged};
use canopy_journal::record::{Kind, Record};
use canopy_shim::journal::ReadAt;
use canopy_shim::private;
use canopy_wire::{ActivityEvent, Millis, json};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use tracing::warn;
use uuid::Uuid;

use super::Cursor;
use super::extract::{Batch, ReadPosition};
use crate::events::history::History;

/// When the log reaches twice `EVENTS_KEPT` or twice `BYTES_KEPT`, it is trimmed to fit both limits.
const EVENTS_KEPT: u64 = 1000;
const BYTES_KEPT: u64 = 8 << 20;

#[derive(Serialize, Deserialize)]
pub struct Header {
    epoch: String,
    /// When the log was created. Session events from before this time are not reported as new activity.
    pub begun: Millis,
    /// How far each session's events have been read.
    pub marks: HashMap<Uuid, ReadPosition>,
}

#[derive(Serialize, Deserialize)]
struct Entry<H> {
    #[serde(rename = "happening")]
    activity: H,
    /// The session's read position. Only the last entry of a batch has it, and a batch whose last
    /// entry is missing is discarded when the log is opened.
    mark: Option<(Uuid, ReadPosition)>,
}

/// The part of the log that is synced to disk. A reader may keep using it while the log is trimmed.
#[derive(Clone)]
pub struct Synced {
    lines: History,
    pub end: Cursor,
}

impl Synced {
    /// Returns the oldest cursor from which a reader can continue.
    pub fn start(&self) -> u64 {
        self.lines.after
    }

    /// Returns the next few events after `seq`. The log must have at least one such event.
    pub fn after(&self, seq: u64) -> Result<VecDeque<ActivityEvent>, Damaged> {
        let lines = self.lines.chunk(self.lines.offset_after(seq)?..self.lines.length)?;
        let entries = event_cache::parse::<Entry<ActivityEvent>>(&lines)?;
        Ok(entries.into_iter().map(|entry| entry.activity).collect())
    }
}

pub struct Log {
    path: PathBuf,
    /// The log's header. Its read positions are kept up to date in memory.
    pub header: Header,
    pub synced: Synced,
}

impl Log {
    pub fn open(path: &Path) -> io::Result<Self> {
        let file = private::file().open(path)?;
        let mut found = Scan::of(&file)?;
        let header = match found.header.take().filter(|_| !found.damaged) {
            Some(header) => Header { marks: found.marks, ..header },
            None => {
                if found.damaged {
                    warn!(
                        "{} is damaged, so it starts afresh; listeners get a gap",
                        path.display()
                    );
                }
                let epoch = format!("{:08x}", Uuid::new_v4().as_fields().0);
                let header = Header { epoch, begun: canopy_shim::now(), marks: found.marks };
                let line = line(0, Kind::Fact, &header);
                file.set_len(0).and_then(|()| file.write_all_at(&line, 0))?;
                found.start = 0;
                found.end = 0;
                found.length = line.len() as u64;
                header
            }
        };
        file.set_len(found.length)?;
        // The last daemon may have died between a write and its sync.
        file.sync_data().and_then(|()| private::sync_entry(path))?;
        let end = Cursor { epoch: header.epoch.clone(), seq: found.end };
        let synced = Synced { lines: History::of_file(file, found.length, found.start), end };
        Ok(Self { path: path.into(), header, synced })
    }

    /// Appends the events of `batches` and syncs the file. After an error the log must be opened
    /// again.
    pub fn add(&mut self, batches: Vec<Batch>) -> io::Result<()> {
        let mut lines = Vec::new();
        for Batch { key, activities, position } in batches {
            self.header.marks.insert(key, position);
            let last = self.synced.end.seq + activities.len() as u64;
            for (seq, activity) in (self.synced.end.seq + 1..).zip(activities) {
                let activity = ActivityEvent { seq: Some(seq), ..activity };
                let entry = Entry { activity, mark: (seq == last).then_some((key, position)) };
                lines.extend(line(seq, Kind::Output, &entry));
            }
            self.synced.end.seq = last;
        }
        if !lines.is_empty() {
            let log = &mut self.synced.lines;
            log.live().write_all_at(&lines, log.length)?;
            log.live().sync_data()?;
            log.length += lines.len() as u64;
        }
        Ok(())
    }

    /// Erases the titles, prompts and replies of removed sessions from the log. Their activity events stay,
    /// so that cursors and sequence numbers do not change. After an error the log must be opened again.
    pub fn erase_removed(&mut self, exists: impl Fn(Uuid) -> bool) -> io::Result<()> {
        let lines = &self.synced.lines;
        let mut content = vec![0; lines.length as usize];
        lines.fill_at(&mut content, 0)?;
        let mut erased = Vec::with_capacity(content.len());
        let mut existing = HashMap::new();
        for record in event_cache::lines(&content) {
            let record = record.map_err(io::Error::other)?;
            let entry = json::parse_own::<Entry<ActivityEvent>>(record.payload).ok();
            let is_removed = |key: Uuid| !*existing.entry(key).or_insert_with(|| exists(key));
            match entry.filter(|it| it.activity.title.is_some()) {
                Some(Entry { activity, mark }) if activity.key.is_some_and(is_removed) => {
                    let payload = json::to_vec(&Entry { activity: without_text(activity), mark });
                    Record { payload: &payload, ..record }.encode(&mut erased);
                }
                _ => record.encode(&mut erased),
            }
        }
        if erased == content { Ok(()) } else { self.replace(&erased, self.synced.start()) }
    }

    pub fn needs_trim(&self) -> bool {
        self.synced.end.seq - self.synced.start() >= 2 * EVENTS_KEPT
            || self.synced.lines.length >= 2 * BYTES_KEPT
    }

    /// Drops the oldest activity events. After an error the log must be opened again.
    pub fn trim(&mut self) -> io::Result<()> {
        let Synced { lines, end } = &self.synced;
        let offset = |seq| lines.offset_after(seq).map_err(io::Error::other);
        let mut start = end.seq.saturating_sub(EVENTS_KEPT).max(lines.after);
        while lines.length - offset(start)? > BYTES_KEPT {
            start += (end.seq - start).div_ceil(8);
        }
        let mut content = line(start, Kind::Fact, &self.header);
        let header = content.len();
        let from = offset(start)?;
        content.resize(header + (lines.length - from) as usize, 0);
        lines.fill_at(&mut content[header..], from)?;
        self.replace(&content, start)
    }

    /// Replaces the log's file with `content`, which holds the activity events after the cursor `start`.
    fn replace(&mut self, content: &[u8], start: u64) -> io::Result<()> {
        private::replace(&self.path, content).and_then(|()| private::sync_entry(&self.path))?;
        let file = private::file().open(&self.path)?;
        self.synced.lines = History::of_file(file, content.len() as u64, start);
        Ok(())
    }
}

fn without_text(activity: ActivityEvent) -> ActivityEvent {
    ActivityEvent {
        title: None,
        prompt: None,
        prompt_truncated: false,
        text: None,
        text_truncated: false,
        addressed_to: None,
        message: None,
        ..activity
    }
}

fn line(seq: u64, kind: Kind, payload: &impl Serialize) -> Vec<u8> {
    let mut line = Vec::new();
    Record { seq, at: canopy_shim::now(), kind, payload: &json::to_vec(payload) }.encode(&mut line);
    line
}

/// The contents of a log file, up to the end of its last complete batch.
#[derive(Default)]
struct Scan {
    header: Option<Header>,
    marks: HashMap<Uuid, ReadPosition>,
    start: u64,
    end: u64,
    length: u64,
    damaged: bool,
}

impl Scan {
    fn of(file: &File) -> io::Result<Self> {
        let mut found = Self::default();
        let mut file = BufReader::new(file);
        let mut line = Vec::new();
        let mut position = 0;
        loop {
            line.clear();
            position += file.read_until(b'\n', &mut line)? as u64;
            let Some(whole) = line.strip_suffix(b"\n") else { return Ok(found) };
            found.damaged |= found.read_line(whole, position).is_none();
        }
    }

    fn read_line(&mut self, line: &[u8], position: u64) -> Option<()> {
        let record = Record::decode(line)?;
        if record.kind == Kind::Fact {
            let mut header: Header = json::parse_own(record.payload).ok()?;
            self.marks = std::mem::take(&mut header.marks);
            self.header = Some(header);
            self.start = record.seq;
        } else {
            let entry: Entry<IgnoredAny> = json::parse_own(record.payload).ok()?;
            let Some((key, mark)) = entry.mark else { return Some(()) };
            self.marks.insert(key, mark);
        }
        self.end = record.seq;
        self.length = position;
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: Uuid = Uuid::from_u128(7);

    fn batch(through: u64, count: usize, text: &str) -> Vec<Batch> {
        let activity = ActivityEvent { text: Some(text.into()), ..ActivityEvent::default() };
        let position = ReadPosition { through, ..ReadPosition::default() };
        vec![Batch { key: KEY, activities: vec![activity; count], position }]
    }

    #[test]
    fn a_batch_that_is_cut_anywhere_is_discarded_and_damage_begins_an_epoch() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("chronicle");
        let mut log = Log::open(&path).unwrap();
        log.add(batch(10, 1, "one")).unwrap();
        let before = log.synced.clone();
        log.add(batch(20, 2, "two")).unwrap();
        let mut whole = std::fs::read(&path).unwrap();
        for cut in (before.lines.length as usize..whole.len()).rev().step_by(17) {
            std::fs::write(&path, &whole[..cut]).unwrap();
            let log = Log::open(&path).unwrap();
            assert_eq!((&log.synced.end, log.header.marks[&KEY].through), (&before.end, 10));
        }
        whole[before.lines.length as usize - 5] ^= 1;
        std::fs::write(&path, &whole).unwrap();
        let log = Log::open(&path).unwrap();
        assert_ne!(log.synced.end.epoch, before.end.epoch);
        assert_eq!(log.header.marks[&KEY].through, 20);
    }

    #[test]
    fn it_is_bounded_in_number_and_in_bytes() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("chronicle");
        let mut log = Log::open(&path).unwrap();
        log.add(batch(10, 2000, "short")).unwrap();
        assert!(log.needs_trim());
        log.trim().unwrap();
        let mut log = Log::open(&path).unwrap();
        assert_eq!((log.synced.start(), log.synced.end.seq), (1000, 2000));
        assert_eq!(log.synced.after(1000).unwrap()[0].seq, Some(1001));

        log.add(batch(20, 600, &"x".repeat(32_000))).unwrap();
        assert!(log.needs_trim());
        log.trim().unwrap();
        assert!((BYTES_KEPT / 2..BYTES_KEPT + 1024).contains(&path.metadata().unwrap().len()));
        assert_eq!(Log::open(&path).unwrap().synced.after(2599).unwrap()[0].seq, Some(2600));
    }
}
