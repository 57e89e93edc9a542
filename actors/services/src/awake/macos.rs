//! Holding off idle sleep with a power assertion. The display still sleeps, and so does a closed Mac.

pub const PROGRAM: &str = "caffeinate";
pub const ARGS: &[&str] = &["-i"];
