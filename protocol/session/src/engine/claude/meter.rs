//! Tracks a conversation's token use and cost.

use canopy_wire::acp::{Cost, Update};
use canopy_wire::money::{to_dollars, to_micros};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::count;
use crate::engine::{Gauge, Spending};

// The CLI reserves a part of the context window for the reply. It compacts the conversation, or refuses a prompt, when
// the use comes within these margins of the rest.
const REPLY_ROOM: u64 = 20_000;
const COMPACTION_MARGIN: u64 = 13_000;
const BLOCKING_MARGIN: u64 = 3000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Meter {
    /// The input tokens of the main conversation's latest message, including cached ones.
    used: u64,
    output: u64,
    window: u64,
    /// The total cost. canopy keeps its own, because the CLI's total omits a process that was killed.
    micro_usd: u64,
    /// The main conversation's model, and its limits on context and on a reply.
    pub model: String,
    limits: (u64, u64),
    compacted: bool,
}

impl Meter {
    pub fn message_started(&mut self, usage: &Value) {
        let inputs = ["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"];
        self.used = inputs.iter().map(|field| count(&usage[field])).fold(0, u64::saturating_add);
        self.output = 0;
        self.compacted = false;
    }

    pub fn message_grew(&mut self, usage: &Value) {
        self.output = count(&usage["output_tokens"]);
    }

    pub fn turn_ended(&mut self, result: &Value) -> (Spending, Update) {
        let models =
            |field: &str| result[field].as_object().into_iter().flat_map(|models| models.values());
        let micro = |usd: &Value| to_micros(usd.as_f64().unwrap_or_default());
        let mut spent = Spending::default();
        for model in models("model_usage_since_last_result") {
            spent += Spending {
                input_tokens: count(&model["inputTokens"]),
                output_tokens: count(&model["outputTokens"]),
                cache_read_tokens: count(&model["cacheReadInputTokens"]),
                cache_write_tokens: count(&model["cacheCreationInputTokens"]),
                micro_usd: micro(&model["costUSD"]),
            };
        }
        self.micro_usd =
            self.micro_usd.saturating_add(spent.micro_usd).max(micro(&result["total_cost_usd"]));
        let windows =
            models("model_usage_since_last_result").map(|model| count(&model["contextWindow"]));
        self.window = windows.max().unwrap_or(self.window);
        if let Some(main) = result["modelUsage"].get(&self.model) {
            self.limits = (count(&main["contextWindow"]), count(&main["maxOutputTokens"]));
        }
        let cost = Some(Cost { amount: to_dollars(self.micro_usd), currency: "USD".into() });
        (
            spent,
            Update::UsageUpdate {
                used: self.used.saturating_add(self.output),
                size: self.window,
                cost,
            },
        )
    }

    pub fn compacted(&mut self, tokens: u64) {
        self.used = tokens;
        self.output = 0;
        self.compacted = true;
    }

    pub fn cleared(&mut self) {
        *self = Self { window: self.window, limits: self.limits, ..Self::default() };
    }

    pub fn gauge(&self) -> Gauge {
        let (max, max_output) = self.limits;
        let room = max.saturating_sub(max_output.min(REPLY_ROOM));
        Gauge {
            used: self.used,
            max,
            max_output,
            compacts_at: room.saturating_sub(COMPACTION_MARGIN),
            blocks_at: room.saturating_sub(BLOCKING_MARGIN),
            compacted: self.compacted,
            micro_usd: self.micro_usd,
        }
    }
}
