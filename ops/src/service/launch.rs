//! What a service runs, whichever manager runs it.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Result, anyhow};
use canopy_client::service::{self, Manager};
use canopy_config::home::Home;

pub const ARGS: [&str; 3] = ["daemon", "run", "--login-env"];

pub struct Launch {
    /// The binary's path with symlinks unresolved, because the daemon watches this path for
    /// upgrades.
    pub program: String,
    /// Only the variables that locate the home. The rest of the installer's environment may hold a
    /// project's secrets.
    pub env: BTreeMap<&'static str, String>,
}

impl Launch {
    pub fn new(home: &Home, manager: Manager) -> Result<Self> {
        let mut env = BTreeMap::from([(service::VARIABLE, manager.name().to_owned())]);
        let inherited: &[_] = match home.chosen() {
            Some(root) => {
                env.insert(Home::VARIABLE, text(root.into())?);
                &["LANG"]
            }
            None => &["LANG", "XDG_CONFIG_HOME", "XDG_DATA_HOME"],
        };
        for name in inherited {
            if let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) {
                env.insert(name, text(value)?);
            }
        }
        Ok(Self { program: text(canopy_client::invoked_path()?.into())?, env })
    }
}

/// XML can carry no control characters but these two.
fn text(value: OsString) -> Result<String> {
    let fits = |text: &&str| !text.contains(|it: char| it.is_control() && !"\n\t".contains(it));
    let unfit = || anyhow!("a service's file cannot hold {value:?}; rename it to plain UTF-8");
    value.to_str().filter(fits).map(Into::into).ok_or_else(unfit)
}
