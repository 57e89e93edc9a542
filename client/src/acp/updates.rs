//! Some kinds of update may go only to an editor that has declared them. Other editors get the
//! closest update that every editor can show.

use serde_json::{Value, json};
use uuid::Uuid;

/// Returns `update` in a form that the editor can show, or `None` if it has none. `can` tells whether the editor has
/// the capability at a JSON pointer.
pub fn adapt_to_editor(mut update: Value, can: impl Fn(&str) -> bool) -> Option<Value> {
    match update["sessionUpdate"].as_str()? {
        "notice" if update["title"].as_str().is_none_or(str::is_empty) => None,
        "notice" if !can("/session/notices") => {
            let words = ["title", "description"].map(|field| update[field].as_str());
            let text = words.into_iter().flatten().collect::<Vec<_>>().join(": ");
            Some(remark(&text, update["severity"] != "info"))
        }
        "plan_update" if !can("/plan") => match &update["plan"] {
            plan if plan["entries"].is_array() => Some(whole_plan(plan["entries"].clone())),
            plan => plan["content"].as_str().map(|text| chunk("agent_message_chunk", text)),
        },
        "plan_removed" if !can("/plan") => Some(whole_plan(json!([]))),
        "compaction_update" if !can("/session/compaction") => (update["status"] == "completed")
            .then(|| remark("the conversation was compacted", false)),
        "compaction_summary_chunk" if !can("/session/compaction") => None,
        "subagent_update" | "session_message" | "session_message_chunk" if !can("/subagents") => {
            None
        }
        // ACP has no status for an unknown result, and `pending` alone claims neither success nor failure.
        "tool_call_update" if update["status"] == "unknown" => {
            let text = json!({"type": "text", "text": "The result is unknown: this may or may not have run."});
            update["status"] = "pending".into();
            update["content"] = json!([{"type": "content", "content": text}]);
            Some(update)
        }
        // Editors ignore `parentToolCallId`, and would mix a subagent's text into the reply.
        "agent_message_chunk" if update["_meta"]["parentToolCallId"].is_string() => {
            update["sessionUpdate"] = "agent_thought_chunk".into();
            Some(update)
        }
        _ => Some(update),
    }
}

/// Shows a remark of canopy's as a message if it is urgent, and otherwise as a thought, which
/// editors collapse.
fn remark(text: &str, urgent: bool) -> Value {
    let kind = if urgent { "agent_message_chunk" } else { "agent_thought_chunk" };
    chunk(kind, &format!("\n\n> canopy: {}\n\n", text.replace('\n', "\n> ")))
}

fn chunk(kind: &str, text: &str) -> Value {
    json!({"sessionUpdate": kind, "messageId": Uuid::new_v4(), "content": {"type": "text", "text": text}})
}

fn whole_plan(entries: Value) -> Value {
    json!({"sessionUpdate": "plan", "entries": entries})
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_kind_that_needs_a_capability_has_a_stand_in() {
        let cases = [
            (
                json!({"sessionUpdate": "notice", "severity": "error", "title": "t"}),
                "agent_message_chunk",
            ),
            (
                json!({"sessionUpdate": "notice", "severity": "info", "title": "t"}),
                "agent_thought_chunk",
            ),
            (json!({"sessionUpdate": "plan_update", "plan": {"entries": []}}), "plan"),
            (
                json!({"sessionUpdate": "plan_update", "plan": {"content": "c"}}),
                "agent_message_chunk",
            ),
            (json!({"sessionUpdate": "plan_removed"}), "plan"),
            (
                json!({"sessionUpdate": "compaction_update", "status": "completed"}),
                "agent_thought_chunk",
            ),
            (json!({"sessionUpdate": "subagent_update"}), ""),
            (json!({"sessionUpdate": "_of_tomorrow"}), "_of_tomorrow"),
        ];
        for (update, stand_in) in cases {
            assert_eq!(adapt_to_editor(update.clone(), |_| true).as_ref(), Some(&update));
            let plain = adapt_to_editor(update, |_| false).unwrap_or_default();
            assert_eq!(plain["sessionUpdate"].as_str().unwrap_or_default(), stand_in);
        }
    }
}
