//! A TCP port that follows the settings. The daemon serves without it, so one that cannot be had is
//! reported and tried again.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::rc::Rc;
use std::time::Duration;

use canopy_config::settings::Settings;
use canopy_supervisor::{ChildSpec, Node, Routine, WorkerSpec};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::oneshot;
use tokio::time::sleep;
use tracing::{info, warn};

use super::after_failed_accept;
use crate::daemon::Daemon;

/// Past this the oldest is closed, so that strangers who say nothing cannot keep a token out.
const STRANGERS: usize = 128;
const FIRST_RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(30);

/// What became of a `listen` setting.
#[derive(Clone, Default, PartialEq)]
pub enum Port {
    #[default]
    Closed,
    Open(SocketAddr),
    Failed {
        reason: String,
        /// No interface of this machine has it just now.
        lacks_address: bool,
    },
}

impl Port {
    /// The base URL, for a client on this machine.
    pub fn url(&self) -> Option<String> {
        let &Self::Open(mut address) = self else { return None };
        if address.ip().is_unspecified() {
            let v4 = address.is_ipv4();
            address.set_ip(if v4 {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        Some(format!("http://{address}"))
    }

    fn describe(&self, node: &mut Node) {
        if let Self::Failed { reason, .. } = self {
            (node.state, node.reason) = ("restarting".into(), Some(reason.clone()));
        }
    }
}

/// A connection that has shown no token yet.
pub struct Stranger {
    pub stream: TcpStream,
    pub peer: SocketAddr,
    /// Completes when it must make room. Drop it once the client is known.
    pub evicted: oneshot::Receiver<()>,
}

#[derive(Clone, Copy)]
pub struct Listener {
    /// Its name in the tree, and its table in the settings.
    pub name: &'static str,
    pub address: fn(&Settings) -> Option<SocketAddr>,
    pub port: fn(&Daemon) -> &RefCell<Port>,
}

impl Listener {
    /// The first bind is made as the actor starts, so its later siblings see the outcome.
    pub fn spec(
        self,
        daemon: &Rc<Daemon>,
        admit: impl Fn(Stranger) + 'static,
    ) -> WorkerSpec<Routine> {
        let (daemon, described, admit) = (daemon.clone(), daemon.clone(), Rc::new(admit));
        ChildSpec::routine(self.name, "listener", move || self.run(daemon.clone(), admit.clone()))
            .describe(move |node| (self.port)(&described).borrow().describe(node))
    }

    /// Returns once the settings name another address than `from`.
    pub async fn moved(self, daemon: &Daemon, from: Option<SocketAddr>) {
        let _ = daemon.settings.subscribe().wait_for(|it| (self.address)(it) != from).await;
    }

    async fn run(self, daemon: Rc<Daemon>, admit: Rc<dyn Fn(Stranger)>) {
        loop {
            let (address, port) = ((self.address)(&daemon.settings()), (self.port)(&daemon));
            let _closing = CloseOnDrop(port);
            let serve = async {
                match address {
                    Some(address) => accept(self.bind(address, port).await, &*admit).await,
                    None => std::future::pending().await,
                }
            };
            tokio::select! {
                () = self.moved(&daemon, address) => {}
                never = serve => match never {},
            }
        }
    }

    async fn bind(self, address: SocketAddr, port: &RefCell<Port>) -> TcpListener {
        let (name, mut delay) = (self.name, FIRST_RETRY);
        loop {
            match TcpListener::bind(address).await.and_then(|it| Ok((it.local_addr()?, it))) {
                Ok((address, listener)) => {
                    info!(%address, "serving {name}");
                    port.replace(Port::Open(address));
                    return listener;
                }
                Err(error) => {
                    let lacks_address = error.kind() == io::ErrorKind::AddrNotAvailable;
                    let remedy = if lacks_address {
                        "start Tailscale, or whatever gives that address"
                    } else {
                        "free it"
                    };
                    let reason = format!(
                        "cannot listen on {address}: {error}; {remedy}, or change `listen` under [{name}] in config.toml"
                    );
                    let failed = Port::Failed { reason: reason.clone(), lacks_address };
                    if port.replace(failed.clone()) != failed {
                        warn!("{reason}");
                    }
                }
            }
            sleep(delay).await;
            delay = (delay * 2).min(LONGEST_RETRY);
        }
    }
}

async fn accept(listener: TcpListener, admit: &dyn Fn(Stranger)) -> Infallible {
    let mut strangers = VecDeque::<oneshot::Sender<()>>::new();
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => {
                let (place, evicted) = oneshot::channel();
                strangers.retain(|place| !place.is_closed());
                strangers.truncate(STRANGERS - 1);
                strangers.push_front(place);
                admit(Stranger { stream, peer, evicted });
                // Or a burst could evict those at its front before they had been read.
                tokio::task::yield_now().await;
            }
            Err(error) => after_failed_accept(error).await,
        }
    }
}

struct CloseOnDrop<'a>(&'a RefCell<Port>);

impl Drop for CloseOnDrop<'_> {
    fn drop(&mut self) {
        self.0.take();
    }
}
