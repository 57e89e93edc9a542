//! Exit codes, which scripts rely on.

use std::process::ExitCode;

use canopy_config::settings::BadSettings;
use canopy_wire::EXIT_BAD_CONFIG;

use crate::output;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Exit(u8);

impl Exit {
    pub const DONE: Self = Self(0);
    pub const FAILED: Self = Self(1);
    pub const USAGE: Self = Self(2);
    pub const NO_DAEMON: Self = Self(3);
    pub const REQUEST_OPEN: Self = Self(4);
    const BAD_CONFIG: Self = Self(EXIT_BAD_CONFIG);
    pub const TIMED_OUT: Self = Self(124);
    pub const CANCELLED: Self = Self(130);

    /// Passes on another program's exit status as this command's own.
    pub fn like(status: u8) -> Self {
        Self(status)
    }
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        exit.0.into()
    }
}

/// A usage error: the arguments parse, but cannot be acted on.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

pub fn usage(message: impl Into<String>) -> anyhow::Error {
    Usage(message.into()).into()
}

/// Prints an error, and returns its exit code. No chain of causes is printed, because each error's own message has its
/// cause and the next step.
pub fn report(error: &anyhow::Error) -> Exit {
    if error.is::<output::ReaderGone>() {
        return Exit::DONE;
    }
    output::note(error);
    if let Some(failure) = error.downcast_ref::<canopy_daemon::Failure>() {
        return Exit(failure.exit_code());
    }
    match error.downcast_ref() {
        Some(canopy_client::Error::StartFailed { status, .. })
            if *status == Some(EXIT_BAD_CONFIG.into()) =>
        {
            Exit::BAD_CONFIG
        }
        _ if error.is::<BadSettings>() => Exit::BAD_CONFIG,
        _ if error.is::<Usage>() => Exit::USAGE,
        _ => Exit::FAILED,
    }
}
