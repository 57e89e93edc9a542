//! Asks Claude for titles, recaps and keep-alives. These are control requests, which add nothing to the conversation or
//! its transcript.
//!
//! A side question goes to the model with the conversation's own tools, system prompt and messages,
//! so it reads the same cache as the next turn will.

use serde_json::{Value, json};

use super::{control, count, owned, text};
use crate::engine::{SideQuery, Signal};

const ID: &str = "canopy-aside-";
const RECAP: &str = "I have been away from this session. In two or three short sentences of plain \
    text, in the language that I use here, tell me what we are trying to do, where that stands, and \
    what comes next or is needed from me.";
const KEEP_ALIVE: &str = "This only keeps the prompt cache warm. Reply with the one word OK.";

pub(super) fn ask(number: u64, side_query: SideQuery, said: &[String]) -> String {
    let body = match side_query {
        SideQuery::Title => {
            json!({"subtype": "generate_session_title", "description": said.join("\n\n"), "persist": false})
        }
        SideQuery::Recap => json!({"subtype": "side_question", "question": RECAP}),
        SideQuery::KeepAlive => json!({"subtype": "side_question", "question": KEEP_ALIVE}),
    };
    control::request(&format!("{ID}{number}"), body)
}

pub(super) fn cancel(number: u64) -> String {
    json!({"type": "control_cancel_request", "request_id": format!("{ID}{number}")}).to_string()
}

/// Reads the reply to a side query. Returns `None` for the response to any other request.
pub(super) fn replied(response: &Value) -> Option<Signal> {
    let number = text(&response["request_id"]).strip_prefix(ID)?.parse().ok()?;
    let answer = &response["response"];
    let said = owned(&answer["title"]).or_else(|| owned(&answer["response"]));
    let reply = match said.filter(|said| !said.trim().is_empty()) {
        // The CLI reports a failure in the form of a reply, and marks it as `synthetic`.
        Some(said) if answer["synthetic"] == true => Err(said.trim_matches(['(', ')']).into()),
        Some(said) => Ok(said),
        None => Err(owned(&response["error"]).unwrap_or("the model gave no answer".into())),
    };
    Some(Signal::Replied { number, reply })
}

pub(super) fn cached(usage: &Value) -> Signal {
    let wrote = |field: &str| count(&usage["cache_creation"][field]) > 0;
    let long = wrote("ephemeral_1h_input_tokens");
    let short = wrote("ephemeral_5m_input_tokens");
    Signal::Cached { for_an_hour: (long || short).then_some(long) }
}
