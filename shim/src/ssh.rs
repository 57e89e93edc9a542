//! The local end of an agent that runs on an SSH host. The holder treats this process as the agent.
//!
//! This process runs `ssh`, sends the script that starts the real agent, and from then on only
//! forwards bytes.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::process::{Command, ExitCode, Stdio};
use std::{env, thread};

/// The marker that a script prints first on a host. Any output before it comes from the user's rc files.
pub const MARK: &str = "\ncanopy-begins\n";

/// The `canopy` subcommand that runs this module. The arguments that follow it are passed to `ssh`.
pub const SUBCOMMAND: &str = "ssh-link";
/// The environment variable that holds the script to send to the host first. The script may contain
/// secrets, so it is not passed as an argument.
pub const SCRIPT: &str = "CANOPY_SSH_SCRIPT";

/// The exit status of `ssh` when `ssh` itself fails, as opposed to the remote command.
pub const LINK_FAILED: u8 = 255;

pub fn main() -> ExitCode {
    let code = relay().unwrap_or_else(|error| {
        eprintln!("cannot run ssh: {error}");
        LINK_FAILED
    });
    if code == LINK_FAILED {
        eprintln!("the SSH link was lost");
    }
    code.into()
}

fn relay() -> io::Result<u8> {
    let script = env::var(SCRIPT).map_err(io::Error::other)?;
    let mut ssh = Command::new("ssh")
        .args(env::args_os().skip(2))
        .env_remove(SCRIPT)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()?;
    let (to_host, from_host) =
        ssh.stdin.take().zip(ssh.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    thread::spawn(move || pass_on(script.as_bytes().chain(io::stdin().lock()), to_host));
    let mut from_host = BufReader::new(from_host);
    let mark = MARK.trim().as_bytes();
    if from_host.by_ref().split(b'\n').map_while(Result::ok).any(|line| line == mark) {
        pass_on(from_host, io::stdout().lock())?;
    }
    Ok(ssh.wait()?.code().map_or(LINK_FAILED, |code| code as u8))
}

/// Copies bytes and flushes after every read. `io::copy` is not used, because it may hold bytes
/// back until it has more.
fn pass_on(mut from: impl BufRead, mut to: impl Write) -> io::Result<()> {
    while let piece @ [_, ..] = from.fill_buf()? {
        let length = piece.len();
        to.write_all(piece)?;
        to.flush()?;
        from.consume(length);
    }
    Ok(())
}
