//! Keeps the model's prompt cache from expiring while a client is attached, so that the next prompt costs less.

use std::time::Duration;

use canopy_wire::Millis;
use serde::{Deserialize, Serialize};

use super::SideQueryPolicy;
use crate::engine::SideQuery;
use crate::fold::Session;

/// How long the prompt cache is assumed to last. It really lasts an hour from the start of a request, but
/// canopy learns of a request only from its reply.
const CACHE_LIFETIME: Duration = Duration::from_mins(58);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(in crate::fold) struct Cache {
    /// When the last request that read or wrote the cache began.
    used: Option<Millis>,
    /// Whether the cache lasts an hour. Renewing a five-minute cache would cost more than it saves.
    lasts_an_hour: bool,
}

impl Cache {
    pub fn used(&mut self, for_an_hour: Option<bool>, at: Millis) {
        self.used = Some(at);
        self.lasts_an_hour = for_an_hour.unwrap_or(self.lasts_an_hour);
    }

    pub fn forget(&mut self) {
        self.used = None;
    }
}

impl Session {
    pub(super) fn keep_alive_due(&self, now: Millis, policy: &SideQueryPolicy) -> Option<Millis> {
        let Cache { used, lasts_an_hour } = self.side_queries.cache;
        let is_free = !self.is_busy() && !self.side_queries.is_open(SideQuery::Recap);
        let used = used.filter(|_| self.watched && is_free && lasts_an_hour)?;
        let after = |time: Millis, wait: Duration| time + wait.as_millis() as Millis;
        let due = after(used, policy.keep_alive_every?).max(now);
        let is_wanted = policy.keep_alive_for.is_none_or(|it| due < after(self.clock.active, it));
        // If the cache has expired, as after a sleep, a keep-alive would pay for the whole conversation
        // again.
        let has_expired = due >= after(used, CACHE_LIFETIME);
        (is_wanted && !has_expired).then_some(due)
    }
}
