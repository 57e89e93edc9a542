//! Serves the requests that other machines send through the relay, as if from any network client.

use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use async_nats::Subscriber;
use canopy_common::metrics::series;
use canopy_wire::limits::WIRE_PAYLOAD;
use canopy_wire::relay::Name;
use canopy_wire::verbs::{SendMessage, SessionStatus, Verb, WaitIdle, WaitTurn};
use canopy_wire::{ErrorCode, Refusal, Response, json};
use futures_util::{StreamExt, TryStreamExt};
use serde_json::Value;
use tokio::sync::SetOnce;
use tokio::time::{Instant, timeout, timeout_at};
use tracing::warn;
use uuid::Uuid;

use super::bus::BusError;
use super::{Bus, Queue, Relay, RelayContext, presence, tunnel};
use crate::formats::{DeliveryMode, Dropped, Envelope, Packet, PacketKind, subject};

const CALLS_AT_ONCE: usize = 1024;
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// The longest that calls wait for the mail backlog to be handled. Mail that an earlier daemon
/// received but did not acknowledge is redelivered within this time.
pub const BACKLOG_TIME: Duration = Duration::from_secs(8);
/// How long a request to wait for a turn is held behind the mail backlog, before its caller is told
/// to ask again.
const WAITING_TIME: Duration = Duration::from_secs(2);

/// Applies this machine's mail (prompts and answers that the server holds for it), and sets `read`
/// once the backlog is handled. A message is acknowledged only after its effect is in a journal. A
/// redelivered message is recognized by its id.
pub async fn mail(
    relay_context: &Rc<RelayContext>,
    bus: &Bus,
    read: &SetOnce<()>,
) -> Result<Infallible, BusError> {
    let mut queue = Queue::mail(bus).await?;
    let mut backlog = queue.backlog();
    loop {
        if backlog == 0 {
            let _ = read.set(());
        }
        let Some(delivery) = queue.next().await? else {
            if backlog > 0 {
                // Count the backlog again, because the server may have dropped some of it.
                queue = Queue::mail(bus).await?;
                backlog = queue.backlog();
            }
            continue;
        };
        let from = subject::sender(&delivery.subject, &subject::mail_to(&bus.me));
        if let Some((from, envelope)) = from.zip(json::parse(&delivery.payload).ok())
            && !apply(relay_context, bus, from, envelope).await?
        {
            bus.hand_back(&delivery.receipt, RETRY_AFTER).await?;
            continue;
        }
        bus.acknowledge(&delivery.receipt).await?;
        backlog = backlog.saturating_sub(1);
    }
}

/// Runs one mail message and replies to its sender. Returns false if the message should be redelivered.
async fn apply(
    relay_context: &Rc<RelayContext>,
    bus: &Bus,
    from: Name,
    envelope: Envelope,
) -> Result<bool, BusError> {
    let is_late = bus.now() > envelope.expires_at;
    if is_late && was_applied(relay_context, &envelope).await {
        return Ok(true);
    }
    let outcome = run(relay_context, bus, &from, envelope.clone()).await;
    canopy_shim::crash::point("mail.applied");
    let verdict = match &outcome {
        Ok(_) => "applied",
        Err(it) if matches!(it.code, ErrorCode::Unavailable | ErrorCode::Storage) => {
            return Ok(false);
        }
        Err(refusal) => {
            warn!(%from, "refused a prompt or an answer from the relay: {refusal}");
            let dropped =
                Dropped::new(&envelope, from.clone(), bus.me.clone(), refusal.code, bus.now());
            presence::report_dropped(relay_context, bus, dropped).await?;
            if is_late { "expired" } else { "refused" }
        }
    };
    series::RELAYED.of(verdict).counter().increment(1);
    reply(bus, &from, envelope.id, outcome).await.map(|()| true)
}

/// Whether the envelope holds a prompt that its session has already received. A late redelivery of
/// such a prompt must not be reported as expired, or someone would send the prompt again.
async fn was_applied(
    relay_context: &Rc<RelayContext>,
    Envelope { verb, params, .. }: &Envelope,
) -> bool {
    let prompt = serde_json::json!({"key": params["key"], "replyId": params["replyId"]});
    verb == SendMessage::NAME
        && relay_context.verbs.run(None, SessionStatus::NAME, prompt).await.is_ok()
}

