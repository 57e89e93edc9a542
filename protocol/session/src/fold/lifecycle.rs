//! The life cycle of a session's agent: launch, exit and relaunch.

use canopy_journal::record::Process;
use canopy_wire::event::{AgentState, Event, Severity};
use canopy_wire::{EXIT_BAD_CONFIG, Millis};
use serde::{Deserialize, Serialize};

use super::Step;
use super::lent::LENT;
use crate::launch::Program;

/// How many bytes at the end of the agent's stderr are kept to explain a failure.
const DIAGNOSTICS_KEPT: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    /// The next action is to launch the agent.
    #[default]
    Due,
    /// A launch has been recorded, but no holder has reported yet that the agent started.
    Launching,
    /// The agent's process is running, but cannot take a prompt yet.
    Starting,
    Running,
    /// The conversation is lent to a Claude that canopy does not run.
    Lent,
    Stopping {
        reason: String,
        then: AfterStop,
        holder_told: bool,
    },
    /// The agent crashed, and the restart policy has yet to choose between backing off and parking.
    Crashed {
        reason: String,
        ran_for: Millis,
    },
    Backoff {
        reason: String,
        since: Millis,
        delay: Millis,
    },
    Parked {
        reason: String,
    },
    Stopped {
        reason: String,
    },
}

/// What the session does once its stopping agent has exited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AfterStop {
    Rest,
    Relaunch,
    Park,
    Lend,
}

impl Phase {
    /// Whether a holder process should exist in this phase.
    pub fn is_held(&self) -> bool {
        matches!(self, Self::Starting | Self::Running | Self::Stopping { .. })
    }

    /// Whether the agent reads what it is sent in this phase.
    pub fn listens(&self) -> bool {
        matches!(self, Self::Starting | Self::Running)
    }

    /// Whether the agent is down, and stays down until someone asks for it.
    pub fn is_at_rest(&self) -> bool {
        matches!(self, Self::Parked { .. } | Self::Stopped { .. })
    }

