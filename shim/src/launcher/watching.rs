//! The launcher's watch over one daemon, from its start or adoption to its end.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use canopy_journal::record::Process;
use canopy_wire::json;
use rustix::process::{Pid, Signal, WaitOptions, waitpid};

use super::Launcher;
use super::liveness::{PING_EVERY, Silence};
use crate::holding::{self, readable};
use crate::process;
use crate::process::ending::TERMINATE;

/// How often to look for an adopted daemon that is not connected. Only a parent is told of an exit.
const EXIT_CHECK: Duration = Duration::from_millis(20);

pub enum Daemon {
    /// A daemon that this launcher started, with its pid.
    Child(u32),
    Adopted(Process),
}

#[derive(Clone, Copy)]
pub enum End {
    /// The daemon was stopped on purpose, or found that another is running.
    Stopped,
    /// The daemon crashed, or gave up with this exit status.
    Failed(u8),
    Killed,
    /// The daemon was killed before it connected, as the system may do to every start of a damaged program.
    KilledAtStart,
    /// The launcher killed the daemon, because it had stopped answering.
    Frozen,
    /// The data folder is no longer this launcher's. The daemon notices that for itself.
    Displaced,
}

impl Launcher {
    pub(super) fn watch(&mut self, daemon: Daemon) -> io::Result<End> {
        let process = match &daemon {
            Daemon::Child(pid) => process::identify(*pid),
            Daemon::Adopted(process) => Some(process.clone()),
        };
        let signal = |signal| process.iter().for_each(|process| process::signal(process, signal));
        let (mut connection, mut silence, mut is_frozen) = (None, Silence::default(), false);
        let mut has_connected = matches!(daemon, Daemon::Adopted(_));
        let mut next_ping = Instant::now() + PING_EVERY;
        loop {
            let must_look = connection.is_none() && matches!(daemon, Daemon::Adopted(_));
            let watched = [
                readable(connection.as_ref()),
                readable(Some(&self.listener)),
                readable(Some(&self.reloads)),
                readable(Some(&self.stops)),
                readable(Some(&self.exits)),
            ];
            let deadline = if must_look { Instant::now() + EXIT_CHECK } else { next_ping };
            let [answer, caller, ..] = holding::wait(watched, deadline)?;
            if answer {
                match connection
                    .as_ref()
                    .map(|mut connection: &UnixStream| connection.read(&mut [0; 64]))
                {
                    Some(Ok(1..)) => silence = Silence::default(),
                    _ => connection = None,
                }
            }
            if caller && let Ok((stream, _)) = self.listener.accept() {
                stream.set_nonblocking(true)?;
                self.send_ping(&stream);
                (connection, has_connected, self.any_has_connected) = (Some(stream), true, true);
            }
            if self.reloads.fired() {
                signal(Signal::HUP);
            }
            if self.stops.fired() {
                self.is_stopping = true;
                TERMINATE.iter().copied().for_each(signal);
            }
            if let Some(end) = self.end_of(&daemon) {
                return Ok(match end {
                    _ if is_frozen => End::Frozen,
                    End::Killed if !has_connected => End::KilledAtStart,
                    end => end,
                });
            }
            if next_ping > Instant::now() {
                continue;
            }
            next_ping = Instant::now() + PING_EVERY;
            if self.is_displaced() {
                return Ok(End::Displaced);
            }
            holding::keep_listening(&mut self.listener, &self.socket);
            connection.iter().for_each(|connection| self.send_ping(connection));
            silence.count_ping(process.as_ref().is_some_and(process::is_busy));
            // A daemon that has yet to take its lock may be waiting for a person to answer a dialog.
            if silence.is_too_long() && self.recorded_daemon() == process {
                is_frozen = true;
                signal(Signal::KILL);
            }
        }
    }

    /// Errors are ignored, because a ping that is not sent is not answered either.
    fn send_ping(&self, mut connection: &UnixStream) {
        let _ = connection.write(&[json::to_vec(&self.ping), b"\n".into()].concat());
    }

    /// Returns how the daemon ended, if it has.
    fn end_of(&mut self, daemon: &Daemon) -> Option<End> {
        self.exits.fired();
        match daemon {
            Daemon::Child(pid) => {
                let (_, status) =
                    waitpid(Pid::from_raw(*pid as i32), WaitOptions::NOHANG).ok()??;
                Some(match status.exit_status() {
                    Some(0) => End::Stopped,
                    Some(code) => End::Failed(code as u8),
                    None if status.terminating_signal() == Some(libc::SIGKILL) => End::Killed,
                    None => End::Failed(1),
                })
            }
            Daemon::Adopted(process) if process::is_alive(process) => None,
            Daemon::Adopted(_) if self.recorded_daemon().is_some() => Some(End::Killed),
            Daemon::Adopted(_) => Some(End::Stopped),
        }
    }
}
