//! How full the context is.

use serde_json::json;

use crate::fold::rig::Rig;
use canopy_wire::{ContextLevel, StatusLine};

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
