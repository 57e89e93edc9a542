//! A session's cache of events, and a reader's position in it.

pub mod cursor;
pub mod history;
