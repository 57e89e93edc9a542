//! The entries that are written to a job's log.

use std::fmt;
use std::time::Duration;

use canopy_wire::names::check_name;
use canopy_wire::relay::is_plain;
use canopy_wire::verbs::{JobState, SubmitJob};
use canopy_wire::{ErrorCode, Millis, Refusal, json};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::StoredEntry;
use crate::formats::subject;

const DEFAULT_TIME_LIMIT: Duration = Duration::from_hours(24);
/// The longest time limit that a job may have, so that every attempt ends before the stream forgets the job.
const LONGEST_TIME_LIMIT: Duration = Duration::from_hours(4 * 24);

/// A job's id. Invariant: it is valid as a token of a NATS subject, and in a branch's name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct JobId(String);

impl JobId {
    pub fn random() -> Self {
        Self(format!("{:016x}", xxhash_rust::xxh3::xxh3_64(Uuid::new_v4().as_bytes())))
    }
}

impl std::str::FromStr for JobId {
    type Err = Refusal;

    fn from_str(id: &str) -> Result<Self, Refusal> {
        if (1..=64).contains(&id.len()) && id.bytes().all(is_plain) {
            return Ok(Self(id.into()));
        }
        Err(ErrorCode::InvalidParams.because("a job's id is 1 to 64 letters, digits, `-` or `_`"))
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}

/// What the submitter of a job asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Order {
    pub prompt: String,
    /// The job's folder on the machine that takes it. The path is absolute, or starts with `~`.
    pub cwd: String,
    pub title: Option<String>,
    pub agent: Option<String>,
    pub model: Option<String>,
    pub effort: Option<String>,
    pub permission_mode: Option<String>,
    /// The only machine that may take the job, if the submitter has named one.
    pub on: Option<String>,
    pub worktree: bool,
    /// Whether the job may start again after it was lost in mid-turn.
    pub retry: bool,
    pub timeout: Millis,
    pub start_within: Millis,
    /// Whether the job's id is new, so that a reader need not search the stream for earlier entries.
    pub is_first: bool,
}

impl TryFrom<SubmitJob> for Order {
    type Error = Refusal;

    fn try_from(job: SubmitJob) -> Result<Self, Refusal> {
        if job.prompt.trim().is_empty() {
            return Err(ErrorCode::EmptyMessage.because("The message was empty"));
        }
        if !(job.cwd.starts_with('/') || job.cwd == "~" || job.cwd.starts_with("~/")) {
            return Err(ErrorCode::InvalidCwd
                .because("a job's folder must be a full path, or begin with ~/"));
        }
        check_name("cwd", &job.cwd)?;
        let names = [
            ("title", &job.title),
            ("agent", &job.agent),
            ("model", &job.model),
            ("effort", &job.effort),
            ("permissionMode", &job.permission_mode),
            ("on", &job.on),
        ];
        for (what, name) in names {
            if let Some(name) = name {
                check_name(what, name)?;
            }
        }
        Ok(Self {
            timeout: time_limit("timeout", job.timeout)?,
            start_within: time_limit("startWithin", job.start_within)?,
            is_first: job.id.is_none(),
            prompt: job.prompt,
            cwd: job.cwd,
            title: job.title,
            agent: job.agent,
            model: job.model,
            effort: job.effort,
            permission_mode: job.permission_mode,
            on: job.on,
            worktree: job.worktree,
            retry: job.retry,
        })
    }
}

fn time_limit(what: &str, seconds: Option<f64>) -> Result<Millis, Refusal> {
    let time = seconds.map_or(Ok(DEFAULT_TIME_LIMIT), Duration::try_from_secs_f64).ok();
    let time = time.filter(|time| !time.is_zero() && *time <= LONGEST_TIME_LIMIT);
    let wrong = || {
        ErrorCode::InvalidParams.because(format!("{what} must be above zero, and at most 4 days"))
    };
    Ok(time.ok_or_else(wrong)?.as_millis() as Millis)
}

/// An entry in a job's log. `run` is the key of the session that a machine has opened, or will open, for the
/// job.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "entry", rename_all = "snake_case")]
pub enum Entry {
    Submitted(Box<Order>),
    Cancelled,
    /// The machine's settings do not let it take the job.
    Declined {
        reason: String,
    },
    Claimed {
        run: Uuid,
        lease: Millis,
    },
    /// The machine gave the job back because the agent could not be started. The prompt was not sent.
    Released {
        run: Uuid,
        reason: String,
    },
    /// The run has started. This is written before the prompt is sent.
    Started {
        run: Uuid,
    },
    Ended {
        run: Uuid,
        state: JobState,
        reason: Option<String>,
        parts: usize,
    },
    /// Another machine saw the lease run out.
    Lost {
        run: Uuid,
    },
    /// No machine started the job in time.
    Expired,
}

impl Entry {
    /// The permission that is needed to write this entry. It is the last token of the entry's subject, so that a
    /// server can let a machine work on jobs without letting it submit them.
    pub fn permission(&self) -> &'static str {
        match self {
            Self::Submitted(_) => "submit",
            Self::Cancelled => "cancel",
            Self::Declined { .. }
            | Self::Claimed { .. }
            | Self::Released { .. }
            | Self::Started { .. }
            | Self::Ended { .. }
            | Self::Lost { .. }
            | Self::Expired => "work",
        }
    }
}

impl StoredEntry {
    /// Parses a message from the stream. Returns `None` if it is not an entry, or if its subject names the wrong
    /// permission.
    pub fn read(subject: &str, payload: &[u8], seq: u64, at: Millis) -> Option<Self> {
        let (id, by, permission) = subject::parse_job_entry(subject)?;
        let entry: Entry = json::parse(payload).ok()?;
        (entry.permission() == permission).then_some(Self { id, seq, at, by, entry })
    }
}
