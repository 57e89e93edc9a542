//! The terminal host: the process that keeps a program in a pseudo-terminal, and lets viewers come and go.
//!
//! The host is one loop around `poll`. It passes the program's bytes to each viewer untouched, and keeps a
//! [`Screen`] only to paint it for a viewer that arrives or has fallen behind. It needs no daemon. When the
//! program is Claude, the host is also a session's agent, so it outlives its holder like any other agent.

mod backlog;
mod claude;
mod client;
pub mod hook;
mod modes;
mod pty;
mod reports;
mod screen;
mod viewers;
mod waiting_hooks;

use std::fs::File;
use std::io;
use std::os::unix::net::UnixListener;
use std::process::{Command, ExitCode};
use std::time::{Duration, Instant};

use canopy_journal::keys::InputKind;
use canopy_journal::socket_path::SocketPath;
use canopy_journal::terminal::{Hosting, Role, SHELL_LOCK, ToHost};
use canopy_wire::json;
use claude::Reporter;
use client::Client;
use pty::Pty;
use screen::Screen;
use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use viewers::Viewers;

use crate::holding::{self, FILE_CHECK, readable};
use crate::private;
use crate::signals::SignalPipe;

/// How long after its start a host waits for its first viewer, so that a program which fails at once is seen.
const FIRST_VIEWER_WAIT: Duration = Duration::from_secs(2);
/// How long viewers get to read the last output of a program that has exited.
const LAST_OUTPUT_WAIT: Duration = Duration::from_secs(1);
/// If Claude fails to start, this many lines from the end of the screen are reported as its error.
const ERROR_LINES: usize = 5;

struct Host {
    pty: Pty,
    screen: Screen,
    viewers: Viewers,
    /// The clients that have not yet said whether they are viewers or hooks.
    unidentified: Vec<Client>,
    /// Reports Claude's hooks and status to the session's holder. The host of a shell has none.
    reporter: Option<Reporter>,
    /// The lock that keeps a session to one shell. The host of Claude's interface has none.
    shell_lock: Option<File>,
    listener: UnixListener,
    socket: SocketPath,
    exits: SignalPipe,
    stops: SignalPipe,
    next_file_check: Instant,
}

