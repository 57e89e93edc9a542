//! Serves a summary of a session whose machine cannot stream it: its last reply and its
//! pending requests.
//!
//! The summary uses the same frames as a session's event stream, so clients need no second way to
//! draw a session.

use std::convert::Infallible;

use canopy_fleet::table::{self, MachineReport};
use canopy_wire::acp::{Chunk, Content, Update};
use canopy_wire::event::{Activity, Event, Severity};
use canopy_wire::verbs::{LatestReply, Reply, Verb, Via};
use canopy_wire::{Attach, ErrorCode, FromDaemon, Seq, Snapshot};
use serde_json::json;
use uuid::Uuid;

use super::{Client, End, Inbox, session_key};
use crate::listeners::connection::serving;

/// The sequence number of every summary frame, since none of them has a position in the session's journal.
pub const SEQ: Seq = 0;

/// Tells the client to attach again from the start, because a summary cannot continue an event
/// stream, nor a stream a summary.
pub fn start_over() -> End {
    let why = "the way to this session's machine has changed; attach without `after`";
    End::attach_error(ErrorCode::UnknownCursor.because(why))
}

pub async fn serve(
    client: &Client,
    inbox: &mut Inbox,
    machine: &str,
    attach: &Attach,
) -> Result<(), End> {
    let fleet = &client.api.fleet.machines;
    let key = session_key(attach).unwrap_or_default();
    let row = fleet.look(machine, |seen| seen.sessions.iter().find(|it| it.key == key).cloned());
    let Some(row) = row.flatten() else {
        return Err(End::attach_error(match client.api.fleet.peers.link(machine) {
            Some(_) => table::offline(machine),
            None => table::needs_direct_link(machine, "opening a stopped session"),
        }));
    };
    let session_id = row.session_id;
    let compress = client.outbox.agree_on(attach.compress);
    let accepted = FromDaemon::AttachOk { session_id, host_session_id: key, before: SEQ, compress };
    client.outbox.send(&accepted).await?;
    client.attached.set(Some(key));
    client.attached_on.replace(Some(machine.into()));
    let message = match fleet.look_via(machine, Via::Relay, |seen| seen.streams) {
        Some(false) => format!(
            "{machine} is reached through the relay, so only the last reply is shown. You can send prompts and answer requests; for history and files, set stream = true under [relay] there, or pair with it."
        ),
        Some(true) | None => {
            format!("{machine} is offline. The conversation will be shown once it is back.")
        }
    };
    let events = vec![Event::Notice { severity: Severity::Info, message }];
    client.outbox.send(&FromDaemon::Events { seq: SEQ, events }).await?;
    let following = async {
        let Err(end) = follow(client, machine, key).await;
        end
    };
    serving::serve(client, inbox, following).await
}

/// Sends the session's reply and state whenever the machine table changes them, until a link to the machine is up.
async fn follow(client: &Client, machine: &str, key: Uuid) -> Result<Infallible, End> {
    let fleet = &client.api.fleet.machines;
    let mut changes = fleet.changes();
    let mut shown = None;
    let mut sent = Snapshot::default();
    let mut warned = Vec::new();
    loop {
        if client.api.fleet.peers.link(machine).is_some_and(|link| link.is_up()) {
            return Err(start_over());
        }
        let seen =
            fleet.look(machine, |seen| (state(seen, key, &sent), seen.replies.get(&key).cloned()));
        let (state, reply) = seen.ok_or_else(|| End::attach_error(table::unknown(machine)))?;
        let id_and_text = |reply: &Reply| Some((reply.status.reply_id.clone(), reply.text.clone()));
        let reply = reply.filter(|reply| id_and_text(reply) != shown);
        let has_changed = reply.is_some() || state != sent;
        if let Some(reply) = reply {
            shown = id_and_text(&reply);
            let events = events(with_full_text(client, machine, key, reply).await);
            client.outbox.send(&FromDaemon::Events { seq: SEQ, events }).await?;
        }
        for dropped in fleet.look(machine, |seen| seen.dropped.clone()).into_iter().flatten() {
            if dropped.key == Some(key) && !warned.contains(&dropped.id) {
                warned.push(dropped.id);
                let notice =
                    Event::Notice { severity: Severity::Warning, message: dropped.to_string() };
                client.outbox.send(&FromDaemon::Events { seq: SEQ, events: vec![notice] }).await?;
            }
        }
        if has_changed {
            sent = state.clone();
            client.outbox.send(&FromDaemon::CaughtUp { seq: SEQ, state: state.into() }).await?;
        }
        // This cannot fail, because the daemon owns the sender and outlives this connection.
        let _ = changes.changed().await;
    }
}

/// Fetches the full text of a truncated reply from `machine`, since the fleet's table has only its
/// beginning. If that fails, returns `reply` as it is.
async fn with_full_text(client: &Client, machine: &str, key: Uuid, reply: Reply) -> Reply {
    if !reply.text_truncated {
        return reply;
    }
    let params = json!({"key": key, "replyId": reply.status.reply_id});
    let answer =
        client.api.fleet.call(&client.peer_channels, machine, LatestReply::NAME, params).await;
    answer.ok().and_then(|answer| serde_json::from_value(answer).ok()).unwrap_or(reply)
}

/// Builds a session's state from its machine's report. A session that is no longer listed there is shown as closed.
fn state(seen: &MachineReport, key: Uuid, earlier: &Snapshot) -> Snapshot {
    let Some(row) = seen.sessions.iter().find(|row| row.key == key) else {
        let (title, cwd) = (earlier.title.clone(), earlier.cwd.clone());
        return Snapshot {
            title,
            cwd,
            state: Activity::Closed,
            ready: true,
            ..Snapshot::default()
        };
    };
    let requests = seen.requests.iter().filter(|pending| pending.key == key);
    Snapshot {
        title: row.title.clone(),
        cwd: row.cwd.clone(),
        state: row.state,
        reason: row.reason.clone(),
        mode: Some(row.permission_mode.clone()),
        model: Some(row.model.clone()).filter(|model| !model.is_empty()),
        ready: true,
        turn_running: seen.online && matches!(row.state, Activity::Working | Activity::Asking),
        requests: requests.map(|pending| pending.request.clone()).collect(),
        ..Snapshot::default()
    }
}

fn events(Reply { status, mut text, text_truncated, ending }: Reply) -> Vec<Event> {
    if text_truncated {
        text.push('…');
    }
    let content = Content::text(text);
    let message_id = Some(Uuid::new_v4().to_string());
    let update = Update::AgentMessageChunk(Chunk { content, message_id, meta: Default::default() });
    let ended = ending.map(|ending| Event::TurnEnded { reply_id: status.reply_id, ending });
    [Event::Update { update }].into_iter().chain(ended).collect()
}
