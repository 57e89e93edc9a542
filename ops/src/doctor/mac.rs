//! The checks of a Mac: whose process the daemon is, what macOS refuses it, and when the Mac sleeps.

use canopy_client::Control;
use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_wire::verbs::{CheckMac, DaemonInfo, MacReport};

use super::{Check, Finding, SEE_LOGS, quoted};
use crate::service::start::{WITHOUT_LAUNCHD, remedy};
use crate::service::{bundle, runs_bundle};
use crate::{folder, output, sleep};

pub async fn examine(
    control: &mut Control,
    daemon: &DaemonInfo,
    settings: &Settings,
) -> Vec<Finding> {
    let mut findings = vec![identity(control.endpoint().home(), daemon).await];
    let asking = control.call(&CheckMac {});
    match output::with_slow_notice(
        "waiting for macOS, which may be asking for a permission on the Mac's screen",
        asking,
    )
    .await
    {
        Ok(report) => findings.extend(refusals(report)),
        Err(error) => findings.push(Check("folders").diagnosed(error.diagnosis(), SEE_LOGS)),
    }
    findings.push(match sleep::forecast(settings).await {
        Ok(sleep::Forecast { facts, advice: Some(advice) }) => Check("sleep").note(facts, advice),
        Ok(sleep::Forecast { facts, advice: None }) => Check("sleep").ok(facts),
        Err(error) => Check("sleep").note(error, "see Battery or Energy in System Settings"),
    });
    findings
}

async fn identity(home: &Home, daemon: &DaemonInfo) -> Finding {
    let check = Check("app");
    let path = bundle::path(home);
    if !daemon.by_launchd {
        return check
            .note(format!("launchd did not start it, so {WITHOUT_LAUNCHD}"), remedy(home).await);
    }
    if !path.exists() || !runs_bundle(home) {
        let detail = "the daemon does not run from canopy's app, so macOS asks for its permissions again after each upgrade";
        return check.note(detail, "canopy service install");
    }
    let path = path.to_string_lossy();
    match canopy_mac::run("codesign", &["--verify", "--strict", &path]).await {
        Ok(_) => check.ok(format!("macOS knows the daemon and its agents as {path}")),
        Err(error) => check.fail(
            error,
            format!("once no agent is working, run `canopy daemon stop --sessions; rm -r {}`; macOS then asks again for each permission", quoted(&path)),
        ),
    }
}

fn refusals(MacReport { folders, network, keychain }: MacReport) -> Vec<Finding> {
    let here = folder::here(None).unwrap_or_default();
    let mut findings = Vec::from_iter(folders.iter().map(|(path, problem)| {
        match path.canonicalize().is_ok_and(|path| here.starts_with(path)) {
            true => Check("folders").fail(problem, "do that, and then run `canopy doctor` again"),
            false => Check("folders").note(problem, "do that only if you keep projects there"),
        }
    }));
    if findings.is_empty() {
        findings.push(Check("folders").ok("the daemon may open Desktop, Documents and Downloads"));
    }
    findings.push(match network {
        Some(problem) => Check("local network")
            .note(problem, "do that only if a peer, the relay or an agent needs that network"),
        None => Check("local network").ok("the daemon may use it"),
    });
    findings.push(match keychain {
        Some(problem) => {
            Check("keychain").note(problem, "do that only if Claude says that it is not signed in")
        }
        None => Check("keychain").ok("the daemon does not find it locked"),
    });
    findings
}
