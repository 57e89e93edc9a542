//! Carries a client's requests to peers. Each client gets its own connection to each peer, so that its
//! requests stay in order, end when the client leaves, and never delay another client's requests.

use std::cell::RefCell;
use std::collections::HashMap;

use canopy_common::metrics::series;
use canopy_common::task;
use canopy_wire::limits::WIRE_LINE;
use canopy_wire::verbs::Via;
use canopy_wire::{ErrorCode, FromDaemon, Refusal};
use serde_json::Value;
use tokio::sync::{Mutex, mpsc, oneshot};

use super::wire::{self, Wire};
use super::{Link, Peers};

type Outcome = Result<Value, Refusal>;

struct Call {
    verb: String,
    params: Value,
    answer: oneshot::Sender<Outcome>,
}

/// One client's connections to peers. Dropping this closes them once the queued requests have been sent.
pub struct PeerChannels {
    channels: RefCell<HashMap<(String, Via), mpsc::UnboundedSender<Call>>>,
    progress: mpsc::Sender<FromDaemon>,
    progress_reports: Mutex<mpsc::Receiver<FromDaemon>>,
}

impl Default for PeerChannels {
    fn default() -> Self {
        let (progress, progress_reports) = mpsc::channel(1);
        Self { channels: RefCell::default(), progress, progress_reports: progress_reports.into() }
    }
}

impl PeerChannels {
    /// Returns a peer's next progress report on a running request. A slow client misses some reports.
    pub async fn next_progress(&self) -> Option<FromDaemon> {
        self.progress_reports.lock().await.recv().await
    }

    /// Whether this client has a connection over `link`, because it has sent a request there.
    pub fn has_called(&self, link: &Link) -> bool {
        self.channels.borrow().contains_key(&(link.machine().into(), link.via()))
    }

    /// Has the link's machine run a verb as it would for any client on the network.
    pub async fn call(&self, peers: &Peers, link: &Link, verb: &str, params: Value) -> Outcome {
        self.send(peers, link, verb, params).await.unwrap_or_else(|_| {
            let machine = link.machine();
            let message = format!("the link to {machine} broke before it answered; try again");
            Err(ErrorCode::Unavailable.because(message))
        })
    }

    /// Queues a request behind this client's earlier ones. The request is sent even if nobody
    /// awaits its answer.
    pub fn send(
        &self,
        peers: &Peers,
        link: &Link,
        verb: &str,
        params: Value,
    ) -> oneshot::Receiver<Outcome> {
        let (answer, answered) = oneshot::channel();
        let mut channels = self.channels.borrow_mut();
        channels.retain(|_, channel| !channel.is_closed());
        let channel = channels.entry((link.machine().into(), link.via())).or_insert_with(|| {
            let (channel, calls) = mpsc::unbounded_channel();
            let name = wire::task_name(link.machine());
            let (link, progress) = (link.clone(), self.progress.clone());
            task::start(&peers.channels, name, "peer_channel", |_| {
                forward_calls(link, calls, progress)
            });
            channel
        });
        series::PEER_CALLS.only().counter().increment(1);
        // Sending cannot fail: the channel was open just above, and its task has not run since.
        let _ = channel.send(Call { verb: verb.into(), params, answer });
        answered
    }
}

/// Connects over `link`, sends each of `calls` and delivers its answer, until the client or the link has gone.
async fn forward_calls(
    link: Link,
    mut calls: mpsc::UnboundedReceiver<Call>,
    progress: mpsc::Sender<FromDaemon>,
) {
    let Wire { up, mut down } = match link.connect(wire::hello()).await {
        Ok(wire) => wire,
        Err(refusal) => {
            while let Ok(call) = calls.try_recv() {
                let _ = call.answer.send(Err(refusal.clone()));
            }
            return;
        }
    };
    let awaited = RefCell::new(HashMap::new());
    let write = async {
        for id in 0u64.. {
            let Some(Call { verb, params, answer }) = calls.recv().await else { return };
            let line = wire::request(id, &verb, params);
            if line.len() > WIRE_LINE {
                let _ =
                    answer.send(Err(ErrorCode::LineTooLong.because("it is too long to pass on")));
                continue;
            }
            awaited.borrow_mut().insert(id.to_string(), answer);
            let _ = up.send(Ok(line)).await;
        }
    };
    let read = async {
        while let Ok(frame) = wire::receive(&mut down).await {
            match frame {
                FromDaemon::Response(response) => {
                    let answer = awaited.borrow_mut().remove(&response.id);
                    let _ = answer.map(|answer| answer.send(response.outcome()));
                }
                FromDaemon::Progress { .. } | FromDaemon::Heartbeat { .. } => {
                    let _ = progress.try_send(frame);
                }
                _ => {}
            }
        }
    };
    tokio::select! {
        () = write => {}
        () = read => {}
        () = link.lost() => {}
    }
}
