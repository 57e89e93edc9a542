//! Gets the environment that the user's login shell would have in a folder. This is for a daemon that was not
//! started from the user's shell.

use std::io::{self, Write};
use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use canopy_common::off_thread;
use canopy_wire::environment::Environment;
use canopy_wire::json;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::process::Command;
use tracing::warn;

use crate::launch::Planner;

/// The prefix that distinguishes the line of `canopy print-env` from whatever a shell profile prints.
const MARK: &[u8] = b"canopy-environment ";
/// The variable that passes the binary's path to the shell, so that no path has to be quoted in a command.
const PROGRAM: &str = "CANOPY_PRINT_ENV";
const TIMEOUT: Duration = Duration::from_secs(10);
const MOST_OUTPUT: u64 = 8 << 20;

/// `canopy print-env`, which the shell runs once it has read its profile.
pub fn print_env() -> ExitCode {
    let line = [b"\n", MARK, &json::to_vec(&Environment::current()), b"\n"].concat();
    if io::stdout().write_all(&line).is_ok() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// One way to start the login shell.
struct Attempt {
    flags: &'static [&'static str],
    variables: &'static [(&'static str, &'static str)],
    /// The problem to report if this attempt is the first to work.
    problem: Option<&'static str>,
}

/// The ways to start the shell, in order. An interactive shell is preferred, because version managers add
/// themselves to PATH in `.zshrc` and `.bashrc`. However, those files may replace the shell with tmux, and
/// then canopy's command never runs.
const ATTEMPTS: [Attempt; 3] = [
    Attempt { flags: &["-l", "-i"], variables: &[], problem: None },
    Attempt {
        flags: &["-l", "-i"],
        variables: &[("TMUX", "canopy"), ("STY", "canopy"), ("ZELLIJ", "0")],
        problem: Some(
            "your shell's start-up files start tmux or the like, so canopy has to pose as running inside it",
        ),
    },
    Attempt {
        flags: &["-l"],
        variables: &[],
        problem: Some(
            "your interactive shell exits, hangs or becomes another program as it starts, so sessions get only what its login profile sets",
        ),
    },
];

/// Returns the login shell's environment in `cwd`, and what went wrong, if anything. If every attempt fails,
/// returns the daemon's own environment, which holds no project's variables.
pub async fn environment(planner: &Planner, cwd: &Path) -> (Environment, Option<String>) {
    let (mut env, problem) = ask_shell(planner, cwd).await.unwrap_or_else(|error| {
        (
            Environment::current(),
            Some(format!(
                "your login shell gave no environment ({error}), so sessions get only the daemon's"
            )),
        )
    });
    if let Some(problem) = &problem {
        warn!(problem);
    }
    // Remove the service's marker, or a daemon that an agent starts would take itself for the service.
    env.0.remove(canopy_client::service::VARIABLE);
    (env, problem)
}

async fn ask_shell(planner: &Planner, cwd: &Path) -> io::Result<(Environment, Option<String>)> {
    let executable = planner.executable.clone();
    let canopy = off_thread(move || executable.stable_path()).await?;
    let own = Environment::current();
    let mut failure = io::Error::other("it was not asked");
    for Attempt { flags, variables, problem } in ATTEMPTS {
        // Skip the tmux workaround after a timeout. Without a terminal tmux fails at once, so a hang has
        // another cause.
        if failure.kind() == io::ErrorKind::TimedOut && !variables.is_empty() {
            continue;
        }
        let mut shell = Command::new(own.get("SHELL").unwrap_or("/bin/sh"));
        shell.args(flags).args(["-c", &format!(r#"exec "${PROGRAM}" print-env"#)]);
        shell.env(PROGRAM, &canopy).envs(variables.iter().copied()).current_dir(cwd);
        match ask(&mut shell).await {
            Ok(mut env) => {
                env.0.retain(|name, _| name != PROGRAM && variables.iter().all(|it| it.0 != name));
                let env = through_direnv(&env, &canopy, cwd).await.unwrap_or(env);
                return Ok((env, problem.map(Into::into)));
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}

/// Applies direnv to `env`. direnv normally acts when a shell draws its prompt, which never happens here.
/// direnv refuses a folder that the user has not allowed.
async fn through_direnv(env: &Environment, canopy: &Path, cwd: &Path) -> Option<Environment> {
    let path = env.get("PATH")?.to_owned();
    let folder = cwd.to_owned();
    let direnv = off_thread(move || {
        let has_envrc = folder.ancestors().any(|above| above.join(".envrc").exists());
        if has_envrc { which::which_in("direnv", Some(path), "/").ok() } else { None }
    });
    let mut direnv = Command::new(direnv.await?);
    ask(direnv
        .arg("exec")
        .args([cwd, canopy])
        .arg("print-env")
        .env_clear()
        .envs(&env.0)
        .current_dir(cwd))
    .await
    .ok()
}

async fn ask(command: &mut Command) -> io::Result<Environment> {
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let stdout = child.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
    // Stop at the marked line, because a profile may start a process that keeps the output open.
    let marked_line = async {
        let mut lines = BufReader::new(stdout.take(MOST_OUTPUT)).split(b'\n');
        while let Some(line) = lines.next_segment().await? {
            if let Some(env) = line.strip_prefix(MARK) {
                return Ok(json::parse_own(env)?);
            }
        }
        Err(io::Error::other("it ended without running the command"))
    };
    tokio::time::timeout(TIMEOUT, marked_line).await?
}
