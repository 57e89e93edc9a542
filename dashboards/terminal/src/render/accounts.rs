//! Accounts, providers and limits as tables. Times are in Unix seconds.

use canopy_wire::verbs::{Accounts, Named};
use canopy_wire::{AccountUsage, RateLimit, Row};

use super::table;
use crate::text::{Line, Tone, ago};

const BAR_CELLS: usize = 10;

/// Lists the accounts and providers. Each account has the number that identifies it in the metrics.
pub fn choices(known: &Accounts, providers: &[Named]) -> Vec<Line> {
    let row = |number: String, kind: &str, it: &Named, remark: &str| {
        let name = if it.name == it.id { String::new() } else { format!("{} ", it.name) };
        [
            Line::new(Tone::Dim, number),
            Line::new(Tone::Accent, &it.id),
            Line::new(Tone::Plain, kind),
            Line::new(Tone::Plain, name).and(Tone::Dim, remark),
        ]
    };
    let mut rows = Vec::from_iter(known.accounts.iter().enumerate().map(|(number, it)| {
        let remark = if it.id == known.default_id { "(for new sessions)" } else { "" };
        row(number.to_string(), "account", it, remark)
    }));
    rows.extend(providers.iter().map(|it| row(String::new(), "provider", it, "")));
    table(["#", "NAME", "KIND", ""], rows)
}

pub fn limits(accounts: &[AccountUsage], now: u64) -> Vec<Line> {
    let heading = ["ACCOUNT", "LIMIT", "USED", "RESETS", "AS OF"];
    let mut rows = Vec::new();
    for account in accounts {
        let email = account.email.as_ref().map_or(String::new(), |it| format!(" ({it})"));
        let name = Line::new(Tone::Accent, &account.id).and(Tone::Dim, email);
        let as_of = account.reported_at.map(|at| ago(at, now));
        if account.limits.is_empty() {
            let [a, b, c, d] = ["none reported", "", "", ""].map(|it| Line::new(Tone::Dim, it));
            rows.push([name.clone(), a, b, c, d]);
        }
        rows.extend(account.limits.iter().map(|limit| {
            [
                name.clone(),
                Line::new(Tone::Plain, window(&limit.window)),
                used(limit),
                Line::new(Tone::Plain, limit.resets_at.map_or("-".into(), |at| when(at, now))),
                Line::new(Tone::Dim, as_of.as_deref().unwrap_or_default()),
            ]
        }));
    }
    table(heading, rows)
}

/// What to say of a session whose last turn hit a limit.
pub fn limit_remark(row: &Row, now: u64) -> Option<String> {
    let verb = if row.continues_at_reset { "goes on" } else { "limit resets" };
    row.limit_resets_at.filter(|at| *at > now).map(|at| format!("{verb} {}", when(at, now)))
}

pub fn when(time: u64, now: u64) -> String {
    let seconds = time.saturating_sub(now);
    match seconds.div_ceil(60) {
        0 => "now".into(),
        _ if seconds < 60 => format!("in {seconds}s"),
        minutes @ ..60 => format!("in {minutes}m"),
        minutes @ ..1440 => format!("in {}h {}m", minutes / 60, minutes % 60),
        minutes => format!("in {}d {}h", minutes / 1440, minutes % 1440 / 60),
    }
}

pub(crate) fn window(name: &str) -> String {
    name.replace("five_hour", "5 hours").replace("seven_day", "7 days").replace('_', " ")
}

pub(crate) fn used(limit: &RateLimit) -> Line {
    let (tone, percent) = match limit.utilization {
        _ if limit.exhausted => return Line::new(Tone::Bad, "█".repeat(BAR_CELLS) + " used up"),
        None => return Line::new(Tone::Dim, "-"),
        Some(percent @ 80.0..) => (Tone::Warning, percent),
        Some(percent) => (Tone::Good, percent),
    };
    let full = ((percent / 100.0 * BAR_CELLS as f64).round() as usize).min(BAR_CELLS);
    Line::new(tone, "█".repeat(full))
        .and(Tone::Dim, "░".repeat(BAR_CELLS - full))
        .and(Tone::Plain, format!(" {percent:.0}%"))
}
