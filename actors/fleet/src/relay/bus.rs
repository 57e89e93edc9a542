//! One connection to the relay's NATS server. No operation on it hangs: each ends when it times
//! out, when the connection is lost, or when the server denies permission.

use std::cell::Cell;
use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::message::PublishMessage;
use async_nats::jetstream::stream::{LastRawMessageErrorKind, RawMessageBuilder, Stream};
use async_nats::{Client, Request, RequestErrorKind, Subscriber, jetstream};
use bytes::Bytes;
use canopy_config::settings;
use canopy_wire::relay::Name;
use canopy_wire::{ErrorCode, Millis, Refusal};
use futures_util::TryStreamExt;
use tokio::sync::broadcast;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

/// How long the server has to answer one operation.
pub const ANSWER_TIME: Duration = Duration::from_secs(5);
/// The error with which a cluster refuses a conditional write while another write to the subject is under way.
const WRITE_IN_FLIGHT: jetstream::ErrorCode =
    jetstream::ErrorCode::STREAM_WRONG_LAST_SEQUENCE_CONSTANT;
const IN_FLIGHT_PAUSE: Duration = Duration::from_millis(20);

pub struct Bus {
    pub me: Name,
    pub settings: settings::Relay,
    /// The id of this connection, which heartbeats carry so that other machines notice a reconnect.
    pub id: Uuid,
    pub(super) jetstream: jetstream::Context,
    client: Client,
    signals: Signals,
    /// The server's clock minus this machine's clock, in milliseconds.
    skew: Cell<i64>,
    since: Instant,
}

/// Events that the NATS client library reports separately from any call.
#[derive(Clone)]
pub struct Signals {
    pub closed: CancellationToken,
    /// The text of each permission error from the server, which quotes the denied subject. The
    /// server never answers the denied call itself.
    pub denials: broadcast::Sender<String>,
}

/// A message in a stream.
pub struct Stored {
    pub subject: String,
    pub seq: u64,
    pub at: Millis,
    pub payload: Bytes,
}

impl Bus {
    pub(super) fn new(
        client: Client,
        signals: Signals,
        me: Name,
        settings: settings::Relay,
    ) -> Self {
        let jetstream = jetstream::new(client.clone());
        Self {
            me,
            settings,
            id: Uuid::new_v4(),
            jetstream,
            client,
            signals,
            skew: Cell::new(0),
            since: Instant::now(),
        }
    }

    /// The current time by the server's clock, which is the one clock that all machines share.
    pub fn now(&self) -> Millis {
        canopy_shim::now().saturating_add_signed(self.skew.get())
    }

    /// Sets [`Self::now`] from one moment as this machine's clock (`here`) and the server's (`there`) showed it.
    pub(super) fn set_clock(&self, here: Millis, there: Millis) {
        self.skew.set(there.cast_signed() - here.cast_signed());
    }

    /// How long this connection has been up. All of this machine's heartbeats in that time were stored.
    pub fn uptime(&self) -> Duration {
        self.since.elapsed()
    }

    /// The largest payload that may be sent, in bytes. This is half of the server's limit, because
    /// a message grows by a third when it is read back from a stream.
    pub fn max_payload(&self) -> usize {
        self.client.max_payload() / 2
    }

    pub fn is_closed(&self) -> bool {
        self.signals.closed.is_cancelled()
    }

    pub(super) fn close(&self) {
        self.signals.closed.cancel();
    }

    pub async fn closed(&self) -> BusError {
        self.signals.closed.cancelled().await;
        down("the connection was lost")
    }

    /// Publishes a message, and returns its sequence number once a stream has stored it. After [`BusError::Down`]
    /// the message may or may not be stored. After any other error it is not stored.
    pub async fn store(&self, subject: String, payload: Vec<u8>) -> Result<u64, BusError> {
        let stored = self.store_as(PublishMessage::build(), subject, payload).await?;
        stored.ok_or_else(|| down("the server took the message for a conditional one"))
    }

