//! How a service's daemon exits when starting it again would not help.

use std::io::Write;
use std::time::SystemTime;

use canopy_client::service::Manager;
use canopy_config::home::Home;
use canopy_daemon::Failure;
use canopy_shim::private;

use crate::output;

/// Turns a failure into success when only that keeps the manager from restarting the daemon
/// forever.
pub fn prevent_restart_loop(home: &Home, failure: Failure) -> Result<(), Failure> {
    let Some(manager) = Manager::of_this_process() else { return Err(failure) };
    let is_on_demand = Manager::of_this_service().is_none();
    let is_final = match failure {
        Failure::Settings(_) | Failure::AlreadyRunning(_) => true,
        // An installed service keeps trying, since a full disk may get room. A daemon that was started on demand
        // leaves that to the next command.
        Failure::File { .. } | Failure::System(_) => is_on_demand,
        Failure::Escalated(_) => false,
    };
    if !is_final {
        return Err(failure);
    }
    // Write the failure to the log, since launchd discards stderr.
    let _ = log(home, &failure);
    // The systemd unit names the exit status of a bad config as final. A plist cannot, since
    // launchd stops restarting only on zero.
    if manager == Manager::Systemd && matches!(failure, Failure::Settings(_)) {
        return Err(failure);
    }
    output::note(failure);
    Ok(())
}

fn log(home: &Home, failure: &Failure) -> std::io::Result<()> {
    let (path, time) = (home.log_file(), humantime::format_rfc3339_micros(SystemTime::now()));
    private::create_folder(path.parent().unwrap_or(&path))?;
    let line = format!("{time}  WARN the service does not start: {failure}\n");
    private::file().append(true).open(path)?.write_all(line.as_bytes())
}
