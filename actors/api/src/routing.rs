//! Sends each request to the machine that has its session.

use std::time::Duration;

use canopy_wire::verbs::{AnswerRequest, FindSession, Verb};
use canopy_wire::{ErrorCode, Refusal, Row, json};
use futures_util::stream::{FuturesUnordered, StreamExt};
use serde_json::Value;
use uuid::Uuid;

use crate::caller::Caller;
use crate::request::Request;
use crate::{Api, agents, verbs};

/// The shortest prefix of a key that is looked up on other machines. A shorter query could be a
/// mistyped title of a local session.
const SHORTEST_PREFIX: usize = 4;

/// How long to wait for peers to say whether a key that no machine lists is one of their stopped sessions.
const INQUIRY_TIME: Duration = Duration::from_secs(2);

/// Runs a request on whichever machine has its session.
pub async fn run(request: &Request<'_>, verb: &str, mut params: Value) -> Result<Value, Refusal> {
    let api = request.api;
    let caller = request.caller;
    agents::check_request(api, &caller.identity, verb, &params).await?;
    if let Some(machine) = destination(api, caller, verb, &mut params).await? {
        request.release_lane();
        return Box::pin(api.fleet.call(&caller.peer_channels, &machine, verb, params)).await;
    }
    let may_look_further = verb == FindSession::NAME && !caller.is_forwarded.get();
    let query = params["query"].as_str().filter(|_| may_look_further).map(str::to_owned);
    match (verbs::run(request, verb, params).await, query) {
        (Err(not_here), Some(query)) if not_here.code == ErrorCode::NoSuchSession => {
            request.release_lane();
            Box::pin(find_elsewhere(api, caller, &query, not_here)).await
        }
        (outcome, _) => outcome,
    }
}

/// Returns the other machine that a request is for, if any. If the request names no session, this
/// may add the session's key to `params`.
async fn destination(
    api: &Api,
    caller: &Caller,
    verb: &str,
    params: &mut Value,
) -> Result<Option<String>, Refusal> {
    let fleet = &api.fleet.machines;
    let registry = &api.sessions.registry;
    if caller.is_forwarded.get() {
        let why = "this connection leads to one machine; ask on a control connection";
        let refusal = || ErrorCode::NoSuchMachine.because(why);
        return params["machine"].as_str().map_or(Ok(None), |_| Err(refusal()));
    }
    if let Some(machine) = params["machine"].as_str() {
        if is_this_machine(api, machine) {
            return Ok(None);
        }
        fleet.joined().await;
        return Ok(Some(machine.into()));
    }
    if fleet.is_empty() || !params.is_object() {
        return Ok(None);
    }
    let is_unnamed = params["key"].is_null() && params["sessionId"].is_null();
    if let Some(machine) = caller.attached_on.borrow().clone().filter(|_| is_unnamed) {
        params["key"] = json::to_value(&caller.attached.get());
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
        Some(key) => machine_of(api, caller, key).await,
        None => Ok(None),
    }
}

/// Returns the other machine that has the session `key`. Returns `None` if this machine has the
/// session, or if no machine does.
pub async fn machine_of(api: &Api, caller: &Caller, key: Uuid) -> Result<Option<String>, Refusal> {
    let folder = api.config.home.session(key);
    if api.fleet.machines.is_empty()
        || api.sessions.registry.is_open(key)
        || canopy_common::off_thread(move || folder.exists()).await
    {
        return Ok(None);
    }
    api.fleet.machines.joined().await;
    if api.fleet.machines.owner(key)?.is_none() {
        let links = api.fleet.peers.live_links();
        let query = key.to_string();
        let asked =
            links.iter().map(|it| api.fleet.find(&caller.peer_channels, it.machine(), &query));
        let mut answers: FuturesUnordered<_> = asked.collect();
        // Wait for every peer's answer. Otherwise the quickest peer could claim another peer's session.
        let mut claims = 0;
        let all = async {
            while let Some(answer) = answers.next().await {
                claims += usize::from(answer.is_ok());
            }
        };
        let _ = tokio::time::timeout(INQUIRY_TIME, all).await;
        if claims > 1 {
            api.fleet.machines.forget(key);
            let message = format!("several machines have that session; name one, as MACHINE:{key}");
            return Err(ErrorCode::AmbiguousSession.because(message));
        }
    }
    let owner = api.fleet.machines.owner(key)?;
    if owner.is_none() && !api.sessions.registry.removed_keys().contains(&key) {
        api.fleet.machines.check_complete("that session")?;
    }
    Ok(owner)
}

/// Resolves a query that matches no local session, as `MACHINE:SESSION` or as a key or a key's prefix.
async fn find_elsewhere(
    api: &Api,
    caller: &Caller,
    query: &str,
    not_here: Refusal,
) -> Result<Value, Refusal> {
    let channels = &caller.peer_channels;
    if let Some((_, session)) = query.split_once(':').filter(|(it, _)| is_this_machine(api, it)) {
        return Ok(json::to_value(&api.sessions.registry.find(session).await?));
    }
    let fleet = &api.fleet.machines;
    fleet.joined().await;
    if let Some((machine, session)) = query.split_once(':').filter(|(it, _)| fleet.knows(it)) {
        return api.fleet.find(channels, machine, session).await;
    }
    if let Ok(key) = Uuid::try_parse(query) {
        let machine = machine_of(api, caller, key).await?.ok_or(not_here)?;
        return api.fleet.find(channels, &machine, query).await;
    }
    let rows = fleet.rows(&api.sessions.registry);
    let lower = query.to_lowercase();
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
            api.fleet.find(channels, &machine, &key.to_string()).await
        }
        // A bare title never selects a session on another machine. Otherwise `rm docs` could delete
        // one there by accident.
        [] => Err(rows.iter().find(|row| row.title == query).map_or(not_here, |row| {
            let message = format!("no such session here; did you mean {}:{query}?", machine(row));
            ErrorCode::NoSuchSession.because(message)
        })),
    }
}

/// Whether `name` is the name that the relay knows this machine by.
pub fn is_this_machine(api: &Api, name: &str) -> bool {
    api.fleet.relay.state().is_some_and(|relay| relay.machine == name)
}
