//! Accepts clients, with a listener for each kind of socket and an actor for each connection.

mod connection;
mod http;
mod mirror;
mod port;
mod relay;
mod unix;

use std::cell::Cell;
use std::io;
use std::os::unix::net::UnixListener;
use std::rc::Rc;
use std::time::Duration;

use canopy_api::Api;
use canopy_common::port::Port;
use canopy_common::task::SHUTDOWN_GRACE;
use canopy_supervisor::{ChildSpec, Strategy, Supervisor};
use canopy_wire::limits::CONNECTIONS;
use connection::{Connection, Transport};
use tokio::sync::watch;
use tracing::warn;

pub use http::{Asset, Web};

/// This many connections beyond the limit are told why they are refused. Any more are closed without a reply.
const REFUSALS_AT_ONCE: usize = 64;

pub fn spec(
    api: &Rc<Api>,
    socket: UnixListener,
    web: Web,
    mirror: watch::Sender<Port>,
) -> ChildSpec {
    let [local, network, websockets, tcp_sockets, tunnels, http_connections] =
        [(); 6].map(|()| Supervisor::new(Strategy::OneForOne).stop_together());
    let clients = Rc::new(Clients { api: api.clone(), local, network, names_given: Cell::new(0) });
    // Children stop in reverse order. The sockets stop last, since they carry their connections' last frames.
    let listeners = Supervisor::new(Strategy::OneForOne)
        .child(ChildSpec::supervisor("websockets", "supervisor", &websockets))
        .child(ChildSpec::supervisor("tcp_sockets", "supervisor", &tcp_sockets))
        .child(ChildSpec::supervisor("tunnels", "supervisor", &tunnels))
        .child(ChildSpec::supervisor("network_connections", "supervisor", &clients.network))
        .child(ChildSpec::supervisor("connections", "supervisor", &clients.local))
        .child(ChildSpec::supervisor("http_connections", "supervisor", &http_connections))
        .child(http::spec(clients.clone(), http_connections, websockets, web))
        .child(mirror::spec(clients.clone(), tcp_sockets, mirror))
        .child(relay::spec(clients.clone(), tunnels))
        .child(unix::spec(clients, socket).critical());
    ChildSpec::supervisor("listeners", "supervisor", &listeners)
}

/// The connections of all listeners.
struct Clients {
    api: Rc<Api>,
    local: Supervisor,
    network: Supervisor,
    names_given: Cell<u64>,
}

impl Clients {
    fn count(&self) -> usize {
        self.local.len() + self.network.len()
    }

    /// Returns a name that no child in the tree has had, so starting a child under that name cannot fail.
    fn new_name(&self, stem: &str) -> String {
        self.names_given.update(|count| count + 1);
        format!("{stem}-{}", self.names_given.get())
    }

    /// Starts a connection actor for a new client.
    fn admit(&self, transport: Transport) {
        let count = self.count();
        let api = self.api.clone();
        let branch = if transport.identity.is_local() { &self.local } else { &self.network };
        if count >= CONNECTIONS + REFUSALS_AT_ONCE {
            return;
        }
        let connection =
            move |context: &mut _| Connection::new(api, transport, count < CONNECTIONS, context);
        let spec = ChildSpec::once(self.new_name("client"), "connection", connection);
        let _ = branch.start_child(spec.graceful().deadline(SHUTDOWN_GRACE));
    }
}

/// Logs a failed `accept` and pauses. The likely cause is a temporary lack of file descriptors. The pause lasts until
/// one is free, because each `accept` that fails for that reason on macOS disconnects a client that was waiting.
async fn after_failed_accept(error: io::Error) {
    if error.kind() == io::ErrorKind::ConnectionAborted {
        return;
    }
    warn!(%error, "cannot accept a connection");
    loop {
        tokio::time::sleep(Duration::from_millis(200)).await;
        if rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdin(), 0).is_ok() {
            return;
        }
    }
}
