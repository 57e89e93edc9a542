//! Serves one WebSocket. The socket carries lines for a connection actor or for an ACP bridge. The
//! bridge's own connections to the daemon are admitted like those of any other network client.

use std::rc::Rc;

use canopy_client::acp::{self, SessionDefaults};
use canopy_client::{CloseReason, Endpoint, Pipe, WebSocket};
use canopy_common::task::Stopping;
use canopy_services::access::Grant;
use futures_util::future::OptionFuture;
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;

use crate::listeners::Clients;
use crate::listeners::connection::Transport;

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
    let socket = WebSocket::accepted(TokioIo::new(stream)).await;
    let (near, far) = Pipe::pair();
    if !grant.is_live() {
        return;
    }
    let ping_every = clients.api.config.settings().http.ping_every;
    let (dialer, mut dialed) = mpsc::channel(1);
    let bridge = match protocol {
        Protocol::Wire => {
            drop(dialer);
            clients.admit(Transport::network(near, grant.identity()));
            None
        }
        Protocol::Acp => {
            let endpoint = Endpoint::new(clients.api.config.home.clone()).in_process(dialer);
            Some(Box::pin(acp::serve(near, endpoint, SessionDefaults::default())))
        }
    };
    let close_reason = async {
        tokio::select! {
            biased;
            () = grant.revoked() => CloseReason::Revoked,
            // Only an ACP socket is closed here at shutdown. A connection actor closes its socket
            // itself, after it has told the client that the daemon is stopping.
            _ = stopping, if protocol == Protocol::Acp => CloseReason::Leaving,
        }
    };
    // Keep admitting the bridge's connections after the socket closes, so that what an editor sent
    // just before closing is still handled.
    let admit = async {
        while let Some(pipe) = dialed.recv().await
            && grant.is_live()
            && clients.api.exit.reason().is_none()
        {
            clients.admit(Transport::network(pipe, grant.identity()));
        }
        drop(dialed);
    };
    tokio::join!(socket.carry(far, ping_every, close_reason), admit, OptionFuture::from(bridge));
}
