//! A session as a pure function of its journal.
//!
//! [`fold`] turns a journal's records into state and events, and an [`engine`] translates the agent's own lines for it.
//! Nothing here uses a file, a clock or random numbers, which `clippy.toml` enforces.

pub mod clock;
pub mod engine;
#[cfg(test)]
mod engine_tests;
pub mod fold;
pub mod imported;
pub mod launch;
