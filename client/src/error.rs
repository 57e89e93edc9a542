//! Why a request failed, and what to do about it.

use std::path::PathBuf;
use std::{fmt, io};

use canopy_wire::verbs::{RestartWorker, Verb};
use canopy_wire::{ErrorCode, Refusal};

#[derive(Debug)]
pub enum Error {
    Refused(Refusal),
    NotRunning,
    /// The daemon could not start. This has its exit status and what it wrote to stderr.
    StartFailed {
        status: Option<i32>,
        message: String,
    },
    Unreachable {
        socket: PathBuf,
        cause: io::Error,
    },
    Offline {
        url: String,
        cause: String,
    },
    /// The daemon sent something that this build cannot parse.
    Garbled(String),
    /// The connection was lost during a request that is not safe to send again.
    Unanswered {
        verb: &'static str,
    },
}

impl Error {
    pub fn code(&self) -> Option<ErrorCode> {
        match self {
            Self::Refused(refusal) => Some(refusal.code),
            _ => None,
        }
    }

    /// Describes the error as a cause and a next step. The daemon's messages include their own advice, so those
    /// have no separate next step.
    pub fn diagnosis(&self) -> Diagnosis {
        match self {
            Self::Refused(Refusal { message, .. }) | Self::StartFailed { message, .. } => {
                Diagnosis { cause: message.clone(), next_step: None }
            }
            Self::NotRunning => {
                Diagnosis::new("no daemon is running", "start one with `canopy daemon start`")
            }
            Self::Unreachable { socket, cause } => Diagnosis::new(
                format!("cannot reach the daemon at {}: {cause}", socket.display()),
                match cause.kind() {
                    io::ErrorKind::PermissionDenied => "only the user who owns it may connect",
                    _ => "`canopy daemon logs` may say why",
                },
            ),
            Self::Offline { url, cause } => Diagnosis {
                cause: format!("cannot reach the daemon at {url}: {cause}"),
                next_step: None,
            },
            Self::Garbled(cause) => Diagnosis::new(
                format!("this version of canopy cannot read the daemon's answer ({cause})"),
                "if the daemon is older, `canopy daemon upgrade --now` replaces it without ending any turn",
            ),
            Self::Unanswered { verb } => Diagnosis::new(
                "the daemon went away before it answered, so that may or may not have been done",
                match *verb {
                    RestartWorker::NAME => "see `canopy tree` before you repeat it",
                    _ => "see `canopy ls` before you repeat it",
                },
            ),
        }
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.diagnosis().fmt(out)
    }
}

impl std::error::Error for Error {}

/// What is wrong, and what to do about it. It is displayed as "cause; next step".
#[derive(Clone, Debug, PartialEq)]
pub struct Diagnosis {
    pub cause: String,
    pub next_step: Option<String>,
}

impl Diagnosis {
    pub fn new(cause: impl Into<String>, next_step: impl Into<String>) -> Self {
        Self { cause: cause.into(), next_step: Some(next_step.into()) }
    }
}

impl fmt::Display for Diagnosis {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.next_step {
            Some(next_step) => write!(out, "{}; {next_step}", self.cause),
            None => out.write_str(&self.cause),
        }
    }
}
