//! Finding the daemon, and starting it.

use std::io;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use canopy_config::home::Home;
use futures_util::future::BoxFuture;
use tokio::net::UnixStream;
use tokio::process::Command;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};

use crate::link::Link;
use crate::{Error, Pipe, Remote};

const START_TIME: Duration = Duration::from_secs(30);

/// The only variables that a daemon started on demand inherits. It serves every project, so it must
/// not get the rest of the environment of whichever shell happened to start it.
pub const NEUTRAL_VARIABLES: &[&str] = &[
    "HOME",
    "LANG",
    "LC_ALL",
    "LOGNAME",
    "PATH",
    "SHELL",
    "TMPDIR",
    "TZ",
    "USER",
    "XDG_CONFIG_HOME",
    "XDG_DATA_HOME",
    "XDG_RUNTIME_DIR",
    "ZDOTDIR",
    "CANOPY_LOG",
];

/// Why a daemon is started, which decides the environment of sessions that bring none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// Sessions without an environment get the login shell's.
    OnDemand,
    /// Sessions without an environment get this process's.
    ByHand,
}

/// Asks a service manager to start the home's daemon. The future completes only if the manager starts none.
pub type AskManager = fn(Home) -> BoxFuture<'static, ()>;

/// Says how to reach a daemon, and whether to start one if none is running.
#[derive(Clone, Debug)]
pub struct Endpoint {
    home: Home,
    starter: Option<(PathBuf, Start)>,
    ask_manager: Option<AskManager>,
    transport: Transport,
    /// The machine that the daemon forwards every request to, if any.
    machine: Option<String>,
}

#[derive(Clone, Debug)]
enum Transport {
    Socket,
    Remote(Arc<Remote>),
    InProcess(mpsc::Sender<Pipe>),
}

impl Endpoint {
    /// An endpoint for the daemon of `home`, which starts none.
    pub fn new(home: Home) -> Self {
        Self { home, starter: None, ask_manager: None, transport: Transport::Socket, machine: None }
    }

    /// Starts the daemon from the `canopy` binary at `program` when there is none.
    pub fn or_start(self, program: PathBuf, start: Start) -> Self {
        Self { starter: Some((program, start)), ..self }
    }

    /// Tries `ask_manager` before starting a daemon.
    pub fn preferring(self, ask_manager: AskManager) -> Self {
        Self { ask_manager: Some(ask_manager), ..self }
    }

    /// Never starts a daemon. Use this for requests that are not worth starting one for.
    pub fn if_running(self) -> Self {
        Self { starter: None, ..self }
    }

    /// Connects to another machine's daemon, and not to the home's.
    pub fn at(self, remote: Remote) -> Self {
        Self { transport: Transport::Remote(remote.into()), ..self }
    }

    /// Connects from inside the daemon, which receives the far end of each connection through
    /// `dialer`.
    pub fn in_process(self, dialer: mpsc::Sender<Pipe>) -> Self {
        Self { transport: Transport::InProcess(dialer), ..self }
    }

    /// Has the daemon forward everything to `machine`, if one is given.
    pub fn on(self, machine: Option<&str>) -> Self {
        Self { machine: machine.map(Into::into), ..self }
    }

    pub fn machine(&self) -> Option<&str> {
        self.machine.as_deref()
    }

    /// Whether the daemon treats this as a local client, and not as a network client.
    pub fn is_local(&self) -> bool {
        matches!(self.transport, Transport::Socket) && self.machine.is_none()
    }

