//! Delivers a session's events exactly once and in order, across restarts of the daemon.

use std::convert::Infallible;
use std::time::Duration;

use canopy_wire::acp::Update;
use canopy_wire::event::Event;
use canopy_wire::{
    Attach, Compression, ErrorCode, FromClient, FromDaemon, Seq, Snapshot, StatusLine, json,
};
use serde_json::Value;
use tokio::sync::mpsc;
use tokio::task::AbortHandle;
use uuid::Uuid;

use crate::link::{Disconnect, LinkError, frame_in};
use crate::{Endpoint, Error};

/// How many times an `unavailable` refusal is retried. A crashed actor restarts well within this.
const MAX_REFUSALS: u32 = 40;
const OFFLINE_RETRY_INTERVAL: Duration = Duration::from_millis(500);

/// Where in a session's history to begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Since {
    Start,
    LastTurns(usize),
    After(Seq),
}

#[derive(Clone, Debug, PartialEq)]
pub enum SessionUpdate {
    Events {
        seq: Seq,
        events: Vec<Event>,
    },
    /// The history has been delivered, and later events are live. This comes again after each
    /// reconnection.
    CaughtUp {
        seq: Seq,
        state: Box<Snapshot>,
    },
    /// The session's new state, sent after the events that changed it.
    State(Box<Snapshot>),
    /// The status line, sent after each `CaughtUp` and whenever it changes. Only for
    /// [`Follower::with_status`].
    Status(StatusLine),
    /// The daemon has accepted the connection. `before` is the cursor that `read_events` takes to return earlier
    /// history. Only for [`Follower::with_status`].
    Attached {
        before: Seq,
    },
    /// The daemon is gone, and the agent keeps working. If the daemon was `stopped` on purpose, the
    /// follower starts no other.
    Disconnected {
        stopped: bool,
    },
}

pub struct Follower {
    update: mpsc::Receiver<Result<SessionUpdate, Error>>,
    task: AbortHandle,
}

impl Follower {
    /// Attaches in the background; a refusal comes from [`Self::next`]. Attaching starts no agent.
    pub fn attach(endpoint: Endpoint, key: Uuid, since: Since) -> Self {
        Self::start(endpoint, key, since, Detail::Plain)
    }

    /// Like [`Self::attach`], and also delivers [`SessionUpdate::Status`] and
    /// [`SessionUpdate::Attached`]. A session on a machine that cannot stream it is summarised. When
    /// the link changes, the follower fails with `unknown_cursor`, and the caller must start
    /// afresh.
    pub fn with_status(endpoint: Endpoint, key: Uuid, since: Since) -> Self {
        Self::start(endpoint, key, since, Detail::Status)
    }

    /// Like [`Self::attach`], for forwarding events: tool calls come as [`Update::Other`], so that
    /// they keep every field.
    pub(crate) fn relay(endpoint: Endpoint, key: Uuid, since: Since) -> Self {
        Self::start(endpoint, key, since, Detail::WholeToolCalls)
    }

    fn start(endpoint: Endpoint, key: Uuid, since: Since, detail: Detail) -> Self {
        let (sender, update) = mpsc::channel(1);
        let cursor = Cursor { endpoint, key, since, sender, detail, attached: false };
        let task = tokio::spawn(cursor.run());
        Self { update, task: task.abort_handle() }
    }

