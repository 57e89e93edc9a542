//! A turn on a machine that only the relay reaches. There is no stream, so the reply comes whole.

use anyhow::Result;
use canopy_client::Control;
use canopy_terminal::conversation;
use canopy_terminal::turn;
use canopy_wire::ErrorCode;
use canopy_wire::prompt::PromptOutcome;
use canopy_wire::verbs::{Cancel, WaitTurn};
use uuid::Uuid;

use super::conclude;
use crate::context::call_once_reachable;
use crate::exit::Exit;
use crate::output;

pub async fn reply(control: &mut Control, key: Uuid, reply_id: String, json: bool) -> Result<Exit> {
    let wait = WaitTurn { session: key.into(), reply_id: Some(reply_id) };
    let settled = async {
        loop {
            let reply = call_once_reachable(control, &wait).await.map_err(explain_lost_prompt)?;
            if let Some(outcome) = PromptOutcome::of_reply(&reply) {
                return anyhow::Ok((reply, outcome));
            }
        }
    };
    let (reply, outcome) = tokio::select! {
        settled = settled => settled?,
        _ = tokio::signal::ctrl_c() => {
            control.call(&Cancel { session: wait.session, reply_id: wait.reply_id, keep_queue: false }).await?;
            return Ok(Exit::CANCELLED);
        }
    };
    if json {
        output::json(&reply)?;
    } else {
        output::reply(&reply.text)?;
    }
    if reply.text_truncated {
        output::note(
            "the reply is cut short; `canopy logs SESSION --last` on the session's machine has all of it",
        );
        return Ok(Exit::FAILED);
    }
    reply.ending.as_ref().and_then(turn::explain_ending).into_iter().for_each(output::note);
    Ok(conclude(&conversation::Exit::Turn(outcome), key, false))
}

fn explain_lost_prompt(error: anyhow::Error) -> anyhow::Error {
    match error.downcast_ref().and_then(canopy_client::Error::code) {
        Some(ErrorCode::UnknownReplyId) => anyhow::anyhow!(
            "the prompt that the relay held has expired or was refused; `canopy machines` says which"
        ),
        _ => error,
    }
}
