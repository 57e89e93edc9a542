//! `[keep_alive]`.

use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::duration;

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct KeepAlive {
    pub enabled: bool,
    #[serde(deserialize_with = "within_cache_lifetime")]
    pub every: Duration,
    /// When to stop keeping the cache warm, counted from the session's last turn.
    #[serde(deserialize_with = "duration::or_never")]
    pub give_up_after: Option<Duration>,
}

impl KeepAlive {
    const LONGEST_INTERVAL: Duration = Duration::from_mins(55);
}

impl Default for KeepAlive {
    fn default() -> Self {
        let every = Duration::from_mins(50);
        let give_up_after = Some(Duration::from_hours(8));
        Self { enabled: false, every, give_up_after }
    }
}

fn within_cache_lifetime<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    let time = Some(duration::above_zero(input)?).filter(|it| *it <= KeepAlive::LONGEST_INTERVAL);
    time.ok_or_else(|| {
        Error::custom(r#"Claude's prompt cache lasts an hour, so this may be at most "55m""#)
    })
}
