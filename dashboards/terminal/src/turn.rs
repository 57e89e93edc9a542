//! Acting on a turn, by answering its requests or cancelling it, and explaining how it ended.

use canopy_client::{Control, Error};
use canopy_wire::ErrorCode;
use canopy_wire::choices::Answer;
use canopy_wire::event::{Ending, ErrorKind, StopReason};
use canopy_wire::verbs::{AnswerRequest, Cancel, SessionRef, WithdrawMessage};
use uuid::Uuid;

/// Withdraws a prompt or, if it has started, cancels its turn. Another client's turn is never
/// cancelled.
pub async fn withdraw_or_cancel(
    control: &mut Control,
    key: Uuid,
    reply_id: String,
) -> Result<(), Error> {
    match control.call(&WithdrawMessage { session: key.into(), reply_id: reply_id.clone() }).await {
        Err(error) if error.code() == Some(ErrorCode::AlreadyStarted) => control
            .call(&Cancel { session: key.into(), reply_id: Some(reply_id), keep_queue: false })
            .await
            .map(drop),
        withdrawn => withdrawn.map(drop),
    }
}

/// Answers a request. Fails if another answer came first.
pub async fn answer(
    control: &mut Control,
    session: SessionRef,
    request_id: String,
    answer: Answer,
) -> Result<(), Error> {
    let Answer { option_id, answers, message } = answer;
    let answer_id = Some(Uuid::new_v4().to_string());
    control
        .call(&AnswerRequest { session, request_id, option_id, answers, message, answer_id })
        .await
        .map(drop)
}

/// Says why a turn did not end normally, with a remedy if there is one.
pub fn explain_ending(ending: &Ending) -> Option<String> {
    let what = ending.stop_reason.description()?;
    if ending.stop_reason == StopReason::Cancelled {
        return Some(what.into());
    }
    let cause = ending
        .message
        .as_ref()
        .map_or(String::new(), |it| format!(": {}", it.trim_end_matches(['.', '\n'])));
    let remedy = match ending.error_kind {
        // The engine's own message already says how its agent signs in.
        Some(ErrorKind::Auth) => "",
        Some(ErrorKind::RateLimit) => "; try again when the limit has reset",
        Some(ErrorKind::Billing) => "; check the account's plan or credit",
        Some(ErrorKind::Overloaded | ErrorKind::Server) => "; try again in a moment",
        Some(ErrorKind::Network) => "; check the connection and try again",
        Some(ErrorKind::Budget | ErrorKind::Execution | ErrorKind::Other) | None => "",
    };
    Some(format!("{what}{cause}{remedy}"))
}
