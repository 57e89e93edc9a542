//! Which environment a session's agent gets, when its own is no longer in memory.

use std::path::Path;

use canopy_config::settings::Settings;
use canopy_session::engine::profile;
use canopy_session::fold::Session;
use canopy_wire::choices::Route;
use canopy_wire::environment::{Account, Environment, Missing, Source};
use canopy_wire::{ErrorCode, Refusal};

use super::login_shell;
use super::token::token_variable;
use crate::launch::Planner;

/// What a client sent with a command, for the agent's next launch.
#[derive(Default)]
pub struct Supplied {
    /// The client's environment, which is used if the session's own is no longer in memory.
    pub env: Option<Environment>,
    /// Whether to use `env` even if the session has an environment, and to take the account from it too.
    pub replace: bool,
    pub mcp_servers: Vec<serde_json::Value>,
}

impl From<Option<Environment>> for Supplied {
    fn from(env: Option<Environment>) -> Self {
        Self { env, ..Self::default() }
    }
}

/// Returns the environment for a session whose client supplied none.
pub async fn own_environment(planner: &Planner, cwd: &Path) -> Environment {
    own_environment_checked(planner, cwd).await.0
}

/// Like [`own_environment`], but also returns the problem if the first way of asking the login shell failed.
pub async fn own_environment_checked(
    planner: &Planner,
    cwd: &Path,
) -> (Environment, Option<String>) {
    if planner.login_env {
        login_shell::environment(planner, cwd).await
    } else {
        (Environment::current(), None)
    }
}

/// Makes sure that the environment cache has an environment for `session` that uses the session's account.
/// Returns the new account if a client has changed it.
pub async fn adopt_environment(
    planner: &Planner,
    session: &Session,
    supplied: &mut Supplied,
) -> Result<Option<Account>, Refusal> {
    let origin = session.origin();
    let env_cache = &planner.env_cache;
    let variables = profile(origin.protocol).account;
    let settings = planner.config.settings();
    let kept = session.account();
    let route = session.route();
    let token = token_variable(&settings, route);
    let restore = |env, source| restore(&settings, session, env, source);
    let suffices = |env: Environment| match token {
        Some(name) => env.get(name).is_some(),
        None => !route.is_default() || kept.is_met_by(&env),
    };
    let replace = supplied.replace;
    let (env, source) = match supplied.env.take() {
        Some(env) if supplied.replace => (env, Source::Client),
        _ if env_cache.get(origin.key).is_some_and(suffices) => return Ok(None),
        Some(env) if let Ok(env) = restore(env.clone(), Source::Client) => (env, Source::Client),
        _ => {
            // Check access to the session's folder first. The login shell starts there, and would
            // hang for as long as macOS shows its permission dialog.
            canopy_mac::folders::check_access(origin.folder_here()).await?;
            let env = own_environment(planner, origin.folder_here()).await;
            (restore(env, Source::Daemon)?, Source::Daemon)
        }
    };
    let account = Account::of(&env, source, variables, origin.key);
    let is_signed_out = !replace && !kept.is_met_by(&env);
    env_cache.keep(origin.key, env);
    Ok((account.differs_from(kept) && !is_signed_out).then_some(account))
}

/// Adapts `env`, which may come from another shell, to the account that `session` uses.
pub(super) fn restore(
    settings: &Settings,
    session: &Session,
    env: Environment,
    source: Source,
) -> Result<Environment, Refusal> {
    let origin = session.origin();
    let kept = session.account();
    let route = session.route();
    let variables = profile(origin.protocol).account;
    let env = match kept.restore(env.clone(), source, variables, origin.key) {
        // A named account or provider brings its own credential.
        Err(_) if !route.is_default() => {
            kept.signed_out().restore(env, source, variables, origin.key)
        }
        restored => restored,
    };
    match (env.map_err(env_lost)?, token_variable(settings, route)) {
        (env, Some(name)) if env.get(name).is_none() => Err(token_lost(name, route)),
        (env, _) => Ok(env),
    }
}

fn token_lost(name: &str, route: &Route) -> Refusal {
    ErrorCode::EnvLost.because(format!(
        "{route} takes its token from {name}, which is not set and which canopy never stores; try again from a shell that has it"
    ))
}

fn env_lost(Missing(names): Missing) -> Refusal {
    ErrorCode::EnvLost.because(format!(
        "this session ran with {}, which canopy never stores and no longer has; `canopy send` from a shell that has it, or move to this shell's account with `canopy restart --fresh-env`",
        names.join(" and ")
    ))
}
