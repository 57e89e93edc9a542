//! Giving back the memory that a moment's work needed.

#[cfg_attr(all(target_os = "linux", target_env = "gnu"), path = "glibc.rs")]
#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), path = "other.rs")]
mod platform;

use std::rc::Rc;
use std::time::Duration;

use crate::daemon::Daemon;

pub use platform::keep_little;

const AFTER_START: Duration = Duration::from_secs(1);
const EVERY: Duration = Duration::from_secs(60);

pub async fn release_while_idle(daemon: Rc<Daemon>) {
    tokio::time::sleep(AFTER_START).await;
    loop {
        if daemon.registry.resident().is_empty() {
            platform::release();
        }
        tokio::time::sleep(EVERY).await;
    }
}
