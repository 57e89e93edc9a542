//! The latest report on each rate-limit window of each account. Reports may come from any session, and in any
//! order.

use std::collections::BTreeMap;

use canopy_session::fold::LimitReport;
use canopy_wire::{AccountUsage, Millis, RateLimit};
use serde::{Deserialize, Serialize};

const MOST_WINDOWS: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reports(BTreeMap<String, Latest>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Latest {
    email: Option<String>,
    reported_at: Millis,
    windows: BTreeMap<String, (Millis, RateLimit)>,
}

impl Reports {
    /// Merges `report` into what is known of `account`, and returns whether anything changed.
    pub fn note(&mut self, account: &str, report: &LimitReport) -> bool {
        if report.limits.is_empty() {
            return false;
        }
        let latest = self.0.entry(account.into()).or_default();
        let before = latest.clone();
        let is_another_login =
            report.email.is_some() && latest.email.is_some() && report.email != latest.email;
        if report.at >= latest.reported_at {
            latest.windows.retain(|_, _| !is_another_login);
            latest.email = report.email.clone();
            latest.reported_at = report.at;
        } else if is_another_login {
            return false;
        }
        for limit in &report.limits {
            let known = latest.windows.get(&limit.window).map(|(at, _)| *at);
            if known.map_or(latest.windows.len() < MOST_WINDOWS, |at| at <= report.at) {
                latest.windows.insert(limit.window.clone(), (report.at, limit.clone()));
            }
        }
        *latest != before
    }

    pub fn absorb(&mut self, other: &Self) {
        for (account, latest) in &other.0 {
            for (at, limit) in latest.windows.values() {
                let email = latest.email.clone();
                let limits = vec![limit.clone()];
                self.note(account, &LimitReport { email, limits, at: *at });
            }
        }
    }

    /// Returns an account's usage at `now`, in Unix seconds. A window whose reset time has passed is assumed
    /// to be unused.
    pub fn usage(&self, id: &str, name: &str, now: u64) -> AccountUsage {
        let latest = self.0.get(id);
        let current = |(_, limit): &(Millis, RateLimit)| match limit.resets_at {
            Some(reset) if reset <= now => RateLimit {
                window: limit.window.clone(),
                utilization: Some(0.0),
                ..RateLimit::default()
            },
            _ => limit.clone(),
        };
        AccountUsage {
            id: id.into(),
            name: name.into(),
            email: latest.and_then(|latest| latest.email.clone()),
            reported_at: latest.map(|latest| latest.reported_at / 1000),
            limits: latest.iter().flat_map(|latest| latest.windows.values()).map(current).collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_older_report_changes_nothing_and_a_reset_empties_the_window() {
        let report = |at, exhausted| {
            let (window, resets_at) = ("five_hour".into(), Some(100));
            let limits = vec![RateLimit { window, utilization: None, resets_at, exhausted }];
            LimitReport { email: None, limits, at }
        };
        let mut reports = Reports::default();
        assert!(reports.note("a", &report(2, true)));
        assert!(!reports.note("a", &report(1, false)));
        assert!(reports.usage("a", "a", 99).is_exhausted());
        assert!(!reports.usage("a", "a", 100).is_exhausted());
        assert!(!reports.usage("b", "b", 99).is_exhausted());
    }
}
