//! Runs one job on this machine, from claiming it to reporting its result.
//!
//! Every step is safe to repeat, so a restarted actor or daemon simply begins again from the first step: the
//! job's log ignores a repeated entry, and the session's key and the prompt's id are the same each time.

mod record;
mod turn;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::metrics::series;
use canopy_shim::crash;
use canopy_supervisor::ChildSpec;
use canopy_wire::verbs::{
    JobState, LatestReply, OpenSession, RemoveSession, SessionOptions, SessionStatus, Verb,
};
use canopy_wire::{ErrorCode, Refusal};
use tokio::time::sleep;
use tracing::{debug, info, warn};
use uuid::Uuid;

use super::log::Log;
use crate::formats::job::Entry;
use crate::formats::subject;
use crate::job_status::Intake;
use crate::jobs::JobHost;
use crate::relay::Bus;

pub use record::Record;

pub const KIND: &str = "job";
const RETRY_AFTER: Duration = Duration::from_millis(500);
const REASON_BYTES: usize = 2048;

/// Starts an actor for the run in `record`, unless that run already has one.
pub(super) fn start(host: &Rc<JobHost>, record: Record) {
    let (key, id) = (record.key, record.id.clone());
    if host.status.state.borrow().runs.contains_key(&key) {
        return;
    }
    let name = format!("job-{id}-{}", &key.to_string()[..8]);
    host.status.state.send_modify(|state| drop(state.runs.insert(key, id)));
    let run =
        Rc::new(JobRun { host: host.clone(), key, name: name.clone(), record: record.into() });
    let spec = ChildSpec::routine(name, KIND, move || run.clone().run_to_end());
    // No other child has this name, so starting the child cannot fail.
    let _ = host.branch.start_child(spec);
}

struct JobRun {
    host: Rc<JobHost>,
    key: Uuid,
    name: String,
    record: RefCell<Record>,
}

impl JobRun {
    async fn run_to_end(self: Rc<Self>) {
        canopy_common::failpoint::pass(KIND);
        let Record { id, seq, .. } = self.record();
        let mut log = Log::submitted_at(id, seq);
        let outcome = Box::pin(self.run_and_report(&mut log)).await;
        if let Some(state) = outcome {
            info!(job = %self.record().id, state = state.name(), "job ended");
            series::JOBS.of(state.name()).counter().increment(1);
        }
        self.host.records.discard(self.key).await;
        self.host.status.state.send_modify(|state| {
            state.runs.remove(&self.key);
            state.outcome = outcome.or(state.outcome);
        });
        // Remove this run from the supervision tree. Calling `stop_child` is enough for that, and its future
        // is dropped because a run cannot wait for its own end.
        drop(self.host.branch.stop_child(&self.name));
    }

    /// Runs the job and reports its result. Returns the final state, or `None` if the job did not start here.
    async fn run_and_report(&self, log: &mut Log) -> Option<JobState> {
        let (state, reason) = match self.record().ending {
            Some(ending) => ending,
            None => {
                if self.needs_prompt().await && !self.begin(log).await {
                    let _ = self
                        .ask(RemoveSession { session: self.key.into(), unless_busy: false })
                        .await;
                    return None;
                }
                let ending = self.run_turn(log).await;
                let _ = self.update_record(|record| record.ending = Some(ending.clone())).await;
                ending
            }
        };
        self.stop_session(state).await;
        let latest = LatestReply { session: self.key.into(), reply_id: self.reply_id() };
        let text = self.ask(latest).await.map(|reply| reply.text).unwrap_or_default();
        crash::point("job.finished");
        let report = async |bus: &Bus| {
            let parts = text.as_bytes().chunks(bus.max_payload());
            let entry =
                Entry::Ended { run: self.key, state, reason: reason.clone(), parts: parts.len() };
            for (number, part) in parts.enumerate() {
                bus.store(subject::result(&bus.me, self.key, number), part.into()).await?;
            }
            let job = log.append(bus, &entry).await?;
            let is_over = job.state.has_ended();
            let state = job.run.as_ref().filter(|run| run.key == self.key).map(|_| job.state);
            self.finish_delivery(bus, is_over).await?;
            Ok(state.unwrap_or(JobState::Lost))
        };
        Some(self.retry_on_relay(report).await.unwrap_or(JobState::Lost))
    }

    /// Whether the job's prompt still has to be sent. This is false for a session that was removed
    /// after the job started, because such a session must not be opened again.
    async fn needs_prompt(&self) -> bool {
        let status = SessionStatus { session: self.key.into(), reply_id: self.reply_id() };
        self.record().started_at.is_none()
            || self.ask(status).await.is_err_and(|it| it.code == ErrorCode::UnknownReplyId)
    }

