//! The state of a TCP port that the daemon listens on.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use canopy_supervisor::Node;

/// The result of applying a `listen` setting.
#[derive(Clone, Default, PartialEq)]
pub enum Port {
    #[default]
    Closed,
    Open(SocketAddr),
    Failed {
        reason: String,
        /// Whether the failure is that no network interface of this machine currently has the address.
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

    /// If the port could not be opened, shows the reason on its listener's node in the supervision tree.
    pub fn describe(&self, node: &mut Node) {
        if let Self::Failed { reason, .. } = self {
            node.state = "restarting".into();
            node.reason = Some(reason.clone());
        }
    }
}
