//! Trying a new binary out on the present settings and sessions before it takes over. Both sides of
//! the exchange are here, and they are different builds: the arguments and the mark never change.

use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_sessions::store::Store;
use tokio::process::Command;

/// The argument that makes the `canopy` binary run [`self_check`].
pub const SELF_CHECK: &str = "self-check";
/// Exiting 0 proves too little: an empty file does that.
const MARK: &str = "canopy-build ";
/// A new fold may have to replay every open journal.
const TIMEOUT: Duration = Duration::from_mins(1);
const QUOTED_CHARS: usize = 500;

/// The new binary's side. It writes no file.
pub fn self_check() -> ExitCode {
    let check = || -> Result<String, Box<dyn std::error::Error>> {
        let home = Home::locate()?;
        Settings::load(&home.config_file())?;
        Store::new(home).check_readable()?;
        Ok(canopy_client::build_of(&std::fs::File::open(std::env::current_exe()?)?)?)
    };
    match check() {
        Ok(build) => println!("{MARK}{build}"),
        Err(error) => {
            eprintln!("{error}");
            return ExitCode::FAILURE;
        }
    }
    ExitCode::SUCCESS
}

/// The running daemon's side. Gives the binary's build, or why it is refused.
pub(super) async fn run(binary: &Path, home: &Home) -> Result<String, String> {
    let mut command = Command::new(binary);
    command
        .arg(SELF_CHECK)
        .envs(home.chosen().map(|root| (Home::VARIABLE, root)))
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let problem = match tokio::time::timeout(TIMEOUT, command.output()).await {
        Err(_) => format!("did not finish its check in {} s", TIMEOUT.as_secs()),
        Ok(Err(error)) => format!("cannot be run: {error}"),
        Ok(Ok(output)) => match String::from_utf8_lossy(&output.stdout).trim().strip_prefix(MARK) {
            Some(build) if output.status.success() => return Ok(build.into()),
            _ => {
                let said: String = String::from_utf8_lossy(&output.stderr)
                    .trim()
                    .chars()
                    .take(QUOTED_CHARS)
                    .collect();
                format!("failed its check ({}) {said}", output.status)
            }
        },
    };
    Err(format!("{} {}", binary.display(), problem.trim_end()))
}
