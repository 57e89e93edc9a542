//! One run of `ssh` to an agent's host. `actors/workspace/src/ssh/` has the scripts at its other end.
//!
//! A script comes first on stdin, and the agent's input follows. The agent's output follows a mark on stdout.
//! On stderr, the script reports in lines that have a prefix.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::{Child, ChildStdout, Command, ExitStatus, Stdio};

use bytes::{Buf, Bytes};
use rustix::process::{Pid, Signal};

use super::input::Input;
use super::stderr::StderrLines;
use crate::holding::close_at_end;
use crate::holding::{Watched, readable, writable};

/// The marker that a script prints first on a host. Any output before it comes from the user's rc files.
pub const MARK: &str = "\ncanopy-begins\n";
/// The exit status of `ssh` when `ssh` itself fails, as opposed to the remote command.
pub const LINK_FAILED: i32 = 255;

const REPORT_PREFIX: &str = "canopy-link: ";

/// A line on the stderr of `ssh`.
pub(super) enum Report {
    /// The agent runs, and no longer needs the connection that started it.
    Started,
    /// The agent has received this many bytes of input, and this connection may send the rest.
    Received(u64),
    /// This connection carries the output up to this offset, and a new one must ask for what follows.
    Until(u64),
    /// A line of the agent's stderr. The host keeps the last of these until the agent has exited.
    Said(String),
    /// The agent has exited, with this status if it is known, and all its output has been fetched.
    Exited(Option<i32>),
    /// A message of `ssh` or of the host's shell.
    Other(String),
}

pub(super) struct Connection {
    ssh: Child,
    /// What is left to send of the script.
    script: Bytes,
    /// How many bytes of [`MARK`] have been seen so far.
    mark_seen: usize,
    stderr_lines: StderrLines,
    /// The offset of the next byte of input to send, once the host has said where to begin.
    pub sent: Option<u64>,
    pub until: Option<u64>,
}

pub(super) fn piped(mut command: Command) -> Command {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

impl Connection {
    /// `ssh` must lead a process group, and have been started from a [`piped`] command.
    pub fn new(ssh: Child, script: String) -> io::Result<Self> {
        let (stdin, stdout) =
            (ssh.stdin.as_ref().map(AsFd::as_fd), ssh.stdout.as_ref().map(AsFd::as_fd));
        for pipe in [stdin, stdout, ssh.stderr.as_ref().map(AsFd::as_fd)].into_iter().flatten() {
            rustix::io::ioctl_fionbio(pipe, true)?;
        }
        let stderr_lines = StderrLines::default();
        Ok(Self { ssh, script: script.into(), mark_seen: 0, stderr_lines, sent: None, until: None })
    }

    pub fn pid(&self) -> u32 {
        self.ssh.id()
    }

    pub fn watched(&self, input: &Input) -> [Watched<'_>; 3] {
        let stdin =
            self.ssh.stdin.as_ref().filter(|_| !unsent(&self.script, self.sent, input).is_empty());
        [readable(self.ssh.stdout.as_ref()), readable(self.ssh.stderr.as_ref()), writable(stdin)]
    }

    /// Writes until all is sent or the pipe is full.
    pub fn write(&mut self, input: &Input) {
        while let Some(stdin) = &mut self.ssh.stdin
            && let bytes @ [_, ..] = unsent(&self.script, self.sent, input)
        {
            match (stdin.write(bytes), &mut self.sent) {
                (Ok(written), None) => self.script.advance(written),
                (Ok(written), Some(sent)) => *sent += written as u64,
                (Err(error), _) if error.kind() == io::ErrorKind::WouldBlock => return,
                (Err(_), _) => self.ssh.stdin = None,
            }
        }
    }

    pub fn has_sent_all(&self, input: &Input) -> bool {
        unsent(&self.script, self.sent, input).is_empty()
    }

    /// Closes the stdin of `ssh`, which makes the script on the host exit.
    pub fn hang_up(&mut self) {
        self.ssh.stdin = None;
    }

    /// Has `read_output` read from stdout, once that has got past the mark.
    pub fn read_stdout(&mut self, read_output: impl FnOnce(&mut ChildStdout) -> io::Result<usize>) {
        let Some(stdout) = &mut self.ssh.stdout else { return };
        let read = if self.mark_seen == MARK.len() {
            read_output(stdout)
        } else {
            // Read one byte at a time, so that none of the agent's is taken with the mark.
            let mut byte = [0];
            stdout.read(&mut byte).inspect(|_| {
                let goes_on = byte[0] == MARK.as_bytes()[self.mark_seen];
                self.mark_seen =
                    if goes_on { self.mark_seen + 1 } else { usize::from(byte[0] == b'\n') };
            })
        };
        close_at_end(&mut self.ssh.stdout, read);
    }

    /// Reads all that is waiting on stderr.
    pub fn reports(&mut self) -> Vec<Report> {
        let mut reports = Vec::new();
        while let Some(stderr) = &mut self.ssh.stderr {
            let read = self.stderr_lines.read(stderr, |line| reports.push(Report::parse(line)));
            if close_at_end(&mut self.ssh.stderr, read) == 0 {
                break;
            }
        }
        reports
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.ssh.try_wait().ok()?
    }
}

impl Drop for Connection {
    /// Ends `ssh`, and any proxy command that it runs.
    fn drop(&mut self) {
        let _ = rustix::process::kill_process_group(Pid::from_child(&self.ssh), Signal::KILL);
        let _ = self.ssh.wait();
    }
}

fn unsent<'a>(script: &'a [u8], sent: Option<u64>, input: &'a Input) -> &'a [u8] {
    sent.map_or(script, |offset| input.bytes_from(offset))
}

impl Report {
    fn parse(line: &[u8]) -> Self {
        let line = String::from_utf8_lossy(line);
        // The user's rc files may have left an unfinished line before the prefix.
        let report = line.split_once(REPORT_PREFIX).and_then(|(_, report)| {
            let (name, value) = report.split_once(' ').unwrap_or((report, ""));
            Some(match name {
                "started" => Self::Started,
                "received" => Self::Received(value.parse().ok()?),
                "until" => Self::Until(value.parse().ok()?),
                "said" => Self::Said(value.into()),
                "exited" => Self::Exited(value.parse().ok()),
                _ => return None,
            })
        });
        report.unwrap_or_else(|| Self::Other(line.trim().into()))
    }
}
