//! An agent that runs detached on an SSH host. The holder connects to it again and again, for as long as it
//! takes, and each connection continues both streams from where the last one got.

use std::fs;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, ChildStdout, Command, ExitStatus};
use std::time::{Duration, Instant};

use canopy_journal::holder::{RemoteLaunch, Spawn, SshLink};
use canopy_journal::record::{Fact, Kind, Process};
use canopy_wire::environment::Environment;
use canopy_wire::json;
use rustix::process::Signal;

use super::agent::{Agent, Exit, Ready, Streams, command_of, spawn_recorded};
use super::input::Input;
use super::pipes::{Pipes, SSH_LINK};
use super::ssh::{Connection, Report, piped};
use crate::backoff::Backoff;
use crate::holding::Watched;
use crate::journal::Writer;
use crate::{private, process};

const RETRIES: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(15));
/// How long the host has to end the agent. After that the session stops here all the same.
const END_TIME: Duration = Duration::from_secs(6);
/// The host confirms input only when a connection begins, so a connection that has sent this much is renewed.
const MOST_UNCONFIRMED: u64 = 4 << 20;

/// This machine's end of the agent's streams.
pub trait NearEnd {
    fn input(&mut self) -> &mut Input;
    /// How many bytes of output have been fetched.
    fn output_offset(&self) -> u64;
    fn read_output(&mut self, from: &mut ChildStdout) -> io::Result<usize>;
    fn record(&mut self, fact: &Fact);
    fn record_stderr(&mut self, line: &str);
}

impl NearEnd for Streams {
    fn input(&mut self) -> &mut Input {
        &mut self.input
    }

    fn output_offset(&self) -> u64 {
        self.output.offset()
    }

    fn read_output(&mut self, from: &mut ChildStdout) -> io::Result<usize> {
        self.output.read(from, &mut self.journal)
    }

    fn record(&mut self, fact: &Fact) {
        self.journal.record(fact);
    }

    fn record_stderr(&mut self, line: &str) {
        self.journal.push(crate::now(), Kind::Diagnostic, line.as_bytes());
    }
}

pub struct RemoteAgent {
    link: SshLink,
    env: Environment,
    connection: Option<Connection>,
    stage: Stage,
    /// When to connect, if there is no connection.
    retry_at: Instant,
    backoff: Backoff,
    /// Whether the journal says that the link is lost.
    is_lost: bool,
    /// The last message of `ssh` on this connection, which explains why it failed.
    complaint: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    /// The first connection, which starts the agent, has not reported yet.
    Starting,
    Running,
    /// The agent may exit by itself until `end_at`.
    Asked {
        end_at: Instant,
    },
    /// The connection is one that tells the host to end the agent.
    Ending {
        give_up_at: Instant,
    },
}

impl RemoteAgent {
    pub fn spawn(
        spawn: &Spawn,
        launch: RemoteLaunch,
        pipes: &Pipes,
        journal: &mut Writer,
    ) -> io::Result<Self> {
        private::file().open(pipes.path(SSH_LINK))?.write_all(&json::to_vec(&launch.link))?;
        let (ssh, _) = spawn_recorded(piped(command_of(spawn)), journal)?;
        Self::starting(ssh, launch, spawn.env.clone())
    }

    /// `ssh` is the connection that is to start the agent.
    pub fn starting(ssh: Child, launch: RemoteLaunch, env: Environment) -> io::Result<Self> {
        let connection = Some(Connection::new(ssh, launch.script)?);
        Ok(Self { connection, stage: Stage::Starting, ..Self::new(launch.link, env) })
    }

    /// `ssh` is the last holder's connection, which may still run.
    pub fn adopt(ssh: &Process, env: Environment, pipes: &Pipes) -> io::Result<Self> {
        process::signal(ssh, Signal::TERM);
        Ok(Self::new(json::parse_own(&fs::read(pipes.path(SSH_LINK))?)?, env))
    }

    fn new(link: SshLink, env: Environment) -> Self {
        Self {
            env: env.overridden(&link.overrides),
            link,
            connection: None,
            stage: Stage::Running,
            retry_at: Instant::now(),
            backoff: RETRIES,
            is_lost: false,
            complaint: String::new(),
        }
    }

    /// Sends pending input and fetches new output, without blocking. Returns the agent's exit, if it has ended.
    pub fn exchange(&mut self, ready: Ready, near: &mut impl NearEnd) -> Option<Exit> {
        if let Some(connection) = &mut self.connection {
            if ready.stdout {
                connection.read_stdout(|stdout| near.read_output(stdout));
            }
            // Take the status first, so that the reports are complete if `ssh` has exited.
            let status = if ready.child { connection.exit_status() } else { None };
            let reports =
                if ready.stderr || status.is_some() { connection.reports() } else { Vec::new() };
            let exit = reports.into_iter().find_map(|report| self.take_report(report, near));
            if let Some(exit) = exit.or_else(|| self.disconnected(status?, near)) {
                return Some(exit);
            }
        }
        if let Some(connection) = &mut self.connection {
            let (fetched, input) = (near.output_offset(), near.input());
            connection.write(input);
            let is_fetched = connection.until.is_some_and(|until| until <= fetched);
            let unconfirmed = connection.sent.map_or(0, |sent| input.queued_before(sent));
            if is_fetched || (unconfirmed > MOST_UNCONFIRMED && connection.has_sent_all(input)) {
                connection.hang_up();
            }
        }
        self.run_timers(near)
    }