    /// Like [`Self::store`], but stores nothing and returns `None` if the subject already has a message.
    pub async fn store_once(
        &self,
        subject: String,
        payload: Vec<u8>,
    ) -> Result<Option<u64>, BusError> {
        let message = PublishMessage::build().expected_last_subject_sequence(0);
        self.store_as(message, subject, payload).await
    }

    async fn store_as(
        &self,
        message: PublishMessage,
        subject: String,
        payload: Vec<u8>,
    ) -> Result<Option<u64>, BusError> {
        self.check_size(&payload)?;
        let message = message.payload(payload.into());
        let stored = async {
            loop {
                let sent = self.jetstream.send_publish(subject.clone(), message.clone());
                let error = match sent.await?.await {
                    Ok(ack) => return Ok(Ok(Some(ack.sequence))),
                    Err(error) => error,
                };
                match error.source().and_then(|it| it.downcast_ref::<jetstream::Error>()) {
                    _ if error.kind() == PublishErrorKind::WrongLastSequence => {
                        return Ok(Ok(None));
                    }
                    // The cluster is still storing another message on this subject, and that write may fail. So
                    // only a second try can tell whether this message is the subject's first.
                    Some(answer) if answer.error_code() == WRITE_IN_FLIGHT => {
                        sleep(IN_FLIGHT_PAUSE).await
                    }
                    Some(answer) => {
                        let message = format!("the relay's server has not stored it: {answer}");
                        return Ok(Err(BusError::Refused(ErrorCode::Storage.because(message))));
                    }
                    None => return Err(error),
                }
            }
        };
        self.guard(&subject, stored).await?
    }

    /// Publishes a message to the current subscribers, without waiting for a stream to store it.
    pub async fn publish(&self, subject: String, payload: Vec<u8>) -> Result<(), BusError> {
        self.guard(&subject, self.client.publish(subject.clone(), payload.into())).await
    }

    /// Publishes a message, and completes only if that fails: with `Ok` if nobody is subscribed to the subject, and
    /// with an error otherwise. If a subscriber gets the message, this stays pending while the connection lasts.
    pub(super) async fn publish_and_await_failure(
        &self,
        subject: String,
        payload: Vec<u8>,
    ) -> Result<(), BusError> {
        self.check_size(&payload)?;
        let request = Request::new().payload(payload.into());
        let request = request.inbox(self.client.new_inbox()).timeout(None);
        let no_responders = async {
            match self.client.send_request(subject.clone(), request).await {
                Err(error) if error.kind() == RequestErrorKind::NoResponders => Ok(()),
                Err(error) => Err(error),
                Ok(_) => std::future::pending().await,
            }
        };
        self.guard_for(Duration::MAX, &subject, no_responders).await
    }

    pub async fn subscribe(&self, subject: String) -> Result<Subscriber, BusError> {
        self.guard(&subject, self.client.subscribe(subject.clone())).await
    }

    /// Returns the latest message on `subject`.
    pub async fn last(&self, stream: &str, subject: &str) -> Result<Option<Stored>, BusError> {
        self.get(stream, |get| get.last_by_subject(subject)).await
    }

    /// Returns the first message after `seq` whose subject matches `filter`.
    pub async fn next(
        &self,
        stream: &str,
        filter: &str,
        seq: u64,
    ) -> Result<Option<Stored>, BusError> {
        self.get(stream, |get| get.sequence(seq + 1).next_by_subject(filter)).await
    }

    pub async fn at(&self, stream: &str, seq: u64) -> Result<Option<Stored>, BusError> {
        self.get(stream, |get| get.sequence(seq)).await
    }

    /// Returns the range of sequence numbers in a stream.
    pub async fn span(&self, stream: &str) -> Result<std::ops::RangeInclusive<u64>, BusError> {
        let state = self.guard(stream, self.stream(stream).await?.get_info()).await?.state;
        Ok(state.first_sequence.max(1)..=state.last_sequence)
    }

