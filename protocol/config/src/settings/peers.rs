//! `[peers.NAME]`, the machines that this one connects to, and `[mirror]`, the plain TCP port of Canopy 3's protocol.

use std::net::{IpAddr, SocketAddr};

use canopy_wire::{Address, MIRROR_PORT, is_private};
use serde::{Deserialize, Deserializer};

use super::editing::{with_table, without_table};

const LONGEST_NAME: usize = 64;

/// A peer's name. Invariant: it is valid as a bare key in TOML, and as a file name on any file system.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct PeerName(String);

impl TryFrom<String> for PeerName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_plain = |it: u8| matches!(it, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_');
        if (1..=LONGEST_NAME).contains(&name.len()) && name.bytes().all(is_plain) {
            return Ok(Self(name));
        }
        Err("a peer's name is up to 64 lower-case letters, digits, - and _")
    }
}

impl std::ops::Deref for PeerName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Peer {
    pub url: Address,
    /// The file to read the peer's token from, instead of the file that pairing wrote.
    pub token_file: Option<String>,
    /// The certificate authorities to check the peer's certificate against, instead of the system's.
    pub ca_file: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Mirror {
    #[serde(deserialize_with = "private_address")]
    pub listen: Option<SocketAddr>,
}

fn private_address<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SocketAddr>, D::Error> {
    let text = String::deserialize(input)?;
    let bare = text.parse().map(|ip: IpAddr| (ip, MIRROR_PORT).into());
    match bare.or_else(|_| text.parse::<SocketAddr>()) {
        Ok(address) if is_private(address.ip()) => Ok(Some(address)),
        _ => Err(serde::de::Error::custom(
            "the mirror has no TLS, so it listens only on a loopback or tailnet address, such as the one that `tailscale ip -4` prints",
        )),
    }
}

/// Returns `text` with the peer's table at its end, or `None` if the peers are one inline table.
pub fn with_peer(text: &str, name: &PeerName, peer: &Peer) -> Option<String> {
    let mut entries = vec![("url", peer.url.to_string())];
    entries.extend(peer.ca_file.clone().map(|file| ("ca_file", file)));
    with_table(text, "peers", name, &entries)
}

/// Returns `text` without the peer's table, or `None` if other settings would go with it.
pub fn without_peer(text: &str, name: &PeerName) -> Option<String> {
    without_table(text, "peers", name)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::settings::Settings;

    fn mini() -> PeerName {
        "mini".to_owned().try_into().unwrap()
    }

    #[test]
    fn a_peer_comes_and_goes_and_the_rest_stays_as_it_was_written() {
        let peer = Peer { url: "wss://m.test".parse().unwrap(), token_file: None, ca_file: None };
        let before = "\u{feff}# mine\r\n[http]\r\nping_every   = '1s' # quick\r\n\r\n";
        let added = with_peer(before, &mini(), &peer).unwrap();
        assert_eq!(added, format!("{before}[peers.mini]\r\nurl = \"wss://m.test\"\r\n"));
        assert_eq!(without_peer(&added, &mini()).unwrap(), before);

        for (text, rest) in [
            (
                "[peers.mini] # a\n# b\nurl = 'ws://h' # c\n[http]\n",
                Some("# a\n# b\n# c\n[http]\n"),
            ),
            (
                "[peers]\nmini = {url = 'ws://h'}\nx.url = 'ws://i'",
                Some("[peers]\nx.url = 'ws://i'"),
            ),
            ("peers.mini.url = 'ws://h'\n# end\n", Some("# end\n")),
            ("peers = {x = {url = 'ws://i'}, mini = {url = 'ws://h'}}", None),
        ] {
            assert_eq!(without_peer(text, &mini()).as_deref(), rest, "{text}");
        }
    }

    #[test]
    fn the_mirror_listens_only_where_the_link_is_private() {
        let listen = |address: &str| {
            let settings = Settings::parse(&format!("mirror.listen = '{address}'")).ok()?;
            Some(settings.mirror.listen?.to_string())
        };
        assert_eq!(listen("100.101.102.103").unwrap(), "100.101.102.103:8770");
        assert_eq!(listen("[::1]:0").unwrap(), "[::1]:0");
        assert_eq!(["0.0.0.0:8770", "::", "192.168.1.2", "mini"].map(listen), [const { None }; 4]);
    }
}
