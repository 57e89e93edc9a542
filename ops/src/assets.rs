//! The web console's files and the extension host, as `build.rs` made them.

use canopy_daemon::Asset;

pub static ASSETS: &[Asset] = include!(concat!(env!("OUT_DIR"), "/assets.rs"));
pub static SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim/shim.cjs"));
