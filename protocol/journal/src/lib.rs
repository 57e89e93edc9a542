//! The formats that outlive a daemon: the journal's records, the event cache, and what the daemon
//! says to holders and terminal hosts. Nothing here reads or writes a file.

pub mod event_cache;
pub mod holder;
pub mod keys;
pub mod launcher;
pub mod record;
pub mod socket_path;
pub mod terminal;
pub mod worker;
pub mod worktree;
