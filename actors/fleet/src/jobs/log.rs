//! Reads and appends to each job's log, which is a series of entries on the relay's server.

use std::collections::HashMap;
use std::time::Duration;

use canopy_common::metrics::series;
use canopy_wire::limits::WIRE_PAYLOAD;
use canopy_wire::verbs::{JobRow, JobState};
use canopy_wire::{ErrorCode, Refusal, json};
use futures_util::{StreamExt, TryStreamExt, stream};
use tracing::warn;

use crate::formats::Heartbeat;
use crate::formats::job::{Entry, Job, JobId, Order, StoredEntry};
use crate::formats::subject::{self, HEARTBEATS, JOBS, RESULTS};
use crate::relay::bus::{Bus, Stored, down};

const READS_AT_ONCE: usize = 32;
/// How soon to read the log again after a new entry is announced. A subscriber hears of an entry a
/// moment before the entry can be read from the stream.
const READ_AGAIN_AFTER: Duration = Duration::from_millis(5);
/// A listing keeps only this much of each prompt, which is enough for its title.
const LISTED_PROMPT_CHARS: usize = 1024;

/// One job's log, as far as it has been read.
pub struct Log {
    id: JobId,
    /// The sequence number at which the job's log probably begins. Without this hint the server
    /// searches from the start of the stream, past every job that it has.
    hint: Option<u64>,
    /// The sequence number of the last entry that has been read.
    seq: u64,
    job: Option<Job>,
}

impl Log {
    pub fn of(id: JobId) -> Self {
        Self { id, hint: None, seq: 0, job: None }
    }

    pub fn submitted_at(id: JobId, seq: u64) -> Self {
        Self { hint: Some(seq), ..Self::of(id) }
    }

    /// Submits `order` and returns the job. If a job with this id already exists, returns that job instead.
    pub async fn submit(&mut self, bus: &Bus, order: &Order) -> Result<&Job, Refusal> {
        if !order.is_first {
            self.read_to(bus, u64::MAX).await?;
        }
        if self.job.is_some() {
            return self.job();
        }
        let entry = Entry::Submitted(order.clone().into());
        let subject = subject::job_entry(&self.id, &bus.me, entry.permission());
        self.hint = bus.store_once(subject, json::to_vec(&entry)).await?;
        self.read_to(bus, self.hint.unwrap_or(u64::MAX)).await?;
        self.job().map_err(|_| down("the server does not have what it has just stored").into())
    }

    pub fn job(&self) -> Result<&Job, Refusal> {
        self.job.as_ref().ok_or_else(|| {
            let message = format!("there is no job {}; `canopy job ls` lists them", self.id);
            ErrorCode::NoSuchJob.because(message)
        })
    }

    pub async fn read(&mut self, bus: &Bus) -> Result<&Job, Refusal> {
        self.read_to(bus, u64::MAX).await?;
        self.job()
    }

    /// Appends `entry` and returns the updated job. The job may have ignored the entry, so check its state.
    pub async fn append(&mut self, bus: &Bus, entry: &Entry) -> Result<&Job, Refusal> {
        let subject = subject::job_entry(&self.id, &bus.me, entry.permission());
        let seq = bus.store(subject, json::to_vec(entry)).await?;
        if seq <= self.seq {
            // The server has lost the end of its stream, including entries that were already read.
            // Start over.
            (self.seq, self.job) = (0, None);
        }
        self.read_to(bus, seq).await?;
        if self.seq < seq {
            return Err(down("the server does not have what it has just stored").into());
        }
        self.job()
    }

    /// Reads and applies the job's entries up to the sequence number `last`, or to the end of the stream.
    async fn read_to(&mut self, bus: &Bus, last: u64) -> Result<(), Refusal> {
        if let Some(hint) = self.hint.filter(|_| self.seq == 0) {
            let first = bus.at(JOBS, hint).await?.as_ref().and_then(logged);
            let job = first.and_then(|first| Job::fold(None, first));
            self.job = job.filter(|job| job.id == self.id && job.order.is_first);
            self.seq = if self.job.is_some() { hint } else { 0 };
        }
        let filter = subject::job_log(&self.id);
        while self.seq < last
            && let Some(stored) = bus.next(JOBS, &filter, self.seq).await?
        {
            self.seq = stored.seq;
            if let Some(logged) = logged(&stored) {
                self.job = Job::fold(self.job.take(), logged);
            }
        }
        Ok(())
    }

