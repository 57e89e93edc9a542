//! `[relay]` and `[jobs]`. Credentials are named by their files, so the settings hold no secret.

use std::net::Ipv6Addr;
use std::num::NonZeroUsize;
use std::time::Duration;

use canopy_wire::relay::Name;
use serde::Deserialize;
use toml::Spanned;

use super::error::Fault;
use super::{Settings, duration};

/// The longest that the NATS server keeps a message for a machine that is offline.
pub const LONGEST_HOLD: Duration = Duration::from_hours(7 * 24);

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Relay {
    pub url: Servers,
    /// This machine's name on the relay. The default is its host name.
    pub machine: Option<Name>,
    /// The user to log in as. The default is the machine's name.
    pub user: Option<String>,
    pub password_file: Option<String>,
    pub token_file: Option<String>,
    pub nkey_file: Option<String>,
    pub credentials_file: Option<String>,
    pub ca_file: Option<String>,
    pub cert_file: Option<String>,
    pub key_file: Option<String>,
    pub allow_plaintext: bool,
    pub watch: bool,
    /// Whether other machines on the relay may pair with this one, and connect to it through the relay with the rights
    /// of a named token.
    pub stream: bool,
    #[serde(deserialize_with = "duration::above_zero")]
    pub heartbeat: Duration,
    #[serde(deserialize_with = "duration::above_zero")]
    pub hold_for: Duration,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Jobs {
    pub dirs: Vec<JobDir>,
    pub capacity: NonZeroUsize,
    pub worktree: bool,
    #[serde(deserialize_with = "duration::above_zero")]
    pub lease: Duration,
}

impl Default for Relay {
    fn default() -> Self {
        Self {
            url: Servers::default(),
            machine: None,
            user: None,
            password_file: None,
            token_file: None,
            nkey_file: None,
            credentials_file: None,
            ca_file: None,
            cert_file: None,
            key_file: None,
            allow_plaintext: false,
            watch: true,
            stream: false,
            heartbeat: Duration::from_secs(10),
            hold_for: Duration::from_hours(1),
        }
    }
}

impl Default for Jobs {
    fn default() -> Self {
        Self {
            dirs: Vec::new(),
            capacity: NonZeroUsize::MIN,
            worktree: false,
            lease: Duration::from_mins(2),
        }
    }
}

impl Settings {
    pub fn relay(&self) -> Option<&Relay> {
        self.relay.as_ref().map(Spanned::get_ref)
    }

    pub fn jobs(&self) -> Option<&Jobs> {
        self.jobs.as_ref().map(Spanned::get_ref)
    }

    pub fn with_relay_and_jobs(self, relay: Relay, jobs: Jobs) -> Self {
        let relay = Some(Spanned::new(0..0, relay));
        let jobs = Some(Spanned::new(0..0, jobs));
        Self { relay, jobs, ..self }
    }

    pub(super) fn check_relay(&self) -> Result<(), Fault> {
        if let Some(relay) = &self.relay {
            relay.get_ref().check().map_err(|problem| Fault::at(relay, problem))?;
        }
        let Some(jobs) = &self.jobs else { return Ok(()) };
        let problem = if self.relay.is_none() {
            "jobs come from a relay; set url under [relay]"
        } else if jobs.get_ref().dirs.is_empty() {
            r#"[jobs] needs the folders that jobs may run in, such as dirs = ["~/src"]"#
        } else {
            return Ok(());
        };
        Err(Fault::at(jobs, problem.into()))
    }
}

impl Relay {
    /// Checks that the table is complete and secure. Loopback needs credentials and TLS like any other
    /// address, because every user of this machine can connect to it or listen on it.
    pub fn check(&self) -> Result<(), String> {
        let logins =
            [&self.password_file, &self.token_file, &self.nkey_file, &self.credentials_file];
        let logins = logins.into_iter().flatten().count();
        let problem = if self.url.0.is_empty() {
            r#"[relay] needs a url, such as "tls://nats.example.com:4222""#
        } else if logins > 1 {
            "[relay] takes one of password_file, token_file, nkey_file and credentials_file"
        } else if self.user.is_some() && self.password_file.is_none() {
            "[relay] has a user and no password_file"
        } else if self.cert_file.is_some() != self.key_file.is_some() {
            "[relay] needs cert_file and key_file together"
        } else if self.hold_for > LONGEST_HOLD {
            "hold_for is at most 7 days"
        } else if logins == 0 && self.cert_file.is_none() {
            "a relay needs credentials, since whoever can publish to it can run commands on this machine; set password_file, token_file, nkey_file, credentials_file or cert_file"
        } else if !self.allow_plaintext && self.url.0.iter().any(|server| !server.has_tls) {
            "a relay needs a tls:// url, since whoever poses as the server can run commands on this machine; on a network that is private already, set allow_plaintext = true"
        } else {
            return Ok(());
        };
        Err(problem.into())
    }
}

/// The servers of one cluster, written with commas between.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Servers(pub Vec<Server>);

#[derive(Clone, Debug, PartialEq)]
pub struct Server {
    pub url: String,
    pub has_tls: bool,
}

impl TryFrom<String> for Servers {
    type Error = &'static str;

    fn try_from(urls: String) -> Result<Self, Self::Error> {
        urls.parse()
    }
}

impl std::str::FromStr for Servers {
    type Err = &'static str;

    fn from_str(urls: &str) -> Result<Self, Self::Err> {
        urls.split(',').map(server).collect::<Result<_, _>>().map(Self)
    }
}

fn server(url: &str) -> Result<Server, &'static str> {
    const SHAPE: &str = r#"expected a URL such as "tls://nats.example.com:4222""#;
    let url = url.trim().trim_end_matches('/').to_ascii_lowercase();
    let (scheme, authority) = url.split_once("://").unwrap_or(("nats", &url));
    if authority.contains('@') {
        return Err(
            "the URL is written to logs, so it must hold no credentials; use user and password_file",
        );
    }
    let with_port = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    let host = with_port.map_or(authority, |(host, _)| host);
    let v6 = host.strip_prefix('[').and_then(|host| host.strip_suffix(']'));
    let is_name = host.chars().all(|it| it.is_ascii_alphanumeric() || ".-_".contains(it));
    let is_host =
        (is_name && !host.is_empty()) || v6.is_some_and(|it| it.parse::<Ipv6Addr>().is_ok());
    if !is_host || !["nats", "tls"].contains(&scheme) {
        return Err(SHAPE);
    }
    Ok(Server { url: format!("{scheme}://{authority}"), has_tls: scheme == "tls" })
}

