//! The program that Claude runs for each hook. It hands the hook's input to the terminal host, and prints the
//! host's reply if there is one.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::ExitCode;

use canopy_journal::holder::Message;
use canopy_journal::terminal::{AWAIT_REPLY, FromHost, ToHost};

/// The entry point of a hook's process. It always succeeds, because no fault of canopy's may disturb Claude.
pub fn main() -> ExitCode {
    let _ = hand_over();
    ExitCode::SUCCESS
}

fn hand_over() -> io::Result<()> {
    let mut args = std::env::args_os().skip(2);
    let socket = args.next().ok_or(io::ErrorKind::InvalidInput)?;
    let awaits_reply = args.next().is_some_and(|it| it == AWAIT_REPLY);
    let mut input = Vec::new();
    io::stdin().read_to_end(&mut input)?;

    let mut host = UnixStream::connect(socket)?;
    host.write_all(&ToHost::Hook { input: input.into(), awaits_reply }.to_frame())?;
    // Wait until the host closes the connection, so that Claude's next hook cannot overtake this one.
    let mut reply = Vec::new();
    host.read_to_end(&mut reply)?;
    match FromHost::decode(&mut reply[..].into())? {
        Some(FromHost::Output(output)) => io::stdout().write_all(&output),
        _ => Ok(()),
    }
}
