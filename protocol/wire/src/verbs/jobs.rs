//! The fleet's queue of jobs.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

shapes! {
    SubmitJob {
        /// Repeating the request with the same id queues no second job.
        id: Option<String>,
        /// Like `id`, but for a random id that the client has just generated. Such a job is found faster.
        new_id: Option<String>,
        prompt: String,
        /// The job's folder on the machine that takes it. The path is absolute, or starts with `~`.
        cwd: String,
        title: Option<String>,
        agent: Option<String>,
        model: Option<String>,
        effort: Option<String>,
        permission_mode: Option<String>,
        /// The only machine that may take the job.
        on: Option<String>,
        #[serde(default)]
        worktree: bool,
        /// Whether the job is safe to run again after a run was lost.
        #[serde(default)]
        retry: bool,
        /// Seconds that a run may take; a day by default.
        timeout: Option<f64>,
        /// Seconds that the job may wait for a machine; a day by default.
        start_within: Option<f64>,
    }
    SubmittedJob {
        id: String,
        /// How many online machines take jobs. Absent unless this machine watches the others.
        #[serde(skip_serializing_if = "Option::is_none")]
        takers: Option<usize>,
    }

    /// Answered when the job has ended, or after 60 s.
    WaitJob {
        id: String,
        /// Also answer once the job's `revision` is greater than this.
        after: Option<u64>,
    }
    JobReport {
        #[serde(flatten)]
        job: JobRow,
        /// The reply, once the job has ended.
        text: String,
    }

    /// Lists jobs, with the latest first.
    ListJobs {
        /// The most jobs to list; 50 by default.
        limit: Option<usize>,
    }
    JobRows {
        jobs: Vec<JobRow>,
    }
    JobRow {
        id: String,
        state: JobState,
        title: String,
        cwd: String,
        submitted_by: String,
        /// When the job was submitted, in Unix seconds by the server's clock.
        submitted_at: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        machine: Option<String>,
        /// The key of the job's session on `machine`.
        #[serde(skip_serializing_if = "Option::is_none")]
        key: Option<Uuid>,
        #[serde(skip_serializing_if = "Option::is_none")]
        started_at: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        ended_at: Option<u64>,
        /// How many times the job has been started.
        attempts: u32,
        /// Why the job is waiting, or why it did not succeed.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        revision: u64,
    }

    /// Cancels a job. This does nothing if the job has ended.
    CancelJob {
        id: String,
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    #[default]
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
    TimedOut,
    /// The job was cut off after it had started, so any part of it may have been done.
    Lost,
}

impl JobState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Queued => "queued",
            Self::Running => "running",
            Self::Done => "done",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::TimedOut => "timed_out",
            Self::Lost => "lost",
        }
    }
}
