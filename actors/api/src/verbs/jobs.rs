//! Verbs for submitting, watching and cancelling jobs in the queue that the machines on a relay share.

use canopy_fleet::formats::job::{Entry, JobId, Order};
use canopy_fleet::jobs::log::{self, Log};
use canopy_wire::verbs::{
    CancelJob, JobReport, JobRow, JobRows, ListJobs, SubmitJob, SubmittedJob, WaitJob,
};
use canopy_wire::{ErrorCode, Refusal};

use super::{LONGEST_WAIT, Request};

const USUAL_LIMIT: usize = 50;
/// The most jobs in one listing, chosen so that the answer fits in one line on the wire.
const LARGEST_LIMIT: usize = 10_000;

pub async fn submit_job(request: &Request<'_>, job: SubmitJob) -> Result<SubmittedJob, Refusal> {
    let id = job.id.as_ref().or(job.new_id.as_ref());
    let id = id.map_or_else(|| Ok(JobId::random()), |id| id.parse())?;
    let order = Order::try_from(job)?;
    request.release_lane();
    let api = request.api;
    let mut log = Log::of(id.clone());
    let bus = api.fleet.relay.bus().await?;
    let first = log.submit(&bus, &order).await?;
    if (Order { is_first: order.is_first, ..first.order.clone() }) != order {
        let message = format!("another job has the id {id}; choose a new one");
        return Err(ErrorCode::InvalidParams.because(message));
    }
    api.fleet.machines.joined().await;
    Ok(SubmittedJob { id: id.to_string(), takers: api.fleet.takers() })
}

pub async fn wait_job(request: &Request<'_>, wait: WaitJob) -> Result<JobReport, Refusal> {
    let mut log = Log::of(wait.id.parse()?);
    request.release_lane();
    let bus = request.api.fleet.relay.bus().await?;
    let news = log.until(&bus, true, |job| {
        job.state.has_ended() || wait.after.is_some_and(|after| job.revision > after)
    });
    tokio::time::timeout(LONGEST_WAIT, news).await.unwrap_or(Ok(()))?;
    let job = log.job()?;
    Ok(JobReport { job: job.row(), text: log::reply(&bus, job).await? })
}

pub async fn list_jobs(request: &Request<'_>, list: ListJobs) -> Result<JobRows, Refusal> {
    request.release_lane();
    let bus = request.api.fleet.relay.bus().await?;
    let limit = list.limit.unwrap_or(USUAL_LIMIT).min(LARGEST_LIMIT);
    Ok(JobRows { jobs: log::latest(&bus, limit).await? })
}

pub async fn cancel_job(request: &Request<'_>, cancel: CancelJob) -> Result<JobRow, Refusal> {
    let mut log = Log::of(cancel.id.parse()?);
    request.release_lane();
    let bus = request.api.fleet.relay.bus().await?;
    if !log.read(&bus).await?.state.has_ended() {
        log.append(&bus, &Entry::Cancelled).await?;
    }
    Ok(log.job()?.row())
}
