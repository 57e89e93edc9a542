//! Helpers for unit tests that run one actor alone, on a paused clock.

#![allow(clippy::unwrap_used)]

use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_supervisor::{ChildSpec, Strategy, Supervisor};
use tempfile::TempDir;

use crate::config::Config;

/// Makes a temporary data folder whose `config.toml` has `settings`, and loads it.
pub fn config(settings: &str) -> (TempDir, Config) {
    let folder = tempfile::tempdir().unwrap();
    let home = Home::at(folder.path());
    std::fs::write(home.config_file(), settings).unwrap();
    (folder, Config::load(home, Settings::load).unwrap())
}

/// Runs `test` on a paused clock. Whenever every task is waiting, the clock jumps to the next timer.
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
