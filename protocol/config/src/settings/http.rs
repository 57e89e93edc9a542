//! `[http]`.

use std::net::SocketAddr;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use url::{Host, Url};

use super::duration;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Http {
    #[serde(deserialize_with = "address")]
    pub listen: SocketAddr,
    pub public_url: Option<PublicUrl>,
    #[serde(deserialize_with = "duration::above_zero")]
    pub ping_every: Duration,
}

impl Default for Http {
    fn default() -> Self {
        let listen = ([127, 0, 0, 1], 7420).into();
        Self { listen, public_url: None, ping_every: Duration::from_secs(15) }
    }
}

fn address<'de, D: Deserializer<'de>>(input: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(input).unwrap_or_default();
    text.trim().replace("localhost:", "127.0.0.1:").parse().map_err(|_| {
        Error::custom(r#"expected an IP address and a port, in quotes, such as "127.0.0.1:7420""#)
    })
}

/// The URL at which clients reach the HTTP port, if they use a proxy or a name other than the machine's.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct PublicUrl {
    /// The host in lower case, without the port.
    pub host: String,
    /// The origin, in the form that a browser sends.
    pub origin: String,
}

impl TryFrom<String> for PublicUrl {
    type Error = &'static str;

    fn try_from(url: String) -> Result<Self, Self::Error> {
        const SHAPE: &str = r#"expected a URL such as "https://canopy.example.com""#;
        let is_web = |url: &Url| matches!(url.scheme(), "http" | "https");
        let url = Url::parse(&url).ok().filter(is_web).ok_or(SHAPE)?;
        let is_plain = |it: char| it.is_ascii_alphanumeric() || ".-_".contains(it);
        let host = match url.host().filter(|_| !url.authority().contains('@')) {
            Some(Host::Domain(name)) if name.chars().all(is_plain) => name.into(),
            Some(Host::Ipv4(address)) => address.to_string(),
            Some(Host::Ipv6(address)) => address.to_string(),
            Some(Host::Domain(_)) | None => return Err(SHAPE),
        };
        Ok(Self { host, origin: url.origin().ascii_serialization() })
    }
}
