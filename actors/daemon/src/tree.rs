//! Creates every part of the daemon, gives each the handles that it needs, and puts all in one
//! supervision tree.

use std::os::unix::net::UnixListener;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use canopy_api::Api;
use canopy_common::clock::Clock;
use canopy_common::config::Config;
use canopy_common::executable::Executable;
use canopy_common::exit::ExitSignal;
use canopy_common::port::Port;
use canopy_fleet::Fleet;
use canopy_fleet::job_status::Runner;
use canopy_services::access::{Devices, Tokens};
use canopy_services::awake::KeepAwake;
use canopy_services::notifier::{self, Notifier};
use canopy_services::presence::Presence;
use canopy_services::reaper::Reaper;
use canopy_services::sampler;
use canopy_services::schedules::Schedules;
use canopy_services::scrape::Scraper;
use canopy_services::upgrade::{self, Installed, Upgrade};
use canopy_services::workers::Workers;
use canopy_sessions::Sessions;
use canopy_sessions::accounts::Limits;
use canopy_sessions::launch::Planner;
use canopy_supervisor::{Handle, Policy, Strategy, Supervisor};
use tokio::sync::watch;

use crate::listeners::{self, Asset, Web};

/// An actor that fails sooner than this after its start, five times in a row, is parked: its
/// supervisor stops restarting it.
const STEADY_AFTER: Duration = Duration::from_mins(1);

/// The values from start-up that the daemon's parts are built from.
pub struct Inputs {
    pub config: Config,
    pub executable: Arc<Executable>,
    pub machine_id: String,
    pub socket: UnixListener,
    pub runner: Option<Runner>,
    pub login_env: bool,
    pub embedded: Embedded,
    pub launcher_pid: watch::Receiver<Option<u32>>,
}

/// The files that are built into the binary.
#[derive(Clone, Copy, Debug)]
pub struct Embedded {
    /// The web console's files.
    pub assets: &'static [Asset],
    /// The script that hosts the VS Code extension.
    pub extension_host: &'static [u8],
    /// The program that runs as the launcher and as each holder.
    pub helper: &'static [u8],
}

/// Builds the daemon's parts. The supervision tree is the result's `root`. Children start in order
/// and stop in reverse order, so clients are the first to be told of a shutdown.
pub fn build(inputs: Inputs) -> Rc<Api> {
    let Inputs {
        config,
        executable,
        machine_id,
        socket,
        runner,
        login_env,
        embedded,
        launcher_pid,
    } = inputs;
    let clock = Rc::new(Clock::system());
    let exit = ExitSignal::default();
    let (http_port, http) = watch::channel(Port::Closed);
    let (mirror_port, mirror) = watch::channel(Port::Closed);

    let limits = Rc::new(Limits::new(config.clone(), clock.clone()));
    let planner = Planner::new(
        config.clone(),
        executable.clone(),
        limits.clone(),
        login_env,
        embedded.extension_host,
    );
    let (sessions, mut children) = Sessions::new(planner, clock.clone(), exit.clone());
    let registry = sessions.registry.clone();
    let fleet = Fleet::new(config.clone(), machine_id, runner);
    let presence = Rc::new(Presence::default());
    let devices = Rc::new(Devices::new(&config.home));
    let notifier = Notifier::new(
        &sessions,
        &fleet,
        clock.clone(),
        presence.clone(),
        devices.clone(),
        http.clone(),
    );
    let installed = Installed {
        home: config.home.clone(),
        executable: executable.clone(),
        registry: registry.clone(),
        is_runner: fleet.jobs.is_runner(),
    };
    let (workers, worker_specs) = Workers::new(sessions.planner.clone(), clock.clone());
    let api = Rc::new(Api {
        root: Supervisor::new(Strategy::OneForOne).budget(20, Duration::from_secs(60)),
        upgrade: Rc::new(Upgrade::new(config.clone(), executable.build(), installed, exit.clone())),
        workers,
        schedules: Rc::new(Schedules::new(
            config.clone(),
            clock.clone(),
            notifier.schedule_alerts.clone(),
        )),
        file_finder: Default::default(),
        notifier: Rc::new(notifier),
        tokens: Tokens::new(&config.home),
        sampler: Handle::new(),
        config: config.clone(),
        exit: exit.clone(),
        fleet: fleet.clone(),
        presence: presence.clone(),
        sessions,
        devices,
        http,
        mirror,
        launcher_pid,
    });

    let reaper = Reaper {
        config: config.clone(),
        clock: clock.clone(),
        presence,
        sessions: registry.clone(),
    };
    children.extend(worker_specs);
    children.extend(api.schedules.specs(api.clone()));
    children.push(reaper.spec().into());
    children.push(notifier::spec(&api.notifier).into());
    children.push(sampler::spec(registry.clone()).handle(&api.sampler).into());
    let keep_awake = KeepAwake {
        config: config.clone(),
        clock: clock.clone(),
        registry: registry.clone(),
        notifier: api.notifier.clone(),
        devices: api.devices.clone(),
    };
    children.push(keep_awake.spec().into());
    children.extend(fleet.specs(registry.clone(), api.clone(), clock.clone(), exit));
    children.push(upgrade::spec(&api.upgrade).into());
    children.push(
        upgrade::agents::spec(
            config.clone(),
            registry.clone(),
            api.sessions.planner.env_cache.clone(),
        )
        .into(),
    );
    let scraper = Scraper {
        home: config.home,
        clock,
        registry,
        limits,
        fleet,
        sampler: api.sampler.clone(),
        schedules: api.schedules.clone(),
    };
    let web = Web { assets: embedded.assets, scraper, port: http_port };
    children.push(listeners::spec(&api, socket, web, mirror_port).critical());

    let policy = Policy { fast_fail: STEADY_AFTER, ..Policy::default() };
    for child in children {
        let _ = api.root.clone().child(child.policy(policy));
    }
    api
}