/// A folder that jobs may run in. Invariant: the path is absolute, or starts at the home folder.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct JobDir(String);

impl TryFrom<String> for JobDir {
    type Error = &'static str;

    fn try_from(path: String) -> Result<Self, Self::Error> {
        let is_rooted = path.starts_with('/') || super::below_home(path.as_ref()).is_some();
        is_rooted.then_some(Self(path)).ok_or("a folder in dirs is absolute, or begins with ~/")
    }
}

impl JobDir {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[cfg(test)]
mod tests {
    use crate::settings::Settings;

    fn problem(text: &str) -> Option<String> {
        Settings::parse(text).err().map(|fault| fault.in_file("c".as_ref(), text).to_string())
    }

    #[test]
    fn a_relay_needs_credentials_and_tls() {
        for good in [
            "url = 'nats://127.0.0.1:1, nats://[::1]:2/'\ntoken_file = 't'\nallow_plaintext = true",
            "url = 'tls://hub.example'\npassword_file = 'p'",
            "url = 'tls://hub.example'\ncert_file = 'c'\nkey_file = 'k'",
            "url = 'hub.example'\nnkey_file = 'n'\nallow_plaintext = true",
        ] {
            assert_eq!(problem(&format!("[relay]\n{good}")), None);
        }
        for (bad, expected) in [
            ("", "line 1: [relay] needs a url"),
            ("url = 'tls://hub.example'", "needs credentials"),
            ("url = 'localhost'\nallow_plaintext = true", "needs credentials"),
            ("url = 'tls://hub.example, localhost'\ntoken_file = 't'", "needs a tls:// url"),
            ("url = 'tls://me:hunter2@hub.example'", "line 2: the URL is written to logs"),
            ("url = 'https://localhost'", "expected a URL"),
            (
                "url = 'localhost'\nmachine = 'a:b'",
                "line 3: a machine's name cannot contain a colon",
            ),
            ("url = 'localhost'\n[jobs]\ndirs = ['src']", "line 4: a folder in dirs is absolute"),
            ("url = 'localhost'\n[jobs]\ndir = ['/']", "did you mean `dirs`"),
        ] {
            let problem = problem(&format!("[relay]\n{bad}")).unwrap();
            assert!(problem.contains(expected) && !problem.contains("hunter2"), "{problem}");
        }
    }
}
