//! What each of the editor's methods does.

use std::cmp::Reverse;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, UNIX_EPOCH};

use canopy_wire::Row;
use canopy_wire::acp::Content;
use canopy_wire::event::Activity;
use canopy_wire::jsonrpc;
use canopy_wire::verbs::{
    Done, ListSessions, OpenSession, RemoveSession, RenameSession, SessionOptions, SetEffort,
    SetMode, SetModel,
};
use serde::Deserialize;
use serde_json::{Value, json};
use uuid::Uuid;

use super::Bridge;
use super::options::{self, Options};
use super::rpc::{RpcError, RpcResult, params};
use super::tab::{McpServers, Tab};
use crate::Since;

const PROTOCOL_VERSION: u16 = 1;
const PAGE: usize = 100;

macro_rules! shapes {
    ($($name:ident { $($(#[$attr:meta])* $field:ident: $type:ty),* })*) => {
        $(#[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct $name { $($(#[$attr])* $field: $type),* })*
    };
}

shapes! {
    Initialize { #[serde(rename = "protocolVersion")] _version: u16, client_capabilities: Option<Value> }
    New { cwd: PathBuf, mcp_servers: Option<Vec<Value>> }
    Join { session_id: String, mcp_servers: Option<Vec<Value>> }
    List { cwd: Option<PathBuf>, cursor: Option<String> }
    Named { session_id: String }
    Prompt { session_id: String, prompt: Vec<Content> }
    Mode { session_id: String, mode_id: String }
    Config { session_id: String, config_id: String, value: String }
    Title { session_id: String, title: String }
}

impl Bridge {
    pub(super) async fn answer(&self, id: Value, method: &str, params: Value) {
        if let Some(outcome) = self.route(&id, method, params).await.transpose() {
            self.shared.editor.reply(id, outcome).await;
        }
    }

    /// Runs a method. Returns `None` if its reply is sent elsewhere, in order with the session's
    /// updates.
    async fn route(
        &self,
        id: &Value,
        method: &str,
        given: Value,
    ) -> Result<Option<Value>, RpcError> {
        let later = |()| None;
        match method {
            "initialize" => Ok(Some(self.initialize(params(given)?))),
            "session/new" => self.open(id, params(given)?).await.map(later),
            "session/load" => self.join(id, params(given)?, Since::Start).await.map(later),
            "session/resume" => self.join(id, params(given)?, Since::LastTurns(0)).await.map(later),
            "session/prompt" => {
                let Prompt { session_id, prompt } = params(given)?;
                self.tab(&session_id)?.prompt(id, prompt).await.map(later)
            }
            "session/list" => self.list(params(given)?).await.map(Some),
            "session/close" => {
                let Named { session_id } = params(given)?;
                self.tab(&session_id)?.close().await.map(|()| Some(json!({})))
            }
            "session/set_mode" => {
                let Mode { session_id, mode_id } = params(given)?;
                let set = SetMode { session: key(&session_id)?.into(), permission_mode: mode_id };
                self.shared.call(&set).await?;
                Ok(Some(json!({})))
            }
            "session/set_config_option" => self.configure(params(given)?).await.map(Some),
            "session/set_title" => {
                let Title { session_id, title } = params(given)?;
                let rename = RenameSession { session: key(&session_id)?.into(), title };
                self.shared.call(&rename).await?;
                Ok(Some(json!({"title": rename.title.trim()})))
            }
            "authenticate" => {
                let message = "canopy has no login; sign in with the agent's own command";
                Err(RpcError::new(jsonrpc::INVALID_PARAMS, message))
            }
            _ => Err(RpcError::new(jsonrpc::METHOD_NOT_FOUND, "method not found")),
        }
    }

    /// Handles a notification. JSON-RPC has no way to report its failure.
    pub(super) async fn on_notification(&self, method: &str, params: Value) {
        match method {
            "session/cancel" => {
                if let Some(Ok(tab)) = params["sessionId"].as_str().map(|id| self.tab(id)) {
                    tab.cancel().await;
                }
            }
            "$/cancel_request" => {
                let tabs: Vec<_> = self.tabs.borrow().values().cloned().collect();
                let id = &params["requestId"];
                futures_util::future::join_all(tabs.iter().map(|tab| tab.cancel_request(id))).await;
            }
            _ => {}
        }
    }

    /// Answers `initialize`, always with the bridge's own protocol version. An editor that asked for another version
    /// decides whether to go on.
    fn initialize(&self, Initialize { client_capabilities, .. }: Initialize) -> Value {
        self.shared.editor.declare(client_capabilities.unwrap_or_default());
        json!({
            "protocolVersion": PROTOCOL_VERSION,
            "agentInfo": {"name": "canopy", "version": env!("CARGO_PKG_VERSION")},
            "agentCapabilities": {
                "loadSession": true,
                "promptCapabilities": {"image": true, "embeddedContext": true},
                "mcpCapabilities": {"http": true, "sse": true},
                "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "title": {}},
            },
            "authMethods": [],
        })
    }

    async fn open(&self, id: &Value, New { cwd, mcp_servers }: New) -> Result<(), RpcError> {
        let shared = &self.shared;
        let key = Uuid::new_v4();
        let servers = McpServers::partition(mcp_servers.unwrap_or_default(), &shared.daemon);
        let open = OpenSession {
            cwd,
            agent: shared.defaults.agent.clone(),
            env: shared.defaults.env.clone(),
            mcp_servers: servers.usable.clone(),
            new_key: Some(key),
            ..OpenSession::default()
        };
        shared.call(&open).await?;
        let state = shared.call(&SessionOptions { session: key.into() }).await?;
        if state.state == Activity::Error && state.queue.is_empty() {
            // Remove the failed session: the editor never learns its key, and each retry would
            // leave another behind.
            let _ = shared.call(&RemoveSession { session: key.into(), unless_busy: false }).await;
            let reason = state.reason.unwrap_or_else(|| "the agent did not start".into());
            return Err(RpcError::new(jsonrpc::INTERNAL_ERROR, reason));
        }
        self.tab_for(key).begin(id, &state, servers).await;
        Ok(())
    }

    async fn join(&self, id: &Value, join: Join, since: Since) -> Result<(), RpcError> {
        let servers =
            McpServers::partition(join.mcp_servers.unwrap_or_default(), &self.shared.daemon);
        self.tab_for(key(&join.session_id)?).join(id, since, servers).await
    }

    async fn list(&self, List { cwd, cursor }: List) -> RpcResult {
        // A cursor names the last row returned, so that pages do not shift when sessions come and
        // go.
        let last: Option<(u64, Uuid)> = cursor
            .map(|cursor| serde_json::from_str(&cursor))
            .transpose()
            .map_err(|_| RpcError::new(jsonrpc::INVALID_PARAMS, "unknown cursor"))?;
        // Sessions record their folders with symlinks resolved, so resolve the filter too.
        let resolved = cwd.as_ref().filter(|_| self.shared.daemon.is_on_this_machine());
        let folder = resolved.and_then(|cwd| cwd.canonicalize().ok()).or(cwd.clone());
        let mut list = ListSessions {
            scope: Some("recent".into()),
            include_open: true,
            keyed_only: Some(true),
            project: folder.map(|folder| folder.to_string_lossy().into()),
            until: last.map(|(active, _)| active as f64 / 1000.0),
            ..ListSessions::default()
        };
        let place = |(active, key)| (Reverse(active), key);
        // `until` counts whole seconds, so the listing may begin with rows that an earlier page
        // had.
        let mut given = 0;
        let rows = loop {
            list.limit = Some(given + PAGE + 1);
            let mut rows = self.shared.call(&list).await?.sessions;
            let repeated = rows.partition_point(|row| {
                Some(place((row.last_active_ms, row.key))) <= last.map(place)
            });
            if repeated <= given {
                break rows.split_off(repeated);
            }
            given = repeated;
        };
        let describe = |row: &Row| {
            let active = UNIX_EPOCH + Duration::from_millis(row.last_active_ms);
            json!({
                "sessionId": row.key,
                "cwd": cwd.as_ref().unwrap_or(&row.cwd),
                "title": row.title,
                "updatedAt": humantime::format_rfc3339_millis(active).to_string(),
            })
        };
        let page: Vec<_> = rows.iter().take(PAGE).map(describe).collect();
        let mut result = json!({"sessions": page});
        if let Some([last, _]) = rows.get(PAGE - 1..=PAGE) {
            result["nextCursor"] = json!([last.last_active_ms, last.key]).to_string().into();
        }
        Ok(result)
    }

    async fn configure(&self, Config { session_id, config_id, value }: Config) -> RpcResult {
        let shared = &self.shared;
        let key = key(&session_id)?;
        let current = async || {
            shared
                .call(&SessionOptions { session: key.into() })
                .await
                .map(|state| Options::of(&state))
        };
        let session = key.into();
        match config_id.as_str() {
            _ if value == options::UNSET && current().await?.is_unset(&config_id) => {
                Done::default()
            }
            options::MODE => shared.call(&SetMode { session, permission_mode: value }).await?,
            options::MODEL => shared.call(&SetModel { session, model: value }).await?,
            options::EFFORT => shared.call(&SetEffort { session, effort: value }).await?,
            _ => {
                return Err(RpcError::new(
                    jsonrpc::INVALID_PARAMS,
                    "the options are mode, model and effort",
                ));
            }
        };
        Ok(json!({"configOptions": current().await?.config()}))
    }

    fn tab(&self, session_id: &str) -> Result<Rc<Tab>, RpcError> {
        self.tabs.borrow().get(&key(session_id)?).cloned().ok_or_else(Tab::not_open)
    }

    fn tab_for(&self, key: Uuid) -> Rc<Tab> {
        let mut tabs = self.tabs.borrow_mut();
        // Drop unused tabs. An open tab is also held by its feed, and one that is being opened by
        // its request.
        tabs.retain(|_, tab| Rc::strong_count(tab) > 1);
        tabs.entry(key).or_insert_with(|| Tab::new(self.shared.clone(), key).into()).clone()
    }
}

/// Parses a session id. Only the canonical spelling is accepted, since updates carry that spelling.
fn key(session_id: &str) -> Result<Uuid, RpcError> {
    let key = Uuid::try_parse(session_id).ok().filter(|key| key.to_string() == session_id);
    key.ok_or_else(|| {
        RpcError::new(jsonrpc::NOT_FOUND, "no such session; a sessionId is a whole key")
    })
}
