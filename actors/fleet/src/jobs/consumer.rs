//! The job consumer, which pulls jobs from the queue that all machines share while this one has capacity.
//!
//! A submission stays in the queue until its job has ended, and is redelivered to some machine from
//! time to time. That is how a job whose lease has expired is noticed and, if allowed, taken again.

use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::verbs::JobState;
use canopy_wire::{ErrorCode, Millis, Refusal};
use tracing::{debug, warn};
use uuid::Uuid;

use super::admission::admit;
use super::log::Log;
use super::run::{self, Record};
use crate::formats::job::{Entry, Job, JobId};
use crate::formats::{MISSED_HEARTBEATS, subject};
use crate::jobs::JobHost;
use crate::relay::{Bus, Delivery, Queue};

/// A job that every machine declines is passed around them about once in this time, so that it does not spin.
const DECLINE_ROUND: Duration = Duration::from_secs(2);
/// The most declined jobs whose delivery counts are remembered.
const DECLINES_KEPT: usize = 10_000;
/// How many of the machines that decline a job record their reason in its log.
const MAX_LOGGED_DECLINES: usize = 8;

pub(super) fn spec(host: &Rc<JobHost>) -> WorkerSpec<Routine> {
    let host = host.clone();
    ChildSpec::routine("taker", "taker", move || keep_taking_jobs(host.clone()))
}

async fn keep_taking_jobs(host: Rc<JobHost>) {
    for record in host.records.all().await {
        run::start(&host, record);
    }
    host.status.state.send_modify(|state| state.recovered = true);
    let mut warned = false;
    loop {
        until_has_room(&host).await;
        let bus = host.relay.connected().await;
        let Err(failure) = Box::pin(take_jobs(&host, &bus, &mut warned)).await;
        if failure.code != ErrorCode::RelayDown && !std::mem::replace(&mut warned, true) {
            warn!("cannot take jobs: {failure}");
        }
        tokio::time::sleep(bus.settings.heartbeat.min(Duration::from_secs(1))).await;
    }
}

async fn until_has_room(host: &JobHost) {
    until_load(host, |running, capacity| running < capacity).await;
}

async fn until_full(host: &JobHost) {
    until_load(host, |running, capacity| running >= capacity).await;
}

/// Waits until `reached` holds for the number of running jobs and this machine's capacity.
async fn until_load(host: &JobHost, reached: impl Fn(usize, usize) -> bool) {
    let (mut reloads, mut state) = (host.config.subscribe(), host.status.state.subscribe());
    while !reached(host.status.runs().len(), host.status.capacity()) {
        tokio::select! {
            _ = reloads.changed() => {}
            _ = state.changed() => {}
        }
    }
}

/// Takes jobs until something fails. Each success clears `warned`, so that the next failure is logged.
async fn take_jobs(
    host: &Rc<JobHost>,
    bus: &Bus,
    warned: &mut bool,
) -> Result<Infallible, Refusal> {
    let (queue, mut declined) = (Queue::jobs(bus).await?, HashMap::new());
    loop {
        tokio::select! {
            () = until_has_room(host) => {}
            lost = bus.closed() => return Err(lost.into()),
        }
        let delivery = tokio::select! {
            delivery = queue.next() => delivery?,
            () = until_full(host) => None,
        };
        if let Some(delivery) = delivery {
            handle_delivery(host, bus, &delivery, &mut declined).await?;
        }
        *warned = false;
    }
}

