//! The account's usage limits as the agent reports them, and continuing a session once a limit has reset.

use std::sync::Arc;
use std::time::{Duration, UNIX_EPOCH};

use canopy_wire::acp::Content;
use canopy_wire::event::{Ending, ErrorKind, Severity};
use canopy_wire::{ErrorCode, Millis, RateLimit, Refusal};
use serde::{Deserialize, Serialize};

use super::prompts::continuation_id;
use super::{Decision, NextAction, Session, Step};

/// How long to wait past a reset, in case this machine's clock is ahead of the server's.
const MARGIN: Millis = 10_000;
/// The prompt that continues a session after a reset. The interrupted prompt is never sent again, because its
/// tools may already have acted.
const CONTINUE_PROMPT: &str = "A usage limit stopped your last turn, and no longer applies. Check what you had already done, then go on from there.";

/// What an agent last reported about its account.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct LimitReport {
    pub email: Option<String>,
    pub limits: Vec<RateLimit>,
    /// When the agent reported the limits.
    pub at: Millis,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Quota {
    report: Arc<LimitReport>,
    /// When the limit that the last turn hit resets, in Unix seconds.
    resets_at: Option<u64>,
    /// Whether to continue when the limit resets. `None` leaves it to the settings.
    continues: Option<bool>,
    /// The last reset that the session waited for. If the agent is refused again with the same reset time,
    /// the session does not wait again, since that would loop.
    awaited: Option<u64>,
}

impl Quota {
    pub fn set_email(&mut self, email: String) {
        Arc::make_mut(&mut self.report).email = Some(email);
    }

    pub fn set_limits(&mut self, limits: Vec<RateLimit>, at: Millis) {
        let report = Arc::make_mut(&mut self.report);
        report.limits = limits;
        report.at = at;
    }

    pub fn forget_account(&mut self) {
        self.report = Arc::default();
    }

    /// Ends the wait for a reset after a switch of account, because the limit was the old account's.
    pub fn end_wait(&mut self, at: Millis) {
        let due = at.saturating_sub(MARGIN) / 1000;
        self.resets_at = self.resets_at.filter(|_| self.continues == Some(true)).map(|_| due);
    }

    pub fn turn_started(&mut self) {
        self.resets_at = None;
    }
}

impl Session {
    /// What the agent last reported about the account of [`Self::launched_route`].
    pub fn report(&self) -> &LimitReport {
        &self.quota.report
    }

    pub fn limit_resets_at(&self) -> Option<u64> {
        self.quota.resets_at
    }

    /// Ends any wait for a usage limit or an outage.
    pub(super) fn cancel_auto_continue(&mut self) {
        self.quota.continues = self.quota.resets_at.map(|_| false);
        self.outage.continues = false;
    }

    /// Whether the session will go on by itself, after a usage limit or an outage.
    pub fn continues_at_reset(&self) -> bool {
        (self.quota.resets_at.is_some() && self.quota.continues == Some(true))
            || self.is_riding_out_outage()
    }

    /// Records whether a turn ended at a usage limit, and when that limit resets. The time comes from the last report,
    /// because the agent reports a limit only when it changes, and not for each turn that the limit stops.
    pub(super) fn note_usage_limit(&mut self, ending: &Ending, step: &mut Step) {
        let exhausted = self.quota.report.limits.iter().filter(|limit| limit.exhausted);
        let reset = exhausted.filter_map(|limit| limit.resets_at).max().filter(|reset| {
            ending.error_kind == Some(ErrorKind::RateLimit) && Some(*reset) != self.quota.awaited
        });
        self.quota.resets_at = reset;
        let is_wanted = self.quota.continues == Some(true) || self.origin.schedule.is_some();
        self.quota.continues = (is_wanted && reset.is_some()).then_some(true);
        let Some(reset) = reset else { return };
        if self.is_switching() {
            return self.quota.end_wait(step.record.at);
        }
        let when = describe(reset, step.record.at);
        let key = self.origin.key.as_fields().0;
        let next = if self.continues_at_reset() {
            "this session goes on by itself then".into()
        } else {
            format!("`canopy continue {key:08x}` makes this session continue then")
        };
        step.notice(Severity::Info, format!("the limit resets {when}; {next}"));
    }

    /// Checks a request to continue, or not, at the reset. Returns whether it would change anything.
    pub(super) fn check_continue_at_reset(&self, wanted: bool) -> Result<bool, Refusal> {
        match self.quota.resets_at {
            Some(_) => Ok(self.quota.continues != Some(wanted)),
            None if self.outage.applies() => Ok(self.outage.continues != wanted),
            None if wanted => Err(ErrorCode::NoLimit.because(
                "this session's last turn met neither an outage nor a usage limit with a known reset time; `canopy send SESSION TEXT` continues it now",
            )),
            None => Ok(self.quota.continues == Some(true)),
        }
    }

    pub(super) fn set_continue_at_reset(&mut self, wanted: bool, step: &mut Step) {
        self.quota.continues = self.quota.resets_at.map(|_| wanted);
        let Some(reset) = self.quota.resets_at else {
            return self.set_continue_after_outage(wanted, step);
        };
        let message = if wanted {
            format!("this session goes on by itself {}", describe(reset, step.record.at))
        } else {
            "this session will not go on by itself".into()
        };
        step.notice(Severity::Info, message);
    }

    pub(super) fn next_action_for_limit(&self, now: Millis, by_setting: bool) -> NextAction {
        if self.is_working() {
            return NextAction::Nothing;
        }
        if let Some(due) = self.outage.due() {
            return NextAction::Decision(Decision::Continue).not_before(due, now);
        }
        let Some(reset) = self.quota.resets_at else { return NextAction::Nothing };
        let due = reset.saturating_mul(1000).saturating_add(MARGIN);
        match self.quota.continues {
            Some(true) => NextAction::Decision(Decision::Continue).not_before(due, now),
            None if by_setting && self.phase().listens() => {
                NextAction::Decision(Decision::ContinueAtReset { wanted: true })
            }
            Some(false) | None => NextAction::Nothing,
        }
    }

    /// Queues the prompt to continue, and ends the wait. One record does both, so this cannot happen twice.
    pub(super) fn continue_after_reset(&mut self, step: &mut Step) {
        if self.is_riding_out_outage() {
            self.continue_after_outage(step);
        } else if self.continues_at_reset() {
            self.quota.awaited = self.quota.resets_at.take();
            self.quota.continues = None;
            self.queue_continuation(CONTINUE_PROMPT, step);
        }
    }

    /// Queues canopy's own prompt that tells the agent to go on, and wakes the agent for it.
    pub(super) fn queue_continuation(&mut self, text: &str, step: &mut Step) {
        self.prompts.enqueue(
            continuation_id(step),
            [Content::text(text)].into(),
            false,
            None,
            step,
        );
        self.life.wake();
    }
}

fn describe(reset: u64, now: Millis) -> String {
    let minutes = reset.saturating_sub(now / 1000).div_ceil(60).max(1);
    let wait = humantime::format_duration(Duration::from_mins(minutes));
    let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(reset));
    format!("in {wait}, at {time}")
}

#[cfg(test)]
mod tests;
