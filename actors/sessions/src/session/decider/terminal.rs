//! Watching the terminal interface that has a session's conversation, and taking it back.

use std::sync::Arc;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_session::fold::{Decision, Phase, Session, Terminal};
use canopy_shim::process;
use canopy_wire::event::Activity;
use canopy_wire::{ErrorCode, Refusal};

use super::{Decider, Step};
use crate::launch;
use crate::launch::transcripts::{self, Folders, live};

/// The interface is no child of the daemon's, and tells nobody what it does.
const LOOK_EVERY: Duration = Duration::from_millis(400);
/// Time for it to save the conversation and restore the terminal.
const EXIT_GRACE: Duration = Duration::from_secs(5);

impl Decider {
    pub(super) async fn watch_terminal(
        &mut self,
        session: &Arc<Session>,
        Terminal { process, state, .. }: Terminal,
    ) -> Result<Step, Refusal> {
        let (folders, interface) = (Folders::of(&self.deps.config), process.clone());
        let (presence, is_alive) =
            off_thread(move || (live::of(&folders, &interface), process::is_alive(&interface)))
                .await;
        if let Some(presence) = &presence {
            let has_moved = presence.conversation != session.conversation()
                && self.may_follow_to(&presence.conversation).await?;
            if has_moved || presence.state != state {
                // First, so that whoever hears that a turn is over can read it.
                self.import(session, !has_moved).await?;
                let conversation =
                    if has_moved { &presence.conversation } else { session.conversation() }.into();
                self.record(Decision::InTerminal { state: presence.state, conversation }).await?;
                return Ok(Step::Again);
            }
        }
        if !is_alive || matches!(session.phase(), Phase::Stopping { .. }) {
            if !off_thread(move || process::end_families(&[process], EXIT_GRACE)).await {
                return Err(
                    ErrorCode::Unavailable.because("the terminal interface has not ended yet")
                );
            }
            self.import(session, false).await?;
            // With its environment lost it rests, which is no fault.
            let relaunch = launch::plan(&self.deps.launcher, session).await.is_ok();
            self.record(Decision::TakeBack { relaunch }).await?;
            return Ok(Step::Again);
        }
        // One that has not said that it is idle may be in the middle of a turn.
        if presence.is_some() && session.is_wanted_back() {
            self.record(Decision::Restart { reason: "a message came for it".into() }).await?;
            return Ok(Step::Again);
        }
        if matches!(state, Activity::Idle | Activity::Background) {
            self.import_if_changed(session).await?;
        }
        Ok(Step::Rest(Some(LOOK_EVERY)))
    }

    /// Whether the conversation that the interface has gone on to can become this session's.
    async fn may_follow_to(&self, conversation: &str) -> Result<bool, Refusal> {
        // While the interface starts, it may name a conversation that never comes to be.
        Ok(!self.deps.registry.stop_owner_of(conversation).await?
            && transcripts::locate(&self.deps.config, conversation).await.is_some())
    }
}
