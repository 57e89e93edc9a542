//! Has the service manager start the daemon that a command needs.
//!
//! On a Mac, launchd starts it even if no service is installed. A daemon that a terminal started would depend on
//! that terminal's permissions, and macOS may end it, and every agent, when the terminal quits.

use std::fs::File;
use std::sync::Once;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use canopy_client::service::{Manager, Service, login_domain};
use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_shim::private;
use futures_util::future::BoxFuture;
use tokio::time::{sleep, timeout};

use super::launch::Launch;
use super::{bundle, launchd};
use crate::output;

/// How long a manager has to bring up a daemon: more than it waits between two starts.
const START_TIME: Duration = Duration::from_secs(6);
const LOCK_RETRY: Duration = Duration::from_millis(20);

/// Tells the user what is wrong with a daemon that launchd did not start.
pub const WITHOUT_LAUNCHD: &str = "the daemon belongs to the app or the login that started it: quitting that may end every turn, and agents may lack the keychain, your SSH keys and protected folders";

/// Asks for a daemon, and returns only if none has come. The caller drops this future once it has connected.
pub fn ask_manager(home: Home) -> BoxFuture<'static, ()> {
    Box::pin(async move {
        // With a mistake in the settings, let the command start the daemon itself, so that it can read the error.
        if Settings::load(&home.config_file()).is_err() {
            return;
        }
        let failure = match Service::installed(&home) {
            Some(service) => start_installed(&home, &service).await,
            None if canopy_mac::is_mac() => start_on_demand(&home).await,
            None => return,
        };
        static TOLD: Once = Once::new();
        if let Err(error) = failure
            && canopy_mac::is_mac()
        {
            let remedy = remedy(&home).await;
            TOLD.call_once(|| {
                output::note(format!("{error:#}"));
                output::note(format!("so {WITHOUT_LAUNCHD}"));
                output::note(format!(
                    "to fix that, {remedy}; agents that start after that are safe"
                ));
            });
        }
    })
}

/// Says how to get a daemon that launchd has started.
pub async fn remedy(home: &Home) -> &'static str {
    match (check_login().await, Service::installed(home)) {
        (Err(_), _) => "log in at the Mac's own screen, then run `canopy daemon restart`",
        (Ok(()), Some(_)) => {
            "allow canopy under Login Items in System Settings, then run `canopy service install`"
        }
        (Ok(()), None) => "run `canopy daemon restart`, which tries launchd again",
    }
}

/// Takes the lock that lets one command at a time set up the bundle and launchd's jobs.
pub async fn lock(home: &Home) -> Result<File> {
    private::create_folder(home.data())?;
    loop {
        match private::try_lock(private::file().open(home.data().join("start.lock"))?)? {
            Some(lock) => return Ok(lock),
            None => sleep(LOCK_RETRY).await,
        }
    }
}

async fn start_installed(home: &Home, service: &Service) -> Result<()> {
    if service.manager == Manager::Launchd {
        let _lock = lock(home).await?;
        check_login().await?;
        // Deleting the data folder deletes the bundle too. launchd refuses a program other than the one that it
        // loaded, so the service must be loaded again once the bundle has been rebuilt.
        if super::runs_this_binary(home, service)? && bundle::ensure(home).await? {
            launchd::load(service).await?;
        }
    }
    // If the manager does not seem to know the service, report the first failed start, since retrying would not help.
    if super::check(service).await.is_err() {
        service.kick().await?;
    }
    keep_kicking(service).await
}

async fn start_on_demand(home: &Home) -> Result<()> {
    let _lock = lock(home).await?;
    // A launcher that is running starts the next daemon by itself, and unloading its job would end it.
    let began = tokio::time::Instant::now();
    while private::is_locked(&home.launcher_lock()) {
        ensure!(
            began.elapsed() < START_TIME,
            "the launcher is running and has brought up no daemon; see `canopy daemon logs`"
        );
        sleep(LOCK_RETRY).await;
    }
    check_login().await?;
    let is_new_bundle = bundle::ensure(home).await?;
    let job = Service::on_demand(home)?;
    let launch = Launch::on_demand(home)?;
    let definition = launchd::render(&job.name, home, &launch)?;
    // Only the command is compared, since each terminal has a slightly different environment.
    let is_current = std::fs::read(&job.definition).is_ok_and(|it| launchd::runs(&it, &launch));
    if is_new_bundle || !is_current || launchd::check(&job).await.is_err() {
        // Unload the job before replacing its file, so that the new file is never mistaken for what launchd has loaded.
        launchd::unload_and_wait(&job).await;
        private::replace(&job.definition, definition.as_bytes())?;
        launchd::bootstrap(&job).await?;
    }
    let outcome = keep_kicking(&job).await;
    // launchd would go on starting a daemon that fails, every few seconds, until the user logs out.
    // A daemon that is only slow to start has a launcher, and is left alone.
    if !private::is_locked(&home.launcher_lock()) {
        launchd::unload_and_wait(&job).await;
    }
    outcome
}

async fn check_login() -> Result<()> {
    let printed = Manager::Launchd.run(&["print", &login_domain()]).await;
    printed
        .map(drop)
        .context("launchd cannot start the daemon, as when nobody is logged in at the Mac's screen")
}

/// Asks the manager again and again to start the service, since that does nothing, or fails, while the previous daemon
/// is still exiting. It always ends in an error, because the caller drops this future once a daemon answers.
async fn keep_kicking(service: &Service) -> Result<()> {
    let mut last_kick = Ok(());
    let kicking = async {
        loop {
            last_kick = service.kick().await;
            sleep(Duration::from_secs(1)).await;
        }
    };
    let _ = timeout(START_TIME, kicking).await;
    last_kick?;
    Err(anyhow!(
        "{} brought up no daemon; {}",
        service.manager.name(),
        super::where_to_look(service)
    ))
}
