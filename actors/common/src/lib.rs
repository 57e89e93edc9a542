//! Utilities that every part of the daemon uses.
//!
//! All actors run on one thread and never block it. Work on disk goes through [`off_thread`].

pub mod clock;
pub mod config;
pub mod executable;
pub mod exit;
pub mod failpoint;
pub mod json_file;
pub mod mailbox;
pub mod metrics;
pub mod packed;
pub mod port;
pub mod task;
#[cfg(feature = "testing")]
pub mod testing;

use canopy_supervisor::SendError;
use canopy_wire::{ErrorCode, Refusal};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

/// Runs `work` on the blocking pool. A panic in it becomes a panic of the calling actor.
pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await {
        Ok(value) => value,
        Err(error) => match error.try_into_panic() {
            Ok(panic) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and is about to drop this future.
            Err(_) => std::future::pending().await,
        },
    }
}

/// Builds the error that a client gets when a disk operation fails.
pub fn storage_refusal(error: impl std::fmt::Display) -> Refusal {
    let message = format!(
        "canopy cannot use its files: {error}; check the free space and permissions of its folder"
    );
    ErrorCode::Storage.because(message)
}

/// Builds the error that a client gets when an actor has crashed or is parked (no longer restarted, because
/// it kept failing).
pub fn unavailable(error: SendError) -> Refusal {
    ErrorCode::Unavailable
        .because(format!("a part of the daemon failed ({error}); try again, or see `canopy tree`"))
}

/// The variables that a process of this user's was started with, each as `NAME=VALUE`. This function blocks.
pub fn process_environment(pid: u32) -> Vec<String> {
    let (pid, Ok(mut system)) = (Pid::from_u32(pid), System::new()) else { return Vec::new() };
    let details = ProcessRefreshKind::nothing().without_tasks().with_environ(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, details);
    let variables = system.process(pid).into_iter().flat_map(|process| process.environ());
    variables.filter_map(|variable| Some(variable.to_str()?.into())).collect()
}
