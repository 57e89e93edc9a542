//! How full an agent's context is, and what the conversation has cost.

use canopy_wire::{ContextLevel, StatusLine};
use serde::{Deserialize, Serialize};

/// How many tokens before compaction the level turns to a warning.
const WARNING: u64 = 20_000;

/// In tokens. A limit that the agent has not reported is zero.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gauge {
    pub used: u64,
    pub max: u64,
    pub max_output: u64,
    pub compacts_at: u64,
    pub blocks_at: u64,
    /// The conversation was compacted, and the model has not been asked since.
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
            cost_usd: gauge.micro_usd as f64 / 1e6,
            ..Self::default()
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fold::rig::Rig;

    #[test]
    fn the_levels_begin_where_claude_warns_compacts_and_refuses() {
        let mut rig = Rig::ready();
        let status = |rig: &Rig| StatusLine::from(rig.session.gauge());
        assert_eq!(status(&rig).context_level, ContextLevel::Unknown);
        rig.hear(json!({"type": "system", "subtype": "init", "model": "main"}));
        rig.hear(json!({"type": "result", "modelUsage": {
            "main": {"contextWindow": 200_000, "maxOutputTokens": 64_000},
            "subagent": {"contextWindow": 1_000_000, "maxOutputTokens": 8000},
        }}));
        for (used, level, percent) in [
            (146_999, ContextLevel::Ok, 88),
            (147_000, ContextLevel::Warn, 88),
            (167_000, ContextLevel::Compact, 100),
            (177_000, ContextLevel::Blocked, 100),
        ] {
            let usage = json!({"input_tokens": 1, "cache_creation_input_tokens": 2,
                "cache_read_input_tokens": used - 3});
            let event = json!({"type": "message_start", "message": {"usage": usage}});
            rig.hear(json!({"type": "stream_event", "event": event}));
            let seen = status(&rig);
            assert_eq!((seen.context_level, seen.context_pct), (level, percent), "{used}");
        }
        let metadata = json!({"post_tokens": 900});
        rig.hear(
            json!({"type": "system", "subtype": "compact_boundary", "compact_metadata": metadata}),
        );
        assert_eq!((status(&rig).context_used, status(&rig).did_compact), (900, true));
    }
}