    pub(crate) fn is_on_this_machine(&self) -> bool {
        !matches!(self.transport, Transport::Remote(_))
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub(crate) async fn dial(&self, grace: Option<Duration>) -> Result<Link, Error> {
        match &self.transport {
            Transport::Socket => self.dial_socket(grace).await,
            Transport::Remote(remote) => remote.dial().await.map(Link::Pipe),
            Transport::InProcess(dialer) => {
                let (near, far) = Pipe::pair();
                dialer.send(far).await.map(|()| Link::Pipe(near)).map_err(|_| Error::NotRunning)
            }
        }
    }

    /// Waits `grace` for a daemon to appear, and then starts one. With `None` it waits forever.
    async fn dial_socket(&self, grace: Option<Duration>) -> Result<Link, Error> {
        if let Some(link) = self.poll(grace).await? {
            return Ok(link);
        }
        let (program, start) = self.starter.as_ref().ok_or(Error::NotRunning)?;
        if let Some(link) = self.start_by_manager().await? {
            return Ok(link);
        }
        let gave_up =
            || Err(self.unreachable(io::Error::new(io::ErrorKind::TimedOut, "it does not listen")));
        tokio::select! {
            biased;
            link = self.poll(Some(START_TIME)) => link?.map_or_else(gave_up, Ok),
            error = self.keep_starting(program, *start) => Err(error),
        }
    }

    /// Has the service manager start a daemon, and connects to it. Returns `None` if the manager starts none.
    async fn start_by_manager(&self) -> Result<Option<Link>, Error> {
        let Some(ask_manager) = self.ask_manager else { return Ok(None) };
        tokio::select! {
            link = self.poll(None) => link,
            () = ask_manager(self.home.clone()) => Ok(None),
        }
    }

    /// Starts a daemon again and again, and returns only if a start fails. The caller drops this future
    /// once it has connected. One start is not enough, because a new daemon exits with 0 if another has
    /// the data folder's lock, and that other daemon may be about to exit.
    async fn keep_starting(&self, program: &PathBuf, start: Start) -> Error {
        loop {
            let failed = |status, message| Error::StartFailed { status, message };
            match self.daemon_command(program, start).output().await {
                Err(error) => {
                    return failed(None, format!("cannot start {}: {error}", program.display()));
                }
                // A daemon without an exit code was killed by a signal, and the next one may well
                // start.
                Ok(output) if output.status.code().is_some_and(|code| code != 0) => {
                    let said = String::from_utf8_lossy(&output.stderr);
                    return failed(
                        output.status.code(),
                        said.trim().trim_start_matches("canopy: ").into(),
                    );
                }
                Ok(_) => sleep(Duration::from_millis(250)).await,
            }
        }
    }

    fn daemon_command(&self, program: &PathBuf, start: Start) -> Command {
        let mut command = Command::new(program);
        command.args(["daemon", "run", "--detach"]).current_dir("/").stdin(Stdio::null());
        if start == Start::OnDemand {
            let neutral =
                NEUTRAL_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
            command.arg("--login-env").env_clear().envs(neutral);
        }
        command.envs(self.home.chosen().map(|root| (Home::VARIABLE, root)));
        command
    }

    /// Tries to connect until `time_limit` has passed, or forever without one. Returns `None` if nobody
    /// listens by then.
    async fn poll(&self, time_limit: Option<Duration>) -> Result<Option<Link>, Error> {
        let began = Instant::now();
        loop {
            match self.connect().await {
                Ok(stream) => return Ok(Some(Link::new(stream))),
                Err(error) if is_absence(&error) => {}
                Err(error) => return Err(self.unreachable(error)),
            }
            if time_limit.is_some_and(|time_limit| began.elapsed() >= time_limit) {
                return Ok(None);
            }
            sleep(
                (began.elapsed() / 8).clamp(Duration::from_millis(3), Duration::from_millis(500)),
            )
            .await;
        }
    }

    async fn connect(&self) -> io::Result<UnixStream> {
        let stream = UnixStream::connect(&*self.home.daemon_socket()).await?;
        // A client sends its environment, so check that the listener belongs to the same user.
        if stream.peer_cred()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                "another user listens there",
            ));
        }
        Ok(stream)
    }

    pub(crate) fn unreachable(&self, cause: io::Error) -> Error {
        if let Transport::Remote(remote) = &self.transport {
            return Error::Offline { url: remote.url().into(), cause: cause.to_string() };
        }
        Error::Unreachable { socket: self.home.daemon_socket().to_path_buf(), cause }
    }
}

/// Whether the error means that nobody listens, or that the listener is dying or has a full
/// backlog.
fn is_absence(error: &io::Error) -> bool {
    use io::ErrorKind::{ConnectionRefused, ConnectionReset, NotConnected, NotFound, WouldBlock};
    matches!(
        error.kind(),
        NotFound | ConnectionRefused | ConnectionReset | NotConnected | WouldBlock
    )
}
