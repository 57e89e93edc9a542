//! Moves idle agents to a new version of their program.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use canopy_common::config::Config;
use canopy_common::off_thread;
use canopy_session::engine;
use canopy_session::fold::{Decision, Phase};
use canopy_session::launch::Program;
use canopy_sessions::launch::{EnvCache, checkup};
use canopy_sessions::registry::Registry;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use canopy_wire::Refusal;
use tracing::{info, warn};
use uuid::Uuid;

const LAUNCH_TIMEOUT: Duration = Duration::from_secs(20);

struct Updater {
    registry: Registry,
    env_cache: EnvCache,
    /// The installed programs that differ from what a running agent was started from.
    trials: HashMap<Program, Trial>,
}

pub fn spec(config: Config, registry: Registry, env_cache: EnvCache) -> WorkerSpec<Routine> {
    ChildSpec::routine("agent_updater", "upgrade_watcher", move || {
        let config = config.clone();
        let mut updater = Updater {
            registry: registry.clone(),
            env_cache: env_cache.clone(),
            trials: HashMap::new(),
        };
        async move {
            loop {
                super::next_check(&config).await;
                updater.check().await;
            }
        }
    })
}

/// What is known about a newly installed version of a program.
#[derive(Clone, Copy, PartialEq)]
enum Trial {
    /// The program may still be being written.
    SeenOnce,
    Works,
    Broken,
}

impl Updater {
    async fn check(&mut self) {
        let sessions = self.registry.resident().into_iter().filter_map(|handle| handle.session());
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

        let earlier = std::mem::take(&mut self.trials);
        for (flag, session) in running {
            let key = session.origin().key;
            let launched = session.program();
            let program = Program {
                path: launched.path.clone(),
                stamp: installed.get(&launched.path).copied(),
            };
            if program.stamp.is_none() || program == *launched {
                continue;
            }
            let trial = match (self.trials.get(&program), earlier.get(&program)) {
                (Some(trial), _) | (None, Some(trial @ (Trial::Works | Trial::Broken))) => *trial,
                (None, Some(Trial::SeenOnce)) => {
                    try_out(&self.env_cache, key, &program, flag).await
                }
                (None, None) => Trial::SeenOnce,
            };
            self.trials.insert(program, trial);
            if trial == Trial::Works
                && !session.is_busy()
                // Skip a session that is over budget. Its relaunch would ask a person for more
                // money, although it has no work.
                && !self.registry.is_over_budget(&session)
                // A restart would take the screen and any draft from someone who is attached.
                && session.terminal_used().is_none()
                && let Err(refusal) = relaunch(&self.registry, key).await
            {
                warn!(session = %key, %refusal, "cannot move to the agent's new version");
            }
        }
    }
}

async fn try_out(env_cache: &EnvCache, key: Uuid, program: &Program, flag: &str) -> Trial {
    let env = env_cache.get(key).unwrap_or_default();
    match checkup::version_of(&program.path, &[], flag, &env).await {
        Ok(Some(_)) => Trial::Works,
        Ok(None) | Err(_) => {
            warn!(program = %program.path.display(), "the agent's new version does not run; sessions keep the old one");
            Trial::Broken
        }
    }
}

/// Restarts the session's agent if it is idle. This waits for the launch, so that many agents do
/// not all start at once.
async fn relaunch(registry: &Registry, key: Uuid) -> Result<(), Refusal> {
    let lease = registry.lease(key).await?;
    if lease
        .propose_if_idle(Decision::Restart { reason: "it is moving to its new version".into() })
        .await?
    {
        info!(session = %key, "moving to the agent's new version");
        let _ = tokio::time::timeout(LAUNCH_TIMEOUT, lease.launched()).await;
    }
    Ok(())
}
