//! What launching needs to know of Claude Code: its files, its accounts, and its two other faces.

mod account_folder;
mod endpoint;
pub mod extension;
pub mod files;
pub mod remote;
pub mod route;
pub mod terminal;
pub mod transcripts;
