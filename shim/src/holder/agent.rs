//! The agent's process: starting it, feeding it, pausing it and ending it.

use std::collections::VecDeque;
use std::io::{self, PipeWriter, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use canopy_journal::holder::Spawn;
use canopy_journal::record::{Kind, Process};
use rustix::process::{Pid, Signal};

use super::lines::Lines;
use crate::process;

/// How long the agent has to exit after being asked to, and again after TERM.
const GRACE: Duration = Duration::from_secs(3);

pub struct Agent {
    pub process: Process,
    pub stdout: Lines,
    pub stderr: Lines,
    child: Child,
    stdin: Option<PipeWriter>,
    unsent: VecDeque<Bytes>,
    paused: bool,
    ending: StopStage,
}

/// How far the holder has got in stopping the agent.
#[derive(Clone, Copy, PartialEq)]
enum StopStage {
    No,
    Asked { term_at: Instant },
    Termed { kill_at: Instant },
    Killed,
}

impl Agent {
    pub fn spawn(spawn: &Spawn) -> io::Result<Self> {
        let ((agent_in, stdin), (stdout, agent_out), (stderr, agent_err)) =
            (io::pipe()?, io::pipe()?, io::pipe()?);
        for end in [stdin.as_fd(), stdout.as_fd(), stderr.as_fd()] {
            rustix::io::ioctl_fionbio(end, true)?;
        }
        let mut command = Command::new(&spawn.program);
        command
            .args(&spawn.args)
            .current_dir(&spawn.cwd)
            .env_clear()
            .envs(spawn.environment().0)
            .process_group(0);
        let boot = process::boot()?.into();
        let child = command.stdin(agent_in).stdout(agent_out).stderr(agent_err).spawn()?;
        Ok(Self {
            // An agent that has already exited has no start time to read, and does not need one.
            process: process::identify(child.id()).unwrap_or(Process {
                pid: child.id(),
                started: 0,
                boot,
            }),
            stdout: Lines::new(stdout, Kind::Output),
            stderr: Lines::new(stderr, Kind::Diagnostic),
            child,
            stdin: Some(stdin),
            unsent: VecDeque::new(),
            paused: false,
            ending: StopStage::No,
        })
    }

    pub fn exit_status(&mut self) -> io::Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            // End whatever is left in the agent's process group. A group's id is not reused while
            // it has members, so these signals reach only the agent's own processes.
            self.signal(Signal::TERM);
            self.signal(Signal::CONT);
        }
        Ok(status)
    }

    pub fn give(&mut self, input: Bytes) {
        if !input.is_empty() {
            self.unsent.push_back(input);
        }
    }

    /// The agent's stdin, while there is something to write to it.
    pub fn stdin_if_pending(&self) -> Option<BorrowedFd<'_>> {
        self.stdin.as_ref().filter(|_| !self.unsent.is_empty()).map(AsFd::as_fd)
    }

    pub fn feed(&mut self) {
        while let (Some(stdin), Some(input)) = (&mut self.stdin, self.unsent.front_mut()) {
            match stdin.write(input) {
                Ok(written) if written < input.len() => input.advance(written),
                Ok(_) => drop(self.unsent.pop_front()),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => return,
                Err(_) => self.stdin = None,
            }
        }
        self.unsent.clear();
        self.stdin.take_if(|_| self.ending != StopStage::No);
    }

    pub fn set_paused(&mut self, paused: bool) {
        // Don't keep the agent paused once TERM is sent, because a stopped process cannot handle TERM.
        let paused = paused && matches!(self.ending, StopStage::No | StopStage::Asked { .. });
        if std::mem::replace(&mut self.paused, paused) != paused {
            self.signal(if paused { Signal::STOP } else { Signal::CONT });
        }
    }

    pub fn is_ending(&self) -> bool {
        self.ending != StopStage::No
    }

    /// Asks the agent to exit. Its stdin is closed once all input is written, and TERM follows after `GRACE`.
    pub fn end(&mut self) {
        self.ending = StopStage::Asked { term_at: Instant::now() + GRACE };
    }

    pub fn next_signal(&self) -> Option<Instant> {
        match self.ending {
            StopStage::Asked { term_at: at } | StopStage::Termed { kill_at: at } => Some(at),
            StopStage::No | StopStage::Killed => None,
        }
    }

    pub fn escalate(&mut self, now: Instant) {
        match self.ending {
            StopStage::Asked { term_at } if term_at <= now => {
                self.signal(Signal::TERM);
                self.ending = StopStage::Termed { kill_at: now + GRACE };
            }
            StopStage::Termed { kill_at } if kill_at <= now => {
                self.signal(Signal::KILL);
                // Also kill the agent directly, in case it has left its process group.
                let _ = self.child.kill();
                self.ending = StopStage::Killed;
            }
            StopStage::No
            | StopStage::Asked { .. }
            | StopStage::Termed { .. }
            | StopStage::Killed => {}
        }
    }

    /// Signals the agent's whole process group, so that a wrapper script cannot shield the program it runs.
    fn signal(&self, signal: Signal) {
        let _ = rustix::process::kill_process_group(Pid::from_child(&self.child), signal);
    }
}
