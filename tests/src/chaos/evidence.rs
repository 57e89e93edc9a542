//! What is known of one session from outside, in one vocabulary for clients and agents.

use std::collections::HashMap;
use std::fmt;

use serde_json::Value;

use crate::harness::string;

#[derive(Clone, Default)]
pub struct Evidence {
    /// What a new client is told at the end.
    pub history: Vec<Entry>,
    /// What clients were told as it happened.
    pub views: Vec<View>,
    /// What the agents wrote down.
    pub notes: Vec<Entry>,
    /// Prompts that were acknowledged.
    pub prompts: Vec<String>,
    /// `won` or `lost`, with the call and the option, for each answer that got a response.
    pub answers: Vec<Entry>,
    /// How often someone may have cancelled.
    pub cancels: usize,
    /// How often someone may have ended the agent: by killing it, or by a stop or a restart. A kill of
    /// any process of canopy's does not count.
    pub endings: usize,
}

#[derive(Clone, Default)]
pub struct View {
    /// Of each `events` frame, over all of the client's connections.
    pub seqs: Vec<u64>,
    pub entries: Vec<Entry>,
}

#[derive(Clone, PartialEq)]
pub struct Entry {
    pub did: String,
    pub what: String,
    pub detail: String,
}

impl Entry {
    pub fn new(did: &str, what: &str, detail: &str) -> Self {
        Self { did: did.into(), what: what.into(), detail: detail.into() }
    }

    /// The same events give the same entries, however their text was merged or split.
    pub fn all_of(events: &[Value]) -> Vec<Self> {
        let (mut entries, mut text, mut calls) = (Vec::new(), String::new(), HashMap::new());
        for event in events {
            let field = |name: &str| event[name].as_str().unwrap_or_default();
            match field("event") {
                "update" if event["update"]["sessionUpdate"] == "agent_message_chunk" => {
                    text += &string(&event["update"]["content"]["text"]);
                    let said: String =
                        text.drain(..text.rfind(';').map_or(0, |at| at + 1)).collect();
                    entries.extend(said.split_terminator(';').map(|padded| {
                        let name = padded.trim_end();
                        Self::new("say", name, &(padded.len() - name.len()).to_string())
                    }));
                }
                "request" => {
                    let call = event["toolCall"]["toolCallId"].as_str().unwrap();
                    calls.insert(field("requestId"), call);
                    entries.push(Self::new("ask", call, ""));
                }
                "answered" => {
                    let call = calls.get(field("requestId")).unwrap_or(&"?");
                    entries.push(Self::new("answer", call, field("optionId")));
                }
                did @ ("queued" | "withdrawn") => {
                    entries.push(Self::new(did, field("replyId"), ""))
                }
                "turn_started" => entries.push(Self::new("prompt", field("replyId"), "")),
                "turn_ended" => {
                    entries.push(Self::new("end", field("replyId"), field("stopReason")))
                }
                "agent" => entries.push(Self::new("agent", field("state"), field("reason"))),
                did => entries.push(Self::new(did, "", &event.to_string())),
            }
        }
        entries.extend((!text.is_empty()).then(|| Self::new("say", &text, "unfinished")));
        entries
    }
}

impl fmt::Debug for Entry {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "`{}`", format!("{} {} {}", self.did, self.what, self.detail).trim_end())
    }
}
