//! A daemon is its clients' way to other machines: what names a session elsewhere is sent there.

mod pipe;
mod summary;

use std::time::Duration;

use canopy_wire::verbs::{AnswerRequest, FindSession, ReportPresence, Verb, Via};
use canopy_wire::{Attach, ErrorCode, Refusal, Row, json};
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::Value;
use uuid::Uuid;

use super::request::Request;
use super::transport::Inbox;
use super::{Client, End, verbs};
use crate::access::agents;
use crate::daemon::Daemon;
use crate::fleet;

/// Less of a key could be a slip for a local title.
const SHORTEST_PREFIX: usize = 4;
/// How long a key that no machine lists waits for the peers to say whether it is a stopped one of theirs.
const INQUIRY_TIME: Duration = Duration::from_secs(2);

/// Runs a request on whichever machine has its session.
pub async fn run(request: &Request<'_>, verb: &str, mut params: Value) -> Result<Value, Refusal> {
    let (daemon, client) = (request.daemon, request.client);
    agents::check_request(daemon, &client.identity, verb, &params).await?;
    if let Some(machine) = destination(client, verb, &mut params).await? {
        request.step_aside();
        return Box::pin(daemon.fleet.call(daemon, &client.caller, &machine, verb, params)).await;
    }
    let may_look_further = verb == FindSession::NAME && !client.is_forwarded.get();
    let query = params["query"].as_str().filter(|_| may_look_further).map(str::to_owned);
    match (verbs::run(request, verb, params).await, query) {
        (Err(not_here), Some(query)) if not_here.code == ErrorCode::NoSuchSession => {
            request.step_aside();
            Box::pin(find_elsewhere(client, &query, not_here)).await
        }
        (outcome, _) => outcome,
    }
}

/// Serves a session connection for a session on `machine`, by the best way that there is.
pub async fn attach(
    client: &Client,
    inbox: &mut Inbox,
    machine: &str,
    attach: Attach,
    opening: Value,
) -> Result<(), End> {
    let (fleet, peer) = (&client.daemon.fleet, client.daemon.peers.get(machine));
    fleet.joined().await;
    if !fleet.knows(machine) {
        return Err(End::attach_error(fleet::unknown(machine)));
    }
    let is_relayed = fleet.machine(machine, Via::Relay).is_some_and(|it| it.online);
    let is_up = peer.as_ref().is_some_and(|peer| peer.is_up());
    match (peer, attach.after) {
        (_, Some(summary::SEQ)) if attach.summary => Err(summary::start_over()),
        (Some(peer), _) if is_up => pipe::carry(client, inbox, &peer, &attach, opening).await,
        (_, Some(_)) if attach.summary && is_relayed => Err(summary::start_over()),
        (_, None) if attach.summary => summary::serve(client, inbox, machine, &attach).await,
        (Some(peer), _) => pipe::carry(client, inbox, &peer, &attach, opening).await,
        (None, _) => {
            Err(End::attach_error(fleet::needs_direct_link(machine, "a session's stream")))
        }
    }
}

/// The other machine that has the session, if any.
pub async fn machine_for(client: &Client, attach: &Attach) -> Result<Option<String>, End> {
    match (&attach.machine, attach.session.key.as_ref().and_then(|key| key.parse().ok())) {
        _ if client.is_forwarded.get() => Ok(None),
        (Some(machine), _) if is_this_machine(&client.daemon, machine) => Ok(None),
        (Some(machine), _) => Ok(Some(machine.clone())),
        (None, Some(key)) => machine_of(client, key).await.map_err(End::attach_error),
        (None, None) => Ok(None),
    }
}

/// The other machine that a request is for, if any. It may also gain the key that it lacked.
async fn destination(
    client: &Client,
    verb: &str,
    params: &mut Value,
) -> Result<Option<String>, Refusal> {
    let Daemon { fleet, registry, .. } = &*client.daemon;
    if client.is_forwarded.get() {
        let why = "this connection leads to one machine; ask on a control connection";
        let refusal = || ErrorCode::NoSuchMachine.because(why);
        return params["machine"].as_str().map_or(Ok(None), |_| Err(refusal()));
    }
    if let Some(machine) = params["machine"].as_str() {
        if is_this_machine(&client.daemon, machine) {
            return Ok(None);
        }
        fleet.joined().await;
        return Ok(Some(machine.into()));
    }
    if fleet.is_empty() || !params.is_object() {
        return Ok(None);
    }
    let is_unnamed = params["key"].is_null() && params["sessionId"].is_null();
    if let Some(machine) = client.attached_on.borrow().clone().filter(|_| is_unnamed) {
        params["key"] = json::to_value(&client.attached.get());
        return Ok(Some(machine));
    }
    if verb == AnswerRequest::NAME && is_unnamed {
        let id = params["requestId"].as_str().unwrap_or_default();
        if registry.asker_of(id).await.is_some() {
            return Ok(None);
        }
        fleet.joined().await;
        let mut asked = fleet.requests(registry);
        asked.retain(|pending| pending.request.request_id == id);
        let [pending] = &asked[..] else { return Ok(None) };
        params["key"] = pending.key.to_string().into();
    }
    match params["key"].as_str().and_then(|key| key.parse().ok()) {
        Some(key) => machine_of(client, key).await,
        None => Ok(None),
    }
}

