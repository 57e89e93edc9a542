//! Ends an orphan: an agent whose holder has died, and which no other holder can adopt.

use canopy_session::fold::Session;
use canopy_shim::process;
use rustix::process::Signal;

/// Ends the session's agent and its descendants. Returns whether all of them have exited. This function
/// blocks.
pub(crate) fn end(session: &Session) -> bool {
    let family = process::families(&session.processes());
    // Kill the agent first. If it saw its tools being ended, it would write into its transcript that they
    // had failed.
    if let Some(agent) = session.agent() {
        process::signal(agent, Signal::KILL);
    }
    process::end_families(&family, process::ORPHAN_GRACE)
}
