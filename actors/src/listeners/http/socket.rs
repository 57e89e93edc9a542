//! One WebSocket. It carries lines for a connection actor, or for an ACP bridge whose own connections
//! are admitted as any other network client's are.

use std::rc::Rc;

use canopy_client::acp::{self, Terms};
use canopy_client::{Dismissal, Endpoint, Pipe, WebSocket};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tracing::warn;

use crate::access::Grant;
use crate::listeners::Clients;
use crate::listeners::connection::Transport;
use crate::listeners::task::Stopping;

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Wire,
    Acp,
}

pub(super) async fn serve(
    clients: Rc<Clients>,
    upgrade: OnUpgrade,
    protocol: Protocol,
    grant: Grant,
    stopping: Stopping,
) {
    let Ok(stream) = upgrade.await else { return };
    let (socket, (near, far)) = (WebSocket::accepted(TokioIo::new(stream)).await, Pipe::pair());
    if !grant.is_live() {
        return;
    }
    let ping_every = clients.daemon.settings().http.ping_every;
    let (dialer, mut dialed) = mpsc::channel(1);
    match protocol {
        Protocol::Wire => {
            drop(dialer);
            clients.admit(Transport::network(near, grant.identity()));
        }
        Protocol::Acp => {
            start_bridge(near, Endpoint::new(clients.daemon.home.clone()).in_process(dialer))
        }
    }
    let dismissal = async {
        tokio::select! {
            biased;
            () = grant.revoked() => Dismissal::Revoked,
            // A connection closes its socket itself, once it has said its farewell.
            _ = stopping, if protocol == Protocol::Acp => Dismissal::Leaving,
        }
    };
    // This outlasts the socket, for what an editor sent just before it closed.
    let admit = async {
        while let Some(pipe) = dialed.recv().await
            && grant.is_live()
            && clients.daemon.exit.get().is_none()
        {
            clients.admit(Transport::network(pipe, grant.identity()));
        }
        drop(dialed);
    };
    tokio::join!(socket.carry(far, ping_every, dismissal), admit);
}

/// On a thread of its own, since it parses and rewrites every event. It ends with its pipe.
fn start_bridge(editor: Pipe, daemon: Endpoint) {
    let bridge = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build();
        runtime.map(|runtime| runtime.block_on(acp::serve(editor, daemon, Terms::default())))
    };
    if let Err(error) = std::thread::Builder::new().name("acp".into()).spawn(bridge) {
        warn!(%error, "cannot start a thread for an editor");
    }
}
