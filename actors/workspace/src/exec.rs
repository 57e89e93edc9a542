//! Runs a program in a [`Place`], with limits on its time and its output.

use std::fs::File;
use std::io;
use std::process::Stdio;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_wire::{ErrorCode, Refusal};
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use crate::Place;

const TIMEOUT: Duration = Duration::from_secs(60);
pub const MOST_OUTPUT: usize = 32 << 20;
const MOST_STDERR: usize = 2000;

pub struct Exec<'a> {
    place: &'a Place,
    words: Vec<String>,
    /// Changes to the program's environment. A value of `None` unsets the variable.
    pub variables: Vec<(String, Option<String>)>,
    pub input: Vec<u8>,
    /// A locked file to pass as stdin, so that the lock stays held while the program runs, even if
    /// the daemon dies.
    pub lock: Option<File>,
    pub time_limit: Duration,
    /// Whether the program keeps running if its caller is cancelled. Set this for a program that
    /// changes a checkout, which must not be killed halfway.
    pub must_finish: bool,
}

pub struct Output {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    /// Whether stdout reached [`MOST_OUTPUT`], so that it was truncated and the program was killed.
    pub cut: bool,
    /// The end of stderr.
    pub stderr: String,
}

impl Output {
    pub fn succeeded(&self) -> bool {
        self.code == Some(0)
    }

    pub fn line(&self) -> String {
        String::from_utf8_lossy(self.stdout.strip_suffix(b"\n").unwrap_or(&self.stdout)).into()
    }
}

impl<'a> Exec<'a> {
    pub(super) fn new(place: &'a Place, words: Vec<String>) -> Self {
        Self {
            place,
            words,
            variables: vec![],
            input: vec![],
            lock: None,
            time_limit: TIMEOUT,
            must_finish: false,
        }
    }

    /// Runs the program. A non-zero exit is not an error: it is reported in the [`Output`].
    pub async fn run(self) -> Result<Output, Refusal> {
        let Self { place, words, variables, input, lock, time_limit, must_finish } = self;
        if let Some(host) = &place.host {
            return host.run_in(place, &variables, &words, input).await;
        }
        let folder = place.folder.clone();
        if !off_thread(move || folder.is_dir()).await {
            return Err(place.gone());
        }
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&place.folder).env_clear().envs(&place.env.0);
        for (name, value) in variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.stdin(lock.map_or_else(Stdio::piped, Into::into));
        collect(&mut command, input, time_limit, must_finish).await.map_err(|error| {
            let hint = if error.kind() == io::ErrorKind::NotFound { "; install it" } else { "" };
            ErrorCode::ProgramFailed.because(format!("cannot run {}: {error}{hint}", words[0]))
        })
    }
}

pub async fn capture(
    command: &mut Command,
    input: Vec<u8>,
    time_limit: Duration,
) -> io::Result<Output> {
    collect(command, input, time_limit, false).await
}

async fn collect(
    command: &mut Command,
    input: Vec<u8>,
    time_limit: Duration,
    must_finish: bool,
) -> io::Result<Output> {
    let mut group = ProcessGroup::spawn(command.stdout(Stdio::piped()).stderr(Stdio::piped()))?;
    group.must_finish = must_finish;
    let stdin = group.leader.stdin.take();
    let stdout = group.leader.stdout.take();
    let stderr = group.leader.stderr.take();
    let (stdout, stderr) = stdout.zip(stderr).ok_or(io::ErrorKind::BrokenPipe)?;
    let feed = async {
        if let Some(mut stdin) = stdin {
            // Ignore a write error, because a program need not read all of its input.
            let _ = stdin.write_all(&input).await;
        }
    };
    let collect = async {
        let mut kept = Vec::new();
        stdout.take(MOST_OUTPUT as u64).read_to_end(&mut kept).await?;
        if kept.len() == MOST_OUTPUT {
            group.kill();
        }
        io::Result::Ok((group.leader.wait().await?, kept))
    };
    let all = async { tokio::join!(feed, collect, read_tail(stderr, MOST_STDERR, |_| ())) };
    let outcome = tokio::time::timeout(time_limit, all).await;
    let ((), collected, stderr) = outcome.map_err(|_| {
        group.kill();
        io::Error::new(io::ErrorKind::TimedOut, format!("it took over {} s", time_limit.as_secs()))
    })?;
    let (status, stdout) = collected?;
    Ok(Output { code: status.code(), cut: stdout.len() == MOST_OUTPUT, stdout, stderr })
}

/// Reads `pipe` to its end, and returns the last `most` bytes as text. After each read,
/// calls `on_output` with the latest text.
pub async fn read_tail(
    mut pipe: impl AsyncRead + Unpin,
    most: usize,
    mut on_output: impl FnMut(&str),
) -> String {
    let mut kept = Vec::new();
    let mut block = vec![0; 8192];
    while let Ok(got @ 1..) = pipe.read(&mut block).await {
        kept.extend(&block[..got]);
        kept.drain(..kept.len().saturating_sub(most));
        on_output(String::from_utf8_lossy(&kept).trim());
    }
    String::from_utf8_lossy(&kept).trim().replace("\r\n", "\n")
}

/// A child process that leads its own process group. Dropping this value while the child runs kills
/// the whole group, unless `must_finish` is set.
pub struct ProcessGroup {
    pub leader: Child,
    must_finish: bool,
}

impl ProcessGroup {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        command.process_group(0).spawn().map(|leader| Self { leader, must_finish: false })
    }

    fn kill(&self) {
        if let Some(leader) = self.leader.id().and_then(|id| Pid::from_raw(id as i32)) {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        if !self.must_finish {
            self.kill();
        }
    }
}