/// Answers other machines' calls and requests for tunnels. Calls wait for `mail_read` for a limited time, so that
/// they do not overtake the prompts that were held for this machine.
pub async fn calls(
    relay_context: &Rc<RelayContext>,
    bus: &Rc<Bus>,
    calls: Subscriber,
    mail_read: &SetOnce<()>,
) -> Result<Infallible, BusError> {
    let held_until = Instant::now() + BACKLOG_TIME;
    let backlog_refusal = || {
        let message = format!("{} is still taking what the relay held for it", bus.me);
        ErrorCode::MachineOffline.because(message)
    };
    let run_after_mail = async |from: &Name, envelope: Envelope| {
        if ![WaitTurn::NAME, WaitIdle::NAME].contains(&envelope.verb.as_str()) {
            let _ = timeout_at(held_until, mail_read.wait()).await;
            return run(relay_context, bus, from, envelope).await;
        }
        // Handle the mail backlog first. Otherwise the wait could find a session idle, or a prompt
        // unknown, when that prompt is about to arrive.
        timeout(WAITING_TIME, mail_read.wait()).await.map_err(|_| backlog_refusal())?;
        match run(relay_context, bus, from, envelope.clone()).await {
            Err(it) if it.code == ErrorCode::UnknownReplyId => {
                match Queue::mail(bus).await?.backlog() {
                    0 => run(relay_context, bus, from, envelope).await,
                    _ => Err(backlog_refusal()),
                }
            }
            outcome => outcome,
        }
    };
    let relay = &relay_context.relay;
    let answer = async |(from, call): (Name, Call)| match call {
        Call::Request(envelope) => {
            reply(bus, &from, envelope.id, run_after_mail(&from, envelope).await).await
        }
        Call::OpenTunnel(id) => {
            let _ = timeout_at(held_until, mail_read.wait()).await;
            tunnel::accept(relay, bus, from, id).await
        }
        Call::StrayPacket { close } => {
            bus.publish(subject::packet_back(&from, &bus.me), close.encode()).await
        }
    };
    let calls = calls.filter_map(|message| std::future::ready(classify(relay, bus, message)));
    calls.map(answer).buffer_unordered(CALLS_AT_ONCE).try_collect::<()>().await?;
    Err(bus.closed().await)
}

/// A message on the subject of calls that needs an answer.
enum Call {
    Request(Envelope),
    OpenTunnel(Uuid),
    /// A packet of a tunnel that this machine does not have.
    StrayPacket {
        close: Packet,
    },
}

/// Returns the sender of `message` and what it asks. A packet of an open tunnel is handed over here instead, because
/// calls are answered in no fixed order.
fn classify(relay: &Relay, bus: &Bus, message: async_nats::Message) -> Option<(Name, Call)> {
    let from = subject::sender(&message.subject, &subject::calls_to(&bus.me))?;
    let call = match Packet::decode(message.payload.clone()) {
        Some(Packet { kind: PacketKind::Open, tunnel, .. }) => Call::OpenTunnel(tunnel),
        Some(packet) => Call::StrayPacket { close: relay.accepted.receive(from.clone(), packet)? },
        None => Call::Request(json::parse(&message.payload).ok()?),
    };
    Some((from, call))
}

async fn run(
    relay_context: &Rc<RelayContext>,
    bus: &Bus,
    from: &Name,
    mut envelope: Envelope,
) -> Result<Value, Refusal> {
    if DeliveryMode::of(&envelope.verb).is_none() {
        return Err(crate::table::needs_direct_link(bus.me.as_str(), "that"));
    }
    if bus.now() > envelope.expires_at {
        return Err(
            ErrorCode::MachineOffline.because(format!("it expired before {} was back", bus.me))
        );
    }
    // The caller may not see what this machine knows about other machines.
    if let Some(params) = envelope.params.as_object_mut() {
        params.remove("machines");
    }
    relay_context.verbs.run(Some(from.to_string()), &envelope.verb, envelope.params).await
}

async fn reply(
    bus: &Bus,
    to: &Name,
    id: Uuid,
    outcome: Result<Value, Refusal>,
) -> Result<(), BusError> {
    let answer = Response::new(id.to_string(), outcome).fit(WIRE_PAYLOAD);
    // Each part's subject says how many more follow, so that the caller recognizes the last.
    let parts = answer.chunks(bus.max_payload());
    for (left, part) in (0..parts.len()).rev().zip(parts) {
        bus.publish(subject::reply(to, &bus.me, id, left), part.into()).await?;
    }
    Ok(())
}
