//! Results to stdout and all else to stderr, made safe for a terminal on the way.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};

use anyhow::{Result, anyhow};
use canopy_terminal::text::{Flow, Hidden, Line, safe};
use canopy_terminal::tty;
use rustix::termios::{QueueSelector, tcflush};
use serde::Serialize;

#[derive(Debug, clap::Args)]
pub struct Format {
    /// Print JSON
    #[arg(long)]
    pub json: bool,
}

/// Whoever read stdout has had enough, as `head` does. That is no failure.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed")]
pub struct ReaderGone;

pub fn text(text: &str) -> Result<()> {
    write(&*safe(text, Hidden::Muted))
}

/// canopy's own drawing, escapes and all. Never anyone else's text.
pub fn picture(drawing: &str) -> Result<()> {
    write(drawing)
}

pub fn line(line: impl Display) -> Result<()> {
    text(&format!("{line}\n"))
}

/// For a file or a pipe only.
pub fn verbatim(bytes: &[u8]) -> Result<()> {
    write(bytes)
}

/// An agent's reply, ending in one newline. A script gets it exactly, and a terminal gets it made safe.
pub fn reply(reply: &str) -> Result<()> {
    match reply.trim_end_matches('\n') {
        "" => Ok(()),
        reply if io::stdout().is_terminal() => line(reply),
        reply => write(format!("{reply}\n")),
    }
}

/// On one line.
pub fn json(value: &impl Serialize) -> Result<()> {
    write(&*safe(&(serde_json::to_string(value)? + "\n"), Hidden::Json))
}

pub fn lines(lines: &[Line]) -> Result<()> {
    write(paint(lines, &io::stdout()))
}

/// The start of a line whose rest is still to come.
pub fn unfinished(line: &Line) -> Result<()> {
    write(line.paint(tty::wants_colour(&io::stdout())))
}

pub fn note(message: impl Display) {
    tell(&format!("canopy: {message}\n"));
}

/// Says what is being done, if it takes a while and someone is looking.
pub async fn slowly<T>(doing: &str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(done) = tokio::time::timeout(std::time::Duration::from_secs(2), &mut work).await {
        return done;
    }
    if io::stderr().is_terminal() {
        note(format!("{doing}…"));
    }
    work.await
}

/// There is nowhere to report a failure of stderr.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(safe(text, Hidden::Muted).as_bytes());
}

pub fn tell_lines(lines: &[Line]) {
    let _ = io::stderr().write_all(paint(lines, &io::stderr()).as_bytes());
}

pub fn can_ask() -> bool {
    tty::is_interactive(io::stderr())
}

/// Anything but yes is no.
pub fn confirm(question: &str) -> Result<bool> {
    // What was typed before the question is no answer to it.
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    tell(&format!("{question} [y/N] "));
    let mut reply = String::new();
    io::stdin().read_line(&mut reply)?;
    Ok(matches!(reply.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Only a terminal has lines clipped to its width; a file or a pipe gets them whole.
fn paint(lines: &[Line], output: &(impl IsTerminal + std::os::fd::AsFd)) -> String {
    let (colour, size) = (tty::wants_colour(output), tty::size(output));
    let paint = |line: &Line| match size {
        Some((columns, _)) if line.flow == Flow::Clip => line.rows(columns)[0].paint(colour) + "\n",
        _ => line.paint(colour) + "\n",
    };
    lines.iter().map(paint).collect()
}

fn write(bytes: impl AsRef<[u8]>) -> Result<()> {
    let mut stdout = io::stdout().lock();
    stdout.write_all(bytes.as_ref()).and_then(|()| stdout.flush()).map_err(|error| {
        match error.kind() {
            io::ErrorKind::BrokenPipe => ReaderGone.into(),
            _ => anyhow!("cannot write to stdout: {error}"),
        }
    })
}
