//! `canopy service …`: the user's LaunchAgent or systemd unit. Both kinds build on every platform.

pub mod bundle;
mod launch;
mod launchd;
pub mod managed;
pub mod start;
mod systemd;

use std::fs;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use canopy_client::Control;
use canopy_client::service::{Manager, Service};
use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_shim::private;
use canopy_wire::verbs::{DaemonInfo, DaemonStatus, StopDaemon};
use launch::Launch;
use tokio::time::{Instant, sleep};

use crate::examples::examples;
use crate::exit::Exit;
use crate::output;
use crate::running_daemon::{probe, stop_and_wait};

const TAKEOVER_TIME: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Start the daemon now, at each login and after a crash; running agents are not interrupted
    #[command(after_help = examples!("canopy service install"))]
    Install(Kind),
    /// Stop the service and remove it; agents keep running
    #[command(after_help = examples!("canopy service uninstall"))]
    Uninstall,
    /// Print the file that `install` writes
    #[command(after_help = examples!("canopy service print --for launchd"))]
    Print(Kind),
}

#[derive(Debug, clap::Args)]
pub struct Kind {
    /// launchd or systemd; this platform's by default
    #[arg(long = "for", value_name = "MANAGER", value_parser = manager)]
    manager: Option<Manager>,
}

fn manager(name: &str) -> Result<Manager, &'static str> {
    Manager::ALL.into_iter().find(|it| it.name() == name).ok_or("use launchd or systemd")
}

pub async fn dispatch(command: Command, home: &Home, control: &mut Control) -> Result<Exit> {
    let installed = Service::installed(home);
    let chosen = |Kind { manager }| {
        let native = if canopy_mac::is_mac() { Manager::Launchd } else { Manager::Systemd };
        let usual = installed.as_ref().map_or(native, |service| service.manager);
        Service::of(home, manager.unwrap_or(usual))
    };
    match command {
        Command::Print(kind) => {
            let service = chosen(kind)?;
            output::text(&render(home, &service, &Launch::new(home, service.manager)?)?)?;
        }
        Command::Install(kind) => {
            let service = chosen(kind)?;
            if let Some(other) = installed.filter(|other| *other != service) {
                let manager = other.manager.name();
                bail!("{manager} runs this daemon already; `canopy service uninstall` first");
            }
            install(home, &service, control).await?;
        }
        Command::Uninstall => match installed {
            Some(service) => uninstall(home, &service).await?,
            None => output::note("no service is installed"),
        },
    }
    Ok(Exit::DONE)
}

fn render(home: &Home, service: &Service, launch: &Launch) -> Result<String> {
    match service.manager {
        Manager::Launchd => launchd::render(&service.name, home, launch),
        Manager::Systemd => Ok(systemd::render(launch)),
    }
}

/// Returns what the service is to run, after setting up the app bundle if it needs one.
async fn prepare(home: &Home, manager: Manager) -> Result<Launch> {
    let mut launch = Launch::new(home, manager)?;
    if manager == Manager::Launchd {
        let _lock = start::lock(home).await?;
        if let Err(error) = bundle::ensure(home).await {
            output::note(format!(
                "{error:#}. So the service runs canopy directly, and macOS will ask for its permissions again after each upgrade"
            ));
            launch.launcher.clear();
        }
    }
    Ok(launch)
}

async fn install(home: &Home, service: &Service, control: &mut Control) -> Result<()> {
    // Check the settings first, so that a working daemon is not replaced by one that cannot start.
    Settings::load(&home.config_file())?;
    let text = render(home, service, &prepare(home, service.manager).await?)?;
    let path = &service.definition;
    let old_definition = fs::read(path).ok();
    let old_daemon = probe(home).await?;
    fs::create_dir_all(path.parent().unwrap_or(path))
        .and_then(|()| private::replace(path, text.as_bytes()))
        .map_err(|error| anyhow!("cannot write {}: {error}", path.display()))?;

    let loaded = match service.manager {
        Manager::Launchd => launchd::load(service).await,
        Manager::Systemd => systemd::load(service).await,
    };
    if let Err(error) = loaded {
        let _ =
            old_definition.map_or_else(|| fs::remove_file(path), |it| private::replace(path, &it));
        bail!("{error}; {}", advice(service.manager));
    }
    let daemon = match take_over(home, service, old_daemon.as_ref()).await {
        Ok(daemon) => daemon,
        Err(error) => {
            // The old daemon may have been stopped for nothing, so start one again with a request.
            if old_daemon.is_some() {
                let _ = control.call(&DaemonStatus {}).await;
            }
            bail!("{} is installed, but {error}; {}", service.name, where_to_look(service));
        }
    };
    let pid = daemon.pid.unwrap_or_default();
    output::note(format!("installed {}; its daemon is running, with pid {pid}", path.display()));
    if service.manager == Manager::Systemd {
        output::note(match systemd::linger().await {
            Ok(()) => {
                "it now runs from boot and after you log out; `loginctl disable-linger` undoes that"
                    .into()
            }
            Err(error) => format!(
                "{error}; until `sudo loginctl enable-linger $USER` has been run, logging out ends every agent"
            ),
        });
    }
    Ok(())
}

