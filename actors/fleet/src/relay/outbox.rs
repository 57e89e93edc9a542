//! Mail that the server has not acknowledged yet, in the order in which it was sent.
//!
//! When a connection fails, there is no way to know whether the server stored the last message. If
//! that were reported as an error, the client would resend its prompt under a new id, and the
//! prompt could run twice. So the same message is resent on the next connection, or by the next
//! daemon, and the receiver recognizes a duplicate by its id.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;

use canopy_config::home::Home;
use canopy_wire::relay::Name;
use canopy_wire::{Refusal, json};
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, oneshot};
use tokio::time::timeout;
use tracing::warn;

use super::bus::{ANSWER_TIME, BusError};
use super::{Bus, RelayContext, Spool, presence, watch};
use crate::formats::{Dropped, Envelope, subject};

pub struct Outbox {
    waiting: RefCell<VecDeque<Waiting>>,
    added: Notify,
    /// The copies on disk of the messages whose clients were told that their mail is held.
    spool: Spool<MailMessage>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct MailMessage {
    pub to: Name,
    pub envelope: Envelope,
}

struct Waiting {
    mail: MailMessage,
    /// Tells the client whether the server stored the message. This is `None`, or closed, once no
    /// client waits.
    stored: Option<oneshot::Sender<Result<(), Refusal>>>,
}

/// Where a message is kept when [`Outbox::post`] returns.
#[derive(PartialEq)]
pub enum Posted {
    OnServer,
    OnDisk,
}

impl Outbox {
    pub fn new(home: &Home) -> Self {
        let spool = Spool::at(home.data().join("outbox"));
        Self { waiting: RefCell::default(), added: Notify::new(), spool }
    }

    /// Loads the messages that an earlier daemon left on disk.
    pub async fn recover(&self) {
        let mut left = self.spool.all().await;
        left.sort_by_key(|mail| mail.envelope.expires_at);
        let mut waiting = self.waiting.borrow_mut();
        if waiting.is_empty() {
            waiting.extend(left.into_iter().map(|mail| Waiting { mail, stored: None }));
        }
    }

    /// Queues a message, and waits for the server to store it. If that takes too long, saves it on disk instead.
    pub async fn post(&self, mut mail: MailMessage) -> Result<Posted, Refusal> {
        let id = mail.envelope.id;
        let (stored, mut outcome) = oneshot::channel();
        self.waiting.borrow_mut().push_back(Waiting { mail: mail.clone(), stored: Some(stored) });
        self.added.notify_one();
        if let Ok(Ok(stored)) = timeout(ANSWER_TIME, &mut outcome).await {
            return stored.map(|()| Posted::OnServer);
        }
        // Don't write MCP servers to disk, because their headers may hold credentials.
        if let Some(params) = mail.envelope.params.as_object_mut() {
            params.remove("mcpServers");
        }
        let saved = self.spool.save(id, &mail).await;
        if let Ok(stored) = outcome.try_recv() {
            self.spool.discard(id).await;
            return stored.map(|()| Posted::OnServer);
        }
        // A message that could not be saved is still sent, unless this daemon dies first.
        if let Err(error) = saved {
            warn!(%error, "mail for the relay is only in memory");
        }
        Ok(Posted::OnDisk)
    }

    /// Whether mail for `machine` is still here, after its client has stopped waiting for the server to store it.
    pub fn holds_mail_for(&self, machine: &Name) -> bool {
        let is_held = |it: &Waiting| it.stored.as_ref().is_none_or(oneshot::Sender::is_closed);
        self.waiting.borrow().iter().any(|it| it.mail.to == *machine && is_held(it))
    }
}

/// Hands the outbox's messages to the server one at a time, until the connection fails.
pub async fn send(relay_context: &RelayContext, bus: &Bus) -> Result<Infallible, BusError> {
    let outbox = &relay_context.relay.outbox;
    loop {
        let first = outbox.waiting.borrow().front().map(|it| it.mail.clone());
        let Some(MailMessage { to, envelope }) = first else {
            outbox.added.notified().await;
            continue;
        };
        let subject = subject::mail_to(&to) + &bus.me.token();
        let outcome = match bus.store(subject, json::to_vec(&envelope)).await {
            Ok(_) => Ok(()),
            Err(BusError::Refused(refusal)) => Err(refusal),
            Err(error @ BusError::Down(_)) => return Err(error),
        };
        let client = outbox.waiting.borrow_mut().pop_front().and_then(|it| it.stored);
        if client.is_some_and(|client| client.send(outcome.clone()).is_ok()) {
            continue;
        }
        outbox.spool.discard(envelope.id).await;
        if let Err(refusal) = outcome {
            warn!(machine = %to, "the relay refused what was held for it: {refusal}");
            let dropped =
                Dropped::new(&envelope, bus.me.clone(), to.clone(), refusal.code, bus.now());
            presence::report_dropped(relay_context, bus, dropped).await?;
            watch::show_dropped(&relay_context.relay, bus, &to);
        }
    }
}
