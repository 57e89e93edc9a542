//! The HTTP port: the console, its login, the WebSockets, and metrics.

mod assets;
mod credentials;
mod failures;
mod guard;
mod handshake;
mod login;
mod message;
mod routes;
mod socket;

use std::cell::RefCell;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use assets::Assets;
use canopy_common::port::Port;
use canopy_common::task;
use canopy_services::scrape::Scraper;
use canopy_supervisor::{Routine, Supervisor, WorkerSpec};
use canopy_wire::limits::{OPENING_LINE, OPENING_TIME};
use failures::Failures;
use guard::Addresses;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::time::timeout;

use super::Clients;
use super::port::{Listener, UnauthenticatedConnection};

pub use assets::Asset;

const LISTENER: Listener = Listener { name: "http", address: |it| Some(it.http.listen) };
/// After this long, an HTTP connection closes once its current response is sent. This also disconnects a peer
/// that never reads. A WebSocket runs in a task of its own, so the limit does not apply to it.
const LIFETIME: Duration = Duration::from_mins(1);

/// What the HTTP port serves besides the wire protocol, and the channel on which it reports its state.
pub struct Web {
    /// The web console's files.
    pub assets: &'static [Asset],
    pub scraper: Scraper,
    pub port: watch::Sender<Port>,
}

/// The state that all connections to the HTTP port share.
struct Server {
    clients: Rc<Clients>,
    assets: Assets,
    scraper: Scraper,
    connections: Supervisor,
    websockets: Supervisor,
    failures: RefCell<Failures>,
}

pub(super) fn spec(
    clients: Rc<Clients>,
    connections: Supervisor,
    websockets: Supervisor,
    Web { assets, scraper, port }: Web,
) -> WorkerSpec<Routine> {
    let config = clients.api.config.clone();
    let failures = RefCell::default();
    let assets = Assets::new(assets);
    let server = Rc::new(Server { clients, assets, scraper, connections, websockets, failures });
    LISTENER.spec(config, port, move |UnauthenticatedConnection { stream, peer, evicted }| {
        let Ok(own) = stream.local_addr() else { return };
        let serving = serve(server.clone(), stream, Addresses { peer: peer.ip(), own: own.ip() });
        let name = server.clients.new_name("http");
        task::start(&server.connections, name, "http_connection", async |stopping| {
            tokio::select! {
                biased;
                () = serving => {}
                _ = evicted => {}
                _ = stopping => {}
            }
        });
    })
}

/// Serves one HTTP connection. The peer has not authenticated yet, so its memory and time are bounded.
async fn serve(server: Rc<Server>, stream: TcpStream, addresses: Addresses) {
    let _ = stream.set_nodelay(true);
    let service = service_fn(|request| async {
        Ok::<_, Infallible>(routes::answer(&server, addresses, request).await)
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(OPENING_TIME)
        .max_buf_size(OPENING_LINE)
        .half_close(true)
        .serve_connection(TokioIo::new(stream), service)
        .with_upgrades();
    let mut connection = pin!(connection);
    // Connection errors are ignored: hyper answers a bad request itself, and a peer's mistakes are
    // not worth logging.
    if timeout(LIFETIME, &mut connection).await.is_err() {
        connection.as_mut().graceful_shutdown();
        let _ = timeout(OPENING_TIME, connection).await;
    }
}
