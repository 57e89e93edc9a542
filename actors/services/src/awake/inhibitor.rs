//! The process that keeps the machine awake.
//!
//! Each platform has a program that prevents sleep for as long as a given command runs. The command
//! used here is `cat`, reading a pipe whose other end only the daemon holds. So the command ends
//! with the daemon, whether the daemon exits, execs or is killed.

use std::io;
use std::process::Stdio;
use std::time::Duration;

use canopy_common::metrics::series;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStdin, Command};

const EXIT_TIMEOUT: Duration = Duration::from_millis(500);
const LONGEST_COMPLAINT: u64 = 1024;

/// What kind of sleep to prevent. The display still sleeps, and so does a machine whose lid is closed.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    Idle,
    /// Sleep of any cause while a Mac is plugged in. macOS itself ignores this hold on battery.
    OnMains,
}

pub fn program() -> &'static str {
    if canopy_mac::is_mac() { "caffeinate" } else { "systemd-inhibit" }
}

pub struct Inhibitor {
    hold: Hold,
    child: Child,
    /// The pipe to `cat`. It is kept outside `child`, because `Child::wait` would close it before waiting.
    stdin: Option<ChildStdin>,
}

impl Inhibitor {
    pub fn start(hold: Hold) -> io::Result<Self> {
        let args: &[&str] = match hold {
            Hold::OnMains => &["-s"],
            Hold::Idle if canopy_mac::is_mac() => &["-i"],
            Hold::Idle => {
                &["--what=idle", "--who=canopy", "--why=An agent is working, or needs you"]
            }
        };
        let mut child = Command::new(program())
            .args(args)
            .arg("cat")
            .env_remove("NOTIFY_SOCKET")
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        if hold == Hold::Idle {
            series::KEEPING_AWAKE.only().gauge().set(1);
        }
        Ok(Self { hold, stdin: child.stdin.take(), child })
    }

    /// Waits for the program to exit by itself, and returns an error that quotes its stderr.
    pub async fn failure(&mut self) -> io::Error {
        let status = match self.child.wait().await {
            Ok(status) => status,
            Err(error) => return error,
        };
        // End `cat` before reading stderr, because `cat` may still hold stderr open.
        self.stdin = None;
        let mut complaint = String::new();
        if let Some(stderr) = self.child.stderr.take() {
            let _ = stderr.take(LONGEST_COMPLAINT).read_to_string(&mut complaint).await;
        }
        io::Error::other(format!("{} ({status})", complaint.trim()))
    }

    pub async fn release(mut self) {
        self.stdin = None;
        let _ = tokio::time::timeout(EXIT_TIMEOUT, self.child.wait()).await;
    }
}

impl Drop for Inhibitor {
    fn drop(&mut self) {
        if self.hold == Hold::Idle {
            series::KEEPING_AWAKE.only().gauge().set(0);
        }
    }
}
