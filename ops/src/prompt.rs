//! A prompt, gathered from arguments, stdin and files, and checked before anything is opened.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use canopy_client::Control;
use canopy_terminal::render::accounts;
use canopy_terminal::text::short_key;
use canopy_terminal::{images, time};
use canopy_wire::acp::{Content, Resource};
use canopy_wire::environment::Environment;
use canopy_wire::json;
use canopy_wire::limits::{WIRE_LINE, WIRE_PAYLOAD};
use canopy_wire::verbs::{SendMessage, Sent, SessionStatus};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use uuid::Uuid;

use crate::exit::usage;
use crate::output;

pub const QUEUED: &str = "queued; it runs after the prompts ahead of it";
/// How long to wait for stdin's first byte. A script's child often inherits a stdin that nobody
/// will write to or close.
const FIRST_BYTE_TIME: Timespec = Timespec { tv_sec: 3, tv_nsec: 0 };

#[derive(Debug)]
pub struct Prompt {
    text: String,
    attachments: Vec<Content>,
    /// The time that the prompt waits for, in Unix seconds.
    at: Option<f64>,
}

impl Prompt {
    pub fn new(text: String, files: &[PathBuf]) -> Result<Self> {
        ensure!(
            !text.trim().is_empty() || !files.is_empty(),
            usage("the prompt is empty; say what the agent should do")
        );
        let attachments = files.iter().map(|file| attachment(file)).collect::<Result<Vec<_>>>()?;
        ensure!(
            json::to_vec(&(&text, &attachments)).len() <= WIRE_PAYLOAD,
            too_large("the prompt")
        );
        Ok(Self { text, attachments, at: None })
    }

    pub fn at(self, at: Option<f64>) -> Self {
        Self { at, ..self }
    }

    pub async fn send(self, control: &mut Control, key: Uuid, steer: bool) -> Result<Sent> {
        let Self { text, attachments, at } = self;
        let reply_id = Some(Uuid::new_v4().to_string());
        let env = Some(Environment::current());
        Ok(control
            .call(&SendMessage {
                session: key.into(),
                text,
                reply_id,
                attachments,
                steer,
                at,
                env,
                ..SendMessage::default()
            })
            .await?)
    }
}

/// Says when a prompt for later will run, so that a time that was misunderstood is noticed at once.
pub async fn note_time(control: &mut Control, key: Uuid, at: f64) {
    let status = control.call(&SessionStatus { session: key.into(), reply_id: None }).await;
    let at = at as u64;
    let now = crate::context::now();
    let key = short_key(key);
    let when = format!("{} ({})", time::describe(at, now), accounts::when(at, now));
    output::note(match status.is_ok_and(|status| status.queue_paused) {
        true => format!(
            "the prompt is for {when}, but the queue is paused; `canopy queue {key} --resume` lets it and the earlier prompts run"
        ),
        false => format!("the prompt runs {when}; `canopy queue {key}` edits or withdraws it"),
    });
}

/// The argument followed by what is piped in, or `None` if there is neither.
pub fn with_stdin(argument: Option<String>) -> Result<Option<String>> {
    let piped = match argument.as_deref() {
        Some("-") => return stdin().map(Some),
        _ if io::stdin().is_terminal() => String::new(),
        Some(_) if stdin_is_silent() => {
            let seconds = FIRST_BYTE_TIME.tv_sec;
            output::note(format!(
                "stdin was silent for {seconds} s, so it is left out; `< /dev/null` skips this wait"
            ));
            String::new()
        }
        _ => stdin()?,
    };
    let parts = argument.into_iter().chain(Some(piped).filter(|piped| !piped.trim().is_empty()));
    Ok(parts.reduce(|argument, piped| format!("{argument}\n\n{piped}")))
}

pub fn stdin() -> Result<String> {
    let bytes = read_bounded(io::stdin()).map_err(|error| anyhow!("cannot read stdin: {error}"))?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

fn stdin_is_silent() -> bool {
    poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&FIRST_BYTE_TIME)) == Ok(0)
}

/// Reads just past the size limit, which is enough to tell that the input is too large.
fn read_bounded(source: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    source.take(WIRE_LINE as u64 + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn too_large(what: &str) -> String {
    format!(
        "{what} is over the limit of {} MiB; name a file in the prompt, for the agent to read",
        WIRE_LINE >> 20
    )
}

fn attachment(file: &Path) -> Result<Content> {
    let name = file.display();
    let bytes = File::open(file).and_then(read_bounded);
    let bytes = bytes
        .map_err(|error| anyhow!("cannot attach {name}: {error}; name a file that you can read"))?;
    ensure!(bytes.len() <= WIRE_PAYLOAD, too_large(&name.to_string()));
    if let Some(image) = images::attachment(&bytes) {
        return Ok(image);
    }
    let Some(text) = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')) else {
        bail!(
            "{name} is neither text nor a PNG, JPEG, GIF or WebP image; name it in the prompt, for the agent to read"
        );
    };
    let uri = format!("file://{}", std::path::absolute(file)?.display());
    Ok(Content::Resource {
        resource: Resource { uri, mime_type: None, text: Some(text), blob: None },
    })
}

/// Accepts a prompt that begins with a hyphen, as a list does, but rejects a single such word as a
/// mistyped flag.
pub fn not_a_flag(text: &str) -> Result<String, &'static str> {
    let name = text.split('=').next().unwrap_or(text);
    let is_flag = text.len() > 1 && text.starts_with('-') && !name.contains(char::is_whitespace);
    let escaped = std::env::args_os().take_while(|arg| arg != text).any(|arg| arg == "--");
    if is_flag && !escaped {
        Err("there is no such flag; if it is the prompt, give it on stdin")
    } else {
        Ok(text.into())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exit::Usage;

    #[test]
    fn a_prompt_must_say_something_and_fit_a_line() {
        assert!(Prompt::new(" \n".into(), &[]).unwrap_err().is::<Usage>());
        assert!(Prompt::new("x".repeat(WIRE_LINE / 2), &[]).is_ok());
        assert!(Prompt::new("\"".repeat(WIRE_LINE / 2), &[]).is_err(), "escapes count");
    }

    #[test]
    fn a_file_is_known_by_its_content() {
        let attach = |bytes: &[u8]| {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, bytes).unwrap();
            attachment(file.path())
        };
        assert!(
            matches!(attach(b"\x89PNG\r\n"), Ok(Content::Image { mime_type, .. }) if mime_type == "image/png")
        );
        assert!(
            matches!(attach(b"notes"), Ok(Content::Resource { resource }) if resource.text.as_deref() == Some("notes"))
        );
        assert!(attach(b"\x7fELF\0").is_err());
    }
}
