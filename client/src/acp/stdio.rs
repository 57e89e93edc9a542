//! The bridge on this process's stdin and stdout. Each has a thread, since either may be a file, a
//! pipe or a terminal, and a read of stdin cannot be cancelled.

use std::io::{self, BufRead, Read, Write};
use std::thread;

use canopy_wire::WireError;
use canopy_wire::limits::WIRE_LINE;
use tokio::sync::{mpsc, oneshot};

use super::{DRAIN_TIMEOUT, SessionDefaults, serve};
use crate::{Endpoint, Piece, Pipe};

/// The longest line that is read from the editor. It is more than the daemon accepts, so that an oversized prompt
/// can still be parsed, and refused by its id.
const LONGEST_LINE: usize = 2 * WIRE_LINE;

pub async fn serve_stdio(daemon: Endpoint, defaults: SessionDefaults) {
    let (near, Pipe { inbox, outbox }) = Pipe::pair();
    let (writing, written) = oneshot::channel();
    thread::spawn(move || read(io::stdin().lock(), &outbox));
    thread::spawn(move || writing.send(write(io::stdout().lock(), inbox)));
    serve(near, daemon, defaults).await;
    let _ = tokio::time::timeout(DRAIN_TIMEOUT, written).await;
}

fn read(mut input: impl BufRead, lines: &mpsc::Sender<Piece>) -> io::Result<()> {
    loop {
        let mut line = Vec::new();
        if input.by_ref().take(LONGEST_LINE as u64 + 1).read_until(b'\n', &mut line)? == 0 {
            return Ok(());
        }
        line.pop_if(|last| *last == b'\n');
        let fits = line.len() <= LONGEST_LINE;
        let piece = if fits { Ok(line) } else { Err(WireError::TooLong(LONGEST_LINE)) };
        if lines.blocking_send(piece).is_err() {
            return Ok(());
        }
        if !fits {
            input.skip_until(b'\n')?;
        }
    }
}

fn write(mut output: impl Write, mut lines: mpsc::Receiver<Piece>) -> io::Result<()> {
    while let Some(Ok(mut line)) = lines.blocking_recv() {
        line.push(b'\n');
        output.write_all(&line)?;
        output.flush()?;
    }
    Ok(())
}
