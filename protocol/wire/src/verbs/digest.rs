//! What happened while nobody looked, and what is scheduled.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Today;
use crate::changes::ChangeTotal;
use crate::event::Answerer;

shapes! {
    ReadDigest {
        /// A time in Unix seconds. The default is the last `mark_digest_read`, or else a day ago.
        since: Option<f64>,
    }
    Digest {
        since: f64,
        until: f64,
        /// What was spent in that time, by removed sessions too.
        cost_usd: f64,
        /// The sessions in which something happened or that wait for a person, in the order of `DigestOutcome`.
        sessions: Vec<SessionDigest>,
        /// How many more sessions there are, after the 10,000 that are listed.
        #[serde(default)]
        more_sessions: usize,
        today: Today,
        /// What was spent on each of the last 30 days, the earliest first.
        days: Vec<DayCost>,
        schedules: Vec<ScheduleRow>,
    }

    SessionDigest {
        key: Uuid,
        title: String,
        project: String,
        outcome: DigestOutcome,
        /// What the session asks, or why it failed.
        #[serde(skip_serializing_if = "Option::is_none")]
        detail: Option<String>,
        /// This is null if the session's agent reports no cost.
        #[cfg_attr(test, ts(optional = false))]
        cost_usd: Option<f64>,
        /// How many turns ended.
        turns: usize,
        failed_turns: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        changes: Option<ChangeTotal>,
        /// The branch that the session's work landed on.
        #[serde(skip_serializing_if = "Option::is_none")]
        merged_into: Option<String>,
        /// The latest 20 answers to its requests, the earliest first.
        answers: Vec<PastAnswer>,
        /// How many answers came before those.
        earlier_answers: usize,
        #[serde(skip_serializing_if = "Option::is_none")]
        schedule: Option<String>,
    }

    PastAnswer {
        at: f64,
        /// What was asked, in one line.
        request: String,
        /// This is absent for an answer in Claude's own dialog, which does not say what was chosen.
        #[serde(skip_serializing_if = "Option::is_none")]
        allowed: Option<bool>,
        #[serde(skip_serializing_if = "Option::is_none")]
        by: Option<Answerer>,
    }

    DayCost {
        /// The date on the daemon's machine, as `2027-01-31`.
        day: String,
        cost_usd: f64,
        /// The cost by project.
        projects: BTreeMap<String, f64>,
    }

    /// Says that a person has seen the digest that ends at `until`, so that the next one begins there.
    MarkDigestRead {
        until: f64,
    }

    ListSchedules {}
    Schedules {
        schedules: Vec<ScheduleRow>,
    }

    ScheduleRow {
        name: String,
        cron: String,
        /// When it is next due, in Unix seconds. A time in the past means that its last run has not ended.
        #[serde(skip_serializing_if = "Option::is_none")]
        next_at: Option<f64>,
        /// The session of its latest run.
        #[serde(skip_serializing_if = "Option::is_none")]
        last_key: Option<Uuid>,
        /// That its folder is missing, or why its latest run failed.
        #[serde(skip_serializing_if = "Option::is_none")]
        problem: Option<String>,
        /// It failed too often in a row, and runs no more until it is revived or edited.
        parked: bool,
    }
}

/// How a session stands at the end of a digest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum DigestOutcome {
    /// It waits for a person's answer.
    Asking,
    Failed,
    Working,
    /// It waits for a place, for a time, for a limit or an outage to end, or for its paused queue to be resumed.
    Waiting,
    #[default]
    Finished,
}
