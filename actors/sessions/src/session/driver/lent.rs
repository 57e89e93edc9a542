//! Takes back a conversation that is lent to a Claude in the user's own terminal, once that Claude has exited.

use std::sync::Arc;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_journal::record::Process;
use canopy_session::fold::{Decision, Phase, Session};
use canopy_shim::process;
use canopy_wire::{ErrorCode, Refusal};

use super::{SessionDriver, StepOutcome};
use crate::launch::transcripts::{Folders, live};

/// How often that Claude is polled. It is not a child of the daemon, and sends no notifications.
const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// How long that Claude gets to save the conversation and restore the terminal when it is ended.
const EXIT_GRACE: Duration = Duration::from_secs(5);

impl SessionDriver {
    pub(super) async fn watch_lent(
        &mut self,
        session: &Arc<Session>,
        claude: Process,
    ) -> Result<StepOutcome, Refusal> {
        let folders = Folders::of(&self.deps.config);
        let polled = claude.clone();
        let (open, is_alive) = off_thread(move || {
            (live::conversation_of(&folders, &polled), process::is_alive(&polled))
        })
        .await;
        if let Some(conversation) = open.filter(|it| it != session.conversation()) {
            self.import(session, false).await?;
            self.commit_without_input(Decision::FollowLent { conversation }).await?;
            return Ok(StepOutcome::Again);
        }
        if is_alive && !matches!(session.phase(), Phase::Stopping { .. }) {
            return Ok(StepOutcome::Wait(Some(POLL_INTERVAL)));
        }
        if !off_thread(move || process::end_families(&[claude], EXIT_GRACE)).await {
            return Err(ErrorCode::Unavailable.because("the terminal interface has not ended yet"));
        }
        self.import(session, false).await?;
        self.commit_without_input(Decision::TakeBack { relaunch: false }).await?;
        Ok(StepOutcome::Again)
    }
}
