//! The variables that belong to one login and not to a session, such as `SSH_AUTH_SOCK`. A session can
//! outlive the login that opened it, so they are renewed whenever it is woken.

use std::os::unix::net::UnixStream;

use canopy_common::off_thread;
use canopy_session::fold::Session;
use canopy_wire::environment::Environment;

use super::own_environment;
use crate::launch::Planner;

const SSH_AGENT: &str = "SSH_AUTH_SOCK";

pub(super) const VARIABLES: &[&str] = &[
    SSH_AGENT,
    "SSH_AGENT_PID",
    "SSH_CLIENT",
    "SSH_CONNECTION",
    "SSH_TTY",
    "DISPLAY",
    "WAYLAND_DISPLAY",
    "XAUTHORITY",
    "SWAYSOCK",
    "I3SOCK",
    "DBUS_SESSION_BUS_ADDRESS",
    "XDG_SESSION_ID",
    "SECURITYSESSIONID",
    "GPG_TTY",
    "KRB5CCNAME",
    "TMUX",
    "TMUX_PANE",
    "VSCODE_IPC_HOOK_CLI",
    "VSCODE_GIT_IPC_HANDLE",
];

/// Updates the session's login variables from `client_env`, the environment of the shell that wakes it. A client
/// such as the web console has no shell, so the daemon's own values are used if the session's login has
/// ended.
pub async fn renew_login(planner: &Planner, session: &Session, client_env: Option<&Environment>) {
    let key = session.origin().key;
    let env_cache = &planner.env_cache;
    let Some(mut env) = env_cache.get(key) else { return };
    if let Some(client_env) = client_env {
        take_from(client_env, &mut env).await;
    }
    if has_ended(&env).await {
        take_from(&own_environment(planner, session.origin().folder_here()).await, &mut env).await;
    }
    env_cache.keep(key, env);
}

/// Returns a warning to show at launch if `env` still refers to a login that has ended. This function blocks.
pub(super) fn warning(env: &Environment) -> Option<String> {
    let socket = env.get(SSH_AGENT).filter(|socket| UnixStream::connect(socket).is_err())?;
    Some(format!(
        "no SSH agent listens at {SSH_AGENT} ({socket}), so git and ssh may lack your keys; run `canopy restart` on this session from a shell where `ssh-add -l` works"
    ))
}

async fn take_from(login: &Environment, env: &mut Environment) {
    if !has_ended(login).await {
        let values =
            VARIABLES.iter().filter_map(|name| Some((name.to_string(), login.get(name)?.into())));
        env.0.extend(values);
    }
}

async fn has_ended(login: &Environment) -> bool {
    let Some(socket) = login.get(SSH_AGENT).map(str::to_owned) else { return false };
    off_thread(move || UnixStream::connect(socket).is_err()).await
}
