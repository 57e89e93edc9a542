//! What all actors share, and the tree that they hang in.

use std::cell::RefCell;
use std::os::unix::net::UnixListener;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use canopy_config::home::Home;
use canopy_config::settings::{BadSettings, Settings};
use canopy_supervisor::{ChildSpec, Handle, Strategy, Supervisor};
use tokio::sync::{SetOnce, watch};
use tracing::{info, warn};

use crate::access::{Devices, Tokens};
use crate::accounts::{self, Limits};
use crate::audience::Audience;
use crate::boot::{Executable, Options};
use crate::catalog::{self, Catalog};
use crate::clock::Clock;
use crate::fleet::Fleet;
use crate::jobs::runner::Runner;
use crate::jobs::{self, Jobs};
use crate::listeners::{self, Asset, Port};
use crate::notifier::{self, Notifications};
use crate::operations::{self, Operations};
use crate::peers::{self, Peers};
use crate::registry::{self, Registry};
use crate::relay::{self, Relay};
use crate::sampler::{self, Sampler};
use crate::sessions::launch::Drafts;
use crate::upgrade::{self, Upgrade};
use crate::workers::{self, Workers};
use crate::{awake, reaper};

/// Why the daemon is leaving.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Stopping,
    Restarting,
    /// This process becomes the new binary.
    Upgrading,
}

pub struct Daemon {
    pub home: Home,
    pub machine_id: String,
    pub executable: Arc<Executable>,
    /// Sessions that bring no environment get the login shell's, not this process's.
    pub login_env: bool,
    /// Set if this daemon is `canopy runner`.
    pub runner: Option<Runner>,
    pub root: Supervisor,
    pub registry: Registry,
    pub audience: Rc<Audience>,
    pub fleet: Fleet,
    pub peers: Peers,
    pub catalog: Catalog,
    pub notifications: Notifications,
    pub relay: Relay,
    pub jobs: Jobs,
    pub exit: SetOnce<Exit>,
    pub upgrade: Upgrade,
    pub workers: Workers,
    pub operations: Operations,
    pub sampler: Handle<Sampler>,
    pub http: RefCell<Port>,
    pub mirror: RefCell<Port>,
    pub tokens: Tokens,
    pub limits: Limits,
    pub drafts: Drafts,
    pub devices: Devices,
    pub assets: &'static [Asset],
    pub shim: &'static [u8],
    pub clock: Rc<Clock>,
    /// Replaced on a reload; subscribe to hear of it.
    pub settings: watch::Sender<Arc<Settings>>,
}

impl Daemon {
    pub fn new(
        Options { home, login_env, assets, shim, .. }: Options,
        runner: Option<Runner>,
        settings: Settings,
        machine_id: String,
        executable: Executable,
    ) -> Self {
        let (settings, clock) = (watch::Sender::new(Arc::new(settings)), Rc::new(Clock::new()));
        Self {
            registry: Registry::new(home.clone(), settings.subscribe(), clock.clone()),
            catalog: Catalog::new(),
            root: Supervisor::new(Strategy::OneForOne).budget(20, Duration::from_secs(60)),
            upgrade: Upgrade::new(executable.build()),
            executable: executable.into(),
            audience: Rc::default(),
            fleet: Fleet::new(),
            notifications: Notifications::new(&home),
            peers: Peers::new(),
            relay: Relay::new(&home),
            jobs: Jobs::new(&home),
            exit: SetOnce::new(),
            workers: Workers::new(),
            operations: Operations::default(),
            sampler: Handle::new(),
            http: RefCell::default(),
            mirror: RefCell::default(),
            tokens: Tokens::new(&home),
            limits: Limits::default(),
            drafts: Drafts::default(),
            devices: Devices::new(&home),
            assets,
            shim,
            settings,
            clock,
            home,
            machine_id,
            login_env,
            runner,
        }
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    /// Reads `config.toml` again. If it is wrong, the settings stay as they are.
    pub async fn reload(&self) -> Result<(), BadSettings> {
        self.reload_with(|fresh, _| fresh).await
    }

    /// As [`Self::reload`], but `merge` makes the new settings from the file's and the current ones.
    pub async fn reload_with(
        &self,
        merge: impl FnOnce(Settings, &Settings) -> Settings,
    ) -> Result<(), BadSettings> {
        let (home, runner) = (self.home.clone(), self.runner.clone());
        let loaded = crate::off_thread(move || load_settings(&home, runner.as_ref())).await;
        let settings = loaded.inspect_err(|error| warn!("keeping the old settings: {error}"))?;
        self.settings.send_if_modified(|current| {
            let settings = merge(settings, current);
            let changed = **current != settings;
            if changed {
                info!("settings reloaded");
                *current = settings.into();
            }
            changed
        });
        Ok(())
    }

    /// The first reason given stands.
    pub fn leave(&self, exit: Exit) {
        let _ = self.exit.set(exit);
    }

    /// Children start in this order, and stop in the reverse: clients are told first.
    pub fn tree(self: &Rc<Self>, socket: UnixListener) -> Supervisor {
        self.root
            .clone()
            .child(registry::spec(self).critical())
            .child(registry::chronicle::chronicler::spec(self))
            .child(
                ChildSpec::supervisor("sessions", "supervisor", self.registry.branches())
                    .critical(),
            )
            .child(ChildSpec::supervisor("workers", "supervisor", &self.workers.branch))
            .child(workers::spec(self))
            .child(registry::archivist::spec(self))
            .child(operations::spec(self))
            .child(accounts::spec(self))
            .child(catalog::spec(self))
            .child(reaper::spec(self))
            .child(notifier::spec(self))
            .child(sampler::spec(self))
            .child(awake::spec(self))
            .child(ChildSpec::supervisor("peers", "supervisor", &self.peers.branch))
            .child(peers::spec(self))
            .child(relay::spec(self))
            .child(jobs::spec(self))
            .child(upgrade::spec(self))
            .child(listeners::spec(self, socket).critical())
    }
}

/// Blocks.
pub fn load_settings(home: &Home, runner: Option<&Runner>) -> Result<Settings, BadSettings> {
    let file = home.config_file();
    runner.map_or_else(|| Settings::load(&file), |runner| runner.load_settings(&file))
}
