//! Gauges of how much is left of a session's context, and of an account's usage limits.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// What a status bar shows of a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct StatusLine {
    pub branch: String,
    /// The version control system: `git`, `jj` or empty.
    pub vcs: String,
    pub context_used: u64,
    pub context_max: u64,
    pub max_output_tokens: u64,
    /// How many tokens may be used before the agent compacts the conversation.
    pub context_window: u64,
    pub context_pct: u32,
    pub context_level: ContextLevel,
    pub did_compact: bool,
    pub cost_usd: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub remote_host: Option<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(rename_all = "snake_case")]
pub enum ContextLevel {
    Ok,
    Warn,
    Compact,
    Blocked,
    #[default]
    Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct AccountUsage {
    pub id: String,
    pub name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub email: Option<String>,
    /// When an agent last reported the limits, in Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported_at: Option<u64>,
    /// The account's usage limits. The list is empty until an agent on the account has reported some.
    pub limits: Vec<RateLimit>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct RateLimit {
    /// The limit's window as Claude names it, such as `five_hour` or `seven_day`.
    pub window: String,
    /// How much of the limit is used, in percent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utilization: Option<f64>,
    /// When the limit resets, in Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<u64>,
    pub exhausted: bool,
}

impl AccountUsage {
    /// Whether a limit blocks the whole account. A limit on one model does not count, because the other
    /// models still work. Nor does a limit with no known reset, which may have ended long ago.
    pub fn is_exhausted(&self) -> bool {
        let is_general = |limit: &&RateLimit| matches!(&*limit.window, "five_hour" | "seven_day");
        self.limits.iter().filter(is_general).any(|it| it.exhausted && it.resets_at.is_some())
    }
}

/// The limits of a session's account, in Canopy's shape.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct UsageFrame {
    pub email: Option<String>,
    pub rate_limits: BTreeMap<String, UsageWindow>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
pub struct UsageWindow {
    /// How much of the limit is used, in percent.
    pub utilization: Option<f64>,
    /// When the limit resets, in RFC 3339 format.
    pub resets_at: Option<String>,
}

impl From<&AccountUsage> for UsageFrame {
    fn from(account: &AccountUsage) -> Self {
        let date = |at| humantime::format_rfc3339(UNIX_EPOCH + Duration::from_secs(at)).to_string();
        let window = |limit: &RateLimit| {
            let utilization = limit.utilization.or(limit.exhausted.then_some(100.0));
            (
                limit.window.clone(),
                UsageWindow { utilization, resets_at: limit.resets_at.map(date) },
            )
        };
        Self {
            email: account.email.clone(),
            rate_limits: account.limits.iter().map(window).collect(),
        }
    }
}
