//! Asks an agent's program for its version and whether it is signed in. The credentials are never read.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_session::engine::profile;
use canopy_wire::Refusal;
use canopy_wire::environment::Environment;
use canopy_wire::verbs::{AgentReport, Login};
use tokio::process::Command;

use super::inspect::inspect;
use super::program::{agent, find_program};
use super::terms::bypass_allowed;

const TIMEOUT: Duration = Duration::from_secs(20);

/// Reports whether the default agent would work in a session with the environment `env`.
pub async fn check_agent(
    home: &Home,
    settings: &Settings,
    env: Environment,
) -> Result<AgentReport, Refusal> {
    let home = home.clone();
    let name = settings.default_agent().to_owned();
    let agent = agent(settings, &name)?;
    let env = env.with(&agent.env);
    let (sought, seen) = (agent.clone(), env.clone());
    let found = off_thread(move || find_program(&home, &name, &sought, &seen)).await?;
    let env = env.with(&found.needs);

    let profile = profile(agent.protocol);
    let names = profile.account.selectors.iter().chain(profile.account.credentials);
    let mut report = AgentReport {
        program: found.path,
        variables: names.filter(|name| env.get(name).is_some()).map(|it| it.to_string()).collect(),
        ..AgentReport::default()
    };
    if let (Some(flag), Some(status)) = (profile.version_flag, profile.login_status) {
        let args = &agent.command.args;
        let (version, login) = tokio::join!(
            version_of(&report.program, args, flag, &env),
            run(&report.program, args, status, &env)
        );
        match version {
            Ok(version) => report.version = version,
            Err(problem) => report.problem = Some(problem.describe("it", flag)),
        }
        match login {
            Ok((_, stdout)) => report.login = serde_json::from_str::<Login>(&stdout).ok(),
            Err(problem) => drop(report.problem.get_or_insert(problem)),
        }
    }
    Ok(report)
}

/// Checks that the agent `name` would be allowed to bypass permissions in `cwd`. This function blocks.
pub fn check_bypass(
    settings: &Settings,
    name: &str,
    cwd: &Path,
    env: Environment,
) -> Result<(), Refusal> {
    let agent = agent(settings, name)?;
    let env = env.with(&agent.env);
    bypass_allowed(settings, &env, &inspect(agent.protocol, cwd, &env, None))
}

/// The result of checking a built-in agent that npm installs.
pub struct NpmAgentReport {
    pub program: PathBuf,
    /// The agent's version, or why it does not run.
    pub version: Result<String, NpmAgentProblem>,
}

pub enum NpmAgentProblem {
    NoNode,
    OldNode { path: PathBuf, version: String },
    Fails(String),
}

/// Checks that the agent `name` starts, and that the major version of its Node.js is at least
/// `oldest_node`. Returns `None` if the agent is not installed.
pub async fn check_npm_agent(
    home: &Home,
    settings: &Settings,
    name: &'static str,
    oldest_node: u32,
) -> Option<NpmAgentReport> {
    let agent = agent(settings, name).ok()?;
    let home = home.clone();
    let sought = agent.clone();
    let env = Environment::current().with(&agent.env);
    let (program, node, env) = off_thread(move || {
        let found = find_program(&home, name, &sought, &env).ok()?;
        let env = env.with(&found.needs);
        let node = runs_on_node(&found.path).then(|| which::which_in("node", env.get("PATH"), "/"));
        Some((found.path, node, env))
    })
    .await?;
    let version = async {
        if let Some(node) = node {
            let path = node.map_err(|_| NpmAgentProblem::NoNode)?;
            let version = npm_version_of(&path, &[], &env).await?;
            let major = version.split(['v', '.']).find_map(|number| number.parse::<u32>().ok());
            if major.is_some_and(|major| major < oldest_node) {
                return Err(NpmAgentProblem::OldNode { path, version });
            }
        }
        npm_version_of(&program, &agent.command.args, &env).await
    };
    Some(NpmAgentReport { version: version.await, program })
}

/// Whether `program` is a script that runs on whichever `node` is first on PATH. This function blocks.
fn runs_on_node(program: &Path) -> bool {
    let mut head = Vec::new();
    let _ = File::open(program).and_then(|file| file.take(128).read_to_end(&mut head));
    let text = String::from_utf8_lossy(&head);
    let line = text.lines().next().unwrap_or_default();
    line.starts_with("#!/usr/bin/env") && line.split_whitespace().any(|word| word == "node")
}

async fn npm_version_of(
    program: &Path,
    args: &[String],
    env: &Environment,
) -> Result<String, NpmAgentProblem> {
    const FLAG: &str = "--version";
    let version = version_of(program, args, FLAG, env).await;
    version
        .map(Option::unwrap_or_default)
        .map_err(|problem| NpmAgentProblem::Fails(problem.describe(program.display(), FLAG)))
}

/// Why a program gave no version.
pub enum VersionProblem {
    /// The program exited with an error.
    Failed,
    /// The program could not be started or did not finish, as this message says.
    DidNotRun(String),
}

impl VersionProblem {
    fn describe(self, program: impl Display, flag: &str) -> String {
        match self {
            Self::Failed => format!("{program} fails when run with {flag}"),
            Self::DidNotRun(message) => message,
        }
    }
}

/// Runs `program` with `args` and its version flag. Returns the first line that it prints, or
/// `None` if it prints nothing.
pub async fn version_of(
    program: &Path,
    args: &[String],
    flag: &str,
    env: &Environment,
) -> Result<Option<String>, VersionProblem> {
    let (succeeded, stdout) =
        run(program, args, &[flag], env).await.map_err(VersionProblem::DidNotRun)?;
    if succeeded { Ok(stdout.lines().next().map(Into::into)) } else { Err(VersionProblem::Failed) }
}

/// Runs `program`, and returns whether it succeeded and its stdout.
async fn run(
    program: &Path,
    args: &[String],
    words: &[&str],
    env: &Environment,
) -> Result<(bool, String), String> {
    let mut command = Command::new(program);
    // Run in `/`, so that no project's settings are loaded.
    command.args(args).args(words).env_clear().envs(&env.0).current_dir("/");
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    match tokio::time::timeout(TIMEOUT, output).await {
        Ok(Ok(output)) => {
            Ok((output.status.success(), String::from_utf8_lossy(&output.stdout).into()))
        }
        Ok(Err(error)) => Err(format!("it cannot be run: {error}")),
        Err(_) => Err(format!("it does not answer `{}`", words.join(" "))),
    }
}
