//! The launcher: a small process that keeps the daemon running, as Erlang's `heart` does for its VM.
//!
//! It starts the daemon, starts another at once if that dies, and kills one that has stopped answering. It
//! ends when the daemon is stopped on purpose or its settings are invalid. The daemon does not depend on it:
//! if the launcher dies, the next one adopts the running daemon.

mod liveness;
mod watching;

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::net::UnixListener;
use std::path::PathBuf;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use canopy_journal::launcher::{ADOPT, DAEMON_LOCK, LAUNCHED, LAUNCHER_LOCK, Ping, read_watched};
use canopy_journal::record::Process;
use canopy_journal::socket_path::SocketPath;
use canopy_wire::EXIT_BAD_CONFIG;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use watching::{Daemon, End};

use crate::backoff::Backoff;
use crate::holding::{self, readable};
use crate::signals::SignalPipe;
use crate::{private, process};

/// A daemon that fails by itself sooner than this after its start counts as a failed start.
const STEADY_AFTER: Duration = Duration::from_secs(5);
const RESTARTS: Backoff = Backoff::new(Duration::from_millis(100), Duration::from_secs(10));
/// How long to try for the launcher's lock, which a command may hold for a moment to test it.
const LOCK_TIME: Duration = Duration::from_millis(250);

struct Launcher {
    data: PathBuf,
    /// The daemon's program and arguments. The program's path leads to whichever build is installed.
    command: Vec<OsString>,
    lock: File,
    socket: SocketPath,
    listener: UnixListener,
    exits: SignalPipe,
    reloads: SignalPipe,
    stops: SignalPipe,
    ping: Ping,
    /// Whether any daemon has got far enough to connect.
    any_has_connected: bool,

    is_stopping: bool,
}

/// The entry point of a launcher process.
pub fn main() -> ExitCode {
    ExitCode::from(launch().unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "canopy: the daemon cannot start: {error}");
        1
    }))
}

/// Returns the launcher's exit status.
fn launch() -> io::Result<u8> {
    let args: Vec<_> = std::env::args_os().skip(1).collect();
    let [role, data, socket, command @ ..] = &args[..] else {
        return Err(io::ErrorKind::InvalidInput.into());
    };
    let (data, socket) = (PathBuf::from(data), SocketPath::new(socket.into()));
    let socket = socket.ok_or(io::ErrorKind::InvalidInput)?;
    let Some(lock) = take_lock(private::file().open(data.join(LAUNCHER_LOCK))?) else {
        return Ok(0);
    };
    let mut launcher = Launcher {
        exits: SignalPipe::new(&[SIGCHLD])?,
        reloads: SignalPipe::new(&[SIGHUP])?,
        stops: SignalPipe::new(&[SIGTERM, SIGINT])?,
        listener: private::listen(&socket)?,
        command: command.into(),
        ping: Ping { pid: std::process::id(), ..Ping::default() },
        any_has_connected: role == ADOPT,

        is_stopping: false,
        data,
        lock,
        socket,
    };
    if role == ADOPT {
        rustix::process::setsid()?;
        // The daemon that asked for this launcher may have been stopped since.
        if launcher.recorded_daemon().is_none() {
            return Ok(launcher.finish(0));
        }
    }
    launcher.run().map(|status| launcher.finish(status))
}

fn take_lock(file: File) -> Option<File> {
    let began = Instant::now();
    while file.try_lock().is_err() {
        if began.elapsed() > LOCK_TIME {
            return None;
        }
        std::thread::sleep(Duration::from_millis(5));
    }
    Some(file)
}

impl Launcher {
    fn run(&mut self) -> io::Result<u8> {
        let mut backoff = RESTARTS;
        loop {
            let began = Instant::now();
            let end = match self.adopt_or_start() {
                Ok(daemon) => self.watch(daemon)?,
                Err(error) if !self.any_has_connected => return Err(error),
                Err(_) => End::Failed(1),
            };
            match end {
                _ if self.is_stopping => return Ok(0),
                End::Stopped => return Ok(0),
                // Whoever asked for the first daemon is waiting to hear why it did not start.
                End::Failed(status) if status == EXIT_BAD_CONFIG || !self.any_has_connected => {
                    return Ok(status);
                }
                End::Failed(_) | End::Killed | End::KilledAtStart => self.ping.died += 1,
                End::Frozen => self.ping.frozen += 1,
                End::Displaced => {}
            }
            let pause = match end {
                End::Failed(_) | End::KilledAtStart if began.elapsed() < STEADY_AFTER => {
                    backoff.next_pause()
                }
                _ => {
                    backoff.reset();
                    Duration::ZERO
                }
            };
            holding::wait([readable(Some(&self.stops))], Instant::now() + pause)?;
            // `daemon stop` clears the record if it finds no daemon, as during a back-off.
            if self.stops.fired()
                || (!pause.is_zero() && self.any_has_connected && self.recorded_daemon().is_none())
            {
                return Ok(0);
            }
            // If the data folder was restored from a backup, failing makes a service's manager start over.
            if self.is_displaced() {
                return Ok(self.data.exists().into());
            }
        }
    }

    fn adopt_or_start(&self) -> io::Result<Daemon> {
        // In a copy of the data folder the lock is free, and the process that it names is the original's.
        let is_locked = private::is_locked(&self.data.join(DAEMON_LOCK));
        let daemon = match self.recorded_daemon().filter(|it| is_locked && process::is_alive(it)) {
            Some(process) => Daemon::Adopted(process),
            None => Daemon::Child(self.start()?),
        };
        // Only the first daemon inherits the streams, so that it can report a failed start.
        holding::close_stdin_and_stdout()?;
        rustix::stdio::dup2_stderr(io::stdout())?;

        Ok(daemon)
    }

    fn start(&self) -> io::Result<u32> {
        let (program, args) = self.command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
        Ok(Command::new(program).args(args).env(LAUNCHED, "1").spawn()?.id())
    }

    /// The daemon that the lock file names. There is none after a stop.
    fn recorded_daemon(&self) -> Option<Process> {
        read_watched(&self.data.join(DAEMON_LOCK))
    }

    /// Whether the data folder has been deleted, moved or replaced, so that this is no longer its launcher.
    fn is_displaced(&self) -> bool {
        holding::is_deleted(&self.lock) || !self.data.exists()
    }

    fn finish(&self, status: u8) -> u8 {
        if !self.is_displaced() {
            let _ = std::fs::remove_file(&*self.socket);
        }
        status
    }
}
