//! The canopy daemon: a folder for each branch of its supervision tree.
//!
//! Every actor runs on one thread and never blocks it; disk and compression go to a pool. What must
//! outlive an actor's crash is kept beside the actors, in [`daemon::Daemon`], and what must outlive
//! the daemon's is in the journals.

mod access;
mod accounts;
mod audience;
mod awake;
mod boot;
mod catalog;
mod clock;
mod daemon;
mod failpoint;
mod fleet;
mod jobs;
mod json_file;
mod listeners;
mod metrics;
mod notifier;
mod operations;
mod packed;
mod peers;
mod places;
mod reaper;
mod registry;
mod relay;
mod sampler;
mod sessions;
mod upgrade;
mod workers;

pub use boot::{Failure, Options, run, run_jobs};
pub use jobs::runner::Runner;
pub use listeners::Asset;
pub use sessions::launch::checkup::check_agent;
pub use sessions::launch::extension::ExtensionHost;
pub use sessions::launch::login_shell::print_env;
pub use sessions::launch::route::sign_in_command;
pub use sessions::launch::terminal::terminal_command;
pub use upgrade::probe::{SELF_CHECK, self_check};

/// Runs `work` on the blocking pool. A panic in it becomes a panic of the calling actor.
async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) => match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this future.
            Err(_) => std::future::pending().await,
        },
    }
}

/// What to tell a client when the disk would not do what was asked.
fn storage_refusal(error: impl std::fmt::Display) -> canopy_wire::Refusal {
    let message = format!(
        "canopy cannot use its files: {error}; check the free space and permissions of its folder"
    );
    canopy_wire::ErrorCode::Storage.because(message)
}
