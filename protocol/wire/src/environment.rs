//! A session's environment, which lives in memory only, and the little of it that is stored.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

/// Variables and their values. `Debug` shows no value, so that no log can hold one.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(ts_rs::TS))]
#[serde(transparent)]
pub struct Environment(pub BTreeMap<String, String>);

impl fmt::Debug for Environment {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_set().entries(self.0.keys()).finish()
    }
}

impl Environment {
    /// This process's variables, except any that are not Unicode, which JSON cannot carry.
    pub fn current() -> Self {
        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            Some((name.into_string().ok()?, value.into_string().ok()?))
        };
        Self(std::env::vars_os().filter_map(as_text).collect())
    }

    /// A variable's value. An empty value counts as unset, as it does for agents.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    /// Returns this environment with the variables of `more` added, replacing any of the same name.
    pub fn with(mut self, more: &Self) -> Self {
        self.0.extend(more.0.clone());
        self
    }

    /// Returns this environment with each of `overrides` set, or removed if its value is `None`.
    pub fn overridden(mut self, overrides: &[(String, Option<String>)]) -> Self {
        for (name, value) in overrides {
            match value {
                Some(value) => self.0.insert(name.clone(), value.clone()),
                None => self.0.remove(name),
            };
        }
        self
    }

    /// The variable that gives the session's key to an agent and to everything that it runs.
    pub const SESSION: &str = "CANOPY_SESSION";

    /// The variable that gives the session's key to the person's shell in that session.
    pub const SHELL_OF: &str = "CANOPY_SHELL";

    /// The variable that holds an editor's MCP servers. They are kept in the environment because they too may
    /// hold secrets. No agent receives this variable.
    pub const MCP_SERVERS: &str = "CANOPY_MCP_SERVERS";

    pub fn mcp_servers(&self) -> Vec<serde_json::Value> {
        self.get(Self::MCP_SERVERS)
            .and_then(|servers| crate::json::parse_own(servers.as_bytes()).ok())
            .unwrap_or_default()
    }

    /// Sets the editor's MCP servers. An empty list changes nothing, because most clients know of none.
    pub fn set_mcp_servers(&mut self, servers: Vec<serde_json::Value>) {
        if !servers.is_empty() {
            self.0.insert(Self::MCP_SERVERS.into(), serde_json::Value::from(servers).to_string());
        }
    }

    /// Reads a leading `~` or `$HOME` as this environment's home folder.
    pub fn expand_home(&self, path: impl AsRef<Path>) -> PathBuf {
        match (below_home(path.as_ref()), self.get("HOME")) {
            (Some(rest), Some(home)) => Path::new(home).join(rest),
            _ => path.as_ref().into(),
        }
    }

    /// The name of a secret variable whose value occurs in `text`.
    pub fn secret_in(&self, text: &str) -> Option<&str> {
        let leaks = |(name, value): &(&String, &String)| {
            names_secret(name) && value.len() >= 8 && text.contains(*value)
        };
        self.0.iter().find(leaks).map(|(name, _)| name.as_str())
    }
}

/// Whether a variable or a JSON key by this name usually holds a secret.
pub fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    ["KEY", "KEY_ID", "TOKEN", "SECRET", "PASSWORD", "PASSPHRASE", "HEADERS", "AUTHORIZATION"]
        .iter()
        .any(|ending| name.ends_with(ending))
}

/// The variables that select an engine's account and endpoint.
#[derive(Clone, Copy, Debug)]
pub struct AccountVariables {
    /// The variables that the journal stores with their values.
    pub selectors: &'static [&'static str],
    /// The secret variables, which the journal stores only by name.
    pub credentials: &'static [&'static str],
}

/// The one variable whose empty value differs from being unset. When it is empty, Claude on a Mac uses its usual login,
/// whatever its config folder is.
const SET_EVEN_IF_EMPTY: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";

/// What the journal keeps of an environment: enough to relaunch on the same account, or to refuse to launch.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Account {
    selectors: BTreeMap<String, String>,
    /// Each credential's name, with a 16-bit hash that tells it from another key without revealing it. A
    /// credential that the daemon found by itself has no hash, because its source may supply a newer key.
    credentials: BTreeMap<String, Option<u16>>,
}

/// Where an environment came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    Client,
    /// The daemon's own environment, or the login shell's.
    Daemon,
}

/// The names of credentials that a session was started with, and that are no longer available.
#[derive(Debug, PartialEq)]
pub struct Missing(pub Vec<String>);

impl Account {
    pub fn of(env: &Environment, source: Source, variables: AccountVariables, key: Uuid) -> Self {
        let mut account = Self::default();
        for &name in variables.selectors.iter().chain(variables.credentials) {
            let is_set = |value: &&String| !value.is_empty() || name == SET_EVEN_IF_EMPTY;
            let Some(value) = env.0.get(name).filter(is_set) else { continue };
            // An endpoint's address may have a password or a token in it.
            let address_with_secret = value.contains("://") && value.contains(['@', '?']);
            if variables.credentials.contains(&name)
                || address_with_secret
                || env.secret_in(value).is_some()
            {
                account.credentials.insert(
                    name.into(),
                    (source == Source::Client).then(|| short_hash(value, key)),
                );
            } else {
                account.selectors.insert(name.into(), value.into());
            }
        }
        account
    }

