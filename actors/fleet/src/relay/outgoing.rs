//! Requests to other machines, and their answers.

use std::cell::RefCell;
use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Duration;

use async_nats::Subscriber;
use canopy_wire::limits::WIRE_LINE;
use canopy_wire::relay::Name;
use canopy_wire::verbs::{Answered, Disposition, Sent};
use canopy_wire::{ErrorCode, Millis, Refusal, Response, json};
use futures_util::StreamExt;
use serde_json::Value;
use tokio::sync::oneshot;
use tokio::time::timeout;
use tracing::warn;
use uuid::Uuid;

use super::bus::BusError;
use super::outbox::{MailMessage, Posted};
use super::{Bus, watch};
use crate::formats::{DeliveryMode, Envelope, Packet, subject};
use crate::relay::Relay;
use crate::table;

const CALL_TIME: Duration = Duration::from_secs(15);
const WAIT_TIME: Duration = Duration::from_secs(75);
/// The most that an envelope adds to the params of a request.
const ENVELOPE_BYTES: usize = 256;
const REFUSALS_KEPT: usize = 256;

type Outcome = Result<Value, Refusal>;

/// Whether the relay carries this request without a tunnel.
pub fn carries(relay: &Relay, verb: &str, params: &Value) -> bool {
    let fits = |bus: Rc<Bus>| json::to_vec(params).len() + ENVELOPE_BYTES <= bus.max_payload();
    DeliveryMode::of(verb).is_some() && relay.current().is_none_or(fits)
}

/// Has `machine` run a verb as it would for any client on the network. If the machine is offline,
/// mail (a prompt or an answer) is held for it, and every other verb is refused.
pub async fn call(relay: &Relay, machine: &str, verb: &str, params: Value) -> Outcome {
    let route = DeliveryMode::of(verb).ok_or_else(|| table::needs_direct_link(machine, "that"))?;
    let to = machine.parse().map_err(|why| ErrorCode::NoSuchMachine.because(why))?;
    let envelope = Envelope { id: Uuid::new_v4(), verb: verb.into(), params, expires_at: 0 };
    match route {
        DeliveryMode::Mail { id } => mail(relay, &to, envelope, id).await,
        DeliveryMode::Call => request(relay, &to, envelope, CALL_TIME).await,
        DeliveryMode::Wait => request(relay, &to, envelope, WAIT_TIME).await,
    }
}

async fn request(relay: &Relay, to: &Name, envelope: Envelope, time_limit: Duration) -> Outcome {
    let offline = || table::offline(to.as_str());
    let is_reachable = relay.is_online(to) && !relay.outbox.holds_mail_for(to);
    let bus = relay.current().filter(|_| is_reachable).ok_or_else(offline)?;
    let envelope = Envelope { expires_at: bus.now() + CALL_TIME.as_millis() as Millis, ..envelope };
    let answer = relay.awaited.expect(to, envelope.id);
    tokio::select! {
        biased;
        answer = timeout(time_limit, answer) => match answer {
            Ok(Some(outcome)) => outcome,
            Ok(None) if relay.is_online(to) => {
                Err(ErrorCode::Unavailable.because(format!("{to} has just reconnected; try again")))
            }
            Ok(None) => Err(offline()),
            Err(_) => {
                let message = format!("{to} did not answer in time; see `canopy machines`");
                Err(ErrorCode::MachineOffline.because(message))
            }
        },
        undelivered = bus.publish_and_await_failure(subject::call(to, &bus.me), json::to_vec(&envelope)) => {
            undelivered?;
            watch::mark_offline(relay, to, None);
            Err(offline())
        }
    }
}

