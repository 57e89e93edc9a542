//! Works out how to launch a session's agent: its environment, its program, and its trust and permissions.
//!
//! A launch is [planned](plan) before the decision to launch is recorded, so that a request which would fail
//! is refused at once. Only [`inspect`] and [`claude`] distinguish between engines.

pub mod checkup;
mod claude;
mod env_cache;
mod environment;
mod folder;
mod inspect;
mod local;
pub mod login_shell;
mod login_sockets;
mod origin;
mod plans;
pub mod program;
pub mod remote;
pub mod remote_agent;
mod terms;
mod token;
pub mod trust;
mod variables;

use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use canopy_common::config::Config;
use canopy_common::executable::Executable;
use canopy_common::{off_thread, storage_refusal};
use canopy_journal::holder::Spawn;
use canopy_session::fold::Session;
use canopy_session::launch::Launch;
use canopy_wire::Refusal;
use uuid::Uuid;

use self::plans::LaunchPlans;
use crate::accounts::Limits;

pub use claude::files::{CONFIG_VARIABLE, config_folder, config_variable};
pub use claude::{extension, route, terminal, transcripts};

pub use env_cache::EnvCache;
pub use environment::{Supplied, adopt_environment, own_environment, own_environment_checked};
pub use folder::{folder_trust, is_trusted};
pub use login_sockets::renew_login;
pub use origin::{first_record, refuse_secrets};

/// Everything that is needed to plan the launch of an agent.
pub struct Planner {
    pub config: Config,

    pub executable: Arc<Executable>,
    pub limits: Rc<Limits>,
    pub env_cache: EnvCache,
    /// Whether a session with no supplied environment gets the login shell's instead of this process's.
    pub login_env: bool,
    /// The script that hosts the VS Code extension.
    extension_host: &'static [u8],
    plans: LaunchPlans,
}

impl Planner {
    pub fn new(
        config: Config,
        executable: Arc<Executable>,
        limits: Rc<Limits>,
        login_env: bool,
        extension_host: &'static [u8],
    ) -> Self {
        let env_cache = EnvCache::default();
        let plans = LaunchPlans::default();
        Self { config, executable, limits, env_cache, login_env, extension_host, plans }
    }

    /// The path of the program that holders run.
    pub async fn holder_program(&self) -> Result<PathBuf, Refusal> {
        let executable = self.executable.clone();
        off_thread(move || executable.holder_path()).await.map_err(storage_refusal)
    }

    /// The path of the program that terminal hosts and Claude's hooks run.
    pub async fn terminal_host_program(&self) -> Result<PathBuf, Refusal> {
        let executable = self.executable.clone();
        off_thread(move || executable.terminal_host_path()).await.map_err(storage_refusal)
    }

    /// Call this once a launch is recorded, so that the next one is planned afresh.
    pub fn forget_plan(&self, key: Uuid) {
        self.plans.forget(key);
    }
}

#[derive(Clone)]
pub struct Plan {
    pub launch: Launch,

    pub spawn: Spawn,
    token: Option<token::Token>,
    /// Whether this session may bypass permissions if it asks to, and if not, why.
    pub bypass_allowed: Result<(), Refusal>,
}

/// Plans the launch from scratch, and caches the plan in [`LaunchPlans`].
pub async fn plan(planner: &Planner, session: &Arc<Session>) -> Result<Plan, Refusal> {
    adopt_environment(planner, session, &mut Supplied::default()).await?;
    let settings = planner.config.settings();
    let place = planner.place_of(session.origin()).await?;
    // Write the holder's program to disk now, so that on a full disk the launch is refused before
    // it is recorded.
    planner.holder_program().await?;
    let plan = match &place.host {
        Some(host) => remote::plan(planner, session, &place, host).await?,
        None => {
            let env = planner.env_cache.get(session.origin().key).unwrap_or_default();
            let token = match planner.plans.token(session, &settings, &env) {
                Some(token) => Some(token),
                None => {
                    token::fetch(&planner.config.home, &settings, session.route(), &env).await?
                }
            };
            let home = planner.config.home.clone();
            let settings = settings.clone();
            let session = session.clone();
            off_thread(move || local::plan(&home, &settings, &session, env, token)).await?
        }
    };
    let plan = match session.terminal_options() {
        Some(options) => terminal::wrap(planner, session.clone(), options.size, plan).await?,
        None => extension::wrap(planner, session.clone(), plan).await?,
    };
    planner.plans.keep(session.clone(), settings, plan.clone());
    Ok(plan)
}

/// Returns the plan to launch with. The plan that was made to check the launch is reused if it is still
/// valid.
pub async fn final_plan(planner: &Planner, session: &Arc<Session>) -> Result<Plan, Refusal> {
    let env = planner.env_cache.get(session.origin().key).unwrap_or_default();
    match planner.plans.plan(session, &planner.config.settings(), &env) {
        Some(plan) => Ok(plan),
        None => plan(planner, session).await,
    }
}
