//! Keeps agents from answering requests, and from granting rights to themselves or to one another.
//!
//! An agent's tools run as the user, so they reach the Unix socket like any local client. These checks stop
//! an agent that tries the obvious, such as a test file that calls `canopy allow`. They are not a sandbox.

use canopy_common::off_thread;
use canopy_common::process_environment;
use canopy_services::access::Identity;
use canopy_session::fold::Session;
use canopy_shim::process;
use canopy_wire::choices::{DEFAULT_MODE, permissiveness};
use canopy_wire::environment::Environment;
use canopy_wire::event::{Answerer, AnswererKind};
use canopy_wire::verbs::{
    AcceptPeer, AddPeer, AddToken, AnswerRequest, InviteDevice, MergeSession, OpenSession,
    OpenShell, OpenTerminal, RestartSession, SetMode, SubmitJob, TrustFolder, Verb,
};
use canopy_wire::{ErrorCode, Refusal, is_served_by_url};
use serde_json::Value;
use uuid::Uuid;

use crate::Api;

/// Returns the key of this daemon's session that the client process runs inside, if there is one.
async fn session_of(api: &Api, client: &Identity) -> Option<Uuid> {
    let &Identity::Local { pid: Some(pid) } = client else { return None };
    let home = api.config.home.clone();
    // A process that has detached itself cannot be recognized by its ancestors, but it still has
    // the environment variable that names its session.
    let (ancestors, named) = off_thread(move || {
        (process::ancestors(pid), session_variable(pid).filter(|key| home.session(*key).exists()))
    })
    .await;
    let is_ancestor = |session: &Session| {
        let root = session.agent().or(session.lent_to());
        root.is_some_and(|root| ancestors.contains(root))
    };
    api.sessions.registry.loaded().await;
    let sessions = api.sessions.registry.resident();
    let enclosing =
        sessions.iter().find(|handle| handle.session().is_some_and(|it| is_ancestor(&it)));
    enclosing.map(|handle| handle.key).or(named)
}

fn session_variable(pid: u32) -> Option<Uuid> {
    process_environment(pid)
        .iter()
        .find_map(|it| it.strip_prefix(Environment::SESSION)?.strip_prefix('=')?.parse().ok())
}

/// Returns how a session's history identifies `client` when that client answers a request.
pub async fn answerer(api: &Api, client: &Identity) -> Answerer {
    let (kind, name) = match client.clone() {
        Identity::Local { .. } => match session_of(api, client).await {
            Some(key) => (AnswererKind::Agent, Some(key.to_string())),
            None => (AnswererKind::Local, None),
        },
        Identity::Device { name, .. } => (AnswererKind::Device, Some(name)),
        Identity::Token { name } => (AnswererKind::Token, Some(name)),
        Identity::Relay { machine } => (AnswererKind::Relay, machine),
    };
    Answerer { kind, name }
}

/// Refuses a request that would grant a right, if an agent makes it. Call this before the request
/// is forwarded to another machine, because that machine cannot tell who made it.
pub async fn check_request(
    api: &Api,
    client: &Identity,
    verb: &str,
    params: &Value,
) -> Result<(), Refusal> {
    if matches!(verb, OpenTerminal::NAME | OpenShell::NAME) || !params["terminal"].is_null() {
        check_terminal(api, client).await?;
    }
    if verb == AcceptPeer::NAME {
        pairing_machine(client)?;
    }
    if let Some(action) = forbidden_action(verb, params) {
        return check_action(api, client, action).await;
    }
    let Some(wanted) = params["permissionMode"].as_str() else { return Ok(()) };
    let Some(agent) = restricted_agent(api, client).await else { return Ok(()) };
    let is_new = verb == SubmitJob::NAME
        || (verb == OpenSession::NAME && params["resumeSessionId"].is_null());
    let limits = if is_new {
        // A new session may have the mode of the agent that opens it, or the default mode, but no
        // mode that is more permissive than both.
        vec![mode_of(api, agent), Some(DEFAULT_MODE.into())]
    } else {
        let target = params["key"].as_str().and_then(|key| key.parse().ok());
        vec![target.and_then(|key| mode_of(api, key))]
    };
    let is_within = |limit: &str| {
        limit == wanted
            || permissiveness(wanted).is_some_and(|it| Some(it) <= permissiveness(limit))
    };
    if permissiveness(wanted) == Some(0) || limits.iter().flatten().any(|limit| is_within(limit)) {
        return Ok(());
    }
    Err(refusal("widen a permission mode"))
}

