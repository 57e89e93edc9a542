//! A session that the editor has open, and what the editor does to it.

use std::cell::RefCell;
use std::rc::Rc;

use canopy_wire::acp::{Content, Update};
use canopy_wire::event::Severity;
use canopy_wire::jsonrpc;
use canopy_wire::verbs::{Cancel, FindSession, SendMessage, SessionStatus, WithdrawMessage};
use canopy_wire::{ErrorCode, Snapshot, is_served_by_url, json};
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use super::dialogs::Dialogs;
use super::feed::Feed;
use super::options::Options;
use super::prompts::{self, Prompts};
use super::rpc::{RpcError, RpcResult};
use super::{Shared, updates};
use crate::{Control, Endpoint, Error, Since};

pub struct Tab {
    pub shared: Rc<Shared>,
    pub key: Uuid,
    pub prompts: RefCell<Prompts>,
    pub options: RefCell<Options>,
    pub dialogs: Dialogs,
    /// Prompts and cancels lock this connection in turn, so they reach the daemon in the editor's
    /// order.
    connection: Mutex<Control>,
    mcp_servers: RefCell<Vec<Value>>,
    feed: RefCell<Option<AbortOnDropHandle<()>>>,
}

/// The editor's MCP servers.
pub struct McpServers {
    pub usable: Vec<Value>,
    /// The servers that the daemon would refuse. An editor sends all that it has, so they are
    /// skipped.
    left_out: Vec<Value>,
}

impl McpServers {
    pub fn partition(servers: Vec<Value>, daemon: &Endpoint) -> Self {
        let (usable, left_out) =
            servers.into_iter().partition(|server| daemon.is_local() || is_served_by_url(server));
        Self { usable, left_out }
    }
}

impl Tab {
    pub fn new(shared: Rc<Shared>, key: Uuid) -> Self {
        Self {
            connection: Control::new(shared.daemon.clone()).into(),
            shared,
            key,
            prompts: RefCell::default(),
            options: RefCell::default(),
            dialogs: Dialogs::default(),
            mcp_servers: RefCell::default(),
            feed: RefCell::default(),
        }
    }

    pub fn not_open() -> RpcError {
        RpcError::new(jsonrpc::NOT_FOUND, "that session is not open here; load or resume it first")
    }

    fn is_open(&self) -> bool {
        self.feed.borrow().is_some()
    }

    /// Starts following a new session. The reply goes first, since the editor needs the id before
    /// any update.
    pub async fn begin(self: Rc<Self>, id: &Value, state: &Snapshot, servers: McpServers) {
        let _connection = self.connection.lock().await;
        self.options.replace(Options::of(state));
        let mut result = self.options.borrow().result();
        result["sessionId"] = json!(self.key);
        self.shared.editor.reply(id.clone(), Ok(result)).await;
        self.use_servers(servers).await;
        self.follow(Feed::new(self.clone(), Since::Start));
    }

    /// Replays the history from `since`, replies to the editor, and then follows live events.
    pub async fn join(
        self: Rc<Self>,
        id: &Value,
        since: Since,
        servers: McpServers,
    ) -> Result<(), RpcError> {
        let _connection = self.connection.lock().await;
        self.feed.take();
        self.dialogs.withdraw_all(&self).await;
        // If the editor still awaits the outcome of a prompt, replay every event, because that outcome
        // may be among the events that the previous feed missed.
        let from = if self.prompts.borrow().is_empty() { since } else { Since::Start };
        self.prompts.borrow_mut().rewind();
        let mut feed = Feed::new(self.clone(), from);
        let state = match feed.replay(since == Since::Start).await.map_err(RpcError::from) {
            Ok(state) => state,
            Err(rpc_error) => {
                self.detach(&Err(rpc_error.clone())).await;
                return Err(rpc_error);
            }
        };
        let result = self.options.borrow().result();
        self.shared.editor.reply(id.clone(), Ok(result)).await;
        self.use_servers(servers).await;
        self.show(Update::AvailableCommandsUpdate { available_commands: state.commands }).await;
        self.dialogs.sync_with(&self, &state.requests).await;
        self.follow(feed);
        Ok(())
    }

    fn follow(&self, feed: Feed) {
        self.feed.replace(Some(AbortOnDropHandle::new(tokio::task::spawn_local(feed.run()))));
    }

    /// Keeps the usable MCP servers for later prompts, and warns of those that are left out.
    async fn use_servers(&self, McpServers { usable, left_out }: McpServers) {
        self.mcp_servers.replace(usable);
        if !left_out.is_empty() {
            let names: Vec<_> = left_out.iter().filter_map(|it| it["name"].as_str()).collect();
            let message = format!(
                "an editor that connects over the network may not start programs, so these MCP servers are left out: {}",
                names.join(", ")
            );
            self.show_notice(Severity::Warning, &message).await;
        }
    }