    pub fn end_after(&mut self, grace: Duration) {
        let grace = if self.is_lost { Duration::ZERO } else { grace };
        self.stage = Stage::Asked { end_at: Instant::now() + grace };
    }

    /// `request` is the offset to send output from, or `end`.
    fn connect(&mut self, request: &str) -> io::Result<()> {
        self.connection = None;
        self.complaint.clear();
        let mut ssh = piped(Command::new("ssh"));
        ssh.args(&self.link.args).env_clear().envs(&self.env.0).process_group(0);
        self.connection =
            Some(Connection::new(ssh.spawn()?, format!("{}{request}\n", self.link.script))?);
        Ok(())
    }

    fn take_report(&mut self, report: Report, near: &mut impl NearEnd) -> Option<Exit> {
        let connection = self.connection.as_mut()?;
        match report {
            Report::Started => {
                self.connection = None;
                if self.stage == Stage::Starting {
                    self.stage = Stage::Running;
                }
            }
            Report::Received(offset) => {
                near.input().confirm(offset);
                connection.sent = Some(offset);
                self.is_lost = false;
                self.backoff.reset();
                near.record(&Fact::Linked { ssh: process::identify(connection.pid())? });
            }
            Report::Until(offset) => connection.until = Some(offset),
            Report::Exited(code) => return Some(Exit { code, signal: None }),
            Report::Other(line) if self.stage != Stage::Starting => self.complaint = line,
            Report::Said(line) | Report::Other(line) => near.record_stderr(&line),
        }
        None
    }

    fn disconnected(&mut self, status: ExitStatus, near: &mut impl NearEnd) -> Option<Exit> {
        let was_linked = self.connection.take()?.sent.is_some();
        match self.stage {
            Stage::Starting => return Some(status.into()),
            Stage::Ending { .. } => return Some(Exit::default()),
            // The holder hung up to renew the connection.
            Stage::Running | Stage::Asked { .. } if was_linked && status.success() => {}
            Stage::Running | Stage::Asked { .. } => {
                let said = std::mem::take(&mut self.complaint);
                self.retry_later(
                    if said.is_empty() { format!("ssh ended ({status})") } else { said },
                    near,
                );
            }
        }
        None
    }

    fn retry_later(&mut self, cause: String, near: &mut impl NearEnd) {
        if !std::mem::replace(&mut self.is_lost, true) {
            near.record(&Fact::LinkLost { cause });
        }
        self.retry_at = Instant::now() + self.backoff.next_pause();
    }

    fn run_timers(&mut self, near: &mut impl NearEnd) -> Option<Exit> {
        let now = Instant::now();
        match self.stage {
            Stage::Asked { end_at } if end_at <= now => {
                self.stage = Stage::Ending { give_up_at: now + END_TIME };
                return self.connect("end").is_err().then(Exit::default);
            }
            Stage::Ending { give_up_at } if give_up_at <= now => return Some(Exit::default()),
            Stage::Running | Stage::Asked { .. }
                if self.connection.is_none() && self.retry_at <= now =>
            {
                if let Err(error) = self.connect(&near.output_offset().to_string()) {
                    self.retry_later(format!("cannot run ssh: {error}"), near);
                }
            }
            Stage::Starting | Stage::Running | Stage::Asked { .. } | Stage::Ending { .. } => {}
        }
        None
    }
}

impl Agent for RemoteAgent {
    fn watched(&self, input: &Input) -> [Watched<'_>; 3] {
        self.connection.as_ref().map_or([None; 3], |connection| connection.watched(input))
    }

    fn deadline(&self) -> Option<Instant> {
        let stop = match self.stage {
            Stage::Asked { end_at: at } | Stage::Ending { give_up_at: at } => Some(at),
            Stage::Starting | Stage::Running => None,
        };
        stop.into_iter().chain(self.connection.is_none().then_some(self.retry_at)).min()
    }

    fn serve(&mut self, ready: Ready, streams: &mut Streams) -> Option<Exit> {
        self.exchange(ready, streams)
    }

    /// The agent need not pause, because its host keeps whatever the holder does not read.
    fn set_paused(&mut self, _: bool) {}

    fn end(&mut self, grace: Duration, _: &mut Writer) {
        self.end_after(grace);
    }

    /// The host reports an exit only once all the output has been fetched.
    fn drain(&mut self, _: &mut Streams) -> bool {
        false
    }

    fn clean_up(&mut self) {
        self.connection = None;
    }
}
