//! Writes results to stdout and everything else to stderr, made safe for a terminal.

use std::fmt::Display;
use std::io::{self, IsTerminal, Write};
use std::process::{Command, Stdio};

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

/// The reader of stdout has closed it, as `head` does. That is not a failure.
#[derive(Debug, thiserror::Error)]
#[error("stdout was closed")]
pub struct ReaderGone;

pub fn text(text: &str) -> Result<()> {
    write(&*safe(text, Hidden::Muted))
}

/// Prints a drawing of canopy's with its escape sequences intact. Never pass it untrusted text.
pub fn picture(drawing: &str) -> Result<()> {
    write(drawing)
}

pub fn line(line: impl Display) -> Result<()> {
    text(&format!("{line}\n"))
}

/// Writes bytes unchanged. Use it only when stdout is a file or a pipe.
pub fn verbatim(bytes: &[u8]) -> Result<()> {
    write(bytes)
}

/// Prints an agent's reply with one final newline. A pipe gets the text unchanged, and a terminal gets it made safe.
pub fn reply(reply: &str) -> Result<()> {
    match reply.trim_end_matches('\n') {
        "" => Ok(()),
        reply if io::stdout().is_terminal() => line(reply),
        reply => write(format!("{reply}\n")),
    }
}

/// Prints `value` as one line of JSON.
pub fn json(value: &impl Serialize) -> Result<()> {
    write(&*safe(&(serde_json::to_string(value)? + "\n"), Hidden::Json))
}

pub fn lines(lines: &[Line]) -> Result<()> {
    write(paint(lines, &io::stdout()))
}

/// Shows lines on the terminal through the user's pager, as git would.
pub fn paged(all: &[Line]) -> Result<()> {
    let mut pager = Command::new("sh");
    let script = r#"pager=${GIT_PAGER-${PAGER-$(command -v less)}}; LESS=${LESS-FRX}; export LESS; eval "${pager:-cat}""#;
    let mut pager = pager.args(["-c", script]).stdin(Stdio::piped()).spawn()?;
    // The pager closes its input if the user quits before the end.
    let _ =
        pager.stdin.take().map(|mut input| input.write_all(paint(all, &io::stdout()).as_bytes()));
    match pager.wait()?.code() {
        // The shell did not find the pager, and has said so.
        Some(127) => lines(all),
        _ => Ok(()),
    }
}

/// Prints the start of a line whose rest is still to come.
pub fn unfinished(line: &Line) -> Result<()> {
    write(line.paint(tty::wants_colour(&io::stdout())))
}

pub fn note(message: impl Display) {
    tell(&format!("canopy: {message}\n"));
}

/// Runs `work`, and says what is being done if it takes a while and a person is watching.
pub async fn with_slow_notice<T>(doing: &str, work: impl Future<Output = T>) -> T {
    let mut work = std::pin::pin!(work);
    if let Ok(done) = tokio::time::timeout(std::time::Duration::from_secs(2), &mut work).await {
        return done;
    }
    if io::stderr().is_terminal() {
        note(format!("{doing}…"));
    }
    work.await
}

/// Writes to stderr. A failure is ignored, since there is nowhere to report it.
pub fn tell(text: &str) {
    let _ = io::stderr().write_all(safe(text, Hidden::Muted).as_bytes());
}

pub fn tell_lines(lines: &[Line]) {
    let _ = io::stderr().write_all(paint(lines, &io::stderr()).as_bytes());
}

/// Whether a person is at a terminal, and so can answer a question.
pub fn can_ask() -> bool {
    tty::is_interactive(io::stderr())
}

/// Asks a yes-or-no question. Any answer but yes counts as no.
pub fn confirm(question: &str) -> Result<bool> {
    // Discard what was typed before the question, so that it is not taken for the answer.
    let _ = tcflush(io::stdin(), QueueSelector::IFlush);
    tell(&format!("{question} [y/N] "));
    let mut reply = String::new();
    io::stdin().read_line(&mut reply)?;
    Ok(matches!(reply.trim().to_lowercase().as_str(), "y" | "yes"))
}

/// Renders lines for `output`. They are clipped to its width only if it is a terminal, so a file or a pipe gets them
/// whole.
fn paint(lines: &[Line], output: &(impl IsTerminal + std::os::fd::AsFd)) -> String {
    let colour = tty::wants_colour(output);
    let size = tty::size(output);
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
