//! Plans a launch on this machine.

use canopy_common::storage_refusal;
use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_journal::holder::Spawn;
use canopy_session::engine::profile;
use canopy_session::fold::Session;
use canopy_session::launch::Program;
use canopy_wire::choices::Route;
use canopy_wire::environment::Environment;
use canopy_wire::{ErrorCode, Refusal};
use canopy_workspace::worktree::Retarget;

use super::extension::bare_agent;
use super::inspect::{Transcript, inspect};
use super::program::{Found, agent_of, find_program};
use super::terms::{bypass_allowed, terms};
use super::token::Token;
use super::{Plan, config_folder, login_sockets, route, trust, variables};
use crate::launch::transcripts::backup;

/// Plans the launch of the session's agent. This function blocks.
pub fn plan(
    home: &Home,
    settings: &Settings,
    session: &Session,
    env: Environment,
    token: Option<Token>,
) -> Result<Plan, Refusal> {
    let origin = session.origin();
    let agent = match session.terminal_options() {
        Some(_) => bare_agent(settings, &origin.agent)?,
        None => agent_of(settings, origin)?,
    };
    if !origin.cwd.is_dir() {
        let message = format!(
            "the session's folder {} is gone; put it back, or say where it is now with `canopy resume {:08x} -C DIR`",
            origin.cwd.display(),
            origin.key.as_fields().0
        );
        return Err(ErrorCode::FolderMissing.because(message));
    }
    let seen_by_agent = env.clone().with(&agent.env);
    let Found { path: program, needs } = find_program(home, &origin.agent, &agent, &seen_by_agent)?;
    let routing = route::prepare((home, settings), session, &agent, &seen_by_agent, token.clone())?;
    // A folder that the user has trusted in Claude is trusted on each of their accounts.
    let trusted = trust::covers(home, &origin.cwd)
        || (matches!(session.route(), Route::Account(_))
            && inspect(origin.protocol, &origin.cwd, &seen_by_agent, None).trusted);
    let seen_by_agent = seen_by_agent.overridden(&routing.env);
    let inspect_files =
        || inspect(origin.protocol, &origin.cwd, &seen_by_agent, Some(session.conversation()));
    let mut inspection = inspect_files();
    if session.remembered()
        && matches!(inspection.transcript, Transcript::Absent | Transcript::Empty)
    {
        let config = config_folder(&origin.cwd, &seen_by_agent);
        backup::restore(&home.session(origin.key), &config, session.conversation())
            .map_err(storage_refusal)?;
        inspection = inspect_files();
    }
    let bypass_allowed = bypass_allowed(settings, &seen_by_agent, &inspection);
    let mut launch = terms(session, inspection, trusted, &bypass_allowed)?;
    launch.program =
        Program { stamp: program.metadata().ok().map(Into::into), path: program.clone() };

    launch.mcp_servers = env
        .mcp_servers()
        .iter()
        .map(|server| server["name"].as_str().unwrap_or_default().into())
        .collect();
    if launch.mcp_servers.is_empty() && !session.mcp_servers().is_empty() {
        let names = session.mcp_servers().join(", ");
        launch.notices.push(format!("the editor's MCP servers ({names}) are left out, as canopy never stores them; they return when the editor next wakes this session"));
    }

    let account = profile(origin.protocol).account;
    let has_key = account.credentials.iter().any(|name| seen_by_agent.get(name).is_some());
    if origin.protocol.runs_claude() && !has_key {
        launch.notices.extend(canopy_mac::keychain::problem());
    }
    launch.notices.extend(login_sockets::warning(&seen_by_agent));
    launch.notices.extend(variables::warning(origin, &env.clone().with(&agent.env)));
    let mut invocation = session.invocation(&launch);
    invocation.env.push((Environment::MCP_SERVERS.into(), None));
    invocation.args.extend(routing.args);
    invocation.env.extend(routing.env);
    let ours = [
        (Environment::SESSION.into(), origin.key.to_string()),
        ("PWD".into(), origin.cwd.display().to_string()),
    ];
    let mut own = agent.env.with(&needs);
    if let Some(worktree) = &origin.worktree {
        let moved = Retarget::new(worktree, &env).variables(&env.clone().with(&own));
        own = own.with(&moved);
    }
    let overrides = own.0.into_iter().chain(ours).map(|(name, value)| (name, Some(value)));
    let spawn = Spawn {
        program,
        args: [agent.command.args, invocation.args].concat(),
        cwd: origin.cwd.clone(),
        env,
        overrides: overrides.chain(invocation.env).collect(),
        remote: None,
    };
    Ok(Plan { launch, spawn, token, bypass_allowed })
}
