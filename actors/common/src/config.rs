//! The daemon's folders and its current settings.

use std::path::Path;
use std::sync::Arc;

use canopy_config::home::Home;
use canopy_config::settings::{BadSettings, Restart, Settings};
use canopy_supervisor::Policy;
use tokio::sync::watch;
use tracing::{info, warn};

use crate::off_thread;

type Loader = dyn Fn(&Path) -> Result<Settings, BadSettings> + Send + Sync;

/// The daemon's configuration. Clones share the settings, so all of them see a reload.
#[derive(Clone)]
pub struct Config {
    pub home: Home,
    settings: watch::Sender<Arc<Settings>>,
    load: Arc<Loader>,
}

impl Config {
    /// Reads `config.toml` with `load`, which is also used for each later reload. This function blocks.
    pub fn load(
        home: Home,
        load: impl Fn(&Path) -> Result<Settings, BadSettings> + Send + Sync + 'static,
    ) -> Result<Self, BadSettings> {
        let settings = watch::Sender::new(Arc::new(load(&home.config_file())?));
        Ok(Self { home, settings, load: Arc::new(load) })
    }

    pub fn settings(&self) -> Arc<Settings> {
        self.settings.borrow().clone()
    }

    /// Returns a receiver that wakes whenever a reload changes the settings.
    pub fn subscribe(&self) -> watch::Receiver<Arc<Settings>> {
        self.settings.subscribe()
    }

    /// How agents and workers are restarted.
    pub fn restart_policy(&self) -> Policy {
        let Restart { initial, max, fast_fail, park_after } = self.settings().restart;
        Policy { initial, max, fast_fail, park_after: park_after.get() }
    }

    /// Reads `config.toml` again. If the file is invalid, the settings stay as they are.
    pub async fn reload(&self) -> Result<(), BadSettings> {
        self.reload_with(|fresh, _| fresh).await
    }

    /// As [`Self::reload`], but `merge` makes the new settings from the file's and the current ones.
    pub async fn reload_with(
        &self,
        merge: impl FnOnce(Settings, &Settings) -> Settings,
    ) -> Result<(), BadSettings> {
        let file = self.home.config_file();
        let load = self.load.clone();
        let loaded = off_thread(move || load(&file)).await;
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
}
