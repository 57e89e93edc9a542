//! The messages that machines exchange through NATS.
//!
//! A message's sender is read only from its [`subject`], because the subject is what a server's permissions
//! can restrict.

mod envelope;
mod heartbeat;
pub mod job;
mod packet;
pub mod permissions;
mod roster;
pub mod subject;

pub use envelope::{DeliveryMode, Envelope};
pub use heartbeat::{Departure, Dropped, Heartbeat, MISSED_HEARTBEATS};
pub use packet::{Packet, PacketKind};
pub use roster::{Roster, hash};
