//! Where another machine's daemon listens.

use std::fmt;
use std::net::{IpAddr, Ipv6Addr};
use std::str::FromStr;

use serde::Deserialize;

pub const MIRROR_PORT: u16 = 8770;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheme {
    Ws,
    Wss,
    /// Canopy's plain TCP, with the token in the first line.
    Mirror,
}

/// The address of another machine's daemon. Invariant: it holds no secret, so it may be shown.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Address {
    pub scheme: Scheme,
    pub host: String,
    pub port: u16,
    /// The host, the port and any path before `/ws`, as they were written.
    rest: String,
}

impl FromStr for Address {
    type Err = &'static str;

    /// Parses the daemon's base URL, or the URL of either of its WebSockets.
    fn from_str(url: &str) -> Result<Self, Self::Err> {
        const SHAPE: &str =
            "the URL must look like wss://HOST, ws://HOST:PORT or canopy-mirror://HOST:PORT";
        let (scheme, usual_port, rest) = match url.split_once("://").ok_or(SHAPE)? {
            ("ws" | "http", rest) => (Scheme::Ws, 80, rest),
            ("wss" | "https", rest) => (Scheme::Wss, 443, rest),
            ("canopy-mirror", rest) => (Scheme::Mirror, MIRROR_PORT, rest),
            _ => return Err(SHAPE),
        };
        if rest.contains(['@', '?', '#']) {
            return Err("the URL takes no user, password or query, since others may read it");
        }
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => (host, port.parse().map_err(|_| SHAPE)?),
            None => (authority, usual_port),
        };
        let v6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
        let is_name = host.bytes().all(|it| it.is_ascii_alphanumeric() || b".-_".contains(&it));
        let is_host = v6.map_or(is_name && !host.is_empty(), |it| it.parse::<Ipv6Addr>().is_ok());
        if !is_host || !path.bytes().all(|it| it.is_ascii_graphic()) {
            return Err(SHAPE);
        }
        let path = path.trim_end_matches('/');
        let base = path.strip_suffix("/ws").or(path.strip_suffix("/acp")).unwrap_or(path);
        Ok(Self {
            scheme,
            host: v6.unwrap_or(host).into(),
            port,
            rest: format!("{authority}{base}"),
        })
    }
}

impl TryFrom<String> for Address {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        url.parse()
    }
}

impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let scheme = match self.scheme {
            Scheme::Ws => "ws",
            Scheme::Wss => "wss",
            Scheme::Mirror => "canopy-mirror",
        };
        write!(out, "{scheme}://{}", self.rest)
    }
}

/// Whether `address` is loopback, or in one of Tailscale's two ranges, where the link itself is encrypted.
pub fn is_private(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_loopback() || matches!(v4.octets(), [100, 64..128, ..]),
        IpAddr::V6(v6) => v6.is_loopback() || matches!(v6.segments(), [0xfd7a, 0x115c, 0xa1e0, ..]),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_of_a_daemon_s_urls_names_it() {
        let parse = |url: &str| {
            let address: Address = url.parse().ok()?;
            Some(format!("{address} {} {}", address.host, address.port))
        };
        assert_eq!(parse("http://[::1]:7420").unwrap(), "ws://[::1]:7420 ::1 7420");
        assert_eq!(parse("wss://a.test/c/acp/").unwrap(), "wss://a.test/c a.test 443");
        assert_eq!(parse("canopy-mirror://mini/").unwrap(), "canopy-mirror://mini mini 8770");
        for bad in [
            "a.test",
            "ftp://a.test",
            "ws://u:p@a.test",
            "ws://a.test/?t=1",
            "ws://a.test:x",
            "ws://",
        ] {
            assert_eq!(parse(bad), None, "{bad}");
        }
    }

    #[test]
    fn only_loopback_and_a_tailnet_are_private() {
        let private = |address: &str| is_private(address.parse().unwrap());
        let inside = ["127.0.0.1", "::1", "100.64.0.1", "100.127.255.254", "fd7a:115c:a1e0::1"];
        let outside = ["0.0.0.0", "192.168.1.2", "100.63.0.1", "100.128.0.1", "fd00::1"];
        assert_eq!((inside.map(private), outside.map(private)), ([true; 5], [false; 5]));
    }
}
