//! How much is left: of a session's context, and of an account's limits.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// What a status bar shows of a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct StatusLine {
    pub branch: String,
    /// `git`, `jj` or empty.
    pub vcs: String,
    pub context_used: u64,
    pub context_max: u64,
    pub max_output_tokens: u64,
    /// What may be used before the agent compacts the conversation.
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
    /// When an agent last gave the limits, in Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reported_at: Option<u64>,
    /// Empty until an agent on the account has reported some.
    pub limits: Vec<RateLimit>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS), ts(optional_fields))]
#[serde(default, rename_all = "camelCase")]
pub struct RateLimit {
    /// As Claude names it, such as `five_hour` or `seven_day`.
    pub window: String,
    /// Percent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub utilization: Option<f64>,
    /// Unix seconds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resets_at: Option<u64>,
    pub exhausted: bool,
}

impl AccountUsage {
    /// A limit on one model leaves the others, and one with no known reset may be long over.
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
    /// Percent.
    pub utilization: Option<f64>,
    /// In RFC 3339.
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