/// Handles one delivery from the job queue: starts the job, hands it back, or removes it from the queue.
/// `declined` holds each job's delivery count from the last time that this machine handed it back.
async fn handle_delivery(
    host: &Rc<JobHost>,
    bus: &Bus,
    delivery: &Delivery,
    declined: &mut HashMap<JobId, u64>,
) -> Result<(), Refusal> {
    let receipt = &delivery.receipt;
    let Some((id, ..)) = subject::parse_job_entry(&delivery.subject) else {
        return Ok(bus.acknowledge(receipt).await?);
    };
    let mut log = Log::submitted_at(id.clone(), delivery.seq);
    match log.read(bus).await {
        // A message that is not a valid job order did not come from canopy, so drop it from the queue.
        Err(it) if it.code == ErrorCode::NoSuchJob && !delivery.is_order() => {
            return Ok(bus.acknowledge(receipt).await?);
        }
        read => read?,
    };
    let lease_left = match &log.job()?.run {
        // Don't check the lease of a job that runs here, which is alive even if this machine's heartbeats are late.
        Some(run) if host.status.runs().contains(&run.key) => Duration::from_millis(run.lease),
        _ => log.check_deadlines(bus).await?,
    };
    match log.job()?.state {
        JobState::Queued => {}
        JobState::Running => {
            return Ok(bus.hand_back(receipt, lease_left.max(DECLINE_ROUND / 4)).await?);
        }
        _ => return Ok(bus.acknowledge(receipt).await?),
    }
    match record_for(host, bus, log.job()?, delivery).await {
        Ok(record) => match host.records.save(record.key, &record).await {
            Ok(()) => {
                run::start(host, record);
                return Ok(());
            }
            Err(error) => warn!(job = %id, %error, "cannot record a job, so it is left"),
        },
        Err(Decline::WithReason(reason)) => {
            debug!(job = %id, reason, "declined");
            let before = &log.job()?.declined_by;
            if before.len() < MAX_LOGGED_DECLINES && !before.contains(&bus.me) {
                log.append(bus, &Entry::Declined { reason }).await?;
            }
        }
        Err(Decline::Silently) => {}
    }
    if declined.len() >= DECLINES_KEPT {
        declined.clear();
    }
    // The deliveries since this machine last declined the job show how many machines are passing it around. Each
    // of them delays it by an equal share of a round.
    let delay = match declined.insert(id, delivery.count) {
        Some(last) => DECLINE_ROUND.div_f64(delivery.count.saturating_sub(last).max(1) as f64),
        None => Duration::ZERO,
    };
    Ok(bus.hand_back(receipt, delay).await?)
}

/// How this machine declines a job.
enum Decline {
    /// The machine is busy or the job is for another, which the submitter need not be told.
    Silently,
    /// The machine's settings forbid the job, and the reason goes in the job's log.
    WithReason(String),
}

/// Builds the record for running `job` here, unless this machine declines the job.
async fn record_for(
    host: &JobHost,
    bus: &Bus,
    job: &Job,
    delivery: &Delivery,
) -> Result<Record, Decline> {
    let is_here = host.status.state.borrow().runs.values().any(|id| *id == job.id);
    let is_for_another = job.order.on.as_ref().is_some_and(|on| on != bus.me.as_str());
    let is_free = host.status.capacity() > 0 && !is_here && !job.is_backing_off(&bus.me, bus.now());
    let settings = host.config.settings().jobs().cloned();
    let settings = settings.filter(|_| is_free && !is_for_another).ok_or(Decline::Silently)?;
    let branch = (settings.worktree || job.order.worktree).then(|| match job.claims() {
        0 => format!("job/{}", job.id),
        earlier => format!("job/{}-{}", job.id, earlier + 1),
    });
    Ok(Record {
        id: job.id.clone(),
        key: Uuid::new_v4(),
        folder: admit(host, &settings, &job.order).await.map_err(Decline::WithReason)?,
        order: job.order.clone(),
        branch,
        lease: settings.lease.max(bus.settings.heartbeat * MISSED_HEARTBEATS).as_millis() as Millis,
        seq: delivery.seq,
        receipt: delivery.receipt.clone(),
        started_at: None,
        ending: None,
    })
}

impl Delivery {
    fn is_order(&self) -> bool {
        crate::formats::job::StoredEntry::read(&self.subject, &self.payload, 0, 0).is_some()
    }
}
