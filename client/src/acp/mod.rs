//! An agent for editors that speak the Agent Client Protocol (v1), and a plain client of the
//! daemon.
//!
//! An ACP `sessionId` is a session's key. No state here needs to outlive the editor: the daemon
//! owns the turn, the queue and the open requests, and [`Control`] and [`crate::Follower`] hide its
//! restarts.

mod dialogs;
mod editor;
mod feed;
mod methods;
mod options;
mod prompts;
mod questions;
mod rpc;
mod stdio;
mod tab;
mod updates;

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;
use std::time::Duration;

use canopy_wire::environment::Environment;
use canopy_wire::jsonrpc;
use canopy_wire::verbs::Verb;
use editor::Editor;
use rpc::{Message, RpcError};
use serde_json::Value;
use tab::Tab;
use tokio::sync::mpsc;
use tokio::task::LocalSet;
use tokio_util::task::TaskTracker;
use uuid::Uuid;

use crate::{Control, Endpoint, Error, Piece, Pipe};

pub use stdio::serve_stdio;

/// How many requests may be in flight at once. A prompt counts only until the daemon has accepted
/// it.
const MAX_IN_FLIGHT: usize = 256;
/// How long the last requests and answers of an editor that has left may take to reach the daemon.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);

/// The agent and the environment that sessions are opened and woken with.
#[derive(Clone, Debug, Default)]
pub struct SessionDefaults {
    pub agent: Option<String>,
    /// The environment is sent only to a daemon on this machine.
    pub env: Option<Environment>,
}

/// Serves one editor until it disconnects. Disconnecting answers no request and ends no turn.
pub async fn serve(Pipe { inbox, outbox }: Pipe, daemon: Endpoint, defaults: SessionDefaults) {
    let editor = Editor::new(outbox);
    let shared = Rc::new(Shared { editor, daemon, defaults, tasks: TaskTracker::new() });
    let bridge = Rc::new(Bridge { shared, tabs: RefCell::default() });
    LocalSet::new().run_until(bridge.run(inbox)).await;
}

/// What every session of a bridge has in common.
struct Shared {
    editor: Editor,
    daemon: Endpoint,
    defaults: SessionDefaults,
    /// Work that is worth finishing after the editor has left.
    tasks: TaskTracker,
}

impl Shared {
    /// Makes a request on a new connection, so that a slow call delays no other.
    async fn call<V: Verb>(&self, params: &V) -> Result<V::Result, Error> {
        Control::new(self.daemon.clone()).call(params).await
    }
}

struct Bridge {
    shared: Rc<Shared>,
    tabs: RefCell<HashMap<Uuid, Rc<Tab>>>,
}

impl Bridge {
    async fn run(self: Rc<Self>, mut inbox: mpsc::Receiver<Piece>) {
        let Shared { editor, tasks, .. } = &*self.shared;
        let listen = async {
            while let Some(piece) = inbox.recv().await {
                let message = match piece {
                    Ok(line) if line.trim_ascii().is_empty() => continue,
                    Ok(line) => Message::read(&line),
                    Err(error) => Message::Malformed {
                        id: Value::Null,
                        rpc_error: RpcError::new(jsonrpc::INVALID_REQUEST, error.to_string()),
                    },
                };
                self.dispatch(message).await;
            }
        };
        tokio::select! {
            biased;
            () = listen => {}
            () = editor.stopped_reading() => {}
        }
        editor.stopped_sending();
        tasks.close();
        let _ = tokio::time::timeout(DRAIN_TIMEOUT, tasks.wait()).await;
    }

    /// Handles one message from the editor, in a task of its own if that takes time. Tasks first run in the order in
    /// which they were spawned, which keeps a cancel behind its prompt.
    async fn dispatch(self: &Rc<Self>, message: Message) {
        let Shared { editor, tasks, .. } = &*self.shared;
        let bridge = self.clone();
        match message {
            Message::Request { id, .. } if tasks.len() >= MAX_IN_FLIGHT => {
                let message = format!("{MAX_IN_FLIGHT} requests are under way, which is the limit");
                editor.reply(id, Err(RpcError::new(jsonrpc::INTERNAL_ERROR, message))).await;
            }
            Message::Request { id, method, params } => {
                tasks.spawn_local(async move { bridge.answer(id, &method, params).await });
            }
            // Notifications have a higher limit, so that a cancel gets through when requests no
            // longer do.
            Message::Notification { .. } if tasks.len() >= 2 * MAX_IN_FLIGHT => {}
            Message::Notification { method, params } => {
                tasks.spawn_local(async move { bridge.on_notification(&method, params).await });
            }
            Message::Response { id, result } => editor.replied(&id, result),
            Message::Malformed { id, rpc_error } => editor.reply(id, Err(rpc_error)).await,
        }
    }
}
