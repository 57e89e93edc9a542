//! Working out how to launch a session's agent: its environment, its program, and on what terms.
//!
//! A launch is [planned](plan) before it is decided, so that what it would fail on is refused at once.
//! Only [`survey`] and [`claude`] know one engine from another.

pub mod checkup;
mod claude;
mod drafts;
mod environment;
mod folder;
mod local;
pub mod login_shell;
mod login_sockets;
mod origin;
pub mod program;
pub mod remote;
mod survey;
mod terms;
mod token;
pub mod trust;
mod variables;
mod vault;

use std::path::PathBuf;
use std::sync::Arc;

use canopy_journal::holder::Spawn;
use canopy_session::engine::Invocation;
use canopy_session::fold::Session;
use canopy_session::launch::Launch;
use canopy_wire::Refusal;

use crate::daemon::Daemon;
use crate::places::Place;
use crate::{off_thread, storage_refusal};

pub use claude::files::config_folder;
pub use claude::{extension, route, terminal};
pub use drafts::Drafts;
pub use environment::{Supplied, adopt_environment, own_environment, own_environment_checked};
pub use folder::{existing_folder, folder_trust};
pub use login_sockets::renew_login;
pub use origin::first_record;
pub use vault::Vault;

#[derive(Clone)]
pub struct Plan {
    pub launch: Launch,
    pub holder: PathBuf,
    pub spawn: Spawn,
    /// What of `spawn` picks the account or provider.
    routing: Invocation,
    token: Option<token::Token>,
    /// Why this session could not bypass permissions if it asked.
    pub bypass_allowed: Result<(), Refusal>,
}

/// Looks at everything anew, and leaves the plan among the [`Drafts`].
pub async fn plan(daemon: &Daemon, session: &Arc<Session>) -> Result<Plan, Refusal> {
    adopt_environment(daemon, session, &mut Supplied::default()).await?;
    let settings = daemon.settings();
    let place = Place::of(daemon, session.origin()).await?;
    let executable = daemon.executable.clone();
    let holder = off_thread(move || executable.stable_path()).await.map_err(storage_refusal)?;
    let plan = match &place.host {
        Some(host) => remote::plan(daemon, session, &place, host, holder).await?,
        None => {
            let env = daemon.registry.vault().get(session.origin().key).unwrap_or_default();
            let token = match daemon.drafts.token(session, &settings, &env) {
                Some(token) => Some(token),
                None => token::fetch(&daemon.home, &settings, session.route(), &env).await?,
            };
            let (home, settings, session) =
                (daemon.home.clone(), settings.clone(), session.clone());
            off_thread(move || local::plan(&home, &settings, &session, env, token, holder)).await?
        }
    };
    let plan = extension::wrap(daemon, session.clone(), plan).await?;
    daemon.drafts.keep(session.clone(), settings, plan.clone());
    Ok(plan)
}

/// For the launch itself: the plan that was made to check it, if that still holds.
pub async fn final_plan(daemon: &Daemon, session: &Arc<Session>) -> Result<Plan, Refusal> {
    let env = daemon.registry.vault().get(session.origin().key).unwrap_or_default();
    match daemon.drafts.plan(session, &daemon.settings(), &env) {
        Some(plan) => Ok(plan),
        None => plan(daemon, session).await,
    }
}
