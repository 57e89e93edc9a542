//! The web console's files, the extension host and the helper program, as `build.rs` made them.

use canopy_daemon::{Asset, Embedded};

pub static EMBEDDED: Embedded = Embedded {
    assets: include!(concat!(env!("OUT_DIR"), "/assets.rs")),
    extension_host: include_bytes!(concat!(env!("OUT_DIR"), "/shim/shim.cjs")),
    helper: include_bytes!(concat!(env!("OUT_DIR"), "/helper")),
};
