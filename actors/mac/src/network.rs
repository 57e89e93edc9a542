//! Detects that macOS denies canopy the local network, as it does to any app that the user has not allowed there. The
//! denial looks like a missing route.

use std::fmt::Display;
use std::io;
use std::net::UdpSocket;

use rustix::io::Errno;

use crate::{is_mac, responsible_app, simulation};

/// The words for `EHOSTUNREACH`. They are matched as text, because some libraries and `ssh` give nothing else.
const NO_ROUTE: &str = "No route to host";
/// The discard port of the multicast group of all hosts. macOS counts any multicast as use of the local network.
const PROBE_ADDRESS: &str = "224.0.0.1:9";

/// Returns the text of a failure to connect. If macOS may be behind it, the text names the setting to change.
pub fn explain(failure: impl Display) -> String {
    let failure = failure.to_string();
    if !failure.contains(NO_ROUTE) || !is_mac() {
        return failure;
    }
    format!(
        "{failure}; macOS says that too when it keeps an app off the local network, so allow {} under System Settings > Privacy & Security > Local Network",
        responsible_app()
    )
}

/// Sends an empty datagram on the local network, and returns why it could not be sent, if it could not.
pub fn problem() -> Option<String> {
    let sent: io::Result<usize> = match simulation::has("local-network-denied") {
        Some(true) => Err(Errno::HOSTUNREACH.into()),
        Some(false) => Ok(0),
        None => UdpSocket::bind("0.0.0.0:0").and_then(|it| it.send_to(&[], PROBE_ADDRESS)),
    };
    sent.err().map(explain)
}
