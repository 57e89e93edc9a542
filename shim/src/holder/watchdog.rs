//! The watchdog: a few lines of `sh` that stand in for a holder that has been killed.
//!
//! It keeps the agent's pipes open, so that their unread bytes outlive the agent. It keeps the session's
//! environment in its own, which is memory and not the disk. And it ends an agent whose folder is deleted.
//! Nothing in its name or arguments matches a `pkill` for canopy.

use std::fs::{self, File};
use std::io::{self, Write};
use std::process::Command;

use canopy_journal::record::Process;
use canopy_wire::environment::Environment;
use canopy_wire::json;
use rustix::process::Signal;

use super::pipes::{LIFELINE, Pipes, STDERR, STDOUT, WATCHDOG};
use crate::{private, process, sys};

/// The prefix of the watchdog's variables that each hold one of the session's, as JSON. The shell would act
/// on some of them under their own names.
const KEPT: &str = "KEPT_";

pub struct Watchdog {
    process: Option<Process>,
    /// The watchdog sleeps for as long as this is open.
    _lifeline: File,
}

impl Watchdog {
    /// Finds the watchdog of an earlier holder, or starts one. `agent` is `None` for an agent on an SSH host.
    pub fn ensure(
        pipes: &Pipes,
        agent: Option<&Process>,
        env: Option<&Environment>,
    ) -> io::Result<Self> {
        let lifeline = pipes.open(LIFELINE)?;
        // The agent is worth holding even without a watchdog, as when the user may start no more processes.
        let process = find(pipes).or_else(|| start(pipes, agent, env).ok()?);
        Ok(Self { process, _lifeline: lifeline })
    }

    pub fn dismiss(self) {
        process::families(self.process.as_slice())
            .iter()
            .for_each(|it| process::signal(it, Signal::KILL));
    }
}

pub fn find(pipes: &Pipes) -> Option<Process> {
    json::parse_own(&fs::read(pipes.path(WATCHDOG)).ok()?).ok().filter(process::is_alive)
}

/// Picks the session's environment out of a watchdog's variables, each given as `NAME=VALUE`.
pub fn kept_environment<'a>(variables: impl Iterator<Item = &'a str>) -> Option<Environment> {
    let kept = variables.filter_map(|it| Some(it.strip_prefix(KEPT)?.split_once('=')?.1));
    let env =
        kept.map(|pair| json::parse_own::<(_, _)>(pair.as_bytes()).ok()).collect::<Option<_>>();
    env.map(Environment).filter(|env| !env.0.is_empty())
}

fn start(
    pipes: &Pipes,
    agent: Option<&Process>,
    env: Option<&Environment>,
) -> io::Result<Option<Process>> {
    let lifeline = pipes.reader(LIFELINE)?;
    rustix::io::ioctl_fionbio(&lifeline, false)?;
    let path = env.and_then(|env| env.get("PATH")).unwrap_or("/bin");
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", include_str!("watchdog.sh"), "watchdog"])
        .args(agent.map(|agent| agent.pid.to_string()))
        .current_dir(pipes.folder())
        .env_clear()
        .env("PATH", format!("/usr/bin:/bin:{path}"))
        .stdin(lifeline)
        .stdout(pipes.reader(STDOUT)?)
        .stderr(pipes.reader(STDERR)?);
    for (number, variable) in env.into_iter().flat_map(|env| &env.0).enumerate() {
        command.env(format!("{KEPT}{number}"), &*String::from_utf8_lossy(&json::to_vec(&variable)));
    }
    // The child writes its own file, so that a kill of the holder cannot leave a watchdog that nobody knows of.
    let mut file = private::file().truncate(true).open(pipes.path(WATCHDOG))?;
    sys::before_exec(&mut command, move || file.write_all(&json::to_vec(&process::current()?)));
    Ok(process::identify(command.spawn()?.id()))
}
