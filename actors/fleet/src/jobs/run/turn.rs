//! The turn that a job runs: sending the prompt, and every way in which the turn can end.

use std::time::Duration;

use canopy_session::fold::Decision;
use canopy_shim::crash;
use canopy_wire::event::StopReason;
use canopy_wire::prompt::PromptOutcome;
use canopy_wire::verbs::{Cancel, JobState, Reply, SendMessage, StopSession, WaitTurn};
use canopy_wire::{ErrorCode, Refusal};
use tokio::time::sleep;
use tracing::info;

use super::record::{Ending, Record};
use super::{JobRun, RETRY_AFTER, truncate_reason};
use crate::jobs::log::Log;

impl JobRun {
    /// Sends the prompt, unless the session already has it, and returns when the run is over.
    pub(super) async fn run_turn(&self, log: &mut Log) -> Ending {
        let Record { id, order, started_at, .. } = self.record();
        let turn = async {
            if self.needs_prompt().await {
                self.ask(SendMessage {
                    session: self.key.into(),
                    reply_id: self.reply_id(),
                    text: order.prompt,
                    ..SendMessage::default()
                })
                .await?;
                info!(job = %id, session = %self.key, "job started");
                crash::point("job.prompted");
            }
            loop {
                let wait = WaitTurn { session: self.key.into(), reply_id: self.reply_id() };
                if let Some(ending) = ending_of(self.ask(wait).await?) {
                    return Ok::<_, Refusal>(ending);
                }
            }
        };
        let taken_away = self.retry_on_relay(async |bus| {
            log.until(bus, false, |job| !job.is_held_by(self.key, &bus.me)).await
        });
        let time = self.host.clock.read();
        let spent = started_at.map_or(0, |since| time.now.saturating_sub(time.corrected(since)));
        // Always allow a little time, so that a turn that ended while no daemon was running is
        // noticed before the job is declared timed out.
        let left = Duration::from_millis(order.timeout.saturating_sub(spent)).max(RETRY_AFTER * 2);
        let (state, reason) = tokio::select! {
            biased;
            ended = turn => match ended {
                Ok(ending) => return ending,
                Err(it) if it.code == ErrorCode::NoSuchSession => (JobState::Cancelled, "its session was removed".into()),
                Err(refusal) => (JobState::Failed, truncate_reason(refusal.message)),
            },
            () = self.abandoned() => (JobState::Lost, "its runner was told to stop".into()),
            _ = taken_away => (JobState::Lost, "it was taken from its machine".into()),
            () = sleep(left) => (JobState::TimedOut, "it ran for longer than its timeout".into()),
        };
        (state, Some(reason))
    }

    /// Stops the job's session. If the turn ended by itself and someone has given the agent more to
    /// do, the session keeps running, except on a runner.
    pub(super) async fn stop_session(&self, state: JobState) {
        let is_over = matches!(state, JobState::Done | JobState::Failed);
        let stays_if_busy = is_over && !self.host.status.is_runner();
        if !stays_if_busy {
            let _ = self
                .ask(Cancel {
                    session: self.key.into(),
                    reply_id: self.reply_id(),
                    keep_queue: false,
                })
                .await;
            let _ = self.ask(StopSession { session: self.key.into() }).await;
        }
        let Ok(lease) = self.host.registry.lease(self.key).await else { return };
        // Mark the session as seen: the outcome goes to the job's submitter, so nobody here needs to look.
        let _ = lease.propose(Decision::Seen, None).await;
        if stays_if_busy {
            let _ =
                lease.propose_if_idle(Decision::Stop { reason: "its job has ended".into() }).await;
        }
    }
}

/// Works out from the session's reply how the job ended. Returns `None` while the turn is still going on.
fn ending_of(reply: Reply) -> Option<Ending> {
    let ending = match PromptOutcome::of_reply(&reply)? {
        PromptOutcome::Ended(ending) => ending,
        PromptOutcome::Withdrawn => {
            return Some((JobState::Cancelled, Some("its prompt was withdrawn".into())));
        }
        PromptOutcome::Stranded(_) => {
            return Some((JobState::Lost, reply.status.reason.map(truncate_reason)));
        }
    };
    let state = match ending.stop_reason {
        StopReason::EndTurn => return Some((JobState::Done, None)),
        StopReason::Cancelled => JobState::Cancelled,
        StopReason::Interrupted => JobState::Lost,
        StopReason::MaxTokens
        | StopReason::MaxTurnRequests
        | StopReason::Refusal
        | StopReason::Error => JobState::Failed,
    };
    Some((
        state,
        ending.message.map(truncate_reason).or(ending.stop_reason.description().map(Into::into)),
    ))
}
