//! Runs a command from the user's settings in a worktree, such as its set-up or its check.

use std::collections::BTreeMap;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_config::settings::{CommandLine, Folder};
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::time::timeout;

use crate::Place;
use crate::exec::{ProcessGroup, read_tail};

/// How long to keep reading output after the command exits. A server that the command started may
/// keep the pipe open.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

/// How much of the end of the output is kept. A test runner prints its failures before a long summary.
const MOST_OUTPUT: usize = 12_000;

pub struct Configured {
    pub line: CommandLine,
    /// Whether the repository must be trusted. A command usually runs the repository's own scripts,
    /// so this is true unless the user configured the command for exactly this repository.
    pub needs_trust: bool,
}

/// Finds the command that is configured for `repository`, or else for the closest folder above it.
pub async fn find(
    commands: &BTreeMap<Folder, CommandLine>,
    place: &Place,
    repository: &Path,
) -> Option<Configured> {
    let all =
        Vec::from_iter(commands.iter().map(|(it, line)| (place.env.expand_home(it), line.clone())));
    let all = off_thread(move || {
        Vec::from_iter(
            all.into_iter().filter_map(|(it, line)| Some((it.canonicalize().ok()?, line))),
        )
    });
    let fitting = all.await.into_iter().filter(|(folder, _)| repository.starts_with(folder));
    let (folder, line) = fitting.max_by_key(|(folder, _)| folder.iter().count())?;
    Some(Configured { line, needs_trust: folder != repository })
}

/// Why a command did not succeed.
pub struct Failure {
    /// The exit status or the error that it failed with, or `None` if it ran past its time limit.
    pub error: Option<String>,
    /// The end of the command's output.
    pub output: String,
}

/// Runs `line` in `place`, which is the worktree with this repository and branch. Whenever the
/// command prints something, `on_output` is called with the end of its output so far. The command
/// holds `lock` for as long as it runs, even if the daemon dies.
pub async fn run(
    line: &CommandLine,
    place: &Place,
    worktree: (&Path, &str),
    lock: Option<File>,
    time_limit: Duration,
    mut on_output: impl FnMut(&str),
) -> Result<(), Failure> {
    let mut output = String::new();
    let keep_output = |text: &str| {
        on_output(text);
        output = text.into();
    };
    let error =
        match timeout(time_limit, run_to_end(line, place, worktree, lock, keep_output)).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => None,
        };
    Err(Failure { error, output })
}

async fn run_to_end(
    line: &CommandLine,
    place: &Place,
    (repository, branch): (&Path, &str),
    lock: Option<File>,
    on_output: impl FnMut(&str),
) -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    let mut group = ProcessGroup::spawn(
        Command::new(place.env.expand_home(&line.program))
            .args(&line.args)
            .current_dir(&place.folder)
            .env_clear()
            .envs(&place.env.0)
            .env("PWD", &place.folder)
            .env("CANOPY_REPOSITORY", repository)
            .env("CANOPY_BRANCH", branch)
            .stdin(lock.map_or_else(Stdio::null, Into::into))
            .stdout(writer.try_clone()?)
            .stderr(writer),
    )?;
    let mut output = std::pin::pin!(read_tail(
        pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?,
        MOST_OUTPUT,
        on_output
    ));
    let status = tokio::select! {
        _ = &mut output => group.leader.wait().await?,
        status = group.leader.wait() => {
            let _ = timeout(LAST_OUTPUT, output).await;
            status?
        }
    };
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}