    /// Whether `other` is known to be a different account. A credential without a hash matches any.
    pub fn differs_from(&self, other: &Self) -> bool {
        let mut hashes = self.credentials.values().zip(other.credentials.values());
        self.selectors != other.selectors
            || !self.credentials.keys().eq(other.credentials.keys())
            || hashes.any(|hashes| matches!(hashes, (Some(ours), Some(theirs)) if ours != theirs))
    }

    /// Whether `env` has a value for each of this account's credentials.
    pub fn is_met_by(&self, env: &Environment) -> bool {
        self.credentials.keys().all(|name| env.get(name).is_some())
    }

    /// This account's folders and endpoint with none of its credentials, for a session that needs none.
    pub fn signed_out(&self) -> Self {
        Self { selectors: self.selectors.clone(), credentials: BTreeMap::new() }
    }

    /// Adjusts `env`, which may come from another shell, so that it selects this account.
    pub fn restore(
        &self,
        mut env: Environment,
        source: Source,
        variables: AccountVariables,
        key: Uuid,
    ) -> Result<Environment, Missing> {
        // A different key is accepted only if the selectors match, because one account's key must never be
        // sent to another account's endpoint.
        let same_selectors = Self::of(&env, source, variables, key).selectors == self.selectors;
        let is_available = |name: &str, expected: Option<u16>| {
            let may_replace = same_selectors && (source == Source::Client || expected.is_none());
            env.get(name)
                .is_some_and(|value| may_replace || expected == Some(short_hash(value, key)))
        };
        let missing =
            self.credentials.iter().filter(|(name, expected)| !is_available(name, **expected));
        let missing: Vec<String> = missing.map(|(name, _)| name.clone()).collect();
        if !missing.is_empty() {
            return Err(Missing(missing));
        }
        for &name in variables.selectors.iter().chain(variables.credentials) {
            if !self.credentials.contains_key(name) {
                env.0.remove(name);
            }
        }
        env.0.extend(self.selectors.clone());
        Ok(env)
    }
}

fn short_hash(value: &str, key: Uuid) -> u16 {
    xxhash_rust::xxh3::xxh3_64_with_seed(value.as_bytes(), key.as_u64_pair().0) as u16
}

/// The ways to write the home folder at the start of a path.
pub const HOME: [&str; 3] = ["~", "$HOME", "${HOME}"];

/// The rest of a path that begins at the home folder.
pub fn below_home(path: &Path) -> Option<&Path> {
    HOME.iter().find_map(|name| path.strip_prefix(name).ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    const VARIABLES: AccountVariables =
        AccountVariables { selectors: &["URL", "DIR"], credentials: &["KEY", "TOKEN"] };
    const KEY: Uuid = Uuid::from_u128(7 << 70);

    fn env(pairs: &[(&str, &str)]) -> Environment {
        Environment(pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect())
    }

    #[test]
    fn no_secret_is_stored_or_shown() {
        let env =
            env(&[("KEY", "hunter2"), ("URL", "https://me:hunter2@host"), ("OTHER", "hunter2")]);
        let account = Account::of(&env, Source::Client, VARIABLES, KEY);
        assert!(
            !format!("{env:?}{}", serde_json::to_string(&account).unwrap()).contains("hunter2")
        );
    }

    #[test]
    fn another_shell_cannot_change_the_account() {
        let account =
            Account::of(&env(&[("KEY", "a"), ("URL", "one")]), Source::Client, VARIABLES, KEY);
        let other =
            env(&[("KEY", "a"), ("TOKEN", "t"), ("URL", "two"), ("DIR", "d"), ("PATH", "p")]);
        let restored = account.restore(other, Source::Daemon, VARIABLES, KEY);
        assert_eq!(restored, Ok(env(&[("KEY", "a"), ("URL", "one"), ("PATH", "p")])));
    }

    #[test]
    fn an_empty_variable_that_picks_the_login_is_restored() {
        let variables =
            AccountVariables { selectors: &["DIR", SET_EVEN_IF_EMPTY], credentials: &[] };
        let given = env(&[("DIR", ""), (SET_EVEN_IF_EMPTY, "")]);
        let account = Account::of(&given, Source::Client, variables, KEY);
        let restored = account.restore(env(&[]), Source::Daemon, variables, KEY);
        assert_eq!(restored, Ok(env(&[(SET_EVEN_IF_EMPTY, "")])));
    }

    #[test]
    fn only_a_client_may_replace_a_key_that_a_client_gave() {
        let account = Account::of(&env(&[("KEY", "a")]), Source::Client, VARIABLES, KEY);
        let restore = |pairs, source| account.restore(env(pairs), source, VARIABLES, KEY);
        assert_eq!(restore(&[], Source::Client), Err(Missing(vec!["KEY".into()])));
        assert_eq!(restore(&[("KEY", "b")], Source::Daemon), Err(Missing(vec!["KEY".into()])));
        assert!(restore(&[("KEY", "b")], Source::Client).is_ok());
    }

    #[test]
    fn a_key_is_never_sent_to_another_key_s_endpoint() {
        for source in [Source::Client, Source::Daemon] {
            let account =
                Account::of(&env(&[("KEY", "a"), ("URL", "proxy")]), source, VARIABLES, KEY);
            assert_eq!(
                account.restore(env(&[("KEY", "b")]), source, VARIABLES, KEY),
                Err(Missing(vec!["KEY".into()]))
            );
        }
    }
}