    /// Returns the next update. This is cancel safe. After an error, the follower delivers nothing more.
    pub async fn next(&mut self) -> Result<SessionUpdate, Error> {
        self.update.recv().await.unwrap_or(Err(Error::NotRunning))
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Detail {
    Plain,
    Status,
    WholeToolCalls,
}

struct Cursor {
    endpoint: Endpoint,
    key: Uuid,
    since: Since,
    sender: mpsc::Sender<Result<SessionUpdate, Error>>,
    detail: Detail,
    /// Whether the current connection has delivered any of the session's events or state.
    attached: bool,
}

impl Cursor {
    async fn run(mut self) {
        let mut grace = Some(Duration::ZERO);
        let mut refusals = 0;
        loop {
            let Err(cause) = self.follow(grace).await;
            refusals = if self.attached || matches!(cause, LinkError::Disconnected(_)) {
                0
            } else {
                refusals + 1
            };
            let disconnect = match cause {
                LinkError::Disconnected(disconnect) => disconnect,
                LinkError::Failed(error)
                    if error.code() == Some(ErrorCode::Unavailable) && refusals < MAX_REFUSALS =>
                {
                    Disconnect::Vanished
                }
                // Keep retrying: a lost link can take hours to come back, and the session will
                // still be there.
                LinkError::Failed(Error::Offline { .. })
                    if matches!(self.since, Since::After(_)) =>
                {
                    Disconnect::Vanished
                }
                LinkError::Failed(error)
                    if error.code() == Some(ErrorCode::MachineOffline)
                        && (matches!(self.since, Since::After(_))
                            || self.detail == Detail::Status) =>
                {
                    tokio::time::sleep(OFFLINE_RETRY_INTERVAL).await;
                    Disconnect::Vanished
                }
                // No daemon can start, perhaps because of a mistake in the settings. The agent
                // keeps working, so wait until someone fixes that and starts one.
                LinkError::Failed(Error::StartFailed { .. })
                    if matches!(self.since, Since::After(_)) =>
                {
                    self.attached = true;
                    Disconnect::Stopping
                }
                LinkError::Failed(error) => return self.tell(Err(error)).await,
            };
            grace = if self.attached { disconnect.grace() } else { disconnect.grace_after(grace) };
            if std::mem::take(&mut self.attached) {
                self.tell(Ok(SessionUpdate::Disconnected {
                    stopped: disconnect == Disconnect::Stopping,
                }))
                .await;
            } else {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }

    async fn follow(&mut self, grace: Option<Duration>) -> Result<Infallible, LinkError> {
        let mut link = self.endpoint.dial(grace).await.map_err(LinkError::Failed)?;
        let (after, turns) = match self.since {
            Since::Start => (None, None),
            Since::LastTurns(turns) => (None, Some(turns)),
            Since::After(seq) => (Some(seq), None),
        };
        let compress = (!self.endpoint.is_on_this_machine()).then_some(Compression::Brotli);
        let status = self.detail == Detail::Status;
        let attach = Attach {
            session: self.key.into(),
            events: true,
            state: true,
            status,
            after,
            turns,
            compress,
            machine: self.endpoint.machine().map(Into::into),
            summary: status,
            ..Attach::default()
        };
        link.send(&FromClient::Attach(attach)).await?;
        loop {
            let line = link.receive_line().await?;
            let frame = frame_in(&line)?;
            let (seq, update) = match frame {
                FromDaemon::Events { seq, mut events } => {
                    if self.detail == Detail::WholeToolCalls {
                        restore_tool_calls(&mut events, &line);
                    }
                    (seq, SessionUpdate::Events { seq, events })
                }
                FromDaemon::CaughtUp { seq, state } => {
                    (seq, SessionUpdate::CaughtUp { seq, state })
                }
                FromDaemon::State { seq, state } => (seq, SessionUpdate::State(state)),
                FromDaemon::AttachOk { before, .. } if status => {
                    self.tell(Ok(SessionUpdate::Attached { before })).await;
                    continue;
                }
                FromDaemon::Status(status) => {
                    self.tell(Ok(SessionUpdate::Status(status))).await;
                    continue;
                }
                _ => continue,
            };
            (self.since, self.attached) = (Since::After(seq), true);
            self.tell(Ok(update)).await;
        }
    }

    async fn tell(&self, update: Result<SessionUpdate, Error>) {
        // A failed send can be ignored, since dropping the `Follower` aborts this task.
        let _ = self.sender.send(update).await;
    }
}

/// Replaces each parsed tool call with its original JSON from `line`, the frame that `events` came
/// in.
fn restore_tool_calls(events: &mut [Event], line: &[u8]) {
    let mut frame = None;
    for (place, event) in events.iter_mut().enumerate() {
        if let Event::Update { update: update @ (Update::ToolCall(_) | Update::ToolCallUpdate(_)) } =
            event
            && let Ok(frame) = frame.get_or_insert_with(|| json::parse_own::<Value>(line))
        {
            *update = Update::Other(frame["events"][place]["update"].take());
        }
    }
}
