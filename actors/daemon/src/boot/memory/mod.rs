//! Returns memory to the system after a burst of work.

#[cfg_attr(all(target_os = "linux", target_env = "gnu"), path = "glibc.rs")]
#[cfg_attr(not(all(target_os = "linux", target_env = "gnu")), path = "other.rs")]
mod platform;

use std::time::Duration;

use canopy_sessions::registry::Registry;
use canopy_supervisor::ChildSpec;

pub use platform::limit_retained_memory;

const EVERY: Duration = Duration::from_mins(1);

/// The actor that returns free heap to the system while no session is open.
pub fn spec(registry: Registry) -> ChildSpec {
    ChildSpec::routine("heap_trimmer", "upkeep", move || trim_while_idle(registry.clone())).into()
}

async fn trim_while_idle(registry: Registry) {
    loop {
        tokio::time::sleep(EVERY).await;
        if registry.resident().is_empty() {
            platform::release();
        }
    }
}
