//! The folder that a session would run in: whether it exists, and how far it is trusted.

use std::path::{Path, PathBuf};

use canopy_wire::environment::Environment;
use canopy_wire::verbs::Trust;
use canopy_wire::{ErrorCode, Refusal};

use super::program::agent;
use super::survey::survey;
use super::trust;
use crate::daemon::Daemon;
use crate::off_thread;

/// Whether `path` is trusted for an agent, and what hangs on that.
pub async fn folder_trust(
    daemon: &Daemon,
    path: PathBuf,
    name: Option<String>,
    env: Option<Environment>,
) -> Result<Trust, Refusal> {
    let (home, settings) = (daemon.home.clone(), daemon.settings());
    let agent = agent(&settings, name.as_deref().unwrap_or(settings.default_agent()))?;
    off_thread(move || {
        let cwd = existing_folder(&path)?;
        let survey = survey(
            agent.protocol,
            &cwd,
            &env.unwrap_or_else(Environment::current).with(&agent.env),
            None,
        );
        Ok(Trust {
            trusted: survey.trusted || trust::covers(&home, &cwd),
            guarded: survey.guarded,
            path: cwd,
        })
    })
    .await
}

/// With symlinks resolved, as agents and trust see it.
pub fn existing_folder(path: &Path) -> Result<PathBuf, Refusal> {
    if !path.is_absolute() {
        return Err(ErrorCode::InvalidCwd.because("cwd must be absolute"));
    }
    let folder =
        path.canonicalize().ok().filter(|folder| folder.is_dir() && folder.to_str().is_some());
    folder.ok_or_else(|| {
        ErrorCode::FolderMissing
            .because(format!("not a folder: {}; create it or name another", path.display()))
    })
}
