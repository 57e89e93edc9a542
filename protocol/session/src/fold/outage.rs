//! Continuing a turn that failed because the model's service was down or overloaded.

use canopy_wire::Millis;
use canopy_wire::event::{Ending, ErrorKind, Severity};
use serde::{Deserialize, Serialize};

use super::{Session, Step};

const FIRST_DELAY: Millis = 5000;
const LONGEST_DELAY: Millis = 10 * 60_000;
/// With these delays, a session gives up after about six hours.
const MOST_ATTEMPTS: u32 = 40;
const CONTINUE_PROMPT: &str = "An outage of the model's service stopped your last turn. Check what you had already done, then go on from there.";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Outage {
    /// When the session may try again. This is set only if its last turn failed in an outage.
    pub retry_at: Option<Millis>,
    /// Whether the session tries again by itself. This is reset when a turn ends in anything but an outage.
    pub continues: bool,
    /// How many turns in a row have failed in an outage.
    failures: u32,
    /// Whether the agent itself is sending a failed request again.
    pub is_retrying: bool,
}

impl Outage {
    pub fn applies(&self) -> bool {
        self.retry_at.is_some() || self.is_retrying
    }

    /// When the session will try again by itself, if it will.
    pub fn due(&self) -> Option<Millis> {
        self.retry_at.filter(|_| self.continues)
    }
}

impl Session {
    /// Whether the last turn failed in an outage, and the session will try again by itself.
    pub fn is_riding_out_outage(&self) -> bool {
        self.outage.due().is_some()
    }

    /// Records whether a turn ended in an outage and, if it did, when to try again.
    pub(super) fn note_outage(&mut self, ending: &Ending, step: &mut Step) {
        use ErrorKind::{Network, Overloaded, Server};
        if !matches!(ending.error_kind, Some(Network | Overloaded | Server)) {
            self.outage = Outage::default();
            return;
        }
        let outage = &mut self.outage;
        let delay = (FIRST_DELAY << outage.failures.min(16)).min(LONGEST_DELAY);
        outage.failures += 1;
        outage.retry_at = Some(step.record.at + delay);
        let was_continuing = outage.continues || self.origin.schedule.is_some();
        outage.continues = was_continuing && outage.failures <= MOST_ATTEMPTS;
        let key = self.origin.key.as_fields().0;
        let message = match (outage.continues, was_continuing) {
            (true, _) => format!("this session tries again by itself in {} s", delay / 1000),
            (false, true) => format!(
                "the service failed {MOST_ATTEMPTS} times in a row, so this session has given up"
            ),
            (false, false) => format!(
                "`canopy continue {key:08x}` makes this session try again until the service is back"
            ),
        };
        step.notice(Severity::Info, message);
    }

    pub(super) fn set_continue_after_outage(&mut self, wanted: bool, step: &mut Step) {
        self.outage.continues = wanted;
        self.outage.failures = self.outage.failures.min(MOST_ATTEMPTS / 2);
        let message = if wanted {
            "this session tries again by itself until the service is back"
        } else {
            "this session will not go on by itself"
        };
        step.notice(Severity::Info, message);
    }

    pub(super) fn continue_after_outage(&mut self, step: &mut Step) {
        self.outage.retry_at = None;
        self.queue_continuation(CONTINUE_PROMPT, step);
    }
}
