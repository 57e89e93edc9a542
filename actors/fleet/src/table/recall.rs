//! Answers requests on behalf of an offline machine, from what it last reported.

use canopy_wire::verbs::{FindSession, LatestReply, PendingRequests, Verb};
use canopy_wire::{ErrorCode, Refusal, Row, json};
use serde_json::{Value, json};

use super::{MachineReport, key_in};

/// Answers `verb` from the machine table. Returns `None` if the table does not have the answer.
pub fn recall(seen: &MachineReport, verb: &str, about: &Value) -> Option<Result<Value, Refusal>> {
    let recalled = match verb {
        FindSession::NAME => return recall_row(&seen.sessions, about["query"].as_str()?),
        PendingRequests::NAME => json!({"requests": seen.requests}),
        LatestReply::NAME => {
            let reply = seen.replies.get(&key_in(about)?)?;
            let wanted = about["replyId"].as_str();
            wanted
                .is_none_or(|id| reply.status.reply_id.as_deref() == Some(id))
                .then(|| json::to_value(reply))?
        }
        _ => return None,
    };
    Some(Ok(recalled))
}

fn recall_row(rows: &[Row], query: &str) -> Option<Result<Value, Refusal>> {
    let (lower, rows) = (query.to_lowercase(), rows.iter().filter(|_| !query.is_empty()));
    let titled: Vec<_> = rows.clone().filter(|row| row.title.to_lowercase() == lower).collect();
    let begins =
        |row: &&Row| row.key.to_string().starts_with(&lower) || row.session_id.starts_with(&lower);
    match &if titled.is_empty() { rows.filter(begins).collect() } else { titled }[..] {
        [] => None,
        [row] => Some(Ok(json::to_value(row))),
        several => Some(Err(ErrorCode::AmbiguousSession.because(format!(
            "{query:?} is ambiguous: it fits {} sessions; name one by its key",
            several.len()
        )))),
    }
}
