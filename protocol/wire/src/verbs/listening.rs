//! Waiting for something to happen, in any session.

use super::SessionRef;
use crate::ActivityEvent;

shapes! {
    /// Answered with the first happening that fits, after `since` or else from now on.
    Listen {
        #[serde(flatten)]
        session: SessionRef,
        /// Kinds of happening, and `addressed` for a `turn_done` that names its reader.
        events: Option<Vec<String>>,
        addressed_to: Option<String>,
        since: Option<String>,
        /// Seconds, from 1 to 3,600; 300 by default.
        timeout: Option<f64>,
        /// Lets the reaper stop the sessions that this listens to.
        #[serde(default)]
        passive: bool,
    }
    Heard {
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        timed_out: bool,
        /// The `since` of the next call.
        cursor: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        event: Option<ActivityEvent>,
    }

    /// The cursor of this moment, so that even a first `listen` can be sent again without a loss.
    ListenCursor {}
    Present {
        cursor: String,
    }
}
