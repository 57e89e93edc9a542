//! Delivers notices through their channels. Each channel has its own queue, so a dead channel
//! delays no other.

use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::metrics::series;
use futures_util::stream::{FuturesUnordered, StreamExt};
use tokio::sync::{Semaphore, mpsc};
use tracing::{debug, warn};

use super::Notice;
use super::channels::{self, Channel, Failure};
use super::progress::Delivering;
use crate::notifier::Notifier;

/// How many deliveries one channel may have in progress. `BACKLOG` limits how many it may have queued.
const SENT_AT_ONCE: usize = 4;
const BACKLOG: usize = 256;
/// The pauses between delivery attempts, unless the receiver asks for a longer one.
const PAUSES: [Duration; 3] =
    [Duration::from_secs(1), Duration::from_secs(10), Duration::from_mins(1)];
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

pub type Delivery = (Rc<dyn Channel>, Rc<Notice>, Delivering);

pub async fn run(notifier: &Notifier, mut due: mpsc::UnboundedReceiver<Delivery>) {
    let mut queues = HashMap::<String, Rc<Semaphore>>::new();
    let mut under_way = FuturesUnordered::new();
    loop {
        let (channel, notice, delivering) = tokio::select! {
            Some(()) = under_way.next() => continue,
            Some(delivery) = due.recv() => delivery,
            else => return,
        };
        queues.retain(|_, queue| Rc::strong_count(queue) > 1);
        let queue = queues.entry(channel.id().into());
        let queue = queue.or_insert_with(|| Semaphore::new(SENT_AT_ONCE).into()).clone();
        if Rc::strong_count(&queue) > BACKLOG {
            record(&*channel, &Err(format!("{BACKLOG} notifications already wait for it")));
            continue;
        }
        under_way.push(async move {
            let _permit = queue.acquire().await;
            deliver(notifier, channel.id(), &notice).await;
            drop(delivering);
        });
    }
}

pub async fn try_once(
    notifier: &Notifier,
    channel: &dyn Channel,
    notice: &Notice,
) -> Result<(), String> {
    let outcome = channel.send(notifier, notice).await.map_err(Failure::cause);
    record(channel, &outcome);
    outcome
}

/// Sends a notice, and retries temporary failures while the channel exists and the notice still applies.
async fn deliver(notifier: &Notifier, id: &str, notice: &Notice) {
    let mut pauses = PAUSES.into_iter();
    loop {
        let channel = channels::all(notifier).await.into_iter().find(|it| it.id() == id);
        let Some(channel) = channel.filter(|_| notice.still_applies(notifier)) else { return };
        match channel.send(notifier, notice).await {
            Err(Failure::Temporary(_, asked))
                if let Some(pause) = pauses.next().filter(|_| asked <= LONGEST_PAUSE) =>
            {
                tokio::time::sleep(pause.max(asked)).await;
            }
            outcome => return record(&*channel, &outcome.map_err(Failure::cause)),
        }
    }
}

fn record(channel: &dyn Channel, outcome: &Result<(), String>) {
    let to = channel.id();
    let series = match outcome {
        Ok(()) => {
            debug!(to, "notified");
            &series::NOTIFICATIONS
        }
        Err(cause) => {
            warn!(to, "cannot notify: {cause}; `canopy notify test` tries every way");
            &series::NOTIFICATION_FAILURES
        }
    };
    series.of(channel.kind()).counter().increment(1);
}