/// The entry point of a terminal host's process. It exits with its program's status.
pub fn main() -> ExitCode {
    match host() {
        Ok(status) => status.into(),
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn host() -> io::Result<u8> {
    let mut args = std::env::args_os().skip(2);
    let (hosting, program) = args.next().zip(args.next()).ok_or(io::ErrorKind::InvalidInput)?;
    let Hosting { socket, size, role } = json::parse_own(hosting.as_encoded_bytes())?;
    // The hooks run from this binary too, so it must not be deleted as unused.
    let _binary_lock = holding::lock_own_binary();
    let shell_lock = match &role {
        Role::Claude { .. } => None,
        Role::Shell { session_folder } => {
            let lock = private::file().open(session_folder.join(SHELL_LOCK))?;
            if lock.try_lock().is_err() {
                return Ok(0);
            }
            rustix::process::setsid()?;
            Some(lock)
        }
    };
    let exits = SignalPipe::new(&[SIGCHLD])?;
    let stops = SignalPipe::new(&[SIGTERM, SIGINT, SIGHUP])?;
    let mut command = Command::new(program);
    command.args(args);
    let pty = Pty::spawn(command, size.clamped())?;
    let listener = private::listen(&socket)?;
    let reporter = match role {
        Role::Claude { status_folder } => Some(Reporter::start(status_folder, pty.process())?),
        // The daemon waits for the end of a shell host's stderr, and takes silence for success.
        Role::Shell { .. } => holding::close_stderr().map(|()| None)?,
    };
    Host {
        pty,
        screen: Screen::new(size.clamped()),
        viewers: Viewers::default(),
        unidentified: Vec::new(),
        reporter,
        shell_lock,
        listener,
        socket,
        exits,
        stops,
        next_file_check: Instant::now() + FILE_CHECK,
    }
    .run()
}

impl Host {
    fn run(mut self) -> io::Result<u8> {
        let first_viewer_due = Instant::now() + FIRST_VIEWER_WAIT;
        let status = loop {
            match self.pty.status() {
                Some(status) => break status,
                None => self.step(None)?,
            }
        };
        self.pass_output();
        while !self.viewers.has_had_any()
            && !self.pty.is_ending()
            && Instant::now() < first_viewer_due
        {
            self.step(Some(first_viewer_due))?;
        }
        let has_failed_to_start = self.reporter.as_ref().is_some_and(|it| !it.has_started())
            && status != 0
            && !self.pty.is_ending();
        if has_failed_to_start && !self.viewers.has_had_any() {
            // Claude's stderr is the terminal, so its complaint would otherwise be seen by nobody.
            eprintln!("{}", self.screen.last_lines(ERROR_LINES));
        }
        let _ = std::fs::remove_file(&*self.socket);
        self.reporter.iter_mut().for_each(Reporter::finish);
        self.viewers.announce_exit(status, &mut self.screen, Instant::now() + LAST_OUTPUT_WAIT);
        Ok(status)
    }

    /// Sleeps until there is something to do, or at most `until`, and then does it.
    fn step(&mut self, until: Option<Instant>) -> io::Result<()> {
        let pause = self.viewers.pause_until();
        let takes_input = self.pty.has_room();
        let mut watched = vec![
            self.pty.watched(pause.is_none()),
            readable(Some(&self.listener)),
            readable(Some(&self.exits)),
            readable(Some(&self.stops)),
        ];
        watched.extend(self.viewers.watched(takes_input));
        let first_other = watched.len();
        watched.extend(self.unidentified.iter().map(|client| client.watched(true)));
        watched.extend(self.reporter.iter().flat_map(Reporter::watched));
        let reporter_due = self.reporter.as_ref().and_then(Reporter::deadline);
        let timers = [until, pause, self.pty.kill_at(), reporter_due].into_iter().flatten();
        let ready =
            holding::wait_for_any(&watched, timers.fold(self.next_file_check, Instant::min))?;
        let (fixed, viewers) = ready[..first_other].split_at(4);
        let &[pty, listener, exits, stops] = fixed else { return Ok(()) };

        self.take_input(viewers);
        if pty && pause.is_none() {
            self.pass_output();
        }
        if listener {
            self.unidentified.extend(Client::accept(&self.listener));
        }
        self.identify_clients();
        if exits && self.exits.fired() {
            self.pty.reap();
        }
        if stops && self.stops.fired() {
            self.pty.hang_up();
        }
        if self.next_file_check <= Instant::now() {
            self.check_files();
        }
        self.apply_viewer_size();
        self.viewers.flush(&mut self.screen);
        if let Some(reporter) = &mut self.reporter {
            reporter.count_viewers(self.viewers.len());
            reporter.serve(ready[first_other..].contains(&true), &mut self.pty);
        }
        self.pty.flush();
        Ok(())
    }

    fn take_input(&mut self, ready: &[bool]) {
        for (kind, bytes) in self.viewers.receive(ready) {
            match (&mut self.reporter, kind) {
                // Drop Ctrl-Z, which would suspend Claude with no shell to bring it back.
                (Some(_), InputKind::Control('z')) => continue,
                (Some(reporter), InputKind::Control(_) | InputKind::Typed) => {
                    reporter.key_pressed(kind)
                }
                (Some(_), InputKind::Event | InputKind::Answer) | (None, _) => {}
            }
            self.pty.write(&bytes);
        }
        self.apply_viewer_size();
        self.pty.flush();
    }

    fn pass_output(&mut self) {
        let output = self.pty.read();
        if output.is_empty() {
            return;
        }
        let answers = self.screen.process(output);
        if self.viewers.len() > 0 {
            // An attached terminal answers the program's questions itself.
            self.viewers.show(output, &self.screen);
        } else if self.pty.has_room() {
            // Answers are dropped when the input is full, because a program may ask forever and never read.
            self.pty.write(&answers);
        }
        self.reporter.iter_mut().for_each(Reporter::screen_changed);
    }

    /// Reads each new client's first message, which says whether the client is a viewer or a hook.
    fn identify_clients(&mut self) {
        for mut client in std::mem::take(&mut self.unidentified) {
            client.receive();
            match (client.next_message(), &mut self.reporter) {
                // The daemon gives no agent a terminal. This check covers an agent that finds the socket itself.
                (Some(ToHost::Size(_) | ToHost::HangUp), reporter)
                    if client.is_inside_agent(reporter.is_some()) => {}
                (Some(ToHost::Size(size)), _) => self.viewers.add(client, size.clamped()),
                (Some(ToHost::Hook { input, awaits_reply }), Some(reporter)) => {
                    reporter.hook_ran(&input, client, awaits_reply)
                }
                (Some(ToHost::HangUp), _) => self.pty.hang_up(),
                (None, _) if client.is_open() => self.unidentified.push(client),
                (Some(ToHost::Hook { .. } | ToHost::Input(_)) | None, _) => {}
            }
        }
    }

    /// Gives the terminal the size of the viewer that was used last.
    fn apply_viewer_size(&mut self) {
        if let Some(size) = self.viewers.size().filter(|size| *size != self.screen.size()) {
            self.screen.resize(size);
            self.pty.resize(size);
        }
    }

    fn check_files(&mut self) {
        self.next_file_check = Instant::now() + FILE_CHECK;
        if self.shell_lock.as_ref().is_some_and(holding::is_deleted) {
            self.pty.hang_up();
        }
        holding::keep_listening_unless_moved(&mut self.listener, &self.socket);
        self.reporter.iter_mut().for_each(Reporter::check_status);
    }
}
