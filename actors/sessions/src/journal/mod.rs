//! Reads a session's journal from disk, and maintains the caches that are derived from it. Everything in this
//! module blocks.

pub(crate) mod archive;
pub(crate) mod checkpoint;
mod reader;
mod stored;
mod tally;

pub use self::reader::JournalError;
pub(crate) use self::reader::JournalReader;
pub(crate) use self::stored::{for_each_event, is_too_new, unreadable_row};
pub use self::stored::{stored_row, stored_session};
