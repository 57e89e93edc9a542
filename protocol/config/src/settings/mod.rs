//! `config.toml`. Every key has a default, and `docs/settings.md` describes each.

mod accounts;
mod agents;
mod duration;
mod editing;
mod error;
mod hosts;
mod http;
mod keep_alive;
mod limits;
mod notify;
mod peers;
mod relay;
mod schedules;
mod shell_syntax;
mod worktrees;

use std::collections::BTreeMap;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};
use std::time::Duration;

use canopy_wire::choices::Protocol;
use canopy_wire::environment::Environment;
use canopy_wire::names::did_you_mean;
use serde::Deserialize;
use toml::Spanned;

pub use accounts::{AccountTable, Provider, check_account_id};
pub use agents::{Agent, CommandLine};
pub(crate) use canopy_wire::environment::below_home;
pub use editing::{read_for_editing, with_table};
pub use error::BadSettings;
pub use hosts::Host;
pub use http::{Http, PublicUrl};
pub use keep_alive::KeepAlive;
pub use limits::Limits;
pub use notify::{Notify, Occasion, Receiver};
pub use peers::{Mirror, Peer, PeerName, with_peer, without_peer};
pub use relay::{JobDir, Jobs, LONGEST_HOLD, Relay, Server, Servers};
pub use schedules::{Cron, Schedule};
pub use worktrees::{Folder, Worktrees};

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub sessions: Sessions,
    agents: BTreeMap<String, Spanned<agents::Table>>,
    /// What `~` stands for in an agent's arguments and variables; with `None` it stays as typed.
    #[serde(skip)]
    agents_home: Option<String>,
    pub keep_alive: KeepAlive,
    pub limits: Limits,
    schedules: BTreeMap<String, Spanned<Schedule>>,
    pub restart: Restart,
    pub upgrade: Upgrade,
    pub worktrees: Worktrees,
    pub hosts: BTreeMap<String, Host>,
    pub http: Http,
    pub workers: BTreeMap<String, Worker>,
    accounts: BTreeMap<String, Spanned<AccountTable>>,
    providers: BTreeMap<String, Spanned<Provider>>,
    pub peers: BTreeMap<PeerName, Peer>,
    pub mirror: Mirror,
    pub notify: Notify,
    relay: Option<Spanned<Relay>>,
    jobs: Option<Spanned<Jobs>>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sessions {
    agent: Spanned<String>,
    #[serde(deserialize_with = "duration::or_never")]
    pub idle_timeout: Option<Duration>,
    #[serde(deserialize_with = "duration::or_never")]
    pub stall_after: Option<Duration>,
    pub generate_titles: bool,
    #[serde(deserialize_with = "duration::zero_or_never")]
    pub recap_after: Option<Duration>,
    pub allow_bypass: bool,
    pub agents_may_answer: bool,
    permission_mode: Option<Spanned<String>>,
    pub keep_awake: bool,
    #[serde(deserialize_with = "duration::finite")]
    pub keep_awake_after_notifying: Duration,
    pub keep_awake_on_mains: bool,
    account_order: Vec<Spanned<String>>,
    pub continue_at_reset: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Restart {
    #[serde(deserialize_with = "duration::finite")]
    pub initial: Duration,
    #[serde(deserialize_with = "duration::finite")]
    pub max: Duration,
    #[serde(deserialize_with = "duration::finite")]
    pub fast_fail: Duration,
    pub park_after: NonZeroU32,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Upgrade {
    #[serde(deserialize_with = "duration::or_never")]
    pub check_every: Option<Duration>,
    #[serde(deserialize_with = "duration::zero_or_never")]
    pub max_wait: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Worker {
    pub command: CommandLine,
    #[serde(default, deserialize_with = "shell_syntax::variables")]
    pub env: Environment,
    pub cwd: Option<PathBuf>,
}

impl Default for Sessions {
    fn default() -> Self {
        Self {
            agent: Spanned::new(0..0, "claude".into()),
            idle_timeout: Some(Duration::from_mins(15)),
            stall_after: Some(Duration::from_mins(5)),
            generate_titles: true,
            recap_after: Some(Duration::from_mins(3)),
            allow_bypass: false,
            agents_may_answer: false,
            permission_mode: None,
            keep_awake: true,
            keep_awake_after_notifying: Duration::from_mins(15),
            keep_awake_on_mains: false,
            account_order: Vec::new(),
            continue_at_reset: false,
        }
    }
}

impl Default for Restart {
    fn default() -> Self {
        Self {
            initial: Duration::from_secs(2),
            max: Duration::from_mins(2),
            fast_fail: Duration::from_secs(10),
            park_after: const { NonZeroU32::new(5).expect("five is not zero") },
        }
    }
}

impl Default for Upgrade {
    fn default() -> Self {
        Self { check_every: Some(Duration::from_secs(30)), max_wait: None }
    }
}

type Parser = fn(&str) -> Result<Settings, error::Fault>;

impl Settings {
    /// Returns these settings, plus the services that `current` runs and these would stop: workers, schedules, limits,
    /// listeners, links, jobs and notifications. Only an explicit reload may stop a service, because a file that is
    /// read at any other moment may be half written.
    pub fn keeping_services_of(mut self, current: &Self) -> Self {
        fn keep_if_unset<T: Clone + Default + PartialEq>(table: &mut T, current: &T) {
            if *table == T::default() {
                table.clone_from(current);
            }
        }
        self.workers.extend(current.workers.clone());
        self.peers = current.peers.clone().into_iter().chain(self.peers).collect();
        self.schedules = current.schedules.clone().into_iter().chain(self.schedules).collect();
        keep_if_unset(&mut self.limits, &current.limits);
        keep_if_unset(&mut self.http, &current.http);
        keep_if_unset(&mut self.mirror, &current.mirror);
        keep_if_unset(&mut self.notify, &current.notify);
        keep_if_unset(&mut self.relay, &current.relay);
        keep_if_unset(&mut self.jobs, &current.jobs);
        self
    }

    /// Reads the settings file, or returns the defaults if it does not exist.
    pub fn load(file: &Path) -> Result<Self, BadSettings> {
        Self::load_with(file, Self::parse)
    }

    /// Like [`Self::load`], but `[relay]` and `[jobs]` may omit what a runner's flags will supply.
    pub fn load_for_runner(file: &Path) -> Result<Self, BadSettings> {
        Self::load_with(file, Self::parse_for_runner)
    }

    fn load_with(file: &Path, parse: Parser) -> Result<Self, BadSettings> {
        let mut settings = match std::fs::read(file) {
            Ok(bytes) => Self::decode(file, &bytes, parse)?,
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Self::default(),
            Err(error) => return Err(BadSettings::unreadable(file, &error)),
        };
        if let Some(home) = std::env::home_dir().as_deref().and_then(Path::to_str) {
            settings.expand_home_in_words(home);
        }
        Ok(settings)
    }

    fn decode(file: &Path, bytes: &[u8], parse: Parser) -> Result<Self, BadSettings> {
        let parsed = str::from_utf8(bytes).map_err(error::Fault::from).and_then(parse);
        parsed.map_err(|fault| fault.in_file(file, &String::from_utf8_lossy(bytes)))
    }

    pub fn are_valid(text: &str) -> bool {
        Self::parse(text).is_ok()
    }

    fn parse(text: &str) -> Result<Self, error::Fault> {
        let settings = Self::parse_for_runner(text)?;
        settings.check_relay().map(|()| settings)
    }

    fn parse_for_runner(text: &str) -> Result<Self, error::Fault> {
        let settings: Self = toml::from_str(text).map_err(|it| error::Fault::of_toml(&it, text))?;
        for (name, table) in &settings.agents {
            table.get_ref().resolve(name).map_err(|problem| error::Fault::at(table, problem))?;
        }
        settings.check_accounts()?;
        settings.check_schedules()?;
        let Sessions { agent, permission_mode, .. } = &settings.sessions;
        let protocol = settings
            .agent(agent.get_ref())
            .map_err(|problem| error::Fault::at(agent, problem))?
            .protocol;
        if let Some(mode) = permission_mode {
            protocol
                .check_mode(mode.get_ref())
                .map_err(|refusal| error::Fault::at(mode, refusal.message))?;
        }
        Ok(settings)
    }

    pub fn has_table_for(&self, agent: &str) -> bool {
        self.agents.contains_key(agent)
    }

    pub fn default_agent(&self) -> &str {
        self.sessions.agent.get_ref()
    }

    /// The agent that resumes a Claude conversation, unless another is named.
    pub fn claude_agent(&self) -> &str {
        let usual = self.default_agent();
        if self.agent(usual).is_ok_and(|it| it.protocol == Protocol::Claude) {
            usual
        } else {
            "claude"
        }
    }

    /// The permission mode of the default agent's sessions, if the client asks for none.
    pub fn default_mode(&self) -> Option<&str> {
        self.sessions.permission_mode.as_ref().map(|mode| mode.get_ref().as_str())
    }

    /// Looks up a built-in or configured agent. The error is a message for the user.
    pub fn agent(&self, name: &str) -> Result<Agent, String> {
        if let Some(table) = self.agents.get(name) {
            return table.get_ref().resolve(name).map(|agent| self.with_home(agent));
        }
        agents::Table::default().resolve(name).map_err(|_| {
            let hint = did_you_mean(name, self.agent_names());
            format!(
                "there is no agent `{name}`{hint}; describe it under [agents.{name}] in config.toml"
            )
        })
    }

    pub fn agent_names(&self) -> impl Iterator<Item = &str> {
        let built_in = agents::built_in_names().filter(|name| !self.agents.contains_key(*name));
        self.agents.keys().map(String::as_str).chain(built_in.map(|name| name as &str))
    }
}

#[cfg(test)]
mod tests;
