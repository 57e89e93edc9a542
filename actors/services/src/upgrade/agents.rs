//! Moves idle agents to a new version of their program.

use std::collections::{HashMap, HashSet};
use std::process::Stdio;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_session::engine;
use canopy_session::fold::{Decision, Phase};
use canopy_session::launch::Program;
use canopy_wire::Refusal;
use tracing::{info, warn};
use uuid::Uuid;

use super::Upgrade;

const TIMEOUT: Duration = Duration::from_secs(20);

/// Programs that differ from what a running agent was started from.
#[derive(Default)]
pub struct Updates(HashMap<Program, Trial>);

#[derive(Clone, Copy, PartialEq)]
enum Trial {
    /// It may still be being written.
    SeenOnce,
    Works,
    Broken,
}

impl Updates {
    pub async fn check(&mut self, upgrade: &Upgrade) {
        let sessions =
            upgrade.registry.resident().into_iter().filter_map(|handle| handle.session());
        let running: Vec<_> = sessions
            .filter(|session| *session.phase() == Phase::Running)
            .filter_map(|session| {
                Some((engine::profile(session.origin().protocol).version_flag?, session))
            })
            .collect();
        let paths: HashSet<_> =
            running.iter().map(|(_, session)| session.program().path.clone()).collect();
        let stamp = |path: std::path::PathBuf| Some((path.clone(), path.metadata().ok()?.into()));
        let installed: HashMap<_, _> =
            off_thread(move || paths.into_iter().filter_map(stamp).collect()).await;

        let earlier = std::mem::take(&mut self.0);
        for (flag, session) in running {
            let (key, launched) = (session.origin().key, session.program());
            let program = Program {
                path: launched.path.clone(),
                stamp: installed.get(&launched.path).copied(),
            };
            if program.stamp.is_none() || program == *launched {
                continue;
            }
            let trial = match (self.0.get(&program), earlier.get(&program)) {
                (Some(trial), _) | (None, Some(trial @ (Trial::Works | Trial::Broken))) => *trial,
                (None, Some(Trial::SeenOnce)) => try_out(upgrade, key, &program, flag).await,
                (None, None) => Trial::SeenOnce,
            };
            self.0.insert(program, trial);
            if trial == Trial::Works
                && !session.is_busy()
                && let Err(refusal) = relaunch(upgrade, key).await
            {
                warn!(session = %key, %refusal, "cannot move to the agent's new version");
            }
        }
    }
}

async fn try_out(upgrade: &Upgrade, key: Uuid, program: &Program, flag: &str) -> Trial {
    let env = upgrade.env_cache.get(key).unwrap_or_default();
    let mut command = tokio::process::Command::new(&program.path);
    command
        .arg(flag)
        .env_clear()
        .envs(env.0)
        .current_dir("/")
        .stdin(Stdio::null())
        .kill_on_drop(true);
    match tokio::time::timeout(TIMEOUT, command.output()).await {
        Ok(Ok(output)) if output.status.success() && !output.stdout.is_empty() => Trial::Works,
        _ => {
            warn!(program = %program.path.display(), "the agent's new version does not run; sessions keep the old one");
            Trial::Broken
        }
    }
}

/// One at a time, so that fifty agents do not start at once.
async fn relaunch(upgrade: &Upgrade, key: Uuid) -> Result<(), Refusal> {
    let lease = upgrade.registry.lease(key).await?;
    if lease
        .propose_if_idle(Decision::Restart { reason: "it is moving to its new version".into() })
        .await?
    {
        info!(session = %key, "moving to the agent's new version");
        let _ = tokio::time::timeout(TIMEOUT, lease.launched()).await;
    }
    Ok(())
}
