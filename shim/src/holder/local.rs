//! An agent on this machine: starting or adopting its process, feeding it, pausing it and ending it.
//!
//! The agent has each of its named pipes open for both reading and writing, so it does not notice when its
//! holder dies. It also never sees the end of its stdin, so only a line or a signal can end it.

use std::fs::File;
use std::io;
use std::process::Child;
use std::time::{Duration, Instant};

use canopy_journal::holder::Spawn;
use canopy_journal::record::{Kind, Process};
use rustix::process::Signal;

use super::agent::{Agent, Exit, Ready, Streams, command_of, spawn_recorded};
use super::family::Family;
use super::input::Input;
use super::pipes::{Pipes, STDERR, STDIN, STDOUT};
use super::stderr::StderrLines;
use crate::holding::{Watched, close_at_end, readable, writable};
use crate::journal::Writer;
use crate::process;
use crate::process::ending::{Escalation, Group, TERM_GRACE, TERMINATE};

pub struct LocalAgent {
    pub process: Process,
    /// The agent as this holder's child. An adopted agent is no child, so the holder polls for its exit.
    child: Option<Child>,
    group: Group,
    family: Family,
    stdin: Option<File>,
    stdout: Option<File>,
    stderr: Option<File>,
    stderr_lines: StderrLines,
    /// How many bytes were in stdout and in stderr when the agent exited, less those read since. Reading
    /// stops there, because a child of the agent may keep writing forever.
    unread_stdout: usize,
    unread_stderr: usize,
    paused: bool,
    ending: Escalation,
}

impl LocalAgent {
    pub fn spawn(spawn: &Spawn, pipes: &Pipes, journal: &mut Writer) -> io::Result<Self> {
        let mut command = command_of(spawn);
        command.stdin(pipes.open(STDIN)?).stdout(pipes.open(STDOUT)?).stderr(pipes.open(STDERR)?);
        let ends = Self::open_pipes(pipes)?;
        let (child, process) = spawn_recorded(command, journal)?;
        let group = Group::of_child(&child);
        Ok(Self { child: Some(child), group, ..Self::new(process, Vec::new(), ends) })
    }

    pub fn adopt(process: Process, children: Vec<Process>, pipes: &Pipes) -> io::Result<Self> {
        let ends = Self::open_pipes(pipes)?;
        // Check only now that the pipes are open, since until then their unread bytes could still vanish.
        if !pipes.can_adopt(&process)? {
            return Err(io::Error::other("the agent has ended, and its last output is lost"));
        }
        let group = Group::led_by(&process);
        // The last holder may have paused the agent.
        Ok(Self { group, paused: true, ..Self::new(process, children, ends) })
    }

    fn open_pipes(pipes: &Pipes) -> io::Result<[Option<File>; 3]> {
        Ok([pipes.writer(STDIN)?, Some(pipes.reader(STDOUT)?), Some(pipes.reader(STDERR)?)])
    }

    fn new(
        process: Process,
        children: Vec<Process>,
        [stdin, stdout, stderr]: [Option<File>; 3],
    ) -> Self {
        Self {
            family: Family::new(process.clone(), children),
            process,
            child: None,
            group: Group::NONE,
            stdin,
            stdout,
            stderr,
            stderr_lines: StderrLines::default(),
            unread_stdout: 0,
            unread_stderr: 0,
            paused: false,
            ending: Escalation::NotBegun,
        }
    }

    fn read_stdout(&mut self, Streams { journal, output, .. }: &mut Streams) -> usize {
        let Some(stdout) = &self.stdout else { return 0 };
        let read = output.read(stdout, journal);
        close_at_end(&mut self.stdout, read)
    }

    fn read_stderr(&mut self, journal: &mut Writer) -> usize {
        let Some(stderr) = &self.stderr else { return 0 };
        let read = self
            .stderr_lines
            .read(stderr, |line| journal.push(crate::now(), Kind::Diagnostic, line));
        close_at_end(&mut self.stderr, read)
    }

    fn escalate(&mut self, now: Instant) {
        let signals = self.ending.advance(now);
        if !signals.is_empty() {
            self.group.signal(signals);
            self.family.scan_soon();
        }
    }

    fn exit(&mut self) -> Option<Exit> {
        let exit = match &mut self.child {
            Some(child) => child.try_wait().ok()??.into(),
            None if process::is_alive(&self.process) => return None,
            None => Exit::default(),
        };
        // End whatever is left in the agent's process group.
        self.group.signal(TERMINATE);
        let unread = |pipe: &File| rustix::io::ioctl_fionread(pipe).unwrap_or(0) as usize;
        [self.unread_stdout, self.unread_stderr] =
            [&self.stdout, &self.stderr].map(|pipe| pipe.as_ref().map_or(0, unread));
        Some(exit)
    }
}

impl Agent for LocalAgent {
    fn watched(&self, input: &Input) -> [Watched<'_>; 3] {
        let stdin = self.stdin.as_ref().filter(|_| !input.is_delivered());
        [readable(self.stdout.as_ref()), readable(self.stderr.as_ref()), writable(stdin)]
    }

    fn deadline(&self) -> Option<Instant> {
        let next_scan = self.family.next_scan();
        Some(self.ending.deadline().map_or(next_scan, |at| at.min(next_scan)))
    }

    fn serve(&mut self, ready: Ready, streams: &mut Streams) -> Option<Exit> {
        if let Some(stdin) = self.stdin.as_ref().filter(|_| !streams.input.is_delivered()) {
            let delivered = streams.input.deliver(stdin);
            self.stdin
                .take_if(|_| delivered.is_err_and(|it| it.kind() != io::ErrorKind::WouldBlock));
            self.family.scan_soon();
        }
        if ready.stdout {
            self.read_stdout(streams);
            self.family.scan_soon();
        }
        if ready.stderr {
            self.read_stderr(&mut streams.journal);
        }
        let now = Instant::now();
        self.escalate(now);
        let is_scan_due = self.family.next_scan() <= now;
        if is_scan_due {
            self.family.scan(&mut streams.journal);
        }
        if ready.child || is_scan_due { self.exit() } else { None }
    }

    fn set_paused(&mut self, paused: bool) {
        // Don't keep the agent paused once TERM is sent, because a stopped process cannot handle TERM.
        let paused = paused && !self.ending.has_signalled();
        if std::mem::replace(&mut self.paused, paused) != paused {
            self.group.signal(&[if paused { Signal::STOP } else { Signal::CONT }]);
        }
    }

    fn end(&mut self, grace: Duration, journal: &mut Writer) {
        self.family.scan(journal);
        self.ending = Escalation::Waiting { term_at: Instant::now() + grace, grace: TERM_GRACE };
    }

    fn drain(&mut self, streams: &mut Streams) -> bool {
        // If a read gives nothing, the pipe is empty, so stop draining it whatever the count says.
        let left = |unread: usize, got| if got == 0 { 0 } else { unread.saturating_sub(got) };
        if self.unread_stdout > 0 {
            self.unread_stdout = left(self.unread_stdout, self.read_stdout(streams));
        } else if self.unread_stderr > 0 {
            self.unread_stderr = left(self.unread_stderr, self.read_stderr(&mut streams.journal));
        } else {
            self.stderr_lines
                .finish(|line| streams.journal.push(crate::now(), Kind::Diagnostic, line));
            return false;
        }
        true
    }

    fn clean_up(&mut self) {
        self.family.end();
    }
}
