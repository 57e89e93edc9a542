//! Every format and pure state machine of canopy.
//!
//! A session's journal is a sequence of [`record`]s. [`session`] folds them into state and
//! [`event`]s, with an [`engine`] reading the agent's own lines. [`event_log`] serializes those
//! events once, and [`wire`] carries them to clients. None of that touches a file or a clock; only
//! [`settings`] and [`home`] look at the machine.

pub mod acp;
pub mod clock;
pub mod engine;
pub mod environment;
pub mod event;
pub mod event_log;
pub mod holder;
pub mod home;
pub mod json;
pub mod limits;
pub mod record;
pub mod relay;
pub mod reply;
pub mod session;
pub mod settings;
pub mod stamp;
pub mod wire;
pub mod worker;

/// A place in a session's history. Increasing, not consecutive, and below 2^53.
pub type Seq = u64;

/// Milliseconds since the Unix epoch.
pub type Millis = u64;

/// The exit status that says "my configuration is wrong; starting me again will not help".
pub const EXIT_BAD_CONFIG: u8 = 78;
