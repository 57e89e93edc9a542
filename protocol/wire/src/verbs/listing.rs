//! Which sessions there are.

use crate::Row;

shapes! {
    /// Asks for a `session_state` push now and on every change.
    Subscribe {
        /// For `usage_state` too.
        #[serde(default)]
        usage: bool,
        /// For other machines' sessions too, and for `machine_state`.
        #[serde(default)]
        machines: bool,
    }

    /// The most recently active first.
    ListSessions {
        /// `open` (the default) or `recent`, which is the stopped ones and Claude's other transcripts.
        scope: Option<String>,
        /// 50 by default.
        limit: Option<usize>,
        query: Option<String>,
        project: Option<String>,
        since: Option<f64>,
        until: Option<f64>,
        #[serde(default)]
        include_open: bool,
        /// With the open sessions of other machines.
        #[serde(default)]
        machines: bool,
        /// Leaves out the transcripts that canopy has not taken up.
        keyed_only: Option<bool>,
        /// Looks for `query` in all that was said, too, which takes longer.
        full_text: Option<bool>,
    }
    Sessions {
        sessions: Vec<Row>,
    }

    /// Resolves what a person typed: a key, a conversation id, a unique prefix of either, or a title.
    /// `MACHINE:` before it names a session on another machine.
    /// Only if no session fits does it look among Claude's other transcripts, whose rows have no key.
    FindSession {
        query: String,
    }
}
