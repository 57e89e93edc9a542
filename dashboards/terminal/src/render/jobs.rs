//! Jobs as a table.

use canopy_wire::verbs::{JobRow, JobState};

use super::listing::address;
use super::table;
use crate::text::{Line, Tone, ago};

/// A heading and a line for each job. `now` is in Unix seconds.
pub fn jobs(jobs: &[JobRow], now: u64) -> Vec<Line> {
    let heading = ["ID", "STATE", "SUBMITTED", "SESSION", "TITLE"];
    let cells = jobs.iter().map(|job| {
        let tone = match job.state {
            JobState::Queued => Tone::Plain,
            JobState::Running => Tone::Good,
            JobState::Done | JobState::Cancelled => Tone::Dim,
            JobState::Failed | JobState::TimedOut | JobState::Lost => Tone::Bad,
        };
        let reason = job.reason.as_ref().map_or(String::new(), |it| format!(" · {it}"));
        [
            Line::new(Tone::Accent, &job.id),
            Line::new(tone, job.state.name()),
            Line::new(Tone::Dim, ago(job.submitted_at, now)),
            Line::new(Tone::Plain, session(job).unwrap_or_default()),
            Line::new(Tone::Plain, &job.title).and(Tone::Dim, reason),
        ]
    });
    table(heading, cells)
}

/// The job's session, in the form that commands accept.
pub fn session(job: &JobRow) -> Option<String> {
    job.key.map(|key| address(job.machine.as_deref(), key))
}
