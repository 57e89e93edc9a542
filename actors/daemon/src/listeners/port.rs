//! A TCP port whose address follows the settings. The daemon can serve without the port, so a
//! failure to bind is reported and retried.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use canopy_common::config::Config;
use canopy_common::port::Port;
use canopy_config::settings::Settings;
use canopy_shim::backoff::Backoff;
use canopy_supervisor::{ChildSpec, Routine, WorkerSpec};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{oneshot, watch};
use tokio::time::sleep;
use tracing::{info, warn};

use super::after_failed_accept;

/// The most connections that have not yet shown a token. Beyond this the oldest is closed, so that
/// silent connections cannot keep out a client that has a token.
const MAX_UNAUTHENTICATED: usize = 128;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// A connection that has shown no token yet.
pub struct UnauthenticatedConnection {
    pub stream: TcpStream,
    pub peer: SocketAddr,
    /// Completes when this connection must close to make room. Drop it once the client has authenticated.
    pub evicted: oneshot::Receiver<()>,
}

#[derive(Clone, Copy)]
pub struct Listener {
    /// The listener's name in the supervision tree, which is also the name of its table in the settings.
    pub name: &'static str,
    pub address: fn(&Settings) -> Option<SocketAddr>,
}

impl Listener {
    /// Returns the listener's actor. The actor first tries to bind as it starts, so the siblings
    /// that start after it see the outcome.
    pub fn spec(
        self,
        config: Config,
        port: watch::Sender<Port>,
        admit: impl Fn(UnauthenticatedConnection) + 'static,
    ) -> WorkerSpec<Routine> {
        let described = port.subscribe();
        let admit = Rc::new(admit);
        ChildSpec::routine(self.name, "listener", move || {
            self.run(config.clone(), port.clone(), admit.clone())
        })
        .describe(move |node| described.borrow().describe(node))
    }

    /// Waits until the address in the settings differs from `from`.
    pub async fn moved(self, config: &Config, from: Option<SocketAddr>) {
        let _ = config.subscribe().wait_for(|it| (self.address)(it) != from).await;
    }

    async fn run(
        self,
        config: Config,
        port: watch::Sender<Port>,
        admit: Rc<dyn Fn(UnauthenticatedConnection)>,
    ) {
        loop {
            let address = (self.address)(&config.settings());
            let _closing = CloseOnDrop(&port);
            let serve = async {
                match address {
                    Some(address) => accept(self.bind(address, &port).await, &*admit).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = self.moved(&config, address) => {}
                never = serve => match never {},
            }
        }
    }

    async fn bind(self, address: SocketAddr, port: &watch::Sender<Port>) -> TcpListener {
        let name = self.name;
        let mut backoff = Backoff::new(FIRST_RETRY, LONGEST_RETRY);
        loop {
            match TcpListener::bind(address).await.and_then(|it| Ok((it.local_addr()?, it))) {
                Ok((address, listener)) => {
                    info!(%address, "serving {name}");
                    port.send_replace(Port::Open(address));
                    return listener;
                }
                Err(error) => {
                    let lacks_address = error.kind() == io::ErrorKind::AddrNotAvailable;
                    let remedy = if lacks_address {
                        "start Tailscale, or whatever gives that address"
                    } else {
                        "stop the program that uses that port"
                    };
                    let reason = format!(
                        "cannot listen on {address}: {error}; {remedy}, or change `listen` under [{name}] in config.toml"
                    );
                    let failed = Port::Failed { reason: reason.clone(), lacks_address };
                    if port.send_replace(failed.clone()) != failed {
                        warn!("{reason}");
                    }
                }
            }
            sleep(backoff.next_pause()).await;
        }
    }
}

async fn accept(listener: TcpListener, admit: &dyn Fn(UnauthenticatedConnection)) -> Infallible {
    // Each sender belongs to one unauthenticated connection, the newest first. Dropping it evicts the connection.
    let mut unauthenticated = VecDeque::<oneshot::Sender<()>>::new();
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let (evict, evicted) = oneshot::channel();
                unauthenticated.retain(|evict| !evict.is_closed());
                unauthenticated.truncate(MAX_UNAUTHENTICATED - 1);
                unauthenticated.push_front(evict);
                admit(UnauthenticatedConnection { stream, peer, evicted });
                // Yield, because otherwise a burst of connections could evict its earliest ones
                // before they had been read.
                tokio::task::yield_now().await;
            }
            Err(error) => after_failed_accept(error).await,
        }
    }
}

struct CloseOnDrop<'a>(&'a watch::Sender<Port>);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.send_replace(Port::Closed);
    }
}
