//! Reads a client's requests, and answers each.

use std::cell::Cell;
use std::pin::pin;
use std::time::Duration;

use bytes::Bytes;
use canopy_api::lanes::Lane;
use canopy_api::request::Request;
use canopy_wire::json::{self, Unreadable};
use canopy_wire::limits::{NAME, WIRE_LINE};
use canopy_wire::{Call, ErrorCode, FromClient, FromDaemon, Response};
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde::Deserialize;
use tokio::time::timeout;

use super::transport::{Inbox, parse, too_deep};
use super::{Client, End};

/// Reading from a connection pauses while this many of its requests are unanswered, or while they
/// add up to more than [`WIRE_LINE`] bytes.
pub const WAITING_REQUESTS: usize = 1024;
/// How long to go on reading requests from a client that can no longer be written to. Such a client has usually
/// closed its socket, so the reading ends at once.
const LAST_REQUESTS_TIME: Duration = Duration::from_secs(5);

/// Answers the client's requests while running `streams`. Returns once the client has stopped
/// sending and nothing more is to be sent to it, or once `streams` has ended.
pub async fn serve(
    client: &Client,
    inbox: &mut Inbox,
    streams: impl Future<Output = End>,
) -> Result<(), End> {
    let waiting_bytes = &Cell::new(0);
    let mut answering = FuturesUnordered::new();
    let counted = |request, line: Bytes| {
        let length = line.len();
        waiting_bytes.update(|bytes| bytes + length);
        async move {
            answer(client, request, line).await;
            waiting_bytes.update(|bytes| bytes - length);
        }
    };
    let read_and_answer = async {
        loop {
            let has_room = answering.len() < WAITING_REQUESTS && waiting_bytes.get() <= WIRE_LINE;
            let next = async {
                (Request::begin(&client.api, client, Lane::Entry).await, inbox.next().await)
            };
            tokio::select! {
                biased;
                Some(()) = answering.next() => {}
                (request, line) = next, if has_room => match line {
                    Some(line) => answering.push(counted(request, line?)),
                    None => break,
                },
            }
        }
        let all_answered = async {
            while answering.next().await.is_some() {}
            if client.attached.get().is_some() || client.subscription.initialized() {
                std::future::pending().await
            }
        };
        tokio::select! {
            () = all_answered => Ok(()),
            () = client.outbox.closed() => Err(End::Gone),
        }
    };
    let outcome = {
        let mut read_and_answer = pin!(read_and_answer);
        tokio::select! {
            biased;
            outcome = &mut read_and_answer => outcome,
            end = streams => {
                // A write can find that the client has left before its last requests have been read.
                if matches!(end, End::Gone) {
                    let _ = timeout(LAST_REQUESTS_TIME, read_and_answer).await;
                }
                Err(end)
            }
        }
    };
    // However the connection ended, finish the requests that must be carried out even without their client.
    tokio::select! {
        () = answering.for_each(|()| std::future::ready(())) => {}
        () = client.lanes.settled() => {}
    }
    outcome
}

async fn answer(client: &Client, request: Request<'_>, line: Bytes) {
    let frame = match parse(line.clone(), read_call).await {
        Ok(Some(Call { id, verb, params })) => {
            drop(line);
            FromDaemon::Response(Response::new(
                id,
                canopy_api::routing::run(&request, &verb, params).await,
            ))
        }
        Ok(None) => return client.pass_to_page(&line).await,
        Err(frame) => *frame,
    };
    let _ = client.outbox.send(&frame).await;
}

/// Parses a request, or returns the error frame to send. Returns `None` for a line that gets no
/// answer: one that is not JSON, is not a request, or has no id.
fn read_call(line: &[u8]) -> Result<Option<Call>, Box<FromDaemon>> {
    #[derive(Deserialize)]
    struct Envelope {
        id: String,
    }
    let refusal = match json::parse(line) {
        Ok(FromClient::Request(call)) if call.id.len() <= NAME => {
            return Ok((!call.id.is_empty()).then_some(call));
        }
        Ok(FromClient::Request(_)) => {
            ErrorCode::BadRequest.because(format!("an id is at most {NAME} bytes"))
        }
        Ok(_) => return Ok(None),
        Err(Unreadable::TooDeep) => too_deep(),
        Err(Unreadable::Malformed(error)) => {
            ErrorCode::BadRequest.because(format!("the request is wrong: {error}"))
        }
    };
    // Parse only the id. This is safe at any nesting depth, because serde skips other fields
    // without recursion.
    match serde_json::from_slice(line) {
        Ok(Envelope { id }) if (1..=NAME).contains(&id.len()) => {
            Err(FromDaemon::Response(Response::new(id, Err(refusal))).into())
        }
        Err(_) if refusal.code != ErrorCode::TooDeep => Ok(None),
        _ => Err(FromDaemon::Error { message: refusal.message, error_code: refusal.code }.into()),
    }
}
