//! What a service runs, whichever manager runs it.

use std::collections::BTreeMap;
use std::ffi::OsString;

use anyhow::{Result, anyhow};
use canopy_client::service::{self, Manager};
use canopy_config::home::Home;
use canopy_journal::launcher::LAUNCH;

use super::bundle;

pub const ARGS: [&str; 3] = ["daemon", "run", "--login-env"];

pub struct Launch {
    /// The command of the launcher in the app bundle, which then runs `program`. Where this is empty, the manager
    /// runs `program`, which becomes a launcher by itself.
    pub launcher: Vec<String>,
    /// The binary's path with symlinks unresolved, because the daemon watches this path for
    /// upgrades.
    pub program: String,
    /// The service's environment. It has only variables that belong to no project, because the rest of the installer's
    /// environment may hold a project's secrets.
    pub env: BTreeMap<&'static str, String>,
}

impl Launch {
    pub fn new(home: &Home, manager: Manager) -> Result<Self> {
        let mut launch = Self {
            launcher: Vec::new(),
            program: text(canopy_client::invoked_path()?.into())?,
            env: BTreeMap::from([(service::VARIABLE, manager.name().to_owned())]),
        };
        launch.inherit(&["LANG"])?;
        match home.chosen() {
            Some(root) => drop(launch.env.insert(Home::VARIABLE, text(root.into())?)),
            None => launch.inherit(&["XDG_CONFIG_HOME", "XDG_DATA_HOME"])?,
        }
        if manager == Manager::Launchd {
            // Claude finds its sign-in in the keychain by the user's name.
            launch.inherit(&["USER"])?;
            let socket = home.launcher_socket().to_path_buf();
            let words = [bundle::launcher(home), LAUNCH.into(), home.data().into(), socket];
            launch.launcher = words.into_iter().map(|it| text(it.into())).collect::<Result<_>>()?;
        }
        Ok(launch)
    }

    /// What launchd runs for a command that needs a daemon while no service is installed.
    pub fn on_demand(home: &Home) -> Result<Self> {
        let mut launch = Self::new(home, Manager::Launchd)?;
        launch.inherit(canopy_client::NEUTRAL_VARIABLES)?;
        launch.env.insert(service::VARIABLE, service::ON_DEMAND.into());
        Ok(launch)
    }

    fn inherit(&mut self, names: &[&'static str]) -> Result<()> {
        for name in names {
            if let Some(value) = std::env::var_os(name).filter(|value| !value.is_empty()) {
                self.env.insert(name, text(value)?);
            }
        }
        Ok(())
    }
}

/// Converts a value for a service's file. It must be UTF-8, with no control characters but newline and tab, because XML
/// cannot carry others.
fn text(value: OsString) -> Result<String> {
    let fits = |text: &&str| !text.contains(|it: char| it.is_control() && !"\n\t".contains(it));
    let unfit = || anyhow!("a service's file cannot hold {value:?}; rename it to plain UTF-8");
    value.to_str().filter(fits).map(Into::into).ok_or_else(unfit)
}
