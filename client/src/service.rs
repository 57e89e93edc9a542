//! Which service, if any, runs the daemon of a home, and how to have it started.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use canopy_config::home::Home;
use tokio::process::Command;

/// The variable that a service's definition sets to its manager's [name](Manager::name).
pub const VARIABLE: &str = "CANOPY_SERVICE";
/// The value of [`VARIABLE`] in the job by which launchd starts a daemon on demand.
pub const ON_DEMAND: &str = "launchd-on-demand";

/// The time limit for a manager's command. It is longer than a manager lets a daemon take to stop.
const TIMEOUT: Duration = Duration::from_secs(40);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manager {
    Launchd,
    Systemd,
}

impl Manager {
    pub const ALL: [Self; 2] = [Self::Launchd, Self::Systemd];

    pub fn name(self) -> &'static str {
        match self {
            Self::Launchd => "launchd",
            Self::Systemd => "systemd",
        }
    }

    /// The manager that started this process, whether as a service or on demand.
    pub fn of_this_process() -> Option<Self> {
        let is_on_demand = std::env::var_os(VARIABLE)? == ON_DEMAND;
        if is_on_demand { Some(Self::Launchd) } else { Self::of_this_service() }
    }

    /// The manager that started this process, if this is the daemon of an installed service.
    pub fn of_this_service() -> Option<Self> {
        let name = std::env::var_os(VARIABLE)?;
        Self::ALL.into_iter().find(|manager| name == manager.name())
    }

    /// [Runs](run) `launchctl` or `systemctl --user`.
    pub async fn run(self, args: &[&str]) -> io::Result<String> {
        match self {
            Self::Launchd => run("launchctl", args).await,
            Self::Systemd => run("systemctl", &[&["--user"], args].concat()).await,
        }
    }
}

/// Runs a program with a time limit, and returns its stdout. An error quotes the command.
pub async fn run(program: &str, args: &[&str]) -> io::Result<String> {
    let mut command = Command::new(program);
    let output = command.args(args).stdin(Stdio::null()).kill_on_drop(true).output();
    let cause = match tokio::time::timeout(TIMEOUT, output).await {
        Ok(Ok(output)) if output.status.success() => {
            return Ok(String::from_utf8_lossy(&output.stdout).into());
        }
        Ok(Ok(output)) => match String::from_utf8_lossy(&output.stderr).trim() {
            "" => output.status.to_string(),
            said => said.into(),
        },
        Ok(Err(error)) => error.to_string(),
        Err(_) => "it did not finish".into(),
    };
    Err(io::Error::other(format!("`{program} {}` failed: {cause}", args.join(" "))))
}

/// A launchd job or a systemd unit. Its name is derived from its home, so that a client cannot start or stop the
/// service of another home by mistake.
#[derive(Clone, Debug, PartialEq)]
pub struct Service {
    pub manager: Manager,
    /// The launchd label or the systemd unit.
    pub name: String,
    /// The plist or the unit file.
    pub definition: PathBuf,
}

impl Service {
    /// The service that `home` has, or would have if one were installed.
    pub fn of(home: &Home, manager: Manager) -> io::Result<Self> {
        let user = std::env::home_dir().filter(|user| user.is_absolute());
        let user =
            user.ok_or_else(|| io::Error::other("a service needs a home folder; set HOME"))?;
        let usual = [".local/share/canopyd", "Library/Application Support/canopyd"];
        let id = home.id();
        let is_usual = usual.iter().any(|place| Home::at(&user.join(place)).id() == id);
        let stem = if is_usual { "canopyd".into() } else { format!("canopyd-{id}") };
        let (name, definition) = match manager {
            Manager::Launchd => {
                let label = format!("local.{stem}");
                (label.clone(), user.join(format!("Library/LaunchAgents/{label}.plist")))
            }
            Manager::Systemd => {
                let config = std::env::var_os("XDG_CONFIG_HOME").map(PathBuf::from);
                let config = config.filter(|it| it.is_absolute()).unwrap_or(user.join(".config"));
                let unit = format!("{stem}.service");
                (unit.clone(), config.join("systemd/user").join(unit))
            }
        };
        Ok(Self { manager, name, definition })
    }

    /// The job by which launchd starts a daemon on demand. Its file is not in `LaunchAgents`, so launchd forgets it
    /// when the user logs out.
    pub fn on_demand(home: &Home) -> io::Result<Self> {
        let service = Self::of(home, Manager::Launchd)?;
        let (name, definition) = (service.name + ".on-demand", home.data().join("on-demand.plist"));
        Ok(Self { manager: service.manager, name, definition })
    }

    pub fn installed(home: &Home) -> Option<Self> {
        let mut all = Manager::ALL.into_iter().filter_map(|manager| Self::of(home, manager).ok());
        all.find(|service| service.definition.is_file())
    }

    /// The service's name in the manager's commands.
    pub fn target(&self) -> String {
        match self.manager {
            Manager::Launchd => format!("{}/{}", login_domain(), self.name),
            Manager::Systemd => self.name.clone(),
        }
    }

    /// Asks the manager to start the service now. A running service is left alone.
    pub async fn kick(&self) -> io::Result<()> {
        let verb = match self.manager {
            Manager::Launchd => "kickstart",
            Manager::Systemd => "start",
        };
        self.manager.run(&[verb, &self.target()]).await.map(drop)
    }
}

/// launchd's name for the login session, which is where the keychain is unlocked.
pub fn login_domain() -> String {
    format!("gui/{}", rustix::process::geteuid().as_raw())
}
