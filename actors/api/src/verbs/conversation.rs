//! Verbs for prompts, answers and changes of mode. Each proposes one decision to the session.

use std::sync::Arc;

use canopy_session::fold::{Decision, Phase, RecapState, Session};
use canopy_sessions::launch::Supplied;
use canopy_sessions::registry::Lease;
use canopy_wire::acp::{Content, text_of};
use canopy_wire::choices::{Answer, Change};
use canopy_wire::verbs::{
    AnswerRequest, Answered, Cancel, Cancelled, Done, EditMessage, PendingRequests, ReadStatus,
    RecapRequested, RequestRecap, Requests, ResumeQueue, SendMessage, Sent, SessionOptions,
    SessionRef, SetEffort, SetMode, SetModel, SteerMessage, WithdrawMessage,
};
use canopy_wire::{ErrorCode, PendingRequest, Refusal, Snapshot, StatusLine, millis_of};
use uuid::Uuid;

use super::{LONGEST_WAIT, Request};
use crate::{agents, status};

pub async fn send_message(request: &Request<'_>, send: SendMessage) -> Result<Sent, Refusal> {
    let lease = request.session(&send.session).await?;
    let reply_id = send.reply_id.unwrap_or_else(|| Uuid::new_v4().to_string());
    let text = (!send.text.trim().is_empty()).then(|| Content::text(send.text));
    let content: Arc<[Content]> = text.into_iter().chain(send.attachments).collect();
    check_prompt(request, &lease, &text_of(&content)).await?;
    if send.steer && send.at.is_some() {
        return Err(ErrorCode::InvalidParams.because(
            "a prompt for later cannot also join the running turn; leave out one of the two",
        ));
    }
    let at = send.at.map(millis_of);
    let decision = Decision::Queue { reply_id: reply_id.clone(), content, at, steer: send.steer };
    let supplied = Supplied { env: send.env, mcp_servers: send.mcp_servers, replace: false };
    lease.propose(decision, supplied).await?;
    lease.view().await?.session.receipt(&reply_id)
}

pub async fn withdraw_message(
    request: &Request<'_>,
    withdraw: WithdrawMessage,
) -> Result<Done, Refusal> {
    let decision = Decision::Withdraw { reply_id: withdraw.reply_id };
    request.decide(&withdraw.session, decision).await
}

pub async fn edit_message(request: &Request<'_>, edit: EditMessage) -> Result<Done, Refusal> {
    check_prompt(request, &request.session(&edit.session).await?, &edit.text).await?;
    let decision = Decision::Edit { reply_id: edit.reply_id, text: edit.text };
    request.decide(&edit.session, decision).await
}

async fn check_prompt(request: &Request<'_>, lease: &Lease, text: &str) -> Result<(), Refusal> {
    let session = lease.view().await?.session;
    agents::check_prompt(request.api, &request.caller.identity, &session, text).await
}

pub async fn steer_message(request: &Request<'_>, steer: SteerMessage) -> Result<Done, Refusal> {
    let decision = Decision::Steer { reply_id: steer.reply_id };
    request.decide(&steer.session, decision).await
}

pub async fn resume_queue(request: &Request<'_>, resume: ResumeQueue) -> Result<Done, Refusal> {
    let lease = request.session(&resume.session).await?;
    lease.propose(Decision::ResumeQueue, resume.env).await.map(|_| Done::default())
}

pub async fn cancel(request: &Request<'_>, cancel: Cancel) -> Result<Cancelled, Refusal> {
    let Cancel { session, reply_id, keep_queue } = cancel;
    let decision = if keep_queue { Decision::Interrupt } else { Decision::Cancel };
    let is_due =
        move |session: &Session| reply_id.as_ref().is_none_or(|id| session.is_under_way(id));
    let before = request.session(&session).await?.propose_if(decision, is_due).await?;
    Ok(Cancelled {
        withdrawn: before.filter(|_| !keep_queue).map_or(Vec::new(), |before| before.queue()),
        ..Cancelled::default()
    })
}

pub async fn pending_requests(
    request: &Request<'_>,
    pending: PendingRequests,
) -> Result<Requests, Refusal> {
    let views = match request.named_session(&pending.session) {
        Some(named) => vec![request.session(&named).await?.view().await?],
        None => {
            let registry = &request.api.sessions.registry;
            registry.loaded().await;
            registry.resident().iter().filter_map(|handle| handle.feed().view.clone()).collect()
        }
    };
    let mut sessions: Vec<_> = views.into_iter().map(|view| view.session).collect();
    sessions.sort_by_cached_key(|session| session.row().last_active_ms);
    let requests = sessions.iter().flat_map(|session| {
        session.requests().map(|request| PendingRequest {
            key: session.origin().key,
            machine: None,
            input: request.tool_call.raw_input.clone().unwrap_or_default(),
            request: request.clone(),
        })
    });
    let mut requests: Vec<_> = requests.collect();
    if pending.machines && request.named_session(&pending.session).is_none() {
        request.api.fleet.machines.joined().await;
        requests.extend(request.api.fleet.machines.requests(&request.api.sessions.registry));
    }
    Ok(Requests { requests })
}

