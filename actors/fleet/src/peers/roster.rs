//! Follows a peer's roster (its open sessions), along with their pending requests and latest
//! replies, and notices when the peer stops answering.

use std::cell::Cell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::time::Duration;

use canopy_client::Piece;
use canopy_shim::now;
use canopy_wire::event::Activity;
use canopy_wire::verbs::{
    LatestReply, MirrorStatus, PendingRequests, Reply, Requests, Subscribe, Verb,
};
use canopy_wire::{ErrorCode, FromDaemon, Millis, Refusal, Roster, Row, json};
use serde_json::Value;
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, timeout};
use uuid::Uuid;

use super::wire::{self, Wire, garbled};
use super::{Peer, cache};
use crate::peers::Peers;
use crate::table::{MAX_ROWS, shorten_reply, without_local_sessions};

/// A peer that leaves this many pings in a row unanswered is offline.
const MISSED_PINGS: u32 = 2;
/// The id of every request whose answer is awaited. One id is enough, because they are sent one at a time.
const ASKED: &str = "asked";
/// How often the peer's cache file is saved, which limits how stale its last-seen time can be.
const SAVE_EVERY: Duration = Duration::from_mins(5);

type Outcome = Result<Value, Refusal>;

/// Copies the peer's rosters into the machine table until the connection fails. Calls `mark_online` once
/// the machine table has the first roster.
pub async fn follow(
    peers: &Peers,
    peer: &Peer,
    Wire { up, mut down }: Wire,
    mark_online: impl FnOnce(),
) -> Result<Infallible, Refusal> {
    let (latest, rosters) = watch::channel(Default::default());
    let (answer, answers) = mpsc::channel(1);
    let missed = Cell::new(0);
    let heard_at = Cell::new(now());
    let read = async {
        loop {
            let frame = wire::receive(&mut down).await?;
            missed.set(0);
            heard_at.set(now());
            match frame {
                FromDaemon::SessionState(_) | FromDaemon::SessionChanges(_) => {
                    latest.send_modify(|roster: &mut Roster| roster.take_in(frame))
                }
                FromDaemon::Response(it) if it.id == ASKED => drop(answer.try_send(it.outcome())),
                _ => {}
            }
        }
    };
    let ping = async {
        let mut saved_at = Instant::now();
        let mut reloads = peers.config.subscribe();
        loop {
            let every = peers.config.settings().http.ping_every;
            if timeout(every, reloads.changed()).await.is_ok() {
                continue;
            }
            if missed.replace(missed.get() + 1) >= MISSED_PINGS {
                return Err(ErrorCode::MachineOffline.because("it has stopped answering"));
            }
            let _ = up.try_send(Ok(wire::request("ping", MirrorStatus::NAME, Value::Null)));
            if saved_at.elapsed() > SAVE_EVERY {
                saved_at = Instant::now();
                peer.report(peers, |seen| seen.last_seen = Some(heard_at.get()));
                cache::save(peers, peer).await;
            }
        }
    };
    let follower =
        Follower { peers, peer, up: &up, answers, heard_at: &heard_at, turns: HashMap::new() };
    let end = tokio::select! {
        biased;
        end = read => end,
        end = follower.copy(rosters, mark_online) => end,
        end = ping => end,
    };
    if peer.is_up() {
        peer.report(peers, |seen| seen.last_seen = Some(heard_at.get()));
    }
    end
}

struct Follower<'a> {
    peers: &'a Peers,
    peer: &'a Peer,
    up: &'a mpsc::Sender<Piece>,
    answers: mpsc::Receiver<Outcome>,
    heard_at: &'a Cell<Millis>,
    /// For each session, how many turns had ended when its reply was read.
    turns: HashMap<Uuid, usize>,
}

impl Follower<'_> {
    /// Copies each roster into the machine table. A session's row is reported together with its
    /// requests and its reply, so that nobody sees the row without them.
    async fn copy(
        mut self,
        mut rosters: watch::Receiver<Roster>,
        mark_online: impl FnOnce(),
    ) -> Result<Infallible, Refusal> {
        self.ask(&Subscribe { changes: true, ..Subscribe::default() }).await?;
        let mut mark_online = Some(mark_online);
        loop {
            // Waiting cannot fail, because the sender outlives this loop.
            let _ = rosters.changed().await;
            let Roster { sessions: listed, removed, .. } = rosters.borrow_and_update().clone();
            let sessions = without_local_sessions(&self.peers.config.home, listed).await;
            let replies = self.new_replies(&sessions).await;
            let is_any_asking = sessions.iter().any(|it| it.state == Activity::Asking);
            let Requests { mut requests } = if is_any_asking {
                self.ask(&PendingRequests::default()).await?
            } else {
                Requests::default()
            };
            requests.truncate(MAX_ROWS);
            let has_other_sessions = sessions.len() != self.turns.len()
                || sessions.iter().any(|row| !self.turns.contains_key(&row.key));
            self.turns = sessions.iter().map(|row| (row.key, row.turns_ended)).collect();
            self.peer.report(self.peers, |seen| {
                seen.online = true;
                seen.reason = None;
                seen.last_seen = Some(self.heard_at.get());
                seen.sessions = sessions;
                seen.requests = requests;
                seen.removed = removed;
                seen.replies.retain(|key, _| self.turns.contains_key(key));
                seen.replies.extend(replies);
            });
            let is_first_roster = mark_online.is_some();
            if let Some(mark_online) = mark_online.take() {
                mark_online();
            }
            if is_first_roster || has_other_sessions {
                cache::save(self.peers, self.peer).await;
            }
        }
    }

    /// Fetches the latest reply of each session that has ended a turn since the last roster.
    async fn new_replies(&mut self, sessions: &[Row]) -> Vec<(Uuid, Reply)> {
        let mut replies = Vec::new();
        for row in sessions {
            if self.turns.get(&row.key).copied().unwrap_or(0) == row.turns_ended {
                continue;
            }
            // The session may be gone by now. If its next turn has begun, skip the reply: the end
            // of that turn will be handled here too.
            let latest = self.ask(&LatestReply { session: row.key.into(), reply_id: None }).await;
            let ended = latest.ok().filter(|reply| reply.ending.is_some());
            replies.extend(ended.map(|reply| (row.key, shorten_reply(reply))));
        }
        replies
    }

    async fn ask<V: Verb>(&mut self, params: &V) -> Result<V::Result, Refusal> {
        // Ignore a failed send: the read loop in `follow` notices when the connection has ended.
        let _ = self.up.send(Ok(wire::request(ASKED, V::NAME, json::to_value(params)))).await;
        let result = self.answers.recv().await.unwrap_or(Ok(Value::Null))?;
        serde_json::from_value(result).map_err(garbled)
    }
}