/// `None` if the session is here, or nowhere.
async fn machine_of(client: &Client, key: Uuid) -> Result<Option<String>, Refusal> {
    let daemon = &*client.daemon;
    let folder = daemon.home.session(key);
    if daemon.fleet.is_empty()
        || daemon.registry.is_open(key)
        || crate::off_thread(move || folder.exists()).await
    {
        return Ok(None);
    }
    daemon.fleet.joined().await;
    if daemon.fleet.owner(key)?.is_none() {
        let (peers, query) = (daemon.peers.all(), key.to_string());
        let asked = peers.iter().filter(|peer| peer.is_up());
        let mut answers: FuturesUnordered<_> = asked
            .map(|peer| daemon.fleet.find(daemon, &client.caller, &peer.name, &query))
            .collect();
        // All are heard, or the quickest could claim another's session.
        let mut claims = 0;
        let all = async {
            while let Some(answer) = answers.next().await {
                claims += usize::from(answer.is_ok());
            }
        };
        let _ = tokio::time::timeout(INQUIRY_TIME, all).await;
        if claims > 1 {
            daemon.fleet.forget(key);
            let message = format!("several machines have that session; name one, as MACHINE:{key}");
            return Err(ErrorCode::AmbiguousSession.because(message));
        }
    }
    daemon.fleet.owner(key)
}

/// For a query that fits no session here: `MACHINE:SESSION`, or the start of a key.
async fn find_elsewhere(client: &Client, query: &str, not_here: Refusal) -> Result<Value, Refusal> {
    let (daemon, caller) = (&*client.daemon, &client.caller);
    if let Some((_, session)) = query.split_once(':').filter(|(it, _)| is_this_machine(daemon, it))
    {
        return Ok(json::to_value(&daemon.registry.find(session).await?));
    }
    let fleet = &daemon.fleet;
    fleet.joined().await;
    if let Some((machine, session)) = query.split_once(':').filter(|(it, _)| fleet.knows(it)) {
        return fleet.find(daemon, caller, machine, session).await;
    }
    if let Ok(key) = Uuid::try_parse(query) {
        let machine = machine_of(client, key).await?.ok_or(not_here)?;
        return fleet.find(daemon, caller, &machine, query).await;
    }
    let (rows, lower) = (fleet.rows(&daemon.registry), query.to_lowercase());
    let begins =
        |row: &&Row| query.len() >= SHORTEST_PREFIX && row.key.to_string().starts_with(&lower);
    let machine = |row: &Row| row.machine.clone().unwrap_or_default();
    match rows.iter().filter(begins).collect::<Vec<_>>()[..] {
        [row] => Ok(json::to_value(row)),
        [row, ..] => Err(ErrorCode::AmbiguousSession.because(format!(
            "{query:?} fits several sessions on other machines; name one as {}:{}",
            machine(row),
            row.key
        ))),
        [] if query.len() >= SHORTEST_PREFIX
            && let Some((key, machine)) = fleet.lately_found(&lower) =>
        {
            fleet.find(daemon, caller, &machine, &key.to_string()).await
        }
        // A title alone never leaves the machine, or `rm docs` could delete another's.
        [] => Err(rows.iter().find(|row| row.title == query).map_or(not_here, |row| {
            let message = format!("no such session here; did you mean {}:{query}?", machine(row));
            ErrorCode::NoSuchSession.because(message)
        })),
    }
}

fn is_this_machine(daemon: &Daemon, name: &str) -> bool {
    daemon.relay.state().is_some_and(|relay| relay.machine == name)
}

/// Adds the other machines' open sessions, and keeps the most recently active first.
pub fn with_other_machines(daemon: &Daemon, mut rows: Vec<Row>) -> Vec<Row> {
    rows.extend(daemon.fleet.rows(&daemon.registry));
    rows.sort_by_key(|row| std::cmp::Reverse(row.last_active_ms));
    rows
}

/// So that a peer does not notify of what is being looked at here.
pub fn pass_on_presence(client: &Client, report: &ReportPresence) {
    let Daemon { fleet, peers, .. } = &*client.daemon;
    for peer in peers.all().into_iter().filter(|it| it.is_up() && !client.is_forwarded.get()) {
        let is_its = |key: &Uuid| {
            let lists = fleet.look_via(&peer.name, Via::Direct, |seen| {
                seen.sessions.iter().any(|row| row.key == *key)
            });
            lists == Some(true) || fleet.was_found_on(*key, &peer.name)
        };
        let visible: Vec<_> = report.visible.iter().copied().filter(is_its).collect();
        let awaiting = report.awaiting.clone().filter(|it| is_its(&it.key));
        if !visible.is_empty() || awaiting.is_some() || client.caller.has_called(&peer) {
            let params = json::to_value(&ReportPresence { visible, awaiting });
            drop(client.caller.send(peer, ReportPresence::NAME, params));
        }
    }
}
