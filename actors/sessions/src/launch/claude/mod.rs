//! What a launch needs to know about Claude Code: its files, its accounts, its VS Code extension and its
//! terminal interface.

mod account_folder;
mod endpoint;
pub mod extension;
pub mod files;
pub mod remote;
pub mod route;
pub mod terminal;
pub mod transcripts;
