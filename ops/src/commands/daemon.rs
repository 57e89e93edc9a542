//! `canopy daemon …`.

use std::path::PathBuf;

use anyhow::{Result, bail};
use canopy_client::service::Service;
use canopy_client::{Control, Endpoint, Start};
use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_daemon::Options;
use canopy_terminal::text::count;
use canopy_wire::verbs::{DaemonInfo, DaemonStatus, ReloadSettings, StopDaemon};

use super::{block_on, daemon_log};
use crate::assets::EMBEDDED;
use crate::examples::examples;
use crate::exit::Exit;
use crate::output::{self, Format};
use crate::running_daemon::{cancel_restart, pid, probe, stop_and_wait};
use crate::{context, service};

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Run the daemon in the foreground
    #[command(after_help = examples!("CANOPY_LOG=debug canopy daemon run"))]
    Run(RunArgs),
    /// Start it in the background, and return once it answers
    #[command(after_help = examples!("canopy daemon start"))]
    Start,
    /// Replace it with a new one; running turns go on
    #[command(after_help = examples!("canopy daemon restart"))]
    Restart,
    /// Stop the daemon; agents keep running
    #[command(after_help = examples!("canopy daemon stop --sessions"))]
    Stop {
        /// Stop every agent too
        #[arg(long)]
        sessions: bool,
    },
    /// Make it read config.toml again, as SIGHUP does
    #[command(after_help = examples!("canopy daemon reload"))]
    Reload,
    /// Show whether a newly installed canopy is waiting to take over, and what holds it up
    #[command(after_help = examples!("canopy daemon upgrade --now"))]
    Upgrade(super::upgrade::Args),
    /// Say whether it runs, and exit 3 if it does not
    #[command(after_help = examples!("canopy daemon status --json | jq .pid"))]
    Status(Format),
    /// Print its log
    #[command(after_help = examples!("canopy daemon logs -f"))]
    Logs {
        /// Go on printing as it grows
        #[arg(short, long)]
        follow: bool,
    },
}

#[derive(Debug, Default, clap::Args)]
pub struct RunArgs {
    #[arg(long, hide = true)]
    detach: bool,
    #[arg(long, hide = true)]
    login_env: bool,
}

pub fn dispatch(command: Command, home: Home) -> Result<Exit> {
    match command {
        Command::Run(RunArgs { detach, login_env }) => {
            canopy_daemon::run(Options {
                home: home.clone(),
                detach,
                login_env,
                embedded: EMBEDDED,
            })
            .or_else(|failure| service::managed::prevent_restart_loop(&home, failure))?;
            Ok(Exit::DONE)
        }
        Command::Start => block_on(start(&home)),
        Command::Restart => block_on(restart(&home)),
        Command::Stop { sessions } => block_on(stop(&home, sessions)),
        Command::Reload => block_on(reload(&home)),
        Command::Upgrade(args) => block_on(super::upgrade::upgrade(args, &home)),
        Command::Status(format) => block_on(status(&home, format)),
        Command::Logs { follow } => daemon_log::print(&home.log_file(), follow),
    }
}

async fn start(home: &Home) -> Result<Exit> {
    if let Some(daemon) = probe(home).await? {
        output::note(format!("the daemon is already running, with pid {}", pid(&daemon)));
        return Ok(Exit::DONE);
    }
    Settings::load(&home.config_file())?;
    output::note(format!(
        "the daemon is running, with pid {}",
        pid(&launch(home, Start::ByHand).await?)
    ));
    Ok(Exit::DONE)
}

async fn restart(home: &Home) -> Result<Exit> {
    // Check the settings first, so that a working daemon is not replaced by one that cannot start.
    Settings::load(&home.config_file())?;
    let mut start = Start::ByHand;
    if let Some(daemon) = probe(home).await? {
        // Start the new daemon in the way that the old one was started, so that this shell's secrets do not reach
        // sessions that had the login shell's environment.
        start = if daemon.by_hand { Start::ByHand } else { Start::OnDemand };
        stop_and_wait(home, &daemon, StopDaemon { sessions: false, restarting: true }).await?;
    }
    output::note(format!("a new daemon is running, with pid {}", pid(&launch(home, start).await?)));
    Ok(Exit::DONE)
}

async fn stop(home: &Home, sessions: bool) -> Result<Exit> {
    let has_entries = |folder: &PathBuf| folder.read_dir().is_ok_and(|mut it| it.next().is_some());
    let may_have_agents = || [home.sessions(), home.workers()].iter().any(has_entries);
    let daemon = match probe(home).await? {
        Some(daemon) => daemon,
        // Agents outlive a daemon, and only a daemon can stop them.
        None if sessions && may_have_agents() => {
            context::control(home, Start::OnDemand)?.call(&DaemonStatus {}).await?
        }
        None => {
            cancel_restart(home);
            output::note("no daemon is running");
            return Ok(Exit::DONE);
        }
    };
    let left = stop_and_wait(home, &daemon, StopDaemon { sessions, restarting: false }).await?;
    match left.running {
        0 => output::note("the daemon has stopped, and no agent is running"),
        left if sessions => bail!(
            "the daemon has stopped, but it could not stop {}; `canopy daemon logs` says why",
            count(left, "agent")
        ),
        running => output::note(format!(
            "the daemon has stopped; {} will work on, and `canopy daemon stop --sessions` stops agents too",
            count(running, "agent")
        )),
    }
    if left.workers > 0 {
        output::note(format!(
            "{} will run on; `canopy daemon stop --sessions` stops workers too",
            count(left.workers, "worker")
        ));
    }
    if Service::installed(home).is_some() {
        output::note(
            "the service starts it again at your next login or command; `canopy service uninstall` removes that",
        );
    }
    Ok(Exit::DONE)
}

async fn reload(home: &Home) -> Result<Exit> {
    Settings::load(&home.config_file())?;
    Control::new(Endpoint::new(home.clone())).call(&ReloadSettings {}).await?;
    output::note("the daemon has read its settings again");
    Ok(Exit::DONE)
}

async fn status(home: &Home, format: Format) -> Result<Exit> {
    let absent =
        || DaemonInfo { socket: home.daemon_socket().to_path_buf(), ..DaemonInfo::default() };
    let daemon = probe(home).await?.unwrap_or_else(absent);
    if format.json {
        output::json(&daemon)?;
    } else if daemon.running {
        output::line(format!(
            "running\npid     {}\nsocket  {}",
            pid(&daemon),
            daemon.socket.display()
        ))?;
        if let Some(pid) = daemon.launcher_pid {
            output::line(format!("watched by the launcher, pid {pid}"))?;
        }
        if let Some(build) = &daemon.build {
            output::line(format!("build   {build}"))?;
        }
        if let Some(url) = &daemon.http {
            output::line(format!("http    {url}"))?;
        }
        if let Some(manager) = &daemon.service {
            output::line(format!("service {manager}"))?;
        }
        if daemon.by_launchd && daemon.service.is_none() {
            output::line("started by launchd, on demand")?;
        }
    } else {
        output::line("not running")?;
    }
    Ok(if daemon.running { Exit::DONE } else { Exit::NO_DAEMON })
}

async fn launch(home: &Home, start: Start) -> Result<DaemonInfo> {
    Ok(context::control(home, start)?.call(&DaemonStatus {}).await?)
}