/// Sends a request as mail. Mail goes through the server's queue even if the machine is online, so
/// that it cannot overtake mail that was held earlier.
async fn mail(relay: &Relay, to: &Name, mut envelope: Envelope, id: &str) -> Outcome {
    let params = envelope.params.as_object_mut();
    let params =
        params.ok_or_else(|| ErrorCode::InvalidParams.because("params must be an object"))?;
    if params.get(id).is_none_or(Value::is_null) {
        params.insert(id.into(), envelope.id.to_string().into());
    }
    // This is the result to return if the machine does not answer in time, while the mail is held for it.
    let held = match envelope.params["replyId"].as_str() {
        Some(reply_id) => json::to_value(&Sent {
            disposition: Disposition::Queued,
            reply_id: reply_id.into(),
            held: true,
            ..Sent::default()
        }),
        None => json::to_value(&Answered { held: true, ..Answered::default() }),
    };
    let bus = relay.bus().await?;
    envelope.expires_at = bus.now() + bus.settings.hold_for.as_millis() as Millis;
    let answer = relay.awaited.expect(to, envelope.id);
    let posted = relay.outbox.post(MailMessage { to: to.clone(), envelope }).await?;
    if posted == Posted::OnServer
        && relay.is_online(to)
        && let Ok(Some(outcome)) = timeout(CALL_TIME, answer).await
    {
        return outcome;
    }
    Ok(held)
}

/// Hands each reply to the request that awaits it, and each packet to the tunnel that this machine has dialled.
pub async fn receive_replies(
    relay: &Relay,
    bus: &Bus,
    mut replies: Subscriber,
) -> Result<Infallible, BusError> {
    while let Some(part) = replies.next().await {
        if let Some((from, id, is_last)) = subject::parse_reply(&part.subject, &bus.me) {
            relay.awaited.receive(&from, id, &part.payload, is_last);
        } else if let Some(from) = subject::parse_packet_back(&part.subject, &bus.me)
            && let Some(packet) = Packet::decode(part.payload)
            && let Some(close) = relay.dialled.receive(from.clone(), packet)
        {
            bus.publish(subject::call(&from, &bus.me), close.encode()).await?;
        }
    }
    Err(bus.closed().await)
}

/// The requests whose answers are still to come, by their envelopes' ids.
#[derive(Default)]
pub struct Awaited {
    open: RefCell<HashMap<Uuid, Answer>>,
    /// The ids of the most recent requests whose refusal was delivered to their client.
    refused: RefCell<VecDeque<Uuid>>,
}

struct Answer {
    from: Name,
    parts: Vec<u8>,
    client: oneshot::Sender<Outcome>,
}

impl Awaited {
    /// Registers a request. The returned future gives its answer, or `None` if the answer can no longer come.
    fn expect(&self, from: &Name, id: Uuid) -> impl Future<Output = Option<Outcome>> + use<> {
        let (client, answered) = oneshot::channel();
        let mut open = self.open.borrow_mut();
        open.retain(|_, it| !it.client.is_closed());
        open.insert(id, Answer { from: from.clone(), parts: Vec::new(), client });
        async { answered.await.ok() }
    }

    fn receive(&self, from: &Name, id: Uuid, part: &[u8], is_last: bool) {
        let mut open = self.open.borrow_mut();
        let Some(answer) = open.get_mut(&id).filter(|it| it.from == *from) else {
            if let Ok(Err(refusal)) = json::parse(part).map(Response::outcome) {
                warn!(machine = %from, "what the relay had held was refused: {refusal}");
            }
            return;
        };
        answer.parts.extend(part);
        if (is_last || answer.parts.len() > WIRE_LINE)
            && let Some(Answer { parts, client, .. }) = open.remove(&id)
            && let Ok(outcome) = json::parse(&parts).map(Response::outcome)
        {
            let is_refusal = outcome.is_err();
            if client.send(outcome).is_ok() && is_refusal {
                let mut refused = self.refused.borrow_mut();
                refused.truncate(REFUSALS_KEPT - 1);
                refused.push_front(id);
            }
        }
    }

    /// Whether the client that sent envelope `id` has received its refusal, or is still waiting and so will.
    pub fn client_hears_of(&self, id: Uuid) -> bool {
        self.refused.borrow().contains(&id)
            || self.open.borrow().get(&id).is_some_and(|it| !it.client.is_closed())
    }

    pub fn give_up_on(&self, machine: &Name) {
        self.open.borrow_mut().retain(|_, it| it.from != *machine);
    }
}