    /// Sends a prompt to the daemon. The feed replies to the editor, after the turn's last update.
    pub async fn prompt(&self, id: &Value, content: Vec<Content>) -> Result<(), RpcError> {
        let mut connection = self.connection.lock().await;
        if !self.is_open() {
            return Err(Self::not_open());
        }
        let reply_id = Uuid::new_v4().to_string();
        self.prompts.borrow_mut().add(id.clone(), reply_id.clone());
        let send = SendMessage {
            session: self.key.into(),
            reply_id: Some(reply_id.clone()),
            attachments: content,
            env: self.shared.defaults.env.clone(),
            mcp_servers: self.mcp_servers.borrow().clone(),
            ..SendMessage::default()
        };
        if let Err(error) = connection.call(&send).await {
            self.settle(Some(&reply_id), &Err(error.into())).await;
        }
        Ok(())
    }

    /// Cancels the running turn, whichever client began it, as `canopy cancel` does.
    pub async fn cancel(&self) {
        let mut connection = self.connection.lock().await;
        // Name a prompt in the cancel, which makes the request safe to send again.
        let reply_id = self.prompts.borrow().reply_ids().pop();
        if let Err(error) = connection.call(&self.cancellation(reply_id)).await {
            self.show_notice(
                Severity::Error,
                &format!("the turn may still be running, because cancelling it failed: {error}"),
            )
            .await;
        }
    }

    /// Withdraws or cancels the prompt that has this JSON-RPC id, if it is this session's.
    pub async fn cancel_request(&self, id: &Value) {
        let mut connection = self.connection.lock().await;
        let Some(reply_id) = self.prompts.borrow().reply_id_of(id) else { return };
        match self.withdraw(&mut connection, &reply_id).await {
            // Settle the prompt without waiting for the feed, or a cancel that follows would name
            // it.
            Ok(true) => self.settle(Some(&reply_id), &prompts::cancelled()).await,
            Ok(false) => {
                let _ = connection.call(&self.cancellation(Some(reply_id))).await;
            }
            Err(_) => {}
        }
    }

    /// Cancels the work that only this editor has an interest in. The reaper later stops the agent
    /// if nobody needs it.
    pub async fn close(&self) -> Result<(), RpcError> {
        let mut connection = self.connection.lock().await;
        if !self.is_open() {
            return Err(Self::not_open());
        }
        let ours = self.prompts.borrow().reply_ids();
        // Withdraw the last prompt first, so that none starts when the one before it is cancelled.
        for reply_id in ours.into_iter().rev() {
            if self.withdraw(&mut connection, &reply_id).await? {
                continue;
            }
            let status = SessionStatus { session: self.key.into(), reply_id: None };
            let status = connection.call(&status).await?;
            let row = connection.call(&FindSession { query: self.key.to_string() }).await?;
            if status.queue.is_empty() && row.clients <= 1 {
                connection.call(&self.cancellation(Some(reply_id))).await?;
            }
        }
        self.detach(&prompts::cancelled()).await;
        Ok(())
    }

    fn cancellation(&self, reply_id: Option<String>) -> Cancel {
        Cancel { session: self.key.into(), reply_id, keep_queue: false }
    }

    /// Takes a waiting prompt out of the queue. Returns false if the agent already has the prompt.
    pub async fn withdraw(&self, control: &mut Control, reply_id: &str) -> Result<bool, Error> {
        let withdraw = WithdrawMessage { session: self.key.into(), reply_id: reply_id.into() };
        match control.call(&withdraw).await {
            Err(error) if error.code() == Some(ErrorCode::AlreadyStarted) => Ok(false),
            outcome => outcome.map(|_| true),
        }
    }

    /// Stops following the session, closes its dialogs and answers each of the editor's prompts with
    /// `outcome`, so that the editor is not left waiting.
    pub async fn detach(&self, outcome: &RpcResult) {
        self.feed.take();
        self.dialogs.withdraw_all(self).await;
        self.settle(None, outcome).await;
    }

    /// Answers the editor's prompt `reply_id` with `outcome`, or every prompt if that is `None`.
    pub async fn settle(&self, reply_id: Option<&str>, outcome: &RpcResult) {
        self.prompts.borrow_mut().settle(reply_id, outcome);
        self.send_replies().await;
    }

    pub async fn send_replies(&self) {
        while self.shared.editor.send_with(|| self.prompts.borrow_mut().take_reply()).await {}
    }

    pub async fn show(&self, update: Update) {
        self.show_raw(json::to_value(&update)).await;
    }

    pub async fn show_notice(&self, severity: Severity, message: &str) {
        self.show_raw(json!({"sessionUpdate": "notice", "severity": severity, "title": message}))
            .await;
    }

    async fn show_raw(&self, update: Value) {
        let editor = &self.shared.editor;
        if let Some(update) = updates::adapt_to_editor(update, |capability| editor.can(capability))
        {
            let mut params = json!({"sessionId": self.key});
            params["update"] = update;
            editor.notify("session/update", params).await;
        }
    }
}