    /// Claims the job, opens its session and logs the start. Returns whether this run holds the job
    /// afterwards.
    async fn begin(&self, log: &mut Log) -> bool {
        let run = self.key;
        if !self
            .append_and_check_claim(log, Entry::Claimed { run, lease: self.record().lease })
            .await
        {
            return false;
        }
        crash::point("job.claimed");
        let opened = tokio::select! {
            opened = self.open() => opened,
            () = self.abandoned() => Err("its runner was told to stop".into()),
        };
        let has_logged_start =
            log.job().is_ok_and(|job| job.run.as_ref().is_some_and(|it| it.has_started()));
        if let Err(reason) = opened.map_err(truncate_reason)
            && !has_logged_start
        {
            warn!(job = %self.record().id, "cannot start: {reason}");
            self.append_and_check_claim(log, Entry::Released { run, reason }).await;
            self.retry_on_relay(async |bus| self.finish_delivery(bus, false).await).await;
            return false;
        }
        let holds = self.append_and_check_claim(log, Entry::Started { run }).await;
        crash::point("job.started");
        holds
    }

    /// Opens the job's session, and waits until its agent is ready for the prompt.
    async fn open(&self) -> Result<(), String> {
        let Record { order, folder, branch, .. } = self.record();
        let open = OpenSession {
            new_key: Some(self.key),
            cwd: folder.clone(),
            agent: order.agent,
            title: order.title,
            model: order.model,
            effort: order.effort,
            permission_mode: order.permission_mode,
            worktree_branch: branch.clone(),
            ..OpenSession::default()
        };
        let opened = self.ask(open).await.map_err(|it| it.message)?;
        if branch.is_none() && opened.cwd != folder {
            return Err("its folder was replaced by a link to another folder".into());
        }
        let agent = self.ask(SessionOptions { session: self.key.into() }).await;
        let agent = agent.map_err(|it| it.message)?;
        if !agent.ready {
            return Err(agent.reason.unwrap_or("the agent did not become ready".into()));
        }
        self.update_record(|record| {
            record.started_at = record.started_at.or(Some(canopy_shim::now()))
        })
        .await
    }

    /// Removes the submission from the queue if the job is over. Otherwise hands it back, so that
    /// the next machine gets it at once.
    async fn finish_delivery(&self, bus: &Bus, is_over: bool) -> Result<(), Refusal> {
        let receipt = self.record().receipt;
        if is_over {
            Ok(bus.acknowledge(&receipt).await?)
        } else {
            Ok(bus.hand_back(&receipt, Duration::ZERO).await?)
        }
    }

    /// Appends `entry` to the job's log, and returns whether this run still holds the job afterwards.
    async fn append_and_check_claim(&self, log: &mut Log, entry: Entry) -> bool {
        let append =
            async |bus: &Bus| Ok(log.append(bus, &entry).await?.is_held_by(self.key, &bus.me));
        self.retry_on_relay(append).await.unwrap_or(false)
    }

    /// Retries `step` through any relay outage until it succeeds. Returns `None` if the server no longer has
    /// the job, or if this runner was told to stop its jobs and the step does not succeed soon after.
    async fn retry_on_relay<T>(
        &self,
        mut step: impl AsyncFnMut(&Bus) -> Result<T, Refusal>,
    ) -> Option<T> {
        let done = async {
            loop {
                match step(&*self.host.relay.connected().await).await {
                    Ok(done) => return Some(done),
                    Err(it) if it.code == ErrorCode::NoSuchJob => return None,
                    Err(failure) => debug!(run = self.name, "{failure}"),
                }
                sleep(RETRY_AFTER).await;
            }
        };
        let given_up = async {
            self.abandoned().await;
            sleep(crate::relay::bus::ANSWER_TIME).await;
        };
        tokio::select! {
            done = done => done,
            () = given_up => None,
        }
    }

    /// Runs a verb on this machine, and retries for as long as the actor that serves it is restarting.
    async fn ask<V: Verb>(&self, params: V) -> Result<V::Result, Refusal> {
        loop {
            match self.host.verbs.ask(&params).await {
                Err(it) if it.code == ErrorCode::Unavailable => sleep(RETRY_AFTER).await,
                outcome => return outcome,
            }
        }
    }

    /// Returns once this runner has been told to stop its jobs.
    async fn abandoned(&self) {
        self.host.status.until(|state| state.intake == Intake::Abandoning).await;
    }

    async fn update_record(&self, change: impl FnOnce(&mut Record)) -> Result<(), String> {
        change(&mut self.record.borrow_mut());
        let saved = self.host.records.save(self.key, &self.record()).await;
        saved.map_err(|error| canopy_common::storage_refusal(error).message)
    }

    fn record(&self) -> Record {
        self.record.borrow().clone()
    }

    fn reply_id(&self) -> Option<String> {
        Some(format!("job-{}", self.record.borrow().id))
    }
}

fn truncate_reason(mut reason: String) -> String {
    reason.truncate(reason.floor_char_boundary(REASON_BYTES));
    reason
}
