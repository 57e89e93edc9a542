//! The web console's files, the extension host and the helper program, as `build.rs` made them.

use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_daemon::{Asset, Embedded};
use canopy_sessions::launch::extension::ExtensionHost;
use canopy_wire::Refusal;
use canopy_wire::environment::Environment;

pub static EMBEDDED: Embedded = Embedded {
    assets: include!(concat!(env!("OUT_DIR"), "/assets.rs")),
    extension_host: include_bytes!(concat!(env!("OUT_DIR"), "/shim/shim.cjs")),
    helper: include_bytes!(concat!(env!("OUT_DIR"), "/helper")),
};

/// Prepares the embedded extension host for `agent`, with this process's environment.
pub fn extension_host(
    home: &Home,
    settings: &Settings,
    agent: &str,
) -> Result<ExtensionHost, Refusal> {
    ExtensionHost::new((home, settings), EMBEDDED.extension_host, agent, Environment::current())
}
