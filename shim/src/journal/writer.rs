//! Appends records to a journal, and repairs what a crash or a reboot left behind.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;

use canopy_journal::record::{Fact, JUMP, Kind, Record};
use canopy_wire::{Millis, Seq, json};

use super::contents::sealed_length;
use super::{FILE, SEALED_FILE, line_around, line_start};
use crate::provenance::{self, Provenance};
use crate::{crash, now, private, process};

/// The file that holds the id of the boot in which the journal was last written.
const BOOT_FILE: &str = "boot";
/// The bytes that end a torn (partly written) line. The `~` spoils the checksum of a record that
/// lacked only its newline.
const TORN_END: &[u8] = b"~\n";

/// Appends to a journal. A writer holds the journal's lock until it is dropped.
pub struct Writer {
    file: Arc<File>,
    /// The position in the journal of the file's first byte. What comes before it is sealed.
    base: u64,
    /// The sequence number of the first byte of `pending`.
    next: Seq,
    /// Records that have sequence numbers but are not written yet.
    pending: Vec<u8>,
}

/// Whether a session is open or has stopped when its journal is sealed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SessionState {
    Open,
    Stopped,
}

impl Writer {
    /// Starts a journal with its first decision.
    pub fn create(folder: &Path, decision: &[u8]) -> io::Result<()> {
        let path = folder.join(FILE);
        let file = private::file().create_new(true).open(&path)?;
        provenance::stamp(&path, &file);
        let mut writer = Self { file: file.into(), base: 0, next: 0, pending: Vec::new() };
        writer.append(decision)?;
        crash::point("journal.appended");
        private::sync_ahead(&writer.file)?;
        // Create the sealed file now, although it is empty. A backup tool such as rsync lists a folder before it
        // copies it, and would miss a file that first appeared in between.
        private::file().open(folder.join(SEALED_FILE))?;
        // The boot file needs no sync: only a reboot can lose it, and a missing file is read as a reboot.
        private::file().open(folder.join(BOOT_FILE))?.write_all(process::boot()?.as_bytes())?;
        private::sync_entry(&path)
    }

    /// Takes the journal's lock, without writing anything. Returns `None` if a holder has the lock.
    pub fn lock(folder: &Path) -> io::Result<Option<File>> {
        let path = folder.join(FILE);
        match private::try_lock(File::options().read(true).append(true).open(&path)?)? {
            Some(file) if private::is_at(&file, &path)? => Ok(Some(file)),
            // A holder may have replaced the journal's file between the open and the lock. This lock is then on
            // the old file, while the holder has the lock of the new one.
            Some(_) | None => Ok(None),
        }
    }

    /// Takes over a locked journal whose last writer may have died at any point.
    pub fn recover(folder: &Path, file: File) -> io::Result<Self> {
        Self::recover_if(folder, file, || true)
    }