    /// Records in the log that the job is overdue or that its lease has expired, if either is so. Any machine
    /// may do this, because no single machine is in charge of it. Returns the time left on the lease.
    pub async fn check_deadlines(&mut self, bus: &Bus) -> Result<Duration, Refusal> {
        let job = self.job()?;
        if job.is_overdue(bus.now()) {
            self.append(bus, &Entry::Expired).await?;
            return Ok(Duration::ZERO);
        }
        let Some(run) = job.run.clone().filter(|_| job.state == JobState::Running) else {
            return Ok(Duration::ZERO);
        };
        // Take the time before reading the heartbeat, so that a slow read does not count against the lease.
        let now = bus.now();
        let lease = Duration::from_millis(run.lease);
        let ends = match bus.last(HEARTBEATS, &subject::heartbeat(&run.machine)).await? {
            Some(stored) => match json::parse::<Heartbeat>(&stored.payload) {
                Ok(heartbeat) => run.lease_ends(Some((&heartbeat, stored.at))),
                Err(_) => return Ok(lease),
            },
            None => run.lease_ends(None),
        };
        // No machine can renew its lease during an outage, so allow a full lease period after reconnecting.
        let left =
            Duration::from_millis(ends.saturating_sub(now)).max(lease.saturating_sub(bus.uptime()));
        if left.is_zero() {
            let after = self.append(bus, &Entry::Lost { run: run.key }).await?.revision;
            if after == self.seq {
                warn!(job = %self.id, machine = %run.machine, "its lease ran out");
                series::LEASES_LOST.only().counter().increment(1);
            }
        }
        Ok(left)
    }

    /// Follows the log until `reached` holds for the job. With `checks_deadlines`, each read is followed by
    /// [`Self::check_deadlines`].
    pub async fn until(
        &mut self,
        bus: &Bus,
        checks_deadlines: bool,
        reached: impl Fn(&Job) -> bool,
    ) -> Result<(), Refusal> {
        let mut heard = bus.subscribe(subject::job_log(&self.id)).await?;
        let usual = bus.settings.heartbeat;
        let mut pause = Duration::MAX;
        loop {
            let before = self.seq;
            self.read(bus).await?;
            if checks_deadlines {
                self.check_deadlines(bus).await?;
            }
            if reached(self.job()?) {
                return Ok(());
            }
            pause = if self.seq > before { usual } else { pause.saturating_mul(2).min(usual) };
            tokio::select! {
                Some(_) = heard.next() => pause = READ_AGAIN_AFTER,
                () = tokio::time::sleep(pause) => {}
                lost = bus.closed() => return Err(lost.into()),
            }
        }
    }
}

/// Reads the reply of a job that has ended, by joining the parts that its machine has stored.
pub async fn reply(bus: &Bus, job: &Job) -> Result<String, Refusal> {
    let Some(run) = &job.run else { return Ok(String::new()) };
    let mut text = Vec::new();
    for part in 0..job.parts {
        let stored = bus.last(RESULTS, &subject::result(&run.machine, run.key, part)).await?;
        let gone = || {
            ErrorCode::Storage.because(format!(
                "the server no longer has the reply; `canopy logs {}` on {} shows it",
                run.key, run.machine
            ))
        };
        text.extend(stored.ok_or_else(gone)?.payload);
        if text.len() > WIRE_PAYLOAD {
            break;
        }
    }
    Ok(String::from_utf8_lossy(&text).into_owned())
}

/// Lists the latest `limit` jobs, by reading the stream backward until it has seen that many submissions.
pub async fn latest(bus: &Bus, limit: usize) -> Result<Vec<JobRow>, Refusal> {
    let backward = stream::iter(bus.span(JOBS).await?.rev()).map(|seq| bus.at(JOBS, seq));
    let mut backward = std::pin::pin!(backward.buffered(READS_AT_ONCE));
    let (mut entries, mut submitted) = (HashMap::<_, Vec<_>>::new(), Vec::new());
    while submitted.len() < limit
        && let Some(stored) = backward.try_next().await?
    {
        let Some(mut logged) = stored.as_ref().and_then(logged) else { continue };
        let later: &mut Vec<StoredEntry> = entries.entry(logged.id.clone()).or_default();
        if let Entry::Submitted(order) = &mut logged.entry {
            order.prompt = order.prompt.trim_start().chars().take(LISTED_PROMPT_CHARS).collect();
            if !later.iter().any(|it| matches!(it.entry, Entry::Submitted(_))) {
                submitted.push(logged.id.clone());
            }
        }
        later.push(logged);
    }
    let logs = submitted.into_iter().map(|id| {
        let entries = entries.remove(&id).unwrap_or_default();
        let seq = entries.first().map_or(0, |last| last.seq);
        Log { id, hint: None, seq, job: entries.into_iter().rev().fold(None, Job::fold) }
    });
    let row = async |mut log: Log| {
        log.check_deadlines(bus).await?;
        Ok(log.job()?.row())
    };
    stream::iter(logs).map(row).buffered(READS_AT_ONCE).try_collect().await
}

fn logged(stored: &Stored) -> Option<StoredEntry> {
    StoredEntry::read(&stored.subject, &stored.payload, stored.seq, stored.at)
}
