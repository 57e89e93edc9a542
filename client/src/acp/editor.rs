//! The connection to the editor. Messages are not buffered: a sender waits until the editor reads.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;

use canopy_wire::json;
use canopy_wire::jsonrpc;
use canopy_wire::limits::WIRE_LINE;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};

use super::rpc::RpcResult;
use crate::Piece;

pub struct Editor {
    outbox: mpsc::Sender<Piece>,
    /// The editor's `clientCapabilities`.
    capabilities: RefCell<Value>,
    next_id: Cell<u64>,
    /// The dialogs that await a reply, by JSON-RPC id. `None` once the editor has stopped sending.
    pending: RefCell<Option<HashMap<u64, PendingDialog>>>,
}

struct PendingDialog {
    /// The id of the session's request that this dialog shows.
    request_id: String,
    reply: oneshot::Sender<Option<Value>>,
}

/// Why a dialog brought no result.
pub enum DialogError {
    /// The editor replied with an error.
    Failed,
    /// The dialog was withdrawn, or the editor has gone.
    Gone,
}

impl Editor {
    pub fn new(outbox: mpsc::Sender<Piece>) -> Self {
        let pending = Some(HashMap::new()).into();
        Self { outbox, capabilities: RefCell::default(), next_id: Cell::new(0), pending }
    }

    pub fn declare(&self, capabilities: Value) {
        self.capabilities.replace(capabilities);
    }

    /// Whether the editor declared `capability`, which is a JSON pointer such as
    /// `/session/notices`.
    pub fn can(&self, capability: &str) -> bool {
        self.capabilities.borrow().pointer(capability).is_some_and(Value::is_object)
    }

    /// Calls `make` only once there is room for its message, so that nothing is lost if the caller
    /// is dropped while it waits. Returns whether a message was sent.
    pub async fn send_with(&self, make: impl FnOnce() -> Option<Value>) -> bool {
        let Ok(room) = self.outbox.reserve().await else { return false };
        make().map(|message| room.send(Ok(json::fit(&message, WIRE_LINE - 1)))).is_some()
    }

    pub async fn reply(&self, id: Value, outcome: RpcResult) {
        self.send_with(|| Some(jsonrpc::response(id, outcome))).await;
    }

    pub async fn notify(&self, method: &str, params: Value) {
        self.send_with(|| Some(jsonrpc::notification(method, params))).await;
    }

    pub async fn ask(
        &self,
        request_id: &str,
        method: &str,
        params: Value,
    ) -> Result<Value, DialogError> {
        let (reply, replied) = oneshot::channel();
        self.send_with(|| {
            let id = self.next_id.replace(self.next_id.get() + 1);
            let pending = PendingDialog { request_id: request_id.into(), reply };
            self.pending.borrow_mut().as_mut()?.insert(id, pending);
            Some(jsonrpc::request(id, method, params))
        })
        .await;
        replied.await.map_err(|_| DialogError::Gone)?.ok_or(DialogError::Failed)
    }

    /// Delivers the editor's reply to a dialog. A reply to a withdrawn dialog is ignored.
    pub fn replied(&self, id: &Value, result: Option<Value>) {
        let take = |id| self.pending.borrow_mut().as_mut()?.remove(&id);
        if let Some(pending) = id.as_u64().and_then(take) {
            let _ = pending.reply.send(result);
        }
    }

    /// Closes the dialog of a session's request, if one is open.
    pub async fn withdraw(&self, request_id: &str) {
        self.send_with(|| {
            let mut pending = self.pending.borrow_mut();
            let (id, _) =
                pending.as_mut()?.extract_if(|_, it| it.request_id == request_id).next()?;
            Some(jsonrpc::notification("$/cancel_request", json!({"requestId": id})))
        })
        .await;
    }

    pub fn stopped_sending(&self) {
        self.pending.take();
    }

    pub async fn stopped_reading(&self) {
        self.outbox.closed().await;
    }
}
