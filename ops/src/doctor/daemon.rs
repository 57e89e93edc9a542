//! Checks the daemon: its socket, service, port, build and tree.

use canopy_client::service::Service;
use canopy_client::{Control, Error};
use canopy_config::home::Home;
use canopy_terminal::text::short_key;
use canopy_wire::verbs::{DaemonInfo, DaemonStatus, Tree, UpgradeStatus};
use canopy_wire::{Row, TreeNode, UpgradeState};

use super::{Check, FIX_AND_RETRY, Finding, SEE_LOGS, quoted};
use crate::{lookup, service};

/// Adds the daemon's findings, and returns its status if it answers. This starts a daemon as any command would,
/// since whether one can start is part of the check.
pub async fn examine(control: &mut Control, findings: &mut Vec<Finding>) -> Option<DaemonInfo> {
    let home = control.endpoint().home().clone();
    let socket = Check("socket");
    let info = control.call(&DaemonStatus {}).await;
    findings.push(match &info {
        Ok(DaemonInfo { pid, socket: path, .. }) => {
            socket.ok(format!("daemon {} answers at {}", pid.unwrap_or_default(), path.display()))
        }
        Err(error @ Error::StartFailed { .. }) => socket.fail(error, FIX_AND_RETRY),
        Err(error) => socket.diagnosed(error.diagnosis(), SEE_LOGS),
    });
    findings.push(installation(&home, info.as_ref().ok()).await);
    let info = info.ok()?;

    findings.push(match control.welcome().and_then(canopy_client::mismatch) {
        Some(mismatch) => Check("versions").diagnosed(mismatch, SEE_LOGS),
        None => Check("versions")
            .ok(format!("client and daemon are {}", info.build.as_deref().unwrap_or_default())),
    });
    if info.service.is_some() && info.launcher_pid.is_none() {
        let cause =
            "no launcher watches the service's daemon, so nothing would replace it if it froze";
        findings.push(Check("launcher").note(cause, "canopy daemon restart"));
    }
    findings.push(match control.call(&UpgradeStatus {}).await {
        Ok(state) => upgrade(state),
        Err(error) => Check("upgrade").diagnosed(error.diagnosis(), SEE_LOGS),
    });
    match (control.call(&Tree {}).await, lookup::sessions(control, false, None).await) {
        (Ok(tree), Ok(sessions)) => {
            findings.push(port(&info, &tree));
            findings.extend(parked(&tree, &sessions));
        }
        (Err(error), _) => findings.push(Check("parked").diagnosed(error.diagnosis(), SEE_LOGS)),
        (_, Err(error)) => findings.push(Check("parked").fail(error, SEE_LOGS)),
    }
    Some(info)
}

async fn installation(home: &Home, daemon: Option<&DaemonInfo>) -> Finding {
    let check = Check("service");
    let install = "canopy service install";
    let Some(installed) = Service::installed(home) else {
        return check.note("none is installed, so nothing starts the daemon at login", install);
    };
    let name = &installed.name;
    if let Err(error) = service::check(&installed).await {
        return check.fail(format!("{name} is installed and not enabled: {error}"), install);
    }
    if daemon.is_none_or(|daemon| daemon.service.is_none()) {
        let fix = format!("{install}; if that fails, {}", service::where_to_look(&installed));
        return check.fail(format!("{name} is installed, and is not what runs the daemon"), fix);
    }
    match service::runs_this_binary(home, &installed) {
        Ok(true) => check.ok(format!("{name} runs the daemon")),
        Ok(false) => check.note(
            format!("{name} was installed by another copy or an earlier version of canopy"),
            install,
        ),
        Err(error) => check.fail(format!("cannot read the file of {name}: {error}"), install),
    }
}

fn upgrade(state: UpgradeState) -> Finding {
    let check = Check("upgrade");
    match (state.refused, state.pending_build) {
        (Some(why), _) => check.fail(
            format!("the installed binary was refused: {why}"),
            "install a build that works; the running daemon serves meanwhile",
        ),
        (None, Some(build)) => {
            let holds =
                state.held_by.iter().map(|hold| format!("\n{}: {}", hold.title, hold.reason));
            check.note(
                format!("{build} waits to take over{}", String::from_iter(holds)),
                "wait, or `canopy daemon upgrade --now`; turns go on either way",
            )
        }
        (None, None) => check.ok("no upgrade is waiting"),
    }
}

fn port(daemon: &DaemonInfo, tree: &TreeNode) -> Finding {
    let check = Check("port");
    let listener = nodes(tree).into_iter().find(|it| it.kind == "listener" && it.name == "http");
    match (&daemon.http, listener.and_then(|node| node.reason.as_ref())) {
        (Some(url), _) => check.ok(url),
        (None, Some(reason)) => {
            check.fail(reason, "make that address available, or choose another")
        }
        (None, None) => check.fail("HTTP is not served", "canopy daemon restart"),
    }
}

fn parked(tree: &TreeNode, sessions: &[Row]) -> Vec<Finding> {
    let check = Check("parked");
    let failure = |what: String, reason: &Option<String>, restart: String| {
        let detail = format!("{what}: {}", reason.as_deref().unwrap_or("it kept failing"));
        check.fail(detail, format!("fix that, then `canopy {restart}`"))
    };
    let sessions = sessions.iter().filter(|row| row.parked).map(|row| {
        let key = short_key(row.key);
        failure(format!("session {key} ({})", row.title), &row.reason, format!("restart {key}"))
    });
    // Skip the sessions' actors, since a parked session is already reported from its row.
    let branches = tree.children.iter().filter(|branch| branch.name != "sessions");
    let others = branches.flat_map(nodes).filter(|node| node.state == "parked").map(|node| {
        let verb = if node.kind == "worker" { "restart" } else { "revive" };
        let restart = format!("{verb} {}", quoted(&node.name));
        failure(format!("{} {}", node.kind, node.name), &node.reason, restart)
    });
    let found: Vec<_> = sessions.chain(others).collect();
    if found.is_empty() { vec![check.ok("nothing is parked")] } else { found }
}

fn nodes(tree: &TreeNode) -> Vec<&TreeNode> {
    std::iter::once(tree).chain(tree.children.iter().flat_map(nodes)).collect()
}
