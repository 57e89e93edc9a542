//! Verbs about the daemon itself: its supervision tree, its maintenance and its upgrades.

use std::time::Duration;

use canopy_client::service::Manager;
use canopy_common::exit::Exit;
use canopy_common::off_thread;
use canopy_config::settings::Settings;
use canopy_session::fold::{Decision, Phase, Session};
use canopy_sessions::launch::{self, checkup};
use canopy_sessions::operations::await_end;
use canopy_sessions::session::Feed;
use canopy_supervisor::Node;
use canopy_wire::stop::StopCause;
use canopy_wire::verbs::{
    AgentReport, CheckAgent, CheckMac, DaemonInfo, DaemonStatus, Done, MacReport, ReloadSettings,
    ResourceUsage, RestartChild, RestartNow, RestartWorker, StopDaemon, Stopping, Tree,
    UpgradeStatus, Usages,
};
use canopy_wire::{ErrorCode, Refusal, TreeNode, UpgradeState};
use futures_util::StreamExt;
use futures_util::future::join_all;
use futures_util::stream::FuturesUnordered;
use tokio::sync::watch;
use tracing::warn;
use uuid::Uuid;

use super::Request;
use crate::Api;

const REVIVAL_TIME: Duration = Duration::from_secs(10);

pub async fn tree(request: &Request<'_>, _: Tree) -> Result<TreeNode, Refusal> {
    fn for_wire(Node { name, kind, state, restarts, reason, children }: Node) -> TreeNode {
        TreeNode {
            name,
            kind,
            state,
            restarts,
            reason,
            children: children.into_iter().map(for_wire).collect(),
        }
    }
    request.api.sessions.registry.loaded().await;
    Ok(for_wire(request.api.root.snapshot()))
}

pub async fn daemon_status(request: &Request<'_>, _: DaemonStatus) -> Result<DaemonInfo, Refusal> {
    Ok(DaemonInfo {
        running: true,
        pid: Some(std::process::id()),
        build: Some(request.api.sessions.planner.executable.build().into()),
        socket: request.api.config.home.daemon_socket().to_path_buf(),
        launcher_pid: *request.api.launcher_pid.borrow(),
        by_hand: !request.api.sessions.planner.login_env,
        by_launchd: Manager::of_this_process() == Some(Manager::Launchd),
        service: Manager::of_this_service().map(|manager| manager.name().into()),
        http: request.api.http.borrow().url(),
    })
}

pub async fn reload_settings(request: &Request<'_>, _: ReloadSettings) -> Result<Done, Refusal> {
    request
        .api
        .config
        .reload()
        .await
        .map_err(|error| ErrorCode::BadSettings.because(error.to_string()))?;
    Ok(Done::default())
}

pub async fn upgrade_status(
    request: &Request<'_>,
    _: UpgradeStatus,
) -> Result<UpgradeState, Refusal> {
    Ok(request.api.upgrade.state().borrow().clone())
}

pub async fn restart_now(request: &Request<'_>, _: RestartNow) -> Result<Done, Refusal> {
    request.api.upgrade.hand_over_now().await.map(|()| Done::default())
}

async fn stop_sessions(api: &Api, progress: watch::Sender<String>) -> Result<(), Refusal> {
    const TOO_FEW_TO_REPORT: usize = 10;
    let stop = async |key| {
        let lease = api.sessions.registry.lease(key).await?;
        lease.stop(StopCause::User.reason()).await?;
        // Only log the failure, because an unreachable SSH host must not keep the daemon running.
        if let Some(refusal) = await_end(&api.sessions.operations, lease).await? {
            warn!(session = %key, %refusal);
        }
        Ok(())
    };
    let mut stops: FuturesUnordered<_> =
        api.sessions.registry.resident().iter().map(|handle| stop(handle.key)).collect();
    let all = stops.len();
    let mut outcome = Ok(());
    while let Some(stopped) = stops.next().await {
        outcome = outcome.and(stopped);
        if all > TOO_FEW_TO_REPORT {
            progress.send_replace(format!("stopped {} of {all} sessions", all - stops.len()));
        }
    }
    outcome
}

pub async fn stop_daemon(request: &Request<'_>, stop: StopDaemon) -> Result<Stopping, Refusal> {
    let registry = &request.api.sessions.registry;
    registry.loaded().await;
    if stop.sessions {
        let paused = request.api.schedules.pause().await;
        request.reporting(None, |progress| stop_sessions(request.api, progress)).await?;
        canopy_sessions::shell::close_all(&request.api.config.home).await;
        request.api.workers.close().await?;
        // Never lift the pause, so that no schedule opens a session between now and the daemon's exit.
        std::mem::forget(paused);
    }
    let running = registry.open_rows().iter().filter(|row| row.running).count();
    request.api.exit.leave(if stop.restarting { Exit::Restarting } else { Exit::Stopping });
    Ok(Stopping { running, workers: request.api.workers.running(), ..Stopping::default() })
}

