//! The folders that macOS protects, such as Documents.
//!
//! The first time that an app opens one, macOS shows a dialog, and the call waits for as long as nobody answers.
//! So the daemon has a child process try the folder first, and gives up on that child if it does not return.

use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use canopy_wire::{ErrorCode, Refusal};
use tokio::process::Command;

use crate::{is_mac, responsible_app};

/// The protected folders that people keep projects in, below the home folder.
pub const USUAL: [&str; 3] = ["Desktop", "Documents", "Downloads"];
/// The other protected folders: those of iCloud Drive and other cloud drives, below the home folder, and the one where
/// other disks are mounted.
const OTHERS: [&str; 3] = ["Library/Mobile Documents", "Library/CloudStorage", "/Volumes"];
/// How long to wait for macOS's dialog. This gives someone at the Mac time to answer, without keeping a remote client
/// waiting for long.
const DIALOG_WAIT: Duration = Duration::from_secs(10);
const SETTING: &str = "System Settings > Privacy & Security > Files & Folders";

/// Refuses `folder` if macOS keeps the daemon out of it, or is waiting for someone to say whether it may go in.
pub async fn check_access(folder: &Path) -> Result<(), Refusal> {
    if !is_mac() || !is_protected(folder).await {
        return Ok(());
    }
    // With `-f` and no `-l`, `ls` opens the folder and looks at none of its files.
    let mut list = Command::new("ls");
    list.arg("-f").arg(folder.join(".")).env("LC_ALL", "C").current_dir("/").kill_on_drop(true);
    list.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped());
    let complaint = async { list.spawn().ok()?.wait_with_output().await.ok().map(|it| it.stderr) };
    let folder = folder.display();
    let app = responsible_app();
    let message = match tokio::time::timeout(DIALOG_WAIT, complaint).await {
        Ok(Some(said)) if String::from_utf8_lossy(&said).contains("Operation not permitted") => {
            format!(
                "macOS keeps canopy out of {folder}; allow {app} under {SETTING}, or give it Full Disk Access"
            )
        }
        // Any other failure is not the Mac's doing, and is reported by whatever uses the folder next.
        Ok(_) => return Ok(()),
        Err(_) => format!(
            "{folder} does not open, so macOS is probably asking on its own screen whether {app} may use it; answer there and try again, or choose another folder"
        ),
    };
    Err(ErrorCode::InvalidCwd.because(message))
}

/// Whether `folder` is in a protected place. Resolving its links is safe, because macOS does not ask about `stat`.
async fn is_protected(folder: &Path) -> bool {
    let resolve = async |path: PathBuf| tokio::fs::canonicalize(&path).await.unwrap_or(path);
    let home = resolve(std::env::home_dir().unwrap_or_default()).await;
    let folder = resolve(folder.into()).await;
    USUAL.iter().chain(&OTHERS).any(|place| folder.starts_with(home.join(place)))
}
