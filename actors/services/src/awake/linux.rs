//! Holding off idle sleep through logind. Closing the lid or choosing Suspend still works.

pub const PROGRAM: &str = "systemd-inhibit";
pub const ARGS: &[&str] = &["--what=idle", "--who=canopy", "--why=An agent is working"];