    /// Like [`Self::recover`], but calls `may_mend` before repairing the journal, and fails if it
    /// returns false.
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
            // Skip ahead, so that sequence numbers that clients may have seen, but that the file
            // has lost, are never reused.
            writer.next += JUMP;
            writer.record(&Fact::Jump { rebooted, copied });
            writer.flush()?;
        }
        crash::point("recover.mended");
        // The last writer may have died before a sync, and what it wrote is about to be acknowledged.
        writer.file.sync_data()?;
        // The last writer may likewise have died before the rename of a new file was synced.
        if writer.base > 0 {
            private::sync_entry(&path)?;
        }
        if provenance != Provenance::Original {
            provenance::stamp(&path, &writer.file);
        }
        if rebooted {
            private::replace(&folder.join(BOOT_FILE), process::boot()?.as_bytes())?;
        }
        Ok(writer)
    }

    /// Takes over a locked journal that the previous writer handed over intact, so that it needs no repair.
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
                let base = sealed_length(&file)?;
                return Ok((Self { file: file.into(), base, next, pending: Vec::new() }, tail));
            }
            end = line_start(&file, newline)?;
        }
        Err(io::Error::new(io::ErrorKind::InvalidData, "the journal holds no whole record"))
    }

    /// Returns the journal's live file: the uncompressed one, to which records are appended.
    /// [`Self::start_new_file`] replaces it.
    pub fn file(&self) -> &Arc<File> {
        &self.file
    }

    /// The position in the journal of the live file's first byte.
    pub fn base(&self) -> u64 {
        self.base
    }

    /// How many bytes have been written to the journal, including those that are sealed.
    pub fn length(&self) -> io::Result<u64> {
        Ok(self.base + self.file.metadata()?.len())
    }

    /// Replaces the live file by an almost empty one, once [`super::compress`] has copied the journal's first
    /// `sealed` bytes. Fails with `Interrupted` if the journal has grown since. The new file is locked before it
    /// gets its name, so no other writer can come between.
    pub fn start_new_file(
        &mut self,
        folder: &Path,
        sealed: u64,
        state: SessionState,
    ) -> io::Result<()> {
        if self.has_pending() || self.length()? != sealed {
            return Err(io::ErrorKind::Interrupted.into());
        }
        let path = folder.join(FILE);
        let draft = path.with_added_extension("new");
        let replaced = self.successor(&draft, sealed, state).and_then(|successor| {
            crash::point("seal.drafted");
            if !private::is_at(&self.file, &path)? {
                return Err(io::Error::other(
                    "the journal has been replaced, as by restoring a backup",
                ));
            }
            provenance::stamp_either(&path, [&self.file, &successor.file]);
            fs::rename(&draft, &path).map(|()| successor)
        });
        *self = replaced.inspect_err(|_| drop(fs::remove_file(&draft)))?;
        crash::point("seal.replaced");
        private::sync_entry(&path)
    }

    /// Creates, locks and syncs the live file that is to follow the journal's first `sealed` bytes.
    fn successor(&self, path: &Path, sealed: u64, state: SessionState) -> io::Result<Self> {
        private::delete(path)?;
        let file = private::file().append(true).open(path)?;
        file.try_lock()?;
        let mut writer =
            Self { file: file.into(), base: sealed, next: self.next, pending: Vec::new() };
        // The fact is written twice, so that one damaged byte cannot cut the live file off from the sealed part.
        for _ in 0..2 {
            writer.record(&Fact::Sealed { bytes: sealed, open: state == SessionState::Open });
        }
        writer.flush()?;
        writer.file.sync_data()?;
        Ok(writer)
    }

    /// The sequence number that the next record will have.
    pub fn next_seq(&self) -> Seq {
        self.next + self.pending.len() as Seq
    }

    /// Gives a record its sequence number and queues it for the next [`Self::flush`].
    pub fn push(&mut self, at: Millis, kind: Kind, payload: &[u8]) {
        Record { seq: self.next_seq(), at, kind, payload }.encode(&mut self.pending);
    }

    pub fn record(&mut self, fact: &Fact) {
        self.push(now(), Kind::Fact, &json::to_vec(fact));
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// Writes the pending records. Whatever cannot be written stays pending, so a later call loses nothing.
    pub fn flush(&mut self) -> io::Result<()> {
        while self.has_pending() {
            let written = self.file.write(&self.pending)?;
            self.pending.drain(..written);
            self.next += written as Seq;
        }
        self.pending = Vec::new();
        Ok(())
    }

    /// Writes a decision immediately or not at all. A decision that failed on a full disk must not
    /// appear later, when there is space again.
    pub fn append(&mut self, decision: &[u8]) -> io::Result<()> {
        self.append_at(now(), decision)
    }

    /// Appends decisions that carry their own timestamps, and syncs them together.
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
    /// The last line has no newline.
    Torn,
    /// The last line ends in a newline, but is not a valid record.
    Damaged,
}