pub async fn resource_usage(request: &Request<'_>, _: ResourceUsage) -> Result<Usages, Refusal> {
    request.release_lane();
    request.api.sessions.registry.loaded().await;
    canopy_services::sampler::usage(&request.api.sampler).await
}

pub async fn restart_worker(
    request: &Request<'_>,
    RestartWorker { name }: RestartWorker,
) -> Result<Done, Refusal> {
    let reload_this_worker = |fresh: Settings, current: &Settings| {
        let table = fresh.workers.get_key_value(&name).map(|(name, it)| (name.clone(), it.clone()));
        let mut settings = fresh.keeping_services_of(current);
        settings.workers.extend(table);
        settings
    };
    // The result can be ignored, because `reload_with` logs any error in the settings.
    let _ = request.api.config.reload_with(reload_this_worker).await;
    request.release_lane();
    request.api.workers.restart(&name).await?;
    Ok(Done::default())
}

pub async fn check_agent(
    request: &Request<'_>,
    CheckAgent { cwd }: CheckAgent,
) -> Result<AgentReport, Refusal> {
    let api = request.api;
    let settings = request.fresh_settings().await;
    request.release_lane();
    // In a folder that macOS protects, the login shell could hang. `check_mac` reports on such folders.
    let cwd = match cwd {
        Some(cwd) if canopy_mac::folders::check_access(&cwd).await.is_ok() => cwd,
        Some(_) | None => "/".into(),
    };
    let cwd = off_thread(move || canopy_workspace::existing_folder(&cwd)).await?;
    let (env, shell_problem) = launch::own_environment_checked(&api.sessions.planner, &cwd).await;
    match checkup::check_agent(&api.config.home, &settings, env).await {
        Ok(report) => Ok(AgentReport { shell_problem, ..report }),
        Err(refusal) => Err(match shell_problem {
            Some(problem) => refusal.code.because(format!("{problem}, and {refusal}")),
            None => refusal,
        }),
    }
}

pub async fn check_mac(request: &Request<'_>, _: CheckMac) -> Result<MacReport, Refusal> {
    request.release_lane();
    let home = std::env::home_dir().unwrap_or_default();
    let try_folder = async |name| {
        let path = home.join(name);
        let refusal = canopy_mac::folders::check_access(&path).await.err()?;
        Some((path, refusal.message))
    };
    let folders = join_all(canopy_mac::folders::USUAL.map(try_folder)).await;
    let (network, keychain) =
        off_thread(|| (canopy_mac::network::problem(), canopy_mac::keychain::problem())).await;
    Ok(MacReport { folders: folders.into_iter().flatten().collect(), network, keychain })
}

/// Restarts a parked child, which is one that its supervisor has stopped restarting. Any other
/// child is left as it is, so repeating the request never interrupts a turn.
pub async fn restart_child(
    request: &Request<'_>,
    RestartChild { path }: RestartChild,
) -> Result<Done, Refusal> {
    let api = request.api;
    api.sessions.registry.loaded().await;
    let root = api.root.snapshot();
    let child = find(&root, &path).filter(|_| !path.is_empty()).ok_or_else(|| {
        ErrorCode::InvalidParams
            .because("no part of the daemon has that path; `canopy tree` shows the names")
    })?;
    api.root.revive_path(&path);
    match &path[..] {
        [branch, name] if branch == "workers" && child.state == "parked" => {
            return restart_worker(request, RestartWorker { name: name.clone() }).await;
        }
        [branch, key, ..] if branch == "sessions" => {
            if let Ok(key) = key.parse() {
                revive_session(request, key).await?;
            }
        }
        _ => {}
    }
    Ok(Done::default())
}

/// Restarts a session's parked actors, and then its agent if that is parked too. The actors can be
/// parked while the agent still works, and in that case the agent is left alone.
async fn revive_session(request: &Request<'_>, key: Uuid) -> Result<(), Refusal> {
    let is_parked = |session: &Session| matches!(session.phase(), Phase::Parked { .. });
    request.api.sessions.registry.revive(key);
    let lease = request.session(&key.into()).await?;
    // Wait until the new actor has read the journal. Until then, the failure left by the old
    // actor's panic would make the next request fail.
    let has_failed =
        |feed: &Feed| feed.failure.as_ref().is_some_and(|it| it.code == ErrorCode::Unavailable);
    if has_failed(&lease.feed()) {
        request.release_lane();
        let recovered = lease.feed_where(|feed| (!has_failed(feed)).then_some(()));
        let _ = tokio::time::timeout(REVIVAL_TIME, recovered).await;
    }
    if !lease.session().is_some_and(|session| is_parked(&session)) {
        return Ok(());
    }
    request.fresh_settings().await;
    lease.propose_if(Decision::Restart { reason: "it was restarted".into() }, is_parked).await?;
    request.release_lane();
    lease.launched().await
}

fn find<'a>(root: &'a Node, path: &[String]) -> Option<&'a Node> {
    path.iter().try_fold(root, |node, name| node.children.iter().find(|it| it.name == *name))
}
