//! What every command needs: a connection to the daemon, the settings and the time.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Result, anyhow};
use canopy_client::{Control, Endpoint, Start};
use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_wire::ErrorCode;
use canopy_wire::verbs::{ListSchedules, Verb};

/// Returns a connection that is made on first use, and that starts a daemon if there is none.
pub fn control(home: &Home, start: Start) -> Result<Control> {
    let program = canopy_client::invoked_path()
        .map_err(|error| anyhow!("cannot find canopy's own binary: {error}"))?;
    let endpoint = Endpoint::new(home.clone()).or_start(program, start);
    let endpoint = endpoint.preferring(crate::service::start::ask_manager);
    Ok(Control::new(endpoint).reporting(crate::progress::show))
}

/// Makes every later request on `control` run on `machine`, if one is given.
pub fn route_to(machine: Option<&str>, control: &mut Control) {
    if machine.is_some() {
        *control = control.on(machine);
    }
}

/// Fails if the daemon that would run `control`'s requests has revision 0 of the protocol. A command calls this first
/// if such a daemon would carry out its first requests, and only then refuse one.
pub async fn require_revision_1(control: &mut Control) -> Result<()> {
    // This verb came with revision 1, and changes nothing. Unlike `hello`, it also reaches another machine.
    match control.call(&ListSchedules {}).await {
        Err(error) if error.code() == Some(ErrorCode::UnknownVerb) => Err(error.into()),
        // Any other refusal is about the schedules, and need not stop the command.
        Err(error) if error.code().is_some() => Ok(()),
        answer => Ok(answer.map(drop)?),
    }
}

/// Calls a verb that waits, and keeps retrying while the machine is offline or the relay is down.
pub async fn call_once_reachable<V: Verb>(control: &mut Control, wait: &V) -> Result<V::Result> {
    let mut told = false;
    loop {
        match control.call(wait).await {
            Err(error)
                if matches!(
                    error.code(),
                    Some(ErrorCode::MachineOffline | ErrorCode::RelayDown)
                ) =>
            {
                if !std::mem::replace(&mut told, true) {
                    crate::output::note(format!("still waiting: {error}"));
                }
                tokio::time::sleep(Duration::from_millis(500)).await;
            }
            outcome => return Ok(outcome?),
        }
    }
}

/// The default agent if that is a Claude, and otherwise the built-in Claude agent.
pub fn claude_agent(control: &Control) -> String {
    let settings = Settings::load(&control.endpoint().home().config_file());
    settings.unwrap_or_default().claude_agent().into()
}

/// Warns if the settings are invalid. Call it once the daemon has answered, since a running daemon
/// keeps working with its old settings.
pub fn warn_of_wrong_settings() {
    if let Some(Err(error)) = Home::locate().ok().map(|home| Settings::load(&home.config_file())) {
        crate::output::note(format!(
            "{error}; until that is fixed, the daemon keeps its old settings"
        ));
    }
}

/// The current time in Unix seconds.
pub fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_secs())
}
