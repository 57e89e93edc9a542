//! Gauges of how much of an account's usage limits is used.

use canopy_wire::{AccountUsage, RateLimit};

use super::Clock;
use super::machines::Listed;
use crate::render::accounts;
use crate::text::{Line, Tone};

/// The gauges below the list, which show the main limits of the selected session's account.
pub fn gauges(accounts: &[AccountUsage], selected: Option<&Listed>, clock: Clock) -> Vec<Line> {
    let account = match selected.map(|listed| (&listed.row, &listed.row.account_id)) {
        // No local account pays for a session on a provider, or on an SSH host, which has its own
        // login.
        Some((row, _)) if row.provider_id.is_some() || row.ssh_host.is_some() => None,
        Some((_, Some(id))) => accounts.iter().find(|account| account.id == *id),
        _ => accounts.first(),
    };
    let is_current =
        |limit: &&RateLimit| limit.resets_at.is_none_or(|time| time > clock.wall.as_secs());
    let is_main = |limit: &&RateLimit| matches!(&*limit.window, "five_hour" | "seven_day");
    let limits = account.into_iter().flat_map(|account| &account.limits);
    let gauge = |limit: &RateLimit| {
        Line::new(Tone::Dim, format!(" {:<8}", accounts::window(&limit.window)))
            .then(&accounts::used(limit))
    };
    limits.filter(is_current).filter(is_main).map(gauge).collect()
}
