//! Lending a conversation to Claude's own terminal interface.

use super::SessionRef;
use crate::environment::Environment;

shapes! {
    /// Ends an idle session's agent, and gives the conversation to the process `pid`, which is to
    /// become Claude's terminal interface. canopy ends that process when it needs the conversation.
    HandOff {
        #[serde(flatten)]
        session: SessionRef,
        pid: u32,
        env: Option<Environment>,
    }

    /// Answered once the process `pid` has gone and canopy has the conversation, or after 60 s.
    WaitTakeBack {
        #[serde(flatten)]
        session: SessionRef,
        pid: u32,
        /// The environment to use if the session's own is no longer in memory.
        env: Option<Environment>,
    }

    TakenBack {
        taken_back: bool,
    }
}