/// Waits until a new daemon that the service started answers. Any other daemon is asked to stop.
async fn take_over(
    home: &Home,
    service: &Service,
    old_daemon: Option<&DaemonInfo>,
) -> Result<DaemonInfo> {
    let (began, mut next_kick) = (Instant::now(), Instant::now());
    let mut last_kick = Ok(());
    while began.elapsed() < TAKEOVER_TIME {
        match probe(home).await? {
            Some(daemon)
                if daemon.service.is_some() && old_daemon.is_none_or(|it| it.pid != daemon.pid) =>
            {
                return Ok(daemon);
            }
            Some(daemon) => {
                stop_and_wait(home, &daemon, StopDaemon { sessions: false, restarting: true })
                    .await?;
            }
            // Keep asking the manager to start the service, because its daemon exits at once if it finds the
            // old daemon still running.
            None if next_kick <= Instant::now() => {
                last_kick = service.kick().await;
                next_kick = Instant::now() + Duration::from_secs(1);
            }
            None => sleep(Duration::from_millis(20)).await,
        }
    }
    last_kick?;
    bail!("its daemon does not answer")
}

async fn uninstall(home: &Home, service: &Service) -> Result<()> {
    let unloaded = match service.manager {
        Manager::Launchd => launchd::unload(service).await,
        Manager::Systemd => systemd::unload(service).await,
    };
    // Only warn: with its file deleted, the service will not come back, whatever the manager said.
    if let Err(error) = unloaded {
        output::note(error);
    }
    let path = &service.definition;
    fs::remove_file(path).map_err(|error| anyhow!("cannot remove {}: {error}", path.display()))?;
    if service.manager == Manager::Systemd {
        let _ = systemd::reload().await;
    }
    // Stop the daemon here too: launchd does not wait for it to exit, and an unreachable manager
    // has not stopped it.
    if let Some(daemon) = probe(home).await?.filter(|daemon| daemon.service.is_some()) {
        let _ = stop_and_wait(home, &daemon, StopDaemon::default()).await;
    }
    output::note(format!(
        "removed {}; agents and workers keep running, and `canopy daemon stop --sessions` stops them",
        path.display()
    ));
    Ok(())
}

/// Whether the manager knows the service, and will start it at the next login.
pub async fn check(service: &Service) -> std::io::Result<()> {
    match service.manager {
        Manager::Launchd => launchd::check(service).await,
        Manager::Systemd => systemd::check(service).await,
    }
}

/// Whether the installed file runs the binary by the path that this process was started by.
pub fn runs_this_binary(home: &Home, service: &Service) -> Result<bool> {
    let (launch, text) = (Launch::new(home, service.manager)?, fs::read(&service.definition)?);
    Ok(match service.manager {
        Manager::Launchd => launchd::runs(&text, &launch),
        Manager::Systemd => systemd::runs(&text, &launch),
    })
}

/// Whether the job that launchd runs for `home` starts the launcher in the app bundle.
pub fn runs_bundle(home: &Home) -> bool {
    let job = Service::installed(home).or_else(|| Service::on_demand(home).ok());
    let plist = job.and_then(|job| fs::read(job.definition).ok());
    plist.is_some_and(|plist| launchd::program(&plist) == Some(bundle::launcher(home)))
}

fn advice(manager: Manager) -> &'static str {
    match manager {
        Manager::Launchd => {
            "log in at the Mac's own screen, and allow canopy under Login Items in System Settings"
        }
        Manager::Systemd => {
            "it needs a systemd user session (`loginctl enable-linger` starts one); without a service, any command starts the daemon"
        }
    }
}

pub fn where_to_look(service: &Service) -> String {
    let target = service.target();
    match service.manager {
        Manager::Launchd => format!("see `canopy daemon logs` and `launchctl print {target}`"),
        Manager::Systemd => format!("see `canopy daemon logs` and `journalctl --user -u {target}`"),
    }
}
