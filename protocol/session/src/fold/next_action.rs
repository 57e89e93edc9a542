//! Works out what a session must do next, although no client has asked for anything.

use std::time::Duration;

use canopy_wire::Millis;
use canopy_wire::choices::{Change, DEFAULT_MODE};

use super::{Decision, Phase, Session};
use crate::clock::Reading;
use crate::engine::Readiness;

/// How long an agent may ignore a cancel before it is restarted.
const CANCEL_GRACE: Millis = 30_000;

/// The inputs to [`Session::next_action`] that are not in the journal.
#[derive(Clone, Copy, Debug, Default)]
pub struct NextActionInputs {
    pub time: Reading,
    /// Whether a client is attached. `None` while the daemon is disconnecting all clients.
    pub watched: Option<bool>,
    /// Whether the settings make every session continue once its usage limit resets.
    pub continues_at_reset: bool,
    /// Whether `[limits]` in config.toml sets a budget or `max_working`. If so, a session must be admitted before it
    /// works.
    pub has_limits: bool,
}

/// What must happen next, though no client asked.
#[derive(Clone, Debug, PartialEq)]
pub enum NextAction {
    Nothing,
    /// There is nothing to do before this time.
    Until(Millis),
    Decision(Decision),
    Launch,
    /// The holder must be told to end the agent.
    Terminate,
    /// The restart policy must choose between [`Decision::BackOff`] and [`Decision::Park`].
    Verdict {
        streak: u32,
        ran_for: Duration,
        reason: String,
    },
}

impl NextAction {
    /// Returns this action if the time `due` has come, and otherwise the action of waiting until then.
    pub(super) fn not_before(self, due: Millis, now: Millis) -> Self {
        if due > now { Self::Until(due) } else { self }
    }

    /// Returns this action, unless it is only to wait and `other` is due sooner.
    pub fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::Until(one), Self::Until(other)) => Self::Until(one.min(other)),
            (action, Self::Nothing) => action,
            (Self::Nothing | Self::Until(_), other) => other,
            (action, _) => action,
        }
    }
}

impl Session {
    pub fn next_action(&self, outside: NextActionInputs) -> NextAction {
        let now = outside.time.now;
        let by_itself = match self.next_action_for_phase(outside) {
            NextAction::Nothing => self.next_action_for_limit(now, outside.continues_at_reset),
            next_action => next_action,
        };
        by_itself.or(self.next_action_for_later(now))
    }

    fn next_action_for_phase(
        &self,
        NextActionInputs { time, watched, has_limits, .. }: NextActionInputs,
    ) -> NextAction {
        let is_held_back = self.awaits_admission(has_limits);
        match self.phase() {
            // While the conversation is lent, its Claude has no holder, and the daemon itself watches and ends that
            // process.
            _ if self.lent_to().is_some() => NextAction::Nothing,
            _ if self.restoring().is_some() => NextAction::Nothing,
            Phase::Due | Phase::Launching | Phase::Backoff { .. } if is_held_back => {
                NextAction::Nothing
            }
            Phase::Due | Phase::Launching => NextAction::Launch,
            Phase::Backoff { since, delay, .. } => {
                NextAction::Launch.not_before(time.corrected(*since) + delay, time.now)
            }
            Phase::Crashed { reason, ran_for } => NextAction::Verdict {
                streak: self.life.streak,
                ran_for: Duration::from_millis(*ran_for),
                reason: reason.clone(),
            },
            Phase::Stopping { holder_told: false, .. } => NextAction::Terminate,
            Phase::Starting | Phase::Running if self.switch_is_due() => {
                NextAction::Decision(self.restart_to_switch())
            }
            Phase::Starting | Phase::Running if self.engine.has_auto_reply() => {
                NextAction::Decision(Decision::AutoReply)
            }
            Phase::Starting | Phase::Running if watched == Some(!self.watched) => {
                NextAction::Decision(Decision::Watch { watched: !self.watched })
            }
            Phase::Running if self.budget.awaits_tools => self.next_action_for_tools(time),
            Phase::Running if is_held_back => NextAction::Nothing,
            Phase::Running => self.next_action_while_running(time),
            Phase::Parked { .. } | Phase::Stopped { .. }
                if self.unread && watched == Some(true) =>
            {
                NextAction::Decision(Decision::Seen)
            }
            Phase::Starting
            | Phase::Lent
            | Phase::Stopping { .. }
            | Phase::Parked { .. }
            | Phase::Stopped { .. } => NextAction::Nothing,
        }
    }

    fn next_action_while_running(&self, time: Reading) -> NextAction {
        if self.setup.bypasses_without_permission() {
            let change = Change::Mode(DEFAULT_MODE.into());
            // Give up if the agent has already been told to change its mode, or offers no mode that asks for
            // permission.
            let cannot_change = self.setup.warned
                || self.decide(Decision::Change { change: change.clone() }).is_err();
            return match (cannot_change, self.setup.unconfirmed.is_empty()) {
                (false, _) => NextAction::Decision(Decision::Change { change }),
                (true, false) => NextAction::Nothing,
                (true, true) => NextAction::Decision(Decision::Stop {
                    reason: "the agent would not stop bypassing permissions".into(),
                }),
            };
        }
        if self.budget.is_suspended {
            return NextAction::Decision(Decision::ResumeTurn);
        }
        if let Some(cancelled_at) = self.prompts.cancelled_at {
            let restart = Decision::Restart { reason: "the agent ignored a cancel".into() };
            let deadline = time.awake_since(cancelled_at) + CANCEL_GRACE;
            return NextAction::Decision(restart).not_before(deadline, time.now);
        }
        match self.prompts.next() {
            // The damaged records may say that this prompt was sent, and a prompt must never run twice.
            Some(prompt) if prompt.ticket < self.prompts.damage => {
                NextAction::Decision(Decision::Withdraw { reply_id: prompt.reply_id.clone() })
            }
            Some(prompt) if self.engine.readiness(prompt.overrides_hold) == Readiness::Ready => {
                NextAction::Decision(Decision::SendPrompt { ticket: prompt.ticket })
            }
            Some(_) | None => NextAction::Nothing,
        }
    }
}
