//! Watches the terminal interface that has taken over a session's conversation, and takes the conversation
//! back.

use std::sync::Arc;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_session::fold::{Decision, Phase, Session, Terminal};
use canopy_shim::process;
use canopy_wire::event::Activity;
use canopy_wire::{ErrorCode, Refusal};

use super::{SessionDriver, StepOutcome};
use crate::launch;
use crate::launch::transcripts::{self, Folders, live};

/// How often the terminal interface is polled. It is not a child of the daemon, and sends no notifications.
const LOOK_EVERY: Duration = Duration::from_millis(400);
/// How long the terminal interface gets to save the conversation and restore the terminal when it is ended.
const EXIT_GRACE: Duration = Duration::from_secs(5);

impl SessionDriver {
    pub(super) async fn watch_terminal(
        &mut self,
        session: &Arc<Session>,
        Terminal { process, state, .. }: Terminal,
    ) -> Result<StepOutcome, Refusal> {
        let (folders, interface) = (Folders::of(&self.deps.config), process.clone());
        let (presence, is_alive) =
            off_thread(move || (live::of(&folders, &interface), process::is_alive(&interface)))
                .await;
        if let Some(presence) = &presence {
            let has_moved = presence.conversation != session.conversation()
                && self.may_follow_to(&presence.conversation).await?;
            if has_moved || presence.state != state {
                // Import before recording the state, so that a client that hears that a turn is over can read
                // the turn.
                self.import(session, !has_moved).await?;
                let conversation =
                    if has_moved { &presence.conversation } else { session.conversation() }.into();
                self.commit_without_input(Decision::InTerminal {
                    state: presence.state,
                    conversation,
                })
                .await?;
                return Ok(StepOutcome::Again);
            }
        }
        if !is_alive || matches!(session.phase(), Phase::Stopping { .. }) {
            if !off_thread(move || process::end_families(&[process], EXIT_GRACE)).await {
                return Err(
                    ErrorCode::Unavailable.because("the terminal interface has not ended yet")
                );
            }
            self.import(session, false).await?;
            // If no launch can be planned, as when the environment is lost, the session rests. That is not an
            // error.
            let relaunch = launch::plan(&self.deps.planner, session).await.is_ok();
            self.commit_without_input(Decision::TakeBack { relaunch }).await?;
            return Ok(StepOutcome::Again);
        }
        // Wait for the interface's status file, because an interface that has not reported being idle may be
        // in the middle of a turn.
        if presence.is_some() && session.is_wanted_back() {
            self.commit_without_input(Decision::Restart { reason: "a message came for it".into() })
                .await?;
            return Ok(StepOutcome::Again);
        }
        if matches!(state, Activity::Idle | Activity::Background) {
            self.import_if_changed(session).await?;
        }
        Ok(StepOutcome::Wait(Some(LOOK_EVERY)))
    }

    /// Returns whether this session can adopt the conversation that the terminal interface has switched to.
    async fn may_follow_to(&self, conversation: &str) -> Result<bool, Refusal> {
        // Require a transcript, because a starting interface may report a conversation that is never created.
        Ok(!self.deps.registry.stop_owner_of(conversation).await?
            && transcripts::locate(&self.deps.config, conversation).await.is_some())
    }
}
