//! Asks an agent's program for its version and whether it is signed in. The credentials are never read.

use std::path::Path;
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

use super::program::{agent, find_program};

const TIMEOUT: Duration = Duration::from_secs(20);

/// Reports whether the default agent would work in a session with the environment `env`.
pub async fn check_agent(
    home: &Home,
    settings: &Settings,
    env: Environment,
) -> Result<AgentReport, Refusal> {
    let (home, name) = (home.clone(), settings.default_agent().to_owned());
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
        let words = [flag];
        let ask = |words| ask(&report.program, &agent.command.args, words, &env);
        let (version, login) = tokio::join!(ask(&words), ask(status));
        match version {
            Ok((true, said)) => report.version = said.lines().next().map(Into::into),
            Ok((false, _)) => report.problem = Some(format!("it fails when run with {flag}")),
            Err(problem) => report.problem = Some(problem),
        }
        match login {
            Ok((_, said)) => report.login = serde_json::from_str::<Login>(&said).ok(),
            Err(problem) => drop(report.problem.get_or_insert(problem)),
        }
    }
    Ok(report)
}

/// Runs `program`, and returns whether it succeeded and its stdout.
async fn ask(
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
