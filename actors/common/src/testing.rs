//! Helpers for unit tests that run one actor alone, on a paused clock.

#![allow(clippy::unwrap_used)]

use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_supervisor::{ChildSpec, Strategy, Supervisor};
use tempfile::TempDir;

use crate::config::Config;

/// A data folder of its own, whose `config.toml` has `settings`.
pub fn config(settings: &str) -> (TempDir, Config) {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path());
    std::fs::write(home.config_file(), settings).unwrap();
    (folder, Config::load(home, Settings::load).unwrap())
}

/// Time passes only while everything waits, and then at once.
pub fn on_paused_clock(test: impl Future<Output = ()>) {
    let runtime = || {
        tokio::runtime::Builder::new_current_thread()
            .enable_all()
            .start_paused(true)
            .build()
            .unwrap()
    };
    actix::System::with_tokio_rt(runtime).block_on(test);
}

/// Runs the actor under a supervisor for as long as `test` lasts.
pub async fn supervise(actor: impl Into<ChildSpec>, test: impl Future<Output = ()>) {
    Supervisor::new(Strategy::OneForOne).child(actor).run("test", test).await.unwrap();
}
