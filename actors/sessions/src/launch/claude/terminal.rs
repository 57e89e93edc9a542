//! The command that opens a session in Claude's own terminal interface.
//!
//! The command is built in the process that becomes that interface, from the journal and from that process's
//! own environment, so no credential has to leave the daemon.

use std::process::Command;

use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_session::engine::claude::terminal_invocation;
use canopy_wire::environment::{Environment, Source};
use canopy_wire::{ErrorCode, Refusal};
use uuid::Uuid;

use super::extension::bare_agent;
use crate::journal::stored_session;
use crate::launch::environment::restore;
use crate::launch::program::find_program;
use crate::launch::{Plan, local, token};

/// Builds the command for the session `key`. If `instead` is given, those arguments choose the conversation,
/// and the session's own conversation is not opened.
pub async fn terminal_command(
    home: &Home,
    key: Uuid,
    instead: Option<Vec<String>>,
) -> Result<Command, Refusal> {
    let settings = Settings::load(&home.config_file())
        .map_err(|error| ErrorCode::BadSettings.because(error.to_string()))?;
    let folder = home.session(key);
    let session = stored_session(&folder).map_err(|fault| fault.refusal(&folder))?;
    let origin = session.origin();
    let env = restore(&settings, &session, Environment::current(), Source::Client).map_err(|_| {
        ErrorCode::EnvLost.because(
            "this shell lacks the key or token that the session runs with; use one that has it, or move the session to this shell's account with `canopy restart --fresh-env`",
        )
    })?;
    let token = token::fetch(home, &settings, session.route(), &env).await?;
    let Plan { launch, mut spawn, routing, .. } =
        local::plan(home, &settings, &session, env, token)?;
    let invocation = terminal_invocation(origin, &launch, instead);
    spawn.overrides.extend(invocation.env);
    let claude = bare_agent(&settings, &origin.agent)?;
    let program = find_program(home, &origin.agent, &claude, &spawn.environment())?;
    let mut command = Command::new(program.path);
    command.args(claude.command.args).args(invocation.args).args(routing.args);
    command.current_dir(&spawn.cwd).env_clear().envs(spawn.environment().0);
    Ok(command)
}
