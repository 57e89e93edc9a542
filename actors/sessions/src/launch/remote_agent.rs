//! Finding and ending a session's agent on its SSH host.

use std::sync::Arc;

use canopy_session::fold::Session;
use canopy_wire::{ErrorCode, Refusal};
use canopy_workspace::ssh::agent::AgentId;
use canopy_workspace::ssh::{Host, Script};

use super::Planner;

/// Identifies the session's next launch on its host. A launch's number is the journal's head at the time of
/// planning.
pub(super) fn id_of(session: &Session) -> AgentId {
    // A copied journal gets its own tag, so that it cannot end the agent of the original session.
    let copy = session.copied_at().map_or(String::new(), |seq| format!("-{seq:x}"));
    AgentId { tag: format!("canopy-{}{copy}", session.origin().key), launch: session.head() }
}

/// Ends the remote agent of a stopped session. If the SSH link had failed, the host does not know of the
/// stop.
pub async fn end(planner: &Planner, session: Option<Arc<Session>>) -> Result<(), Refusal> {
    let Some(session) = &session else { return Ok(()) };
    let Some(name) = &session.origin().host else { return Ok(()) };
    let ending = async {
        let place = planner.place_of(session.origin()).await?;
        let host = Host::new(name, &planner.config.settings())?;
        let ended =
            host.run(&place, Script::default().end_agents(&id_of(session)), Vec::new()).await?;
        if ended.succeeded() { Ok(()) } else { Err(ErrorCode::ProgramFailed.because(ended.stderr)) }
    };
    ending.await.map_err(|Refusal { code, message }| {
        code.because(format!(
            "the session has stopped here, but its agent may still run on {name}: {message}"
        ))
    })
}
