//! How full an agent's context is, and what the conversation has cost.

use canopy_wire::{ContextLevel, StatusLine};
use serde::{Deserialize, Serialize};

/// How many tokens before compaction the level turns to a warning.
const WARNING: u64 = 20_000;

/// The context's use and limits in tokens, and the cost. A limit that the agent has not reported is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gauge {
    pub used: u64,
    pub max: u64,
    pub max_output: u64,
    pub compacts_at: u64,
    pub blocks_at: u64,
    /// Whether the conversation has been compacted since the last request to the model.
    pub compacted: bool,
    pub micro_usd: u64,
}

impl From<Gauge> for StatusLine {
    fn from(gauge: Gauge) -> Self {
        let context_level = match gauge.used {
            _ if gauge.compacts_at == 0 => ContextLevel::Unknown,
            used if used >= gauge.blocks_at => ContextLevel::Blocked,
            used if used >= gauge.compacts_at => ContextLevel::Compact,
            used if used >= gauge.compacts_at.saturating_sub(WARNING) => ContextLevel::Warn,
            _ => ContextLevel::Ok,
        };
        let percent = gauge.used.saturating_mul(100).checked_div(gauge.compacts_at);
        Self {
            context_used: gauge.used,
            context_max: gauge.max,
            max_output_tokens: gauge.max_output,
            context_window: gauge.compacts_at,
            context_pct: percent.unwrap_or(0).min(100) as u32,
            context_level,
            did_compact: gauge.compacted,
            cost_usd: canopy_wire::money::to_dollars(gauge.micro_usd),
            ..Self::default()
        }
    }
}
