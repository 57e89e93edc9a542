//! The fleet's queue of jobs.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

shapes! {
    SubmitJob {
        /// Repeating the request with the same id queues no second job.
        id: Option<String>,
        /// The same, for a random id that the client has just made. Its job is found faster.
        new_id: Option<String>,
        prompt: String,
        /// On the machine that takes it: absolute, or from `~`.
        cwd: String,
        title: Option<String>,
        agent: Option<String>,
        model: Option<String>,
        effort: Option<String>,
        permission_mode: Option<String>,
        /// Only this machine may take it.
        on: Option<String>,
        #[serde(default)]
        worktree: bool,
        /// It is safe to run again after it was lost.
        #[serde(default)]
        retry: bool,
        /// Seconds that a run may take; a day by default.
        timeout: Option<f64>,
        /// Seconds that it may wait for a machine; a day by default.
        start_within: Option<f64>,
    }
    SubmittedJob {
        id: String,
        /// Machines online that take jobs, if this one watches the others.
        #[serde(skip_serializing_if = "Option::is_none")]
        takers: Option<usize>,
    }

    /// Answered when the job has ended, or after 60 s.
    WaitJob {
        id: String,
        /// Also answer once its `revision` is past this.
        after: Option<u64>,
    }
    JobReport {
        #[serde(flatten)]
        job: JobRow,
        /// The reply, once the job has ended.
        text: String,
    }

    /// The latest first.
    ListJobs {
        /// 50 by default.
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
        /// Unix seconds, by the server's clock.
        submitted_at: u64,
        #[serde(skip_serializing_if = "Option::is_none")]
        machine: Option<String>,
        /// Its session on that machine.
        #[serde(skip_serializing_if = "Option::is_none")]
        key: Option<Uuid>,
        #[serde(skip_serializing_if = "Option::is_none")]
        started_at: Option<u64>,
        #[serde(skip_serializing_if = "Option::is_none")]
        ended_at: Option<u64>,
        /// How often it has been started.
        attempts: u32,
        /// Why it waits, or why it did not end well.
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
        revision: u64,
    }

    /// Does nothing to a job that has ended.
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
    /// It was cut off after it had started, so any part of it may have been done.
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
