//! A session's event cache, and a reader's position in it.

pub mod cursor;
pub mod history;
