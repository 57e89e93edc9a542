//! Seeded chaos, and the checker that judges what came of it. None of it shares code with canopy.
//!
//! A seed fixes what each client and the saboteur choose. It does not fix how they interleave.
#![allow(clippy::unwrap_used)]

mod caller;
mod check;
mod clients;
mod dice;
mod evidence;
pub mod fleet;
mod link;
mod round;
mod saboteur;
mod stage;

pub use caller::Caller;
pub use check::check;
pub use dice::Dice;
pub use evidence::{Entry, Evidence, View};
pub use round::{Counts, round};
pub use stage::{finish_work, history_from_journal, notes, parse_notes, stage};