    /// The phase's name, in the terms that the supervision tree uses for a child's state.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Due | Self::Launching | Self::Starting => "starting",
            Self::Running => "running",
            Self::Lent => "in_terminal",
            Self::Stopping { .. } => "stopping",
            Self::Crashed { .. } | Self::Backoff { .. } => "restarting",
            Self::Parked { .. } => "parked",
            Self::Stopped { .. } => "stopped",
        }
    }

    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::Due | Self::Launching | Self::Starting | Self::Running => None,
            Self::Lent => Some(LENT),
            Self::Stopping { reason, .. }
            | Self::Crashed { reason, .. }
            | Self::Backoff { reason, .. }
            | Self::Parked { reason }
            | Self::Stopped { reason } => Some(reason),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct AgentLifecycle {
    pub phase: Phase,
    pub run: Option<RunningAgent>,
    /// The Claude that the conversation is lent to, or will be once the agent has exited.
    pub lent_to: Option<Process>,
    /// How many times in a row the agent has failed soon after its launch.
    pub streak: u32,
    pub relaunches: u64,
    pub program: Program,
    pub mcp_servers: Vec<String>,
    diagnostics: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct RunningAgent {
    pub agent: Process,
    pub holder: Process,
    pub children: Vec<(u32, u64)>,
    pub since: Millis,
    /// Why the agent's SSH host cannot be reached. This is `None` while the link is up.
    pub link_lost: Option<String>,
}

/// How an agent's run came to an end.
pub(super) enum AgentEnd {
    Exited { code: Option<i32>, signal: Option<i32> },
    NeverStarted(String),
    Lost(String),
}

impl AgentLifecycle {
    pub fn wake(&mut self) {
        match &mut self.phase {
            Phase::Parked { .. } | Phase::Stopped { .. } => self.start_afresh(),
            Phase::Stopping { then, .. } => *then = AfterStop::Relaunch,
            Phase::Due
            | Phase::Launching
            | Phase::Starting
            | Phase::Running
            | Phase::Lent
            | Phase::Crashed { .. }
            | Phase::Backoff { .. } => {}
        }
    }

    pub fn launching(&mut self) {
        self.relaunches += u64::from(matches!(self.phase, Phase::Backoff { .. }));
        self.phase = Phase::Launching;
        self.diagnostics.clear();
    }

    pub fn spawned(&mut self, agent: Process, holder: Process, step: &mut Step) {
        self.run = Some(RunningAgent {
            agent,
            holder,
            children: Vec::new(),
            since: step.record.at,
            link_lost: None,
        });
        self.phase = Phase::Starting;
        announce(AgentState::Started, None, step);
    }

    pub fn adopted(&mut self, holder: Process) {
        if let Some(run) = &mut self.run {
            run.holder = holder;
        }
        // If the dead holder was stopping the agent, the new holder must be told to stop it too.
        if let Phase::Stopping { holder_told, .. } = &mut self.phase {
            *holder_told = false;
        }
    }

    pub fn linked(&mut self, ssh: Process, step: &mut Step) {
        let Some(run) = &mut self.run else { return };
        run.agent = ssh;
        if run.link_lost.take().is_some() {
            step.notice(Severity::Info, "the SSH link is back");
        }
    }

    pub fn link_lost(&mut self, cause: String, step: &mut Step) {
        let Some(run) = self.run.as_mut().filter(|run| run.link_lost.is_none()) else { return };
        let message = format!(
            "the SSH link was lost ({cause}); the agent works on, and canopy is reconnecting"
        );
        run.link_lost = Some(message.clone());
        step.notice(Severity::Warning, message);
    }

    pub fn ready(&mut self) {
        if self.phase == Phase::Starting {
            self.phase = Phase::Running;
        }
    }

    pub fn stop(&mut self, reason: String, then: AfterStop, step: &mut Step) {
        match self.phase {
            Phase::Starting | Phase::Running | Phase::Lent => {
                self.phase = Phase::Stopping { reason, then, holder_told: false }
            }
            Phase::Stopping { holder_told, .. } => {
                self.phase = Phase::Stopping { reason, then, holder_told }
            }
            Phase::Due
            | Phase::Launching
            | Phase::Crashed { .. }
            | Phase::Backoff { .. }
            | Phase::Parked { .. }
            | Phase::Stopped { .. } => self.stopped(reason, then, step),
        }
    }

    pub fn holder_told(&mut self) {
        if let Phase::Stopping { holder_told, .. } = &mut self.phase {
            *holder_told = true;
        }
    }

    /// Marks the session stopped. No process survives a reboot, and none is started afterwards unless asked.
    pub fn rebooted(&mut self, reason: &str, step: &mut Step) {
        self.run = None;
        if !self.phase.is_at_rest() {
            self.stopped(reason.into(), AfterStop::Rest, step);
        }
    }

    pub fn explain(&self, end: &AgentEnd) -> String {
        let cause = match end {
            AgentEnd::Exited { code: Some(code), .. } => {
                format!("the agent exited with status {code}")
            }
            AgentEnd::Exited { signal: Some(signal), .. } => {
                format!("the agent was killed by signal {signal}")
            }
            AgentEnd::Exited { .. } => "the agent exited".into(),
            AgentEnd::NeverStarted(cause) | AgentEnd::Lost(cause) => cause.clone(),
        };
        match self.diagnostics.trim() {
            "" => cause,
            said => format!("{cause}: {said}"),
        }
    }

    pub fn ended(&mut self, end: &AgentEnd, step: &mut Step) {
        let ran_for = self.run.take().map_or(0, |run| step.record.at.saturating_sub(run.since));
        if let Phase::Stopping { reason, then, .. } = self.phase.clone() {
            return self.stopped(reason, then, step);
        }
        let reason = self.explain(end);
        announce(AgentState::Exited, Some(&reason), step);
        match end {
            AgentEnd::NeverStarted(_) => self.park(reason, step),
            AgentEnd::Exited { code, .. } if *code == Some(EXIT_BAD_CONFIG.into()) => {
                self.park(reason, step)
            }
            AgentEnd::Exited { .. } | AgentEnd::Lost(_) => {
                self.phase = Phase::Crashed { reason, ran_for }
            }
        }
    }

    pub fn back_off(&mut self, streak: u32, until: Millis, step: &mut Step) {
        if let Phase::Crashed { reason, .. } = self.phase.clone() {
            let since = step.record.at;
            let delay = until.saturating_sub(step.record.at);
            let seconds = delay as f64 / 1000.0;
            announce(AgentState::Backoff, Some(&format!("relaunching in {seconds:.1} s")), step);
            self.phase = Phase::Backoff { reason, since, delay };
            self.streak = streak;
        }
    }

    pub fn park(&mut self, reason: String, step: &mut Step) {
        announce(AgentState::Parked, Some(&reason), step);
        self.phase = Phase::Parked { reason };
    }

    pub fn add_diagnostic(&mut self, diagnostic: &str) {
        let tail =
            |text: &str| text.ceil_char_boundary(text.len().saturating_sub(DIAGNOSTICS_KEPT));
        self.diagnostics.extend([&diagnostic[tail(diagnostic)..], "\n"]);
        self.diagnostics.drain(..tail(&self.diagnostics));
    }

    fn stopped(&mut self, reason: String, then: AfterStop, step: &mut Step) {
        if then != AfterStop::Lend {
            self.lent_to = None;
        }
        match then {
            AfterStop::Lend => {
                if self.phase.is_held() {
                    announce(AgentState::Exited, Some(&reason), step);
                } else {
                    step.notice(Severity::Info, reason);
                }
                self.phase = Phase::Lent;
            }
            AfterStop::Rest => {
                announce(AgentState::Stopped, Some(&reason), step);
                self.phase = Phase::Stopped { reason };
            }
            AfterStop::Park => self.park(reason, step),
            AfterStop::Relaunch => {
                if self.phase.is_held() {
                    announce(AgentState::Exited, Some(&reason), step);
                }
                self.start_afresh();
            }
        }
    }

    fn start_afresh(&mut self) {
        self.phase = Phase::Due;
        self.streak = 0;
    }
}

fn announce(state: AgentState, reason: Option<&str>, step: &mut Step) {
    step.events.push(Event::Agent { state, reason: reason.map(Into::into) });
}
