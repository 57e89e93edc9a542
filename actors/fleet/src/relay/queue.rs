//! A durable JetStream consumer, pulled one message at a time. Unacknowledged messages are redelivered.

use std::time::Duration;

use async_nats::jetstream::consumer::{PullConsumer, pull};
use bytes::Bytes;
use futures_util::TryStreamExt;

use super::Bus;
use super::bus::{ANSWER_TIME, BusError};
use crate::formats::subject::{self, JOBS, MAIL, SUBMISSIONS, TAKERS};

/// How long the server waits for a message to be acknowledged or handed back before redelivering it.
const ACK_TIME: Duration = Duration::from_secs(5);
/// How long the server keeps the mail consumer of an absent machine. The mail itself outlasts the consumer.
const UNUSED_TIME: Duration = Duration::from_hours(1);

pub struct Queue<'a> {
    bus: &'a Bus,
    consumer: PullConsumer,
    label: String,
}

pub struct Delivery {
    pub subject: String,
    pub payload: Bytes,
    pub seq: u64,
    /// How many times the message has been delivered, to any machine.
    pub count: u64,
    /// The subject to publish to in order to acknowledge the message. It also works from a later connection.
    pub receipt: String,
}

impl<'a> Queue<'a> {
    /// Opens the queue of this machine's mail, which is delivered in order.
    pub(super) async fn mail(bus: &'a Bus) -> Result<Self, BusError> {
        let config = pull::Config {
            filter_subject: subject::mail_to(&bus.me) + "*",
            max_ack_pending: 1,
            inactive_threshold: UNUSED_TIME,
            ..pull::Config::default()
        };
        Self::open(bus, MAIL, &bus.me.token(), config).await
    }

    /// Opens the queue that all machines share, which holds the submissions of jobs that have not ended.
    pub async fn jobs(bus: &'a Bus) -> Result<Self, BusError> {
        let config = pull::Config {
            filter_subject: SUBMISSIONS.into(),
            max_ack_pending: -1,
            max_waiting: 100_000,
            ..pull::Config::default()
        };
        Self::open(bus, JOBS, TAKERS, config).await
    }

    async fn open(
        bus: &'a Bus,
        stream: &str,
        name: &str,
        config: pull::Config,
    ) -> Result<Self, BusError> {
        let config = pull::Config { durable_name: Some(name.into()), ack_wait: ACK_TIME, ..config };
        let label = format!("{stream}.{name}");
        let stream = bus.stream(stream).await?;
        let consumer = bus.guard(&label, stream.get_or_create_consumer(name, config)).await?;
        Ok(Self { bus, consumer, label })
    }

    /// How many messages were undelivered or unacknowledged when the queue was opened.
    pub fn backlog(&self) -> u64 {
        let info = self.consumer.cached_info();
        info.num_pending + info.num_ack_pending as u64
    }

    /// Pulls the next message, or returns `None` if none comes within a heartbeat interval (at
    /// least a second). Pulls must be renewed, because a server that has just taken over knows
    /// nothing of earlier pulls.
    pub async fn next(&self) -> Result<Option<Delivery>, BusError> {
        let time_limit = self.bus.settings.heartbeat.max(Duration::from_secs(1));
        let pulled = async {
            let batch = self.consumer.batch().max_messages(1).expires(time_limit);
            batch.messages().await?.try_next().await
        };
        let message = self.bus.guard_for(time_limit + ANSWER_TIME, &self.label, pulled).await?;
        Ok(message.and_then(|message| {
            Some(Delivery {
                seq: message.info().ok()?.stream_sequence,
                count: message.info().ok()?.delivered.unsigned_abs(),
                receipt: message.reply.as_ref()?.to_string(),
                subject: message.subject.to_string(),
                payload: message.payload.clone(),
            })
        }))
    }
}

impl Bus {
    pub async fn acknowledge(&self, receipt: &str) -> Result<(), BusError> {
        self.publish(receipt.into(), b"+ACK".into()).await
    }

    /// Returns a message to its queue, to be delivered again after `delay`.
    pub async fn hand_back(&self, receipt: &str, delay: Duration) -> Result<(), BusError> {
        let verdict = match delay.as_nanos() {
            0 => "-NAK".into(),
            nanos => format!(r#"-NAK {{"delay":{nanos}}}"#),
        };
        self.publish(receipt.into(), verdict.into()).await
    }
}
