//! `canopy runner`.

use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use canopy_config::home::Home;
use canopy_config::settings::{Servers, Settings};
use canopy_daemon::{Failure, Options};
use canopy_fleet::job_status::Runner;
use canopy_wire::relay::Name;

use super::job;
use crate::assets::EMBEDDED;
use crate::exit::{Exit, usage};
use crate::folder;

/// Each flag takes the place of its key under `[relay]` or `[jobs]`.
#[derive(Debug, clap::Args)]
pub struct Args {
    /// Take one job, and exit with its outcome
    #[arg(long)]
    once: bool,
    /// A folder that jobs may run in or below; may be repeated
    #[arg(short = 'C', long = "dir", value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// How many jobs may run at once
    #[arg(long, conflicts_with = "once")]
    capacity: Option<NonZeroUsize>,
    /// Give each job a worktree
    #[arg(long)]
    worktree: bool,
    /// The NATS server, or several with commas between
    #[arg(long)]
    url: Option<String>,
    /// The name that this runner goes by
    #[arg(long)]
    machine: Option<Name>,
    /// A file with its password on the server
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Do without TLS, on a network that is private already
    #[arg(long)]
    allow_plaintext: bool,
}

pub fn runner(args: Args, home: Home) -> Result<Exit> {
    let once = args.once;
    let runner = args.into_runner(&Settings::load_for_runner(&home.config_file())?)?;
    let options = Options { home, detach: false, login_env: false, embedded: EMBEDDED };
    match canopy_daemon::run_jobs(options, runner) {
        Ok(outcome) if once => Ok(outcome.map_or(Exit::CANCELLED, job::exit)),
        Ok(_) => Ok(Exit::DONE),
        Err(Failure::AlreadyRunning(home)) => Err(anyhow!(
            "a daemon already runs for {}; let it take jobs with [jobs] in config.toml, or give the runner a CANOPY_HOME of its own",
            home.display()
        )),
        Err(failure) => Err(failure.into()),
    }
}

impl Args {
    fn into_runner(self, settings: &Settings) -> Result<Runner> {
        let mut relay = settings.relay().cloned().unwrap_or_default();
        let mut jobs = settings.jobs().cloned().unwrap_or_default();
        // Parse the URL here, since clap's error would quote a URL that holds a password.
        if let Some(url) = self.url {
            relay.url = url.parse::<Servers>().map_err(|why| usage(format!("--url: {why}")))?;
        }
        ensure!(
            !relay.url.0.is_empty(),
            usage("give --url, or set url under [relay] in config.toml")
        );
        if let Some(file) = self.password_file {
            relay.password_file = Some(std::path::absolute(file)?.to_string_lossy().into());
        }
        relay.machine = self.machine.or(relay.machine);
        relay.allow_plaintext |= self.allow_plaintext;
        relay.watch = false;
        relay.check().map_err(usage)?;
        if !self.dirs.is_empty() {
            let dir = |path: &PathBuf| {
                folder::here(Some(path))?.to_string_lossy().into_owned().try_into().map_err(usage)
            };
            jobs.dirs = self.dirs.iter().map(dir).collect::<Result<_>>()?;
        }
        ensure!(
            !jobs.dirs.is_empty(),
            usage("give -C DIR, or set dirs under [jobs] in config.toml")
        );
        jobs.capacity =
            if self.once { NonZeroUsize::MIN } else { self.capacity.unwrap_or(jobs.capacity) };
        jobs.worktree |= self.worktree;
        Ok(Runner { relay, jobs, once: self.once })
    }
}
