//! A process that stands in for an agent on an SSH host, with the agent's streams as its own. The VS Code
//! extension runs it as its Claude. It reconnects as a holder does, and ends the agent when its stdin ends.

use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{ChildStdout, Command, ExitCode};
use std::time::{Duration, Instant};

use bytes::Bytes;
use canopy_journal::holder::BRIDGE_LAUNCH;
use canopy_journal::record::Fact;
use canopy_wire::environment::Environment;
use canopy_wire::json;
use signal_hook::consts::{SIGCHLD, SIGTERM};

use super::agent::{Agent, Ready};
use super::input::Input;
use super::remote::{NearEnd, RemoteAgent};
use super::ssh::{LINK_FAILED, piped};
use crate::holding::{self, readable};
use crate::signals::SignalPipe;

/// How long the agent has to exit by itself once its input has ended.
const GRACE: Duration = Duration::from_millis(500);
const READ_SIZE: usize = 64 * 1024;
const LONGEST_WAIT: Duration = Duration::from_hours(1);

#[derive(Default)]
struct OwnStreams {
    input: Input,
    fetched: u64,
}

/// The entry point of a bridge process.
pub fn main() -> ExitCode {
    let code = bridge().unwrap_or_else(|error| {
        let _ = writeln!(io::stderr(), "cannot run ssh: {error}");
        None
    });
    ExitCode::from(code.unwrap_or(LINK_FAILED) as u8)
}

/// Returns the agent's exit status, if that is known.
fn bridge() -> io::Result<Option<i32>> {
    // A session of its own keeps this process from being killed with the extension, before the agent has ended.
    let _ = rustix::process::setsid();
    let mut env = Environment::current();
    let launch = json::parse_own(env.0.remove(BRIDGE_LAUNCH).unwrap_or_default().as_bytes())?;
    let (mut exits, mut stops) = (SignalPipe::new(&[SIGCHLD])?, SignalPipe::new(&[SIGTERM])?);
    let mut ssh = piped(Command::new("ssh"));
    ssh.args(std::env::args_os().skip(2)).env_remove(BRIDGE_LAUNCH).process_group(0);
    let mut agent = RemoteAgent::starting(ssh.spawn()?, launch, env)?;
    let (mut streams, mut stdin) = (OwnStreams::default(), Some(io::stdin()));
    loop {
        let [stdout, stderr, to_host] = agent.watched(&streams.input);
        let watched = [
            stdout,
            stderr,
            to_host,
            readable(stdin.as_ref()),
            readable(Some(&exits)),
            readable(Some(&stops)),
        ];
        let deadline = agent.deadline().unwrap_or(Instant::now() + LONGEST_WAIT);
        let [stdout, stderr, _, has_input, ..] = holding::wait(watched, deadline)?;
        let is_over = (has_input && !streams.read_stdin()) || stops.fired();
        if stdin.take_if(|_| is_over).is_some() {
            agent.end_after(GRACE);
        }
        if let Some(exit) =
            agent.exchange(Ready { stdout, stderr, child: exits.fired() }, &mut streams)
        {
            return Ok(exit.code);
        }
    }
}

impl OwnStreams {
    /// Returns whether stdin is still open.
    fn read_stdin(&mut self) -> bool {
        let mut block = [0; READ_SIZE];
        let got = rustix::io::read(io::stdin(), &mut block).unwrap_or(0);
        self.input.push(0, Bytes::copy_from_slice(&block[..got]));
        got > 0
    }
}

impl NearEnd for OwnStreams {
    fn input(&mut self) -> &mut Input {
        &mut self.input
    }

    fn output_offset(&self) -> u64 {
        self.fetched
    }

    fn read_output(&mut self, from: &mut ChildStdout) -> io::Result<usize> {
        let mut block = [0; READ_SIZE];
        let got = from.read(&mut block)?;
        self.fetched += got as u64;
        // If the reader has gone, stdin ends too, and that ends the agent.
        let _ = io::stdout().write_all(&block[..got]).and_then(|()| io::stdout().flush());
        Ok(got)
    }

    fn record(&mut self, _: &Fact) {}

    fn record_stderr(&mut self, line: &str) {
        let _ = writeln!(io::stderr(), "{line}");
    }
}
