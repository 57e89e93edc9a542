//! Helpers for both kinds of link (direct peers and the relay): reading the files that their
//! settings name, and pacing their reconnects.

use std::path::{Path, PathBuf};
use std::time::Duration;

use canopy_config::home::Home;
use canopy_supervisor::{Policy, Verdict};
use canopy_wire::environment::Environment;

/// The backoff between a link's connection attempts. A link never stops retrying.
pub struct Redial {
    policy: Policy,
    /// How many attempts in a row have failed.
    streak: u32,
    /// The reasons for failure that have been logged during this outage.
    logged: Vec<String>,
}

impl Redial {
    /// Creates a backoff whose pauses grow up to `max`.
    pub fn at_least_every(max: Duration) -> Self {
        let initial = Duration::from_millis(50);
        let policy = Policy { initial, max, park_after: u32::MAX, ..Policy::default() };
        Self { policy, streak: 0, logged: Vec::new() }
    }

    /// Returns how long to wait after a connection that lasted `up_for`. A connection that breaks
    /// at once counts as a failed attempt.
    pub fn pause(&mut self, up_for: Duration) -> Duration {
        let Verdict::Restart { streak, delay } = self.policy.judge(self.streak, up_for) else {
            return self.policy.max;
        };
        if streak == 0 {
            self.logged.clear();
        }
        self.streak = streak;
        delay
    }

    /// Returns true only the first time that `reason` occurs in an outage, so that it is logged once.
    pub fn is_new_reason(&mut self, reason: &str) -> bool {
        let is_new_reason = !self.logged.iter().any(|it| it == reason);
        if is_new_reason {
            self.logged.push(reason.into());
        }
        is_new_reason
    }
}

/// Resolves a path from the settings, which may start with `~` or be relative to the settings' folder.
pub fn resolve(home: &Home, path: &str) -> PathBuf {
    home.config_file().with_file_name("").join(Environment::current().expand_home(path))
}

/// Reads a text file and removes what an editor may add to a secret: a BOM, carriage returns and
/// surrounding whitespace.
pub async fn read_trimmed(file: &Path) -> Result<String, String> {
    let text = tokio::fs::read_to_string(file).await;
    let text = text.map_err(|error| format!("cannot read {}: {error}", file.display()))?;
    Ok(text.trim_start_matches('\u{feff}').trim().replace("\r\n", "\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_connection_that_lasts_ends_an_outage() {
        let mut redial = Redial::at_least_every(Duration::from_secs(10));
        assert!(redial.is_new_reason("refused"));
        let pauses = [(); 100].map(|()| redial.pause(Duration::from_millis(1)));
        assert!((9..=10).contains(&pauses[99].as_secs()) && !redial.is_new_reason("refused"));
        assert!(
            redial.pause(Duration::from_mins(1)).as_millis() < 100
                && redial.is_new_reason("refused")
        );
    }
}