/// Returns the machine that may get a token through `accept_peer`. Every other client is refused, also where it asks
/// this daemon to forward the request, because the token would be made in this machine's name.
pub fn pairing_machine(client: &Identity) -> Result<&str, Refusal> {
    match client {
        Identity::Relay { machine: Some(machine) } => Ok(machine),
        _ => Err(ErrorCode::Unsupported
            .because("only a daemon on the relay may ask that; use `add_peer`")),
    }
}

/// Refuses `action` if the client is an agent, unless the setting `agents_may_answer` is on.
pub async fn check_action(api: &Api, client: &Identity, action: &str) -> Result<(), Refusal> {
    restricted_agent(api, client).await.map_or(Ok(()), |_| Err(refusal(action)))
}

/// Refuses a terminal to an agent, whatever the settings say, because commands run there without a request.
pub async fn check_terminal(api: &Api, client: &Identity) -> Result<(), Refusal> {
    match session_of(api, client).await {
        Some(_) => Err(ErrorCode::NotForAgents.because(
            "an agent may not use a session's terminal, and this command runs inside a session; a person must do it",
        )),
        None => Ok(()),
    }
}

/// Refuses a slash command for Claude's own interface unless the owner sends it, because some commands grant rights or
/// sign out.
pub async fn check_prompt(
    api: &Api,
    client: &Identity,
    session: &Session,
    text: &str,
) -> Result<(), Refusal> {
    if session.terminal_options().is_none() || !text.trim_start().starts_with('/') {
        return Ok(());
    }
    if !client.is_owner() {
        return Err(ErrorCode::Unsupported.because(
            "only a person at the session's machine or on a paired device may send a /command to Claude's own interface; ask for it in words",
        ));
    }
    check_action(api, client, "send a /command to Claude's own interface").await
}

async fn restricted_agent(api: &Api, client: &Identity) -> Option<Uuid> {
    if api.config.settings().sessions.agents_may_answer {
        None
    } else {
        session_of(api, client).await
    }
}

fn forbidden_action(verb: &str, params: &Value) -> Option<&'static str> {
    let list = |name: &str| params[name].as_array().map_or(&[][..], Vec::as_slice);
    Some(match verb {
        AnswerRequest::NAME => "answer a request",
        TrustFolder::NAME if params["revoke"] != true => "trust a folder",
        AddToken::NAME | InviteDevice::NAME => "create a login",
        AddPeer::NAME => "add a peer",
        // A merge runs the worktree's scripts as its check, and may push, all without a request.
        MergeSession::NAME if params["preview"] != true => "merge a session",
        RestartSession::NAME if params["replaceEnv"] == true => "replace a session's environment",
        // serde also fills a struct from an array, by position, which would bypass the checks by field name.
        OpenSession::NAME | SetMode::NAME | SubmitJob::NAME | MergeSession::NAME
            if params.is_array() =>
        {
            "send its params as an array"
        }
        // An argument such as `--allowedTools` grants rights too.
        _ if !list("args").is_empty() => "pass arguments to another agent",
        _ if !list("mcpServers").iter().all(is_served_by_url) => "name an MCP server's command",
        _ => return None,
    })
}

fn mode_of(api: &Api, key: Uuid) -> Option<String> {
    let handle = api.sessions.registry.resident().into_iter().find(|handle| handle.key == key)?;
    Some(handle.session()?.row().permission_mode)
}

fn refusal(action: &str) -> Refusal {
    ErrorCode::NotForAgents.because(format!(
        "an agent may not {action}, and this command runs inside a session (under its agent, or with its {}); a person must do it, or set agents_may_answer = true under [sessions] in config.toml and run `canopy daemon reload`",
        Environment::SESSION
    ))
}
