//! The metrics for accounts' usage limits. They are rendered afresh for each scrape, so that an
//! account that is removed from the settings leaves no stale series.

use std::fmt::Write;

use canopy_wire::{AccountUsage, RateLimit};

/// The limit windows that may become labels. The list is fixed because an agent could report any name.
const WINDOWS: [&str; 6] = [
    "five_hour",
    "seven_day",
    "seven_day_opus",
    "seven_day_sonnet",
    "seven_day_overage_included",
    "overage",
];

type Gauge = (&'static str, &'static str, fn(&RateLimit) -> Option<f64>);

const GAUGES: [Gauge; 3] = [
    ("limit_used_ratio", "How much of an account's limit is used.", |limit| {
        limit.utilization.map(|percent| percent / 100.0)
    }),
    ("limit_exhausted", "1 while the limit refuses the account's requests.", |limit| {
        Some(u8::from(limit.exhausted).into())
    }),
    ("limit_reset_time_seconds", "When the limit resets, in Unix time.", |limit| {
        limit.resets_at.map(|seconds| seconds as f64)
    }),
];

/// Renders the limit gauges. Accounts are labelled by number, because an account's name may
/// identify a person.
pub fn render(accounts: &[AccountUsage]) -> String {
    let mut text = String::new();
    for (name, help, read) in GAUGES {
        let mut lines = String::new();
        for (number, account) in accounts.iter().enumerate() {
            for limit in account.limits.iter().filter(|it| WINDOWS.contains(&it.window.as_str())) {
                let (window, Some(value)) = (&limit.window, read(limit)) else { continue };
                let _ = writeln!(
                    lines,
                    r#"canopy_{name}{{account="{number}",window="{window}"}} {value}"#
                );
            }
        }
        if !lines.is_empty() {
            let _ =
                writeln!(text, "# HELP canopy_{name} {help}\n# TYPE canopy_{name} gauge\n{lines}");
        }
    }
    text
}
