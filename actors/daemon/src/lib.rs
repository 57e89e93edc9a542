//! The canopy daemon: its start-up, its listeners, and the supervision tree that all its actors are in.
//! This is the only crate that knows every part.

mod boot;
mod listeners;
mod tree;

pub use boot::{Failure, Options, run, run_jobs};
pub use listeners::Asset;
pub use tree::Embedded;