    pub(super) async fn subjects(&self, stream: &str) -> Result<Vec<String>, BusError> {
        let source = self.stream(stream).await?;
        let all =
            async { source.info_with_subjects(">").await?.map_ok(|it| it.0).try_collect().await };
        self.guard(stream, all).await
    }

    /// Reads one message through the stream's leader, because a direct get could return stale data.
    async fn get(
        &self,
        stream: &str,
        which: impl FnOnce(RawMessageBuilder) -> RawMessageBuilder,
    ) -> Result<Option<Stored>, BusError> {
        let get = which(self.stream(stream).await?.raw_message_builder());
        let found = async {
            match get.send().await {
                Err(error) if error.kind() == LastRawMessageErrorKind::NoMessageFound => Ok(None),
                found => found.map(Some),
            }
        };
        Ok(self.guard(&format!("GET.{stream}"), found).await?.map(|message| Stored {
            subject: message.subject.to_string(),
            seq: message.sequence,
            at: (message.time.unix_timestamp_nanos() / 1_000_000) as Millis,
            payload: message.payload,
        }))
    }

    pub(super) async fn stream(&self, name: &str) -> Result<Stream<()>, BusError> {
        self.jetstream.get_stream_no_info(name).await.map_err(down)
    }

    fn check_size(&self, payload: &[u8]) -> Result<(), BusError> {
        if payload.len() <= self.max_payload() {
            return Ok(());
        }
        Err(BusError::Refused(ErrorCode::TooLarge.because(format!(
            "that is {} KiB, and the relay takes {} KiB, which is half of its server's max_payload; name a file for the agent to read, or raise that limit",
            payload.len().div_ceil(1024),
            self.max_payload() / 1024
        ))))
    }

    /// Awaits `work`, but fails on a timeout, a lost connection or a permission error. `about` is a part of
    /// the subject that `work` publishes to, and is used to recognize permission errors about it.
    pub(super) async fn guard<T>(
        &self,
        about: &str,
        work: impl Future<Output = Result<T, impl Display>>,
    ) -> Result<T, BusError> {
        self.guard_for(ANSWER_TIME, about, work).await
    }

    pub(super) async fn guard_for<T>(
        &self,
        time_limit: Duration,
        about: &str,
        work: impl Future<Output = Result<T, impl Display>>,
    ) -> Result<T, BusError> {
        let mut denials = self.signals.denials.subscribe();
        let denied = async {
            loop {
                // A denied inbox affects every call, because all answers arrive through the inbox.
                let is_ours = |it: &String| it.contains(about) || it.contains("_INBOX.");
                if let Some(denial) = denials.recv().await.ok().filter(is_ours) {
                    return denial;
                }
            }
        };
        tokio::select! {
            biased;
            outcome = Box::pin(work) => outcome.map_err(down),
            lost = self.closed() => Err(lost),
            denial = denied => Err(BusError::Refused(ErrorCode::Unauthorized.because(format!(
                "the relay's server does not let {} do that ({denial}); `canopy relay user` prints the permissions that a machine needs",
                self.me
            )))),
            () = tokio::time::sleep(time_limit) => Err(down("the server did not answer in time")),
        }
    }
}

/// Why something could not be done on the relay.
#[derive(Clone, Debug)]
pub enum BusError {
    /// The connection cannot be used, for this cause. Whatever was being sent may or may not have arrived.
    Down(String),
    Refused(Refusal),
}

pub fn down(cause: impl Display) -> BusError {
    BusError::Down(cause.to_string())
}

impl From<BusError> for Refusal {
    fn from(error: BusError) -> Self {
        match error {
            BusError::Down(cause) => {
                ErrorCode::RelayDown.because(format!("the relay cannot be used: {cause}"))
            }
            BusError::Refused(refusal) => refusal,
        }
    }
}
