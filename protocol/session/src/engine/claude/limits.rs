//! Reads `rate_limit_event`, which Claude writes on a subscription whenever the API's limit headers change.

use canopy_wire::RateLimit;
use serde_json::Value;

use super::text;
use crate::engine::Signal;

const MOST_WINDOWS: usize = 16;
const LONGEST_NAME: usize = 64;
/// The year 3000 in Unix seconds. A larger value cannot be a time in seconds.
const LATEST: f64 = 32_503_680_000.0;

pub(super) fn signal(line: &Value) -> Signal {
    Signal::Limits(read(&line["rate_limit_info"]))
}

fn read(info: &Value) -> Vec<RateLimit> {
    let window = |name: &str, fields: &Value| RateLimit {
        window: name.chars().take(LONGEST_NAME).collect(),
        utilization: fields["utilization"]
            .as_f64()
            .map(|it| (it.clamp(0.0, 10.0) * 1e3).round() / 10.0),
        resets_at: fields["resetsAt"]
            .as_f64()
            .filter(|it| (1.0..LATEST).contains(it))
            .map(|it| it as u64),
        exhausted: false,
    };
    let windows = info["unifiedWindows"].as_object().into_iter().flatten().take(MOST_WINDOWS);
    let mut limits: Vec<_> = windows.map(|(name, fields)| window(name, fields)).collect();

    // The top-level fields describe the window that matters most. An account that is using extra usage can
    // continue past that limit, so it is not exhausted.
    let mut main = window(text(&info["rateLimitType"]), info);
    main.exhausted = info["status"] == "rejected" && info["isUsingOverage"] != true;
    match limits.iter_mut().find(|limit| limit.window == main.window) {
        Some(limit) => {
            limit.exhausted = main.exhausted;
            limit.resets_at = main.resets_at.or(limit.resets_at);
        }
        None if !main.window.is_empty() => limits.push(main),
        None if main.exhausted => limits.push(RateLimit { window: "other".into(), ..main }),
        None => {}
    }
    limits
}
