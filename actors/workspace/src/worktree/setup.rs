//! Runs the user's set-up command for a new worktree, such as `npm ci`.

use std::cell::RefCell;
use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_config::settings::{CommandLine, Worktrees};
use tokio::net::unix::pipe;
use tokio::process::Command;
use tokio::time::timeout;

use super::Progress;
use super::record::{Record, WorktreeLock};
use crate::Place;
use crate::exec::{Group, read_tail};

/// How long to keep reading output after the command exits. A server that the command started may
/// keep the pipe open.
const LAST_OUTPUT: Duration = Duration::from_millis(500);

/// Runs the set-up command that the settings have for this repository, if any. An error is only a
/// warning, because the agent may well fix what went wrong.
pub async fn run(
    settings: &Worktrees,
    record: &Record,
    place: &Place,
    trusted: bool,
    claim: &WorktreeLock,
    progress: &Progress,
) -> Result<(), String> {
    let repository = &record.worktree.repository;
    let all: Vec<_> =
        settings.setup.iter().map(|(it, line)| (place.env.expand_home(it), line.clone())).collect();
    let all = off_thread(move || {
        Vec::from_iter(
            all.into_iter().filter_map(|(it, line)| Some((it.canonicalize().ok()?, line))),
        )
    });
    let fitting = all.await.into_iter().filter(|(folder, _)| repository.starts_with(folder));
    let Some((folder, line)) = fitting.max_by_key(|(folder, _)| folder.iter().count()) else {
        return Ok(());
    };
    // A set-up command runs the repository's own scripts. So it needs trust, unless the user
    // configured it for exactly this repository.
    if !trusted && folder != *repository {
        let repository = repository.display();
        return Err(format!(
            "the set-up command did not run, as {repository} is not trusted; run `canopy trust` there"
        ));
    }
    progress.send_replace(format!("setting up: {}", line.program));
    let said = RefCell::new(String::new());
    let heard = |text: &str| {
        progress.send_replace(format!(
            "setting up: {}",
            text.rsplit(['\n', '\r']).next().unwrap_or(text)
        ));
        said.replace(text.into());
    };
    let failure =
        match timeout(settings.setup_timeout, execute(&line, record, place, claim, heard)).await {
            Ok(Ok(())) => return Ok(()),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "it ran past setup_timeout".into(),
        };
    Err(format!("the set-up command failed ({failure})\n{}", said.take()).trim_end().into())
}

async fn execute(
    line: &CommandLine,
    record: &Record,
    place: &Place,
    claim: &WorktreeLock,
    heard: impl FnMut(&str),
) -> io::Result<()> {
    let (reader, writer) = io::pipe()?;
    let mut group = Group::spawn(
        Command::new(place.env.expand_home(&line.program))
            .args(&line.args)
            .current_dir(&place.folder)
            .env_clear()
            .envs(&place.env.0)
            .env("PWD", &place.folder)
            .env("CANOPY_REPOSITORY", &record.worktree.repository)
            .env("CANOPY_BRANCH", &record.worktree.branch)
            .stdin(claim.share().map_or_else(Stdio::null, Into::into))
            .stdout(writer.try_clone()?)
            .stderr(writer),
    )?;
    let mut output =
        std::pin::pin!(read_tail(pipe::Receiver::from_owned_fd(OwnedFd::from(reader))?, heard));
    let status = tokio::select! {
        _ = &mut output => group.0.wait().await?,
        status = group.0.wait() => {
            let _ = timeout(LAST_OUTPUT, output).await;
            status?
        }
    };
    if status.success() { Ok(()) } else { Err(io::Error::other(status.to_string())) }
}
