//! A job's state, which is computed by applying the job's entries in one JetStream stream in order.
//!
//! Any machine may append an entry, and the stream's order settles conflicts: if two machines claim a
//! job, the first claim wins and the second changes nothing. A machine therefore appends its entry and
//! reads the job back before it acts. An entry that is written twice does no harm. All times come from
//! the NATS server's clock.

mod entry;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use canopy_wire::Millis;
use canopy_wire::relay::Name;
use canopy_wire::verbs::{JobRow, JobState};
use uuid::Uuid;

use super::Heartbeat;

pub use entry::{Entry, JobId, Order};

/// The most times that a job which is safe to retry may start.
pub const ATTEMPTS: u32 = 3;
/// How long a machine leaves a job alone after failing to start it. The wait doubles with each failure.
const FIRST_BACKOFF: Millis = 10_000;
const TITLE_CHARS: usize = 60;

#[derive(Clone, Debug, PartialEq)]
pub struct Job {
    pub id: JobId,
    pub order: Order,
    pub state: JobState,
    /// The present run or, once the job has ended, the one that it ended in.
    pub run: Option<Run>,
    /// How many runs have started.
    pub attempts: u32,
    /// How many pieces the reply is stored in.
    pub parts: usize,
    /// The stream's sequence number for the last entry that took effect.
    pub revision: u64,
    pub declined_by: BTreeSet<Name>,
    reason: Option<String>,
    /// Which machine submitted the job, and when.
    submitted: (Name, Millis),
    queued_at: Millis,
    ended_at: Option<Millis>,
    /// The key of every run that has claimed the job, so that a run which has ended cannot claim it again.
    claims: Vec<Uuid>,
    /// How many times each machine has handed the job back, and when it last did.
    releases: BTreeMap<Name, (u32, Millis)>,
}

/// One machine's attempt at a job, from its claim onward.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// The key of the run's session.
    pub key: Uuid,
    pub machine: Name,
    pub lease: Millis,
    claimed_at: Millis,
    started_at: Option<Millis>,
}

/// An entry, with its position in the stream, the time at which it was stored and the machine that wrote it.
#[derive(Clone, Debug)]
pub struct StoredEntry {
    pub id: JobId,
    pub seq: u64,
    pub at: Millis,
    pub by: Name,
    pub entry: Entry,
}

impl Job {
    /// Folds one entry into a job. A job begins with its first submission, and earlier entries are ignored.
    pub fn fold(job: Option<Self>, logged: StoredEntry) -> Option<Self> {
        match (job, logged) {
            (Some(mut job), StoredEntry { seq, at, by, entry, .. }) => {
                if !job.state.has_ended() && job.apply(entry, by, at) {
                    job.revision = seq;
                    job.ended_at = job.state.has_ended().then_some(at);
                }
                Some(job)
            }
            (None, StoredEntry { id, seq, at, by, entry: Entry::Submitted(order) }) => Some(Self {
                id,
                order: *order,
                state: JobState::Queued,
                run: None,
                attempts: 0,
                parts: 0,
                revision: seq,
                declined_by: BTreeSet::new(),
                reason: None,
                submitted: (by, at),
                queued_at: at,
                ended_at: None,
                claims: Vec::new(),
                releases: BTreeMap::new(),
            }),
            (None, _) => None,
        }
    }

    /// Applies an entry, and returns whether it took effect.
    fn apply(&mut self, entry: Entry, by: Name, at: Millis) -> bool {
        match (entry, &mut self.run) {
            (Entry::Cancelled, _) => self.end(JobState::Cancelled, format!("{by} cancelled it")),
            (Entry::Declined { reason }, None) if self.declined_by.insert(by.clone()) => {
                self.reason = Some(format!("{by} does not take it: {reason}"));
            }
            (Entry::Expired, None)
                if at >= self.queued_at.saturating_add(self.order.start_within) =>
            {
                let last = self.reason.take().map_or(String::new(), |it| format!("; {it}"));
                self.end(JobState::TimedOut, format!("no machine started it in time{last}"));
            }
            (Entry::Claimed { run: key, lease }, None) if !self.claims.contains(&key) => {
                self.claims.push(key);
                self.run = Some(Run { key, machine: by, lease, claimed_at: at, started_at: None });
                (self.state, self.reason) = (JobState::Running, None);
            }
            (Entry::Started { run: key }, Some(run)) if run.is(key, &by) && !run.has_started() => {
                run.started_at = Some(at);
                self.attempts += 1;
            }
            (Entry::Released { run: key, reason }, Some(run))
                if run.is(key, &by) && !run.has_started() =>
            {
                self.requeue(format!("{by} could not start it: {reason}"));
                let releases = self.releases.entry(by).or_default();
                *releases = (releases.0 + 1, at);
            }
            (Entry::Ended { run: key, state, reason, parts }, Some(run))
                if run.is(key, &by) && state.has_ended() =>
            {
                self.parts = parts;
                match state {
                    JobState::Lost => self.lose(reason.unwrap_or_default(), at),
                    _ => (self.state, self.reason) = (state, reason),
                }
            }
            (Entry::Lost { run: key }, Some(run))
                if run.key == key && at >= run.lease_ends(None) =>
            {
                let reason = format!("{} stopped answering while it had the job", run.machine);
                self.lose(reason, at);
            }
            _ => return false,
        }
        true
    }

