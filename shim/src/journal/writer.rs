//! Appending records, and mending what a crash or a reboot left.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::Path;

use canopy_journal::record::{Fact, JUMP, Kind, Record};
use canopy_wire::{Millis, Seq, json};

use super::{FILE, line_around, line_start};
use crate::provenance::{self, Provenance};
use crate::{crash, now, private, process};

/// Names the boot in which the journal was last written.
const BOOT_FILE: &str = "boot";
/// Ends a torn line. The extra byte spoils the checksum of one that lacked only its newline.
const TORN_END: &[u8] = b"~\n";

/// Holds the journal's lock until it is dropped.
pub struct Writer {
    file: File,
    /// The number of the first byte of `pending`.
    next: Seq,
    /// Numbered, and not written yet.
    pending: Vec<u8>,
}

impl Writer {
    /// Starts a journal with its first decision.
    pub fn create(folder: &Path, decision: &[u8]) -> io::Result<()> {
        let path = folder.join(FILE);
        let file = private::file().create_new(true).open(&path)?;
        provenance::stamp(&path, &file);
        Self { file, next: 0, pending: Vec::new() }.commit(decision)?;
        // Only a reboot can lose this, so it needs no sync.
        private::file().open(folder.join(BOOT_FILE))?.write_all(process::boot()?.as_bytes())?;
        private::sync_entry(&path)
    }

    /// Takes the lock; `None` means that a holder has it. Nothing is written yet.
    pub fn lock(folder: &Path) -> io::Result<Option<File>> {
        let file = File::options().read(true).append(true).open(folder.join(FILE))?;
        match file.try_lock() {
            Ok(()) => Ok(Some(file)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    /// Takes over a locked journal whose last writer may have died at any point.
    pub fn recover(folder: &Path, file: File) -> io::Result<Self> {
        Self::recover_if(folder, file, || true)
    }

    /// Asks before it writes anything, and fails if it may not.
    pub fn recover_if(
        folder: &Path,
        file: File,
        may_mend: impl FnOnce() -> bool,
    ) -> io::Result<Self> {
        let (mut writer, tail) = Self::after_last_record(file)?;
        let rebooted = match fs::read(folder.join(BOOT_FILE)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => true,
            boot => boot? != process::boot()?.as_bytes(),
        };
        let path = folder.join(FILE);
        let provenance = provenance::check(&path, &writer.file)?;
        let copied = provenance == Provenance::Copy;
        if tail != Tail::Whole || rebooted || copied {
            if !may_mend() {
                return Err(io::Error::other("this build may not mend the journal"));
            }
            if tail == Tail::Torn {
                writer.pending.extend(TORN_END);
                writer.flush()?;
            }
            crash::point("recover.closed");
            // Clients may have seen numbers that the file no longer holds. They are never used again.
            writer.next += JUMP;
            writer.record(&Fact::Jump { rebooted, copied });
            writer.flush()?;
        }
        crash::point("recover.mended");
        // The last writer may have died before a sync, and what it wrote is about to be acknowledged.
        writer.file.sync_data()?;
        if provenance != Provenance::Original {
            provenance::stamp(&path, &writer.file);
        }
        if rebooted {
            private::replace(&folder.join(BOOT_FILE), process::boot()?.as_bytes())?;
        }
        Ok(writer)
    }

    /// Takes over a locked journal that was handed on whole.
    pub fn inherit(file: File) -> io::Result<Self> {
        Ok(Self::after_last_record(file)?.0)
    }

    fn after_last_record(file: File) -> io::Result<(Self, Tail)> {
        let length = file.metadata()?.len();
        let whole = line_start(&file, length)?;
        let mut end = whole;
        while let Some(newline) = end.checked_sub(1) {
            if let Some(record) = Record::decode(&line_around(&file, newline)?) {
                let tail = match (whole == length, end == whole) {
                    (false, _) => Tail::Torn,
                    (true, false) => Tail::Damaged,
                    (true, true) => Tail::Whole,
                };
                let next = record.last() + 1 + (length - end);
                return Ok((Self { file, next, pending: Vec::new() }, tail));
            }
            end = line_start(&file, newline)?;
        }
        Err(io::Error::new(io::ErrorKind::InvalidData, "the journal holds no whole record"))
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// The number that the next record will have.
    pub fn next_seq(&self) -> Seq {
        self.next + self.pending.len() as Seq
    }

    /// Numbers a record, for the next [`Self::flush`] to write.
    pub fn push(&mut self, at: Millis, kind: Kind, payload: &[u8]) {
        Record { seq: self.next_seq(), at, kind, payload }.encode(&mut self.pending);
    }

    pub fn record(&mut self, fact: &Fact) {
        self.push(now(), Kind::Fact, &json::to_vec(fact));
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// What could not be written stays pending, so a later call loses nothing.
    pub fn flush(&mut self) -> io::Result<()> {
        while self.has_pending() {
            let written = self.file.write(&self.pending)?;
            self.pending.drain(..written);
            self.next += written as Seq;
        }
        self.pending = Vec::new();
        Ok(())
    }

    /// Writes a decision now or never: one that was refused must not turn up when space returns.
    pub fn append(&mut self, decision: &[u8]) -> io::Result<()> {
        self.append_at(now(), decision)
    }

    /// Appends decisions that tell of other times, and syncs them together.
    pub fn import(&mut self, decisions: &[(Millis, impl AsRef<[u8]>)]) -> io::Result<()> {
        decisions.iter().try_for_each(|(at, decision)| self.append_at(*at, decision.as_ref()))?;
        self.file.sync_data()
    }

    fn append_at(&mut self, at: Millis, decision: &[u8]) -> io::Result<()> {
        self.flush()?;
        let start = self.next;
        self.push(at, Kind::Decision, decision);
        self.flush().inspect_err(|_| {
            self.pending = Vec::new();
            if self.next > start {
                self.pending.extend(TORN_END);
                self.record(&Fact::Void);
            }
        })
    }

    /// Appends a decision and syncs it.
    pub fn commit(&mut self, decision: &[u8]) -> io::Result<()> {
        self.append(decision)?;
        crash::point("journal.appended");
        self.file.sync_data()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Tail {
    Whole,
    /// The last line has no end.
    Torn,
    /// The last line has an end, and is no record.
    Damaged,
}
