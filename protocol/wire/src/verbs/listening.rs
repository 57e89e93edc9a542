//! Waiting for something to happen, in any session.

use super::SessionRef;
use crate::ActivityEvent;

shapes! {
    /// Waits for the first matching activity event after the cursor `since`, or from this moment if it is
    /// absent.
    Listen {
        #[serde(flatten)]
        session: SessionRef,
        /// The kinds of activity event to wait for. `addressed` matches a `turn_done` that names its reader.
        events: Option<Vec<String>>,
        addressed_to: Option<String>,
        since: Option<String>,
        /// How many seconds to wait, from 1 to 3,600; 300 by default.
        timeout: Option<f64>,
        /// Allows the daemon to stop idle sessions even though this request is listening to them.
        #[serde(default)]
        passive: bool,
    }
    Heard {
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        timed_out: bool,
        /// The cursor to pass as `since` in the next call.
        cursor: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        event: Option<ActivityEvent>,
    }

    /// Returns the current cursor, so that even a first `listen` can be retried without missing an event.
    ListenCursor {}
    Present {
        cursor: String,
    }
}
