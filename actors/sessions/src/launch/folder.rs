//! The folder that a session would run in: whether it exists, and how far it is trusted.

use std::path::{Path, PathBuf};

use canopy_common::off_thread;
use canopy_session::fold::Session;
use canopy_session::launch::Origin;
use canopy_wire::Refusal;
use canopy_wire::environment::Environment;
use canopy_wire::verbs::Trust;
use canopy_workspace::ssh::Host;
use canopy_workspace::{Place, existing_folder};

use super::inspect::inspect;
use super::program::agent;
use super::{own_environment, trust};
use crate::launch::Planner;

/// Reports whether `path` is trusted for an agent, and which files load only if it is.
pub async fn folder_trust(
    planner: &Planner,
    path: PathBuf,
    name: Option<String>,
    env: Option<Environment>,
) -> Result<Trust, Refusal> {
    let home = planner.config.home.clone();
    let settings = planner.config.settings();
    let agent = agent(&settings, name.as_deref().unwrap_or(settings.default_agent()))?;
    off_thread(move || {
        let cwd = existing_folder(&path)?;
        let inspection = inspect(
            agent.protocol,
            &cwd,
            &env.unwrap_or_else(Environment::current).with(&agent.env),
            None,
        );
        Ok(Trust {
            trusted: inspection.trusted || trust::covers(&home, &cwd),
            guarded: inspection.guarded,
            path: cwd,
        })
    })
    .await
}

/// Whether the repository at `place` is trusted, on this machine or on an SSH host.
pub async fn is_trusted(planner: &Planner, place: &Place) -> bool {
    if place.host.is_some() {
        return super::remote::is_trusted(planner, place).await;
    }
    let trust = folder_trust(planner, place.folder.clone(), None, Some(place.env.clone()));
    trust.await.is_ok_and(|trust| trust.trusted)
}

impl Planner {
    /// Returns the [`Place`] for `folder` on `host`, or on this machine if there is no host.
    pub async fn place(
        &self,
        host: Option<&str>,
        folder: PathBuf,
        env: Option<Environment>,
    ) -> Result<Place, Refusal> {
        let host = host.map(|name| Host::new(name, &self.config.settings())).transpose()?;
        let env = match env {
            Some(env) => env,
            // When the daemon runs as a service, its environment may not point to the user's SSH agent.
            None if host.is_some() => own_environment(self, Path::new("/")).await,
            None => Environment::current(),
        };
        if host.is_none() {
            canopy_mac::folders::check_access(&env.expand_home(&folder)).await?;
        }
        Ok(Place { host, folder, env })
    }

    /// The folder that the session's agent is launched in.
    pub async fn place_of(&self, origin: &Origin) -> Result<Place, Refusal> {
        self.place(origin.host.as_deref(), origin.cwd.clone(), self.env_cache.get(origin.key)).await
    }

    /// The folder that the session's agent is currently working in.
    pub async fn place_of_agent(&self, session: &Session) -> Result<Place, Refusal> {
        Ok(Place { folder: session.folder().into(), ..self.place_of(session.origin()).await? })
    }
}
