//! A session's shell: the person's own shell in the session's folder, kept alive by a terminal host.
//!
//! It has no holder and no journal. The daemon starts its host, and afterwards finds it only by its socket.

use std::process::Stdio;
use std::time::Duration;

use canopy_common::off_thread;
use canopy_config::home::Home;
use canopy_journal::holder::Message;
use canopy_journal::terminal::{HOST, Hosting, Role, SHELL_LOCK, ToHost};
use canopy_session::fold::Session;
use canopy_shim::private;
use canopy_wire::environment::Environment;
use canopy_wire::{ErrorCode, Refusal, TerminalSize, json};
use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use uuid::Uuid;

use crate::launch::terminal::terminal_variables;
use crate::launch::{Planner, own_environment};

const END_TIMEOUT: Duration = Duration::from_secs(5);

/// Starts the session's shell, unless it is running. `env` is the environment of the client, if it sent one.
pub async fn open(
    planner: &Planner,
    session: &Session,
    size: TerminalSize,
    env: Option<Environment>,
) -> Result<(), Refusal> {
    let home = &planner.config.home;
    let key = session.origin().key;
    if let Some(host) = &session.origin().host {
        return Err(ErrorCode::Unsupported.because(format!(
            "this session's folder is on {host}; `ssh {host}` opens a shell there"
        )));
    }
    let socket = home.shell_socket(key);
    if UnixStream::connect(&*socket).await.is_ok() {
        return Ok(());
    }
    let cwd = session.folder().to_owned();
    canopy_mac::folders::check_access(&cwd).await?;
    let cwd = off_thread(move || canopy_workspace::existing_folder(&cwd)).await?;
    let mut variables = terminal_variables(env.as_ref());
    // Unset the session variable. It marks an agent's processes, and this shell belongs to the
    // user.
    variables.push((Environment::SESSION.into(), None));
    variables.push((Environment::SHELL_OF.into(), Some(key.to_string())));
    variables.push(("PWD".into(), Some(cwd.display().to_string())));
    let env = match env {
        Some(env) => env,
        None => own_environment(planner, &cwd).await,
    };
    let env = env.overridden(&variables);
    let hosting = Hosting { socket, size, role: Role::Shell { session_folder: home.session(key) } };

    let failed =
        |cause: String| ErrorCode::StartFailed.because(format!("cannot start the shell: {cause}"));
    let mut host = tokio::process::Command::new(planner.terminal_host_program().await?)
        .args([HOST, &json::to_value(&hosting).to_string(), env.get("SHELL").unwrap_or("/bin/sh")])
        .env_clear()
        .envs(&env.0)
        .current_dir(cwd)
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .map_err(|error| failed(error.to_string()))?;
    // The host closes its stderr once it is listening.
    let mut complaint = String::new();
    if let Some(mut stderr) = host.stderr.take() {
        let _ = stderr.read_to_string(&mut complaint).await;
    }
    if complaint.is_empty() { Ok(()) } else { Err(failed(complaint.trim().into())) }
}

pub async fn is_running(home: &Home, key: Uuid) -> bool {
    let lock = home.session(key).join(SHELL_LOCK);
    off_thread(move || private::is_locked(&lock)).await
}

/// Ends the session's shell if it has one, and waits for that.
pub async fn close(home: &Home, key: Uuid) {
    let Ok(mut host) = UnixStream::connect(&*home.shell_socket(key)).await else { return };
    let _ = host.write_all(&ToHost::HangUp.to_frame()).await;
    let ended = async {
        while is_running(home, key).await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    let _ = tokio::time::timeout(END_TIMEOUT, ended).await;
}

/// Ends every session's shell.
pub async fn close_all(home: &Home) {
    let sessions = home.sessions();
    let with_shells = off_thread(move || {
        let folders = sessions.read_dir().into_iter().flatten().flatten();
        let with_shells =
            folders.filter(|folder| private::is_locked(&folder.path().join(SHELL_LOCK)));
        Vec::from_iter(with_shells.filter_map(|folder| folder.file_name().to_str()?.parse().ok()))
    });
    join_all(with_shells.await.into_iter().map(|key| close(home, key))).await;
}