    /// Handles a run that has vanished. The job is queued again if its prompt was never sent or if it may be
    /// retried, and otherwise ends as lost.
    fn lose(&mut self, reason: String, at: Millis) {
        if !self.run.as_ref().is_some_and(Run::has_started) {
            self.requeue(reason);
        } else if self.order.retry && self.attempts < ATTEMPTS {
            self.queued_at = at;
            self.requeue(reason);
        } else {
            self.end(JobState::Lost, reason);
        }
    }

    fn requeue(&mut self, reason: String) {
        self.state = JobState::Queued;
        self.reason = Some(reason);
        self.run = None;
        self.parts = 0;
    }

    fn end(&mut self, state: JobState, reason: String) {
        (self.state, self.reason) = (state, Some(reason));
    }

    /// Whether this run still holds the job, and so may continue. A run that has lost the job never regains
    /// it.
    pub fn is_held_by(&self, key: Uuid, machine: &Name) -> bool {
        !self.state.has_ended() && self.run.as_ref().is_some_and(|run| run.is(key, machine))
    }

    /// Whether the job has waited in the queue for longer than its submitter allowed.
    pub fn is_overdue(&self, now: Millis) -> bool {
        self.state == JobState::Queued
            && now >= self.queued_at.saturating_add(self.order.start_within)
    }

    /// Whether `machine` has failed to start this job so recently that it must not try again yet.
    pub fn is_backing_off(&self, machine: &Name, now: Millis) -> bool {
        let until = |(count, at): &(u32, Millis)| at + (FIRST_BACKOFF << (count - 1).min(20));
        self.releases.get(machine).is_some_and(|releases| now < until(releases))
    }

    /// How many claims have succeeded, whether or not their runs went on to start.
    pub fn claims(&self) -> usize {
        self.claims.len()
    }

    pub fn row(&self) -> JobRow {
        let words = self.order.title.as_ref().unwrap_or(&self.order.prompt).split_whitespace();
        let title = words.flat_map(|word| " ".chars().chain(word.chars())).skip(1);
        let run = self.run.as_ref();
        JobRow {
            id: self.id.to_string(),
            state: self.state,
            title: title.take(TITLE_CHARS).collect(),
            cwd: self.order.cwd.clone(),
            submitted_by: self.submitted.0.to_string(),
            submitted_at: self.submitted.1 / 1000,
            machine: run.map(|run| run.machine.to_string()),
            key: run.map(|run| run.key),
            started_at: run.and_then(|run| run.started_at).map(|at| at / 1000),
            ended_at: self.ended_at.map(|at| at / 1000),
            attempts: self.attempts,
            reason: self.reason.clone(),
            revision: self.revision,
        }
    }
}

impl Run {
    fn is(&self, key: Uuid, machine: &Name) -> bool {
        self.key == key && self.machine == *machine
    }

    pub fn has_started(&self) -> bool {
        self.started_at.is_some()
    }

    /// When the run's lease ends. `heard` is its machine's last heartbeat, with the time of that heartbeat.
    pub fn lease_ends(&self, heard: Option<(&Heartbeat, Millis)>) -> Millis {
        let renewed = heard.filter(|(heartbeat, _)| heartbeat.runs.contains(&self.key));
        renewed.map_or(0, |(_, at)| at).max(self.claimed_at).saturating_add(self.lease)
    }
}