pub async fn answer_request(
    request: &Request<'_>,
    answer: AnswerRequest,
) -> Result<Answered, Refusal> {
    let AnswerRequest { session, request_id, option_id, answers, message, answer_id } = answer;
    let unknown = "no open session has that request, so it was withdrawn or is mistyped; `canopy requests` lists those that wait";
    let session = match request.named_session(&session) {
        Some(named) => named,
        None => {
            let key = request.api.sessions.registry.asker_of(&request_id).await;
            key.ok_or_else(|| ErrorCode::UnknownRequest.because(unknown))?.into()
        }
    };
    let lease = request.session(&session).await?;
    // Give the answer an id, so that the check below can tell whether this answer or another one won.
    let answer_id = answer_id.or_else(|| Some(Uuid::new_v4().to_string()));
    let by = Some(agents::answerer(request.api, &request.caller.identity).await);
    let decision = Decision::Answer {
        request_id,
        answer: Answer { option_id, answers, message },
        answer_id,
        by,
    };
    lease.propose(decision.clone(), None).await?;
    // Check again, because the agent may have withdrawn the request just before the answer was recorded.
    lease.view().await?.session.decide(decision).map(|_| Answered::default())
}

pub async fn read_status(request: &Request<'_>, read: ReadStatus) -> Result<StatusLine, Refusal> {
    let view = request.session(&read.session).await?.view().await?;
    Ok(status::of(&view.session).await)
}

pub async fn set_mode(request: &Request<'_>, set: SetMode) -> Result<Done, Refusal> {
    change(request, &set.session, Change::Mode(set.permission_mode)).await
}

pub async fn set_model(request: &Request<'_>, set: SetModel) -> Result<Done, Refusal> {
    change(request, &set.session, Change::Model(set.model)).await
}

pub async fn set_effort(request: &Request<'_>, set: SetEffort) -> Result<Done, Refusal> {
    change(request, &set.session, Change::Effort(set.effort)).await
}

/// Proposes a change of mode, model or effort, and waits until the agent has accepted or refused it.
async fn change(
    request: &Request<'_>,
    session: &SessionRef,
    change: Change,
) -> Result<Done, Refusal> {
    let lease = request.session(session).await?;
    let number = lease.propose(Decision::Change { change }, None).await?.next_change();
    request.release_lane();
    let outcome = lease.until(|session| session.outcome_of_change(number));
    let Ok(outcome) = tokio::time::timeout(LONGEST_WAIT, outcome).await else {
        return Err(ErrorCode::AgentRefused
            .because("the agent has not confirmed the change; restart the session to apply it"));
    };
    outcome?.map(|()| Done::default())
}

pub async fn session_options(
    request: &Request<'_>,
    ask: SessionOptions,
) -> Result<Snapshot, Refusal> {
    let lease = request.session(&ask.session).await?;
    let starting = |phase: &Phase| {
        matches!(phase, Phase::Due | Phase::Launching | Phase::Starting | Phase::Stopping { .. })
    };
    request.wait_for(&lease, |it| !starting(it.phase()) || it.is_held_by_limits()).await?;
    Ok(lease.view().await?.session.snapshot())
}

pub async fn request_recap(
    request: &Request<'_>,
    recap: RequestRecap,
) -> Result<RecapRequested, Refusal> {
    let lease = request.session(&recap.session).await?;
    let declined =
        |reason: &str, text| RecapRequested { requested: false, reason: Some(reason.into()), text };
    match lease.propose(Decision::WantRecap, recap.env).await?.recap_state() {
        RecapState::Impossible(reason) => return Ok(declined(reason, None)),
        RecapState::Current(text) => {
            return Ok(declined(
                "nothing has happened since the last recap",
                Some(text.to_string()),
            ));
        }
        RecapState::Possible | RecapState::Awaited => {}
    }
    let mut requested = RecapRequested { requested: true, ..RecapRequested::default() };
    if recap.wait {
        request.release_lane();
        let outcome = tokio::time::timeout(LONGEST_WAIT, lease.until(Session::outcome_of_recap));
        if let Ok(outcome) = outcome.await {
            let failed = |why| ErrorCode::AgentRefused.because(format!("there is no recap: {why}"));
            requested.text = Some(outcome?.map_err(failed)?.to_string());
        }
    }
    Ok(requested)
}
