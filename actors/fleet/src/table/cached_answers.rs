//! Answers requests on behalf of an offline machine, from what it last reported.

use canopy_wire::verbs::{FindSession, LatestReply, PendingRequests, Verb};
use canopy_wire::{ErrorCode, Refusal, Row, json};
use serde_json::{Value, json};

use super::{MachineReport, key_in};

/// Answers `verb` from the machine table. Returns `None` if the table does not have the answer.
pub fn cached_answer(
    seen: &MachineReport,
    verb: &str,
    about: &Value,
) -> Option<Result<Value, Refusal>> {
    let answer = match verb {
        FindSession::NAME => return find_row(&seen.sessions, about["query"].as_str()?),
        PendingRequests::NAME => json!({"requests": seen.requests}),
        LatestReply::NAME => {
            let reply = seen.replies.get(&key_in(about)?)?;
            let wanted = about["replyId"].as_str();
            if wanted.is_some_and(|id| reply.status.reply_id.as_deref() != Some(id)) {
                return None;
            }
            json::to_value(reply)
        }
        _ => return None,
    };
    Some(Ok(answer))
}

/// Finds the session whose title is `query`, or failing that, the one whose key or conversation id begins with it.
fn find_row(rows: &[Row], query: &str) -> Option<Result<Value, Refusal>> {
    if query.is_empty() {
        return None;
    }
    let lower = query.to_lowercase();
    let mut found = Vec::from_iter(rows.iter().filter(|row| row.title.to_lowercase() == lower));
    if found.is_empty() {
        let begins = |row: &&Row| {
            row.key.to_string().starts_with(&lower) || row.session_id.starts_with(&lower)
        };
        found.extend(rows.iter().filter(begins));
    }
    match &found[..] {
        [] => None,
        [row] => Some(Ok(json::to_value(row))),
        several => Some(Err(ErrorCode::AmbiguousSession.because(format!(
            "{query:?} is ambiguous: it fits {} sessions; name one by its key",
            several.len()
        )))),
    }
}
