//! Starting and ending a session's agent on its host.
//!
//! A launch is numbered by the journal's head when it was planned, so a later one has a higher number.

use std::sync::Arc;

use canopy_session::fold::Session;
use canopy_wire::{ErrorCode, Refusal};

use super::{Host, Script};
use crate::daemon::Daemon;
use crate::places::Place;

fn tag(session: &Session) -> String {
    // A copy of the journal must not end the agent that the original runs.
    let copy = session.copied_at().map_or(String::new(), |seq| format!("-{seq:x}"));
    format!("canopy-{}{copy}", session.origin().key)
}

/// For the command line of the launch that `session` owes.
pub fn label(session: &Session) -> String {
    format!("{} {}", tag(session), session.head())
}

impl Script {
    /// Defines `locate`, too.
    pub fn logged_in() -> Self {
        Self::default().code(include_str!("login.sh"))
    }

    fn minding(self, session: &Session) -> Self {
        self.code(include_str!("agent.sh")).code(&format!("tag={}", tag(session)))
    }

    pub fn end_agents(self, session: &Session) -> Self {
        self.minding(session).code(&format!("end_through {}", session.head()))
    }

    /// Runs the program that `locate` found.
    pub fn run_agent(self, session: &Session, args: &[String]) -> Self {
        let script = self.minding(session).call("set --", args);
        script.code(&format!(r#"supervise {} "$program" "$@""#, session.head()))
    }
}

/// After a stop. If the link had failed, the host has heard nothing of that.
pub async fn end(daemon: &Daemon, session: Option<Arc<Session>>) -> Result<(), Refusal> {
    let Some(session) = &session else { return Ok(()) };
    let Some(name) = &session.origin().host else { return Ok(()) };
    let ending = async {
        let place = Place::of(daemon, session.origin()).await?;
        let host = Host::new(name, &daemon.settings())?;
        let ended = host.run(&place, Script::default().end_agents(session), Vec::new()).await?;
        ended.succeeded().then_some(()).ok_or(ErrorCode::ProgramFailed.because(ended.stderr))
    };
    ending.await.map_err(|Refusal { code, message }| {
        code.because(format!(
            "the session has stopped here, but its agent may still run on {name}: {message}"
        ))
    })
}
