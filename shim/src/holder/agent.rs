//! What the holder's loop needs of an agent, wherever that runs.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, Command, ExitStatus};
use std::time::{Duration, Instant};

use canopy_journal::holder::Spawn;
use canopy_journal::record::{Fact, Process};

use super::input::Input;
use super::output::Output;
use crate::holding::Watched;
use crate::journal::Writer;
use crate::{process, sys};

/// The journal, and the buffers for the agent's output and input.
pub struct Streams {
    pub journal: Writer,
    pub output: Output,
    pub input: Input,
}

/// What the holder's last wait found.
#[derive(Clone, Copy)]
pub struct Ready {
    pub stdout: bool,
    pub stderr: bool,
    /// Whether some child of the holder has exited.
    pub child: bool,
}

/// How the agent ended, as far as that is known.
#[derive(Clone, Copy, Default)]
pub struct Exit {
    pub code: Option<i32>,
    pub signal: Option<i32>,
}

pub trait Agent {
    /// The agent's stdout and stderr, and its stdin while there is something to write to it.
    fn watched(&self, input: &Input) -> [Watched<'_>; 3];

    /// When to call [`Self::serve`] even if no descriptor is ready.
    fn deadline(&self) -> Option<Instant>;

    /// Writes pending input and records new output, without blocking. Returns the agent's exit, if it has ended.
    fn serve(&mut self, ready: Ready, streams: &mut Streams) -> Option<Exit>;

    /// Keeps the agent from working while the journal cannot be written.
    fn set_paused(&mut self, paused: bool);

    /// Gives the agent `grace` to exit by itself, and then ends it.
    fn end(&mut self, grace: Duration, journal: &mut Writer);

    /// Records some of what an agent that has exited left unread. Returns whether there may be more.
    fn drain(&mut self, streams: &mut Streams) -> bool;

    /// Ends whatever an agent that has exited left running.
    fn clean_up(&mut self);
}

impl Streams {
    /// Writes the pending records, and prepares for more output.
    pub fn flush(&mut self) -> io::Result<()> {
        self.journal.flush()?;
        self.output.make_room(&self.journal)
    }
}

impl From<ExitStatus> for Exit {
    fn from(status: ExitStatus) -> Self {
        Self { code: status.code(), signal: status.signal() }
    }
}

pub fn command_of(spawn: &Spawn) -> Command {
    let mut command = Command::new(&spawn.program);
    command.args(&spawn.args).current_dir(&spawn.cwd).env_clear().envs(spawn.environment().0);
    command
}

/// Starts the agent's process. The child itself writes the `spawned` record, before it becomes the agent, so
/// no agent ever runs that the journal does not name.
pub fn spawn_recorded(mut command: Command, journal: &mut Writer) -> io::Result<(Child, Process)> {
    let (file, holder) = (journal.file().try_clone()?, process::current()?);
    let boot = holder.boot.clone();
    sys::before_exec(&mut command, move || {
        // In the holder's session, a paused agent would be sent HUP when the holder died.
        rustix::process::setsid()?;
        let mut journal = Writer::inherit(file.try_clone()?)?;
        let (holder_pid, holder_started) = (holder.pid, holder.started);
        journal.record(&Fact::Spawned { agent: process::current()?, holder_pid, holder_started });
        journal.flush()
    });
    let child = command.spawn();
    *journal = Writer::inherit(journal.file().try_clone()?)?;
    let child = child?;
    // An agent that has already exited has no start time to read, and does not need one.
    let process =
        process::identify(child.id()).unwrap_or(Process { pid: child.id(), started: 0, boot });
    Ok((child, process))
}
