//! Moving a session into the agent's own terminal interface, and out of it again.
//!
//! A session stays in the terminal, across relaunches, until it is stopped or parked or its interface exits. After
//! that, it runs in a terminal again only if a client asks for one.

use std::sync::Arc;

use canopy_wire::event::{Activity, Event, Severity};
use canopy_wire::{ErrorCode, Millis, QueueHold, Refusal};
use serde::{Deserialize, Serialize};

use super::lifecycle::AgentEnd;
use super::{AfterStop, Phase, Session, Step};
use crate::engine::Readiness;
use crate::launch::{Launch, TerminalOptions};

pub(super) const EXITED: &str = "its terminal interface has exited";

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Terminal {
    /// How to run the interface. This is `None` unless the next launch is to be in a terminal.
    pub options: Option<Arc<TerminalOptions>>,
    /// Whether the latest launch was in a terminal.
    pub is_launched: bool,
    /// How many terminals are attached. This is `None` until the terminal host is ready for them to attach.
    viewers: Option<usize>,
    /// When someone last attached or pressed a key.
    pub used: Millis,
    /// The state and the hold that clients were last told of.
    announced: (Option<Activity>, Option<QueueHold>),
}

impl Terminal {
    pub fn new(options: Option<TerminalOptions>) -> Self {
        Self { options: options.map(Arc::new), ..Self::default() }
    }

    pub fn launching(&mut self, launch: &Launch) {
        self.is_launched = launch.terminal.is_some();
        self.viewers = None;
        if let Some(options) = &mut self.options {
            Arc::make_mut(options).conversation_args.clear();
        }
    }
}

impl Session {
    /// The terminal that the next launch is to be in, if any.
    pub fn terminal_options(&self) -> Option<&TerminalOptions> {
        self.terminal.options.as_deref()
    }

    /// Whether the agent is running in its own terminal interface.
    pub fn runs_in_terminal(&self) -> bool {
        self.terminal.is_launched && self.phase().listens()
    }

    pub fn accepts_viewers(&self) -> bool {
        self.runs_in_terminal() && self.terminal.viewers.is_some()
    }

    /// When someone last used the session's terminal. This is `None` while no terminal is attached.
    pub fn terminal_used(&self) -> Option<Millis> {
        (self.runs_in_terminal() && self.terminal.viewers > Some(0)).then_some(self.terminal.used)
    }

    /// What keeps the next prompt from the agent, if a person can do something about it.
    pub fn queue_hold(&self) -> Option<QueueHold> {
        match self.engine.readiness(self.prompts.next()?.overrides_hold) {
            Readiness::Held(hold) if *self.phase() == Phase::Running => Some(hold),
            Readiness::Held(_) | Readiness::Ready | Readiness::Busy => None,
        }
    }

    /// Checks that the session can move into a terminal. Returns false if it is there already.
    pub(super) fn check_open_terminal(
        &self,
        options: &TerminalOptions,
        stops_tasks: bool,
    ) -> Result<bool, Refusal> {
        let is_leaving =
            matches!(self.phase(), Phase::Stopping { then: AfterStop::Rest | AfterStop::Park, .. });
        if let Some(present) = self.terminal_options().filter(|_| !is_leaving) {
            let is_same = options.args == present.args || options.args.is_empty();
            if is_same && options.conversation_args.is_empty() {
                return Ok(false);
            }
            return Err(ErrorCode::Busy.because(
                    "Claude's interface is already running, so it cannot take arguments; leave them out, or exit it first", ));
        }
        if self.origin.budget.is_some() {
            return Err(ErrorCode::Unsupported.because(
                "this session has a budget, which Claude's own interface cannot be held to; use `canopy attach`, or open a new session with `canopy claude`",
            ));
        }
        if let Some(process) = &self.life.lent_to {
            return Err(ErrorCode::LiveElsewhere.because(format!(
                "this conversation is open in another terminal (pid {}); exit there first",
                process.pid
            )));
        }
        if self.prompts.in_flight() || self.is_asking() {
            return Err(ErrorCode::Busy.because(
                "this session is in a turn, which moving it would end; `canopy wait` for it, or `canopy cancel` it",
            ));
        }
        let engine = self.engine.for_interface(true);
        self.prompts.queue.iter().try_for_each(|prompt| engine.check_prompt(&prompt.content))?;
        let work = Vec::from_iter(self.tasks().map(|task| format!("“{}”", task.description)));
        if work.is_empty() || stops_tasks {
            return Ok(true);
        }
        Err(ErrorCode::BackgroundTasks.because(format!(
            "opening Claude's interface restarts the agent, which ends what it runs in the background: {}",
            work.join(", ")
        )))
    }

    pub(super) fn open_terminal(&mut self, options: TerminalOptions, step: &mut Step) {
        self.terminal.options = Some(options.into());
        self.stop("it is moving to its terminal interface".into(), AfterStop::Relaunch, step);
    }

    /// Stops a session whose interface has ended by itself. It is not started again, because the person who
    /// exited it has left, and after a crash they should see why.
    pub(super) fn interface_ended(&mut self, end: &AgentEnd, step: &mut Step) {
        let reason = match end {
            AgentEnd::Exited { code: Some(0), .. } => EXITED.into(),
            _ => self.life.explain(end),
        };
        // A prompt that is still queued must not run without the interface, in which the person may just have
        // declined to trust the folder. It waits for them instead.
        self.unread |= !self.prompts.queue.is_empty();
        self.terminal.options = None;
        self.stop(reason, AfterStop::Rest, step);
    }

    pub(super) fn count_viewers(&mut self, count: usize, at: Millis) {
        if count > self.terminal.viewers.replace(count).unwrap_or(0) {
            self.terminal.used = at;
            self.unread = false;
        }
    }

    /// Follows the interface to a conversation that may have turns already, as after `/resume`.
    pub(super) fn switch_conversation(&mut self, conversation: String, step: &mut Step) {
        if conversation == self.conversation {
            return;
        }
        if self.remembered {
            step.notice(Severity::Info, "the terminal went on to another conversation");
        }
        self.conversation = conversation;
        self.remembered = false;
        self.past.switch_conversation();
    }

    /// Tells clients of any change in the terminal's state. This runs after every record.
    pub(super) fn announce_terminal(&mut self, step: &mut Step) {
        if self.phase().is_at_rest() {
            self.terminal.options = None;
        }
        let (state, hold) = if self.runs_in_terminal() {
            (Some(self.activity()), self.queue_hold())
        } else {
            (None, None)
        };
        let (old_state, old_hold) = std::mem::replace(&mut self.terminal.announced, (state, hold));
        if state != old_state {
            step.events.push(Event::Terminal { state: state.unwrap_or(Activity::Closed) });
        }
        if hold != old_hold
            && let Some(hold) = hold
        {
            step.notice(Severity::Info, hold.description());
            step.events.push(Event::QueueHeld { hold });
        }
    }
}
