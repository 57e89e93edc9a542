//! Tests a new binary against the current settings and sessions before it takes over. Both sides of
//! the exchange are in this file, but they run in different builds, so the arguments and `MARK`
//! must never change.

use std::path::Path;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use canopy_config::home::Home;
use canopy_config::settings::Settings;
use canopy_sessions::store::Store;
use tokio::process::Command;

/// The argument that makes the `canopy` binary run [`self_check`].
pub const SELF_CHECK: &str = "self-check";
/// The prefix of a successful check's output. Exit status 0 is not enough, because running an empty
/// file also gives that.
const MARK: &str = "canopy-build ";
/// The time limit for the check. A build with a new fold version may have to replay every open journal.
const TIMEOUT: Duration = Duration::from_mins(1);
const QUOTED_CHARS: usize = 500;

/// Runs the check inside the new binary. The check writes no files.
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

/// Runs the check from the current daemon. Returns the new binary's build, or the reason why it is refused.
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
