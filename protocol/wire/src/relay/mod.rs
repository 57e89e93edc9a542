//! What machines say to each other through NATS.
//!
//! Who sent a message is read from its [`subject`] alone, since that is what a server's permissions
//! can hold a machine to.

mod envelope;
mod heartbeat;
pub mod job;
mod name;
pub mod permissions;
mod roster;
pub mod subject;

pub use envelope::{Envelope, Route};
pub use heartbeat::{Departure, Dropped, Heartbeat, MISSED_BEATS};
pub use name::Name;
pub use roster::{Roster, hash};
