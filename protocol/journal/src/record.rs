//! The journal's lines, and the facts that its writer records.
//! `docs/reference/journal.md` gives the format.

use canopy_wire::{Millis, Seq};
use serde::{Deserialize, Serialize};

/// The version of the journal's format, stated in its first record.
pub const FORMAT: u32 = 1;
/// How far sequence numbers skip ahead when the end of the journal may have been lost.
pub const JUMP: Seq = 1 << 32;
/// The number of hex digits that can hold any [`Seq`].
const SEQ_DIGITS: usize = 14;

const CHECKSUM: std::ops::Range<usize> = 0..8;
const SEQ: std::ops::Range<usize> = 9..9 + SEQ_DIGITS;
const TIME: std::ops::Range<usize> = 24..36;
const KIND: usize = 37;
/// Bytes before a record's payload.
pub const HEADER: usize = 39;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u8)]
pub enum Kind {
    /// A line of the agent's stdout.
    Output = b'<',
    /// A line of the agent's stderr.
    Diagnostic = b'!',
    /// A decision of the daemon, then a tab before each line that it sent to the agent.
    Decision = b'>',
    Fact = b'*',
}

/// One line of a journal. Each of its bytes has a sequence number, starting at `seq`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record<'a> {
    pub seq: Seq,
    pub at: Millis,
    pub kind: Kind,
    /// The record's content, which never contains a newline.
    pub payload: &'a [u8],
}

impl<'a> Record<'a> {
    /// The sequence number of the record's newline. This is the cursor of a client that has all of the
    /// record's events.
    pub fn last(&self) -> Seq {
        self.seq + (HEADER + self.payload.len()) as Seq
    }

    pub fn encode(&self, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([b' '; HEADER]);
        out.extend(self.payload);
        let line = &mut out[start..];
        write_hex(&mut line[SEQ], self.seq);
        write_hex(&mut line[TIME], self.at);
        line[KIND] = self.kind as u8;
        let checksum = crc32fast::hash(&line[CHECKSUM.end..]);
        write_hex(&mut line[CHECKSUM], checksum.into());
        out.push(b'\n');
    }

    /// Decodes a line, given without its newline. Returns `None` if it is incomplete or damaged.
    pub fn decode(line: &'a [u8]) -> Option<Self> {
        let payload = line.get(HEADER..)?;
        let mut checksum = [0; CHECKSUM.end];
        write_hex(&mut checksum, crc32fast::hash(&line[CHECKSUM.end..]).into());
        if line[CHECKSUM] != checksum {
            return None;
        }
        let kinds = [Kind::Output, Kind::Diagnostic, Kind::Decision, Kind::Fact];
        let kind = kinds.into_iter().find(|kind| *kind as u8 == line[KIND])?;
        Some(Self { seq: read_hex(&line[SEQ]), at: read_hex(&line[TIME]), kind, payload })
    }
}

fn write_hex(digits: &mut [u8], mut value: u64) {
    for digit in digits.iter_mut().rev() {
        *digit = b"0123456789abcdef"[(value & 0xf) as usize];
        value >>= 4;
    }
}

/// Parses hex without a branch per digit, for speed: every record is read twice. The digits need no
/// validation, because the checksum covers them.
fn read_hex(digits: &[u8]) -> u64 {
    digits
        .iter()
        .fold(0, |value, digit| value << 4 | u64::from(((digit & 0xf) + 9 * (digit >> 6)) & 0xf))
}

/// What the journal's writer saw. Old holders write these, so a variant never changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fact", rename_all = "snake_case")]
pub enum Fact {
    /// Sequence numbers skipped ahead, after an incomplete last record, a reboot or a restore.
    Jump {
        rebooted: bool,
        /// The journal is a copy of another file, so the processes that it names are not its own.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        copied: bool,
    },
    /// The bytes just before this record are a decision that was only partly written, and was refused.
    Void,
    /// The journal's first `bytes` are compressed in another file, and this file continues from there.
    Sealed {
        bytes: u64,
        /// Whether the session was open at the time.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        open: bool,
    },
    Spawned {
        agent: Process,
        holder_pid: u32,
        #[serde(default)]
        holder_started: u64,
    },
    SpawnFailed {
        error: String,
    },
    /// The agent's holder died, and `holder` has taken its place.
    Adopted {
        holder: Process,
    },
    /// The process `ssh` now connects the holder to the agent on its host.
    Linked {
        ssh: Process,
    },
    /// The link to the agent's host was lost. The agent works on there.
    LinkLost {
        cause: String,
    },
    /// The agent wrote a line that was over the size limit. Only its beginning is kept.
    Overlong {
        head: String,
    },
    /// The pid and start time of each of the agent's current children. They are recorded so that they can be
    /// ended along with the agent if the holder cannot do that.
    Children {
        children: Vec<(u32, u64)>,
    },
    /// The holder was told to end the agent, or both were sent TERM from outside.
    Terminating,
    /// Both fields are `None` if the holder was not the agent's parent, since only a parent learns the status.
    Exited {
        code: Option<i32>,
        signal: Option<i32>,
    },
    #[serde(other)]
    Unknown,
}

/// Identifies one process uniquely. Pids are reused, but not with the same start time in the same boot.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Process {
    pub pid: u32,
    /// The process's start time, in the kernel's own unit.
    pub started: u64,
    pub boot: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: Record<'_> =
        Record { seq: 0x1_0000_002a, at: 0x01a2_a127_7c00, kind: Kind::Output, payload: b"{}" };

    fn line() -> Vec<u8> {
        let mut line = Vec::new();
        RECORD.encode(&mut line);
        line
    }

    #[test]
    fn the_format_is_the_documented_one() {
        let line = line();
        assert_eq!(&line[8..], b" 0000010000002a 01a2a1277c00 < {}\n");
        assert_eq!(RECORD.last(), RECORD.seq + line.len() as u64 - 1);
        assert_eq!(Record::decode(&line[..line.len() - 1]), Some(RECORD));
    }

    #[test]
    fn any_changed_byte_or_cut_is_noticed() {
        let line = line();
        for at in 0..line.len() - 1 {
            let mut flipped = line[..line.len() - 1].to_vec();
            flipped[at] ^= 1;
            assert_eq!(Record::decode(&flipped), None);
            assert_eq!(Record::decode(&line[..at]), None);
        }
    }
}
