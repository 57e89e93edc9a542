//! A LaunchAgent, since only what runs under the login can open the keychain that `claude` uses.

use std::io;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use canopy_client::service::Manager::Launchd;
use canopy_client::service::{Service, login_domain};
use canopy_config::home::Home;
use plist::{Dictionary, Value};

use super::bundle;
use super::launch::{ARGS, Launch};

/// The `PATH` for the daemon itself and for starting a login shell. Sessions get the login shell's.
const PATH: &str = "/opt/homebrew/bin:/usr/local/bin:/usr/bin:/bin:/usr/sbin:/sbin";
const STOP_SECONDS: u32 = 20;
const BOOTSTRAP_TRIES: u32 = 32;
const RETRY: Duration = Duration::from_millis(250);

pub fn render(label: &str, home: &Home, launch: &Launch) -> Result<String> {
    let env = launch.env.iter().map(|(name, value)| (*name, value.as_str()));
    let keys: [(_, Value); _] = [
        ("Label", label.into()),
        ("ProgramArguments", arguments(launch)),
        (
            "EnvironmentVariables",
            Dictionary::from_iter([("PATH", PATH)].into_iter().chain(env)).into(),
        ),
        ("AssociatedBundleIdentifiers", bundle::identifier(home)?.into()),
        ("RunAtLoad", true.into()),
        // Restart only after a failure, so that the daemon stays stopped after `canopy daemon
        // stop`.
        ("KeepAlive", Dictionary::from_iter([("SuccessfulExit", false)]).into()),
        ("ThrottleInterval", 3.into()),
        ("ExitTimeOut", STOP_SECONDS.into()),
        // Don't kill the daemon's process group, which may have a holder that is still starting.
        ("AbandonProcessGroup", true.into()),
        // Any other process type slows the agents' builds.
        ("ProcessType", "Interactive".into()),
        ("SoftResourceLimits", Dictionary::from_iter([("NumberOfFiles", 10_240)]).into()),
    ];
    let mut xml = Vec::new();
    Value::from(Dictionary::from_iter(keys)).to_writer_xml(&mut xml)?;
    Ok(String::from_utf8(xml)? + "\n")
}

fn arguments(launch: &Launch) -> Value {
    let programs = launch.launcher.iter().chain([&launch.program]).map(String::as_str);
    Value::Array(programs.chain(ARGS).map(Into::into).collect())
}

fn arguments_in(plist: &[u8]) -> Option<Value> {
    Value::from_reader(io::Cursor::new(plist)).ok()?.into_dictionary()?.remove("ProgramArguments")
}

/// Whether `plist` runs the same command as `launch`.
pub fn runs(plist: &[u8], launch: &Launch) -> bool {
    arguments_in(plist) == Some(arguments(launch))
}

/// The program that launchd itself starts for `plist`.
pub fn program(plist: &[u8]) -> Option<PathBuf> {
    Some(arguments_in(plist)?.as_array()?.first()?.as_string()?.into())
}

/// Loads the service, unloading it first if necessary, since launchd reads a plist only when it
/// loads it.
pub async fn load(service: &Service) -> io::Result<()> {
    unload_and_wait(service).await;
    // Undo any earlier `launchctl disable`. A failure is ignored, because `bootstrap` reports a disabled service.
    let _ = Launchd.run(&["enable", &service.target()]).await;
    bootstrap(service).await
}

pub async fn bootstrap(service: &Service) -> io::Result<()> {
    let bootstrap = ["bootstrap", &login_domain(), &service.definition.to_string_lossy()];
    // Retry, since loading fails until launchd has forgotten the last job with this label, which can take over 5 s.
    for _ in 0..BOOTSTRAP_TRIES {
        if Launchd.run(&bootstrap).await.is_ok() {
            return Ok(());
        }
        tokio::time::sleep(RETRY).await;
    }
    Launchd.run(&bootstrap).await.map(drop)
}

/// Unloads the service if it is loaded, and waits until it has gone, since `bootout` returns before that.
pub async fn unload_and_wait(service: &Service) {
    if check(service).await.is_err() {
        return;
    }
    // The result is ignored, because `bootout` reports an error while the daemon is still exiting.
    let _ = Launchd.run(&["bootout", &service.target()]).await;
    for _ in 0..(STOP_SECONDS + 5) * 4 {
        if check(service).await.is_err() {
            return;
        }
        tokio::time::sleep(RETRY).await;
    }
}

pub async fn unload(service: &Service) -> io::Result<()> {
    if check(service).await.is_ok() {
        Launchd.run(&["bootout", &service.target()]).await?;
    }
    Ok(())
}

pub async fn check(service: &Service) -> io::Result<()> {
    Launchd.run(&["print", &service.target()]).await.map(drop)
}
