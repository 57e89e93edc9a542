//! Plans a launch on an SSH host. The holder stays on this machine, and reaches the agent
//! through `ssh`.

use canopy_common::off_thread;
use canopy_config::settings::{Agent, CommandLine};
use canopy_journal::holder::{RemoteLaunch, Spawn, SshLink};
use canopy_session::fold::Session;

use canopy_wire::environment::{AccountVariables, Environment};
use canopy_wire::verbs::Trust;
use canopy_wire::{ErrorCode, Refusal};
use canopy_workspace::ssh::{Host, NEVER_ASK, Script};
use canopy_workspace::{Place, fields};

use super::extension::bare_agent;
use super::inspect::{self, Inspection};
use super::program::agent_of;
use super::terms::{bypass_allowed, terms};
use super::{Plan, trust};
use crate::launch::Planner;

const NO_PROGRAM: i32 = 96;

/// An agent as it runs on an SSH host.
struct RemoteAgent<'a> {
    place: &'a Place,
    host: &'a Host,
    agent: Agent,
}

pub async fn plan(
    planner: &Planner,
    session: &Session,
    place: &Place,
    host: &Host,
) -> Result<Plan, Refusal> {
    let origin = session.origin();
    let settings = planner.config.settings();
    agent_of(&settings, origin)?;
    let remote =
        RemoteAgent { place, host, agent: bare_agent(&settings.for_a_host(), &origin.agent)? };
    if !session.route().is_default() {
        return Err(super::route::claude_only());
    }
    let mut script = remote.enter_folder()?;
    // End earlier agents before inspecting, because one that lost its link may still be writing its
    // transcript.
    if !session.phase().is_held() {
        script = script.end_agents(&super::remote_agent::id_of(session));
    }
    let (inspection, env_there) = remote.inspect(script, session.conversation()).await?;
    let bypass_allowed = bypass_allowed(&settings, &env_there, &inspection);
    let mut launch = terms(session, inspection, is_trusted(planner, place).await, &bypass_allowed)?;
    let withheld = remote.agent.env.0.keys().filter(|name| !host.settings.send_env.contains(name));
    let withheld = Vec::from_iter(withheld.cloned());
    if !withheld.is_empty() {
        launch.notices.push(format!(
            "the agent's variables ({}) are not sent to {}; to send them, name them in send_env under [hosts.{:?}]",
            withheld.join(", "), host.name, host.name
        ));
    }
    if !place.env.mcp_servers().is_empty() {
        launch.notices.push(format!("the editor's MCP servers are not sent to {}", host.name));
    }

    let mut invocation = session.invocation(&launch);
    invocation.env.push((Environment::SESSION.into(), Some(origin.key.to_string())));
    let args = [remote.command().args.clone(), invocation.args].concat();
    let id = super::remote_agent::id_of(session);
    let start = remote.enter_folder()?.export(&invocation.env);
    let script = start.run_agent(&id, host.settings.abandon_after, &args).framed()?;
    let overrides = Vec::from(NEVER_ASK.map(|(name, value)| (name.into(), Some(value.into()))));
    let link = SshLink {
        args: host.arguments(&id.link_label()),
        overrides: overrides.clone(),
        script: Script::link_to_agent(&id).framed()?,
    };
    let spawn = Spawn {
        program: "ssh".into(),
        args: host.arguments(&id.label()),
        cwd: "/".into(),
        env: place.env.clone(),
        overrides,
        remote: Some(RemoteLaunch { script, link }),
    };
    Ok(Plan { launch, spawn, token: None, bypass_allowed })
}

impl RemoteAgent<'_> {
    fn command(&self) -> &CommandLine {
        let own = self.host.settings.command.as_ref();
        own.filter(|_| self.agent.protocol.runs_claude()).unwrap_or(&self.agent.command)
    }

    /// Builds a script that sets the environment, finds the program and enters the folder. The program is
    /// found first, so that a project cannot substitute its own.
    fn enter_folder(&self) -> Result<Script, Refusal> {
        let settings = &self.host.settings;
        let mut sent = self.place.env.clone().with(&self.agent.env);
        sent.0.retain(|name, _| settings.send_env.contains(name));
        let sent = sent.with(&settings.env).0.into_iter().map(|(name, value)| (name, Some(value)));
        let script = Script::logged_in().export(&sent.collect::<Vec<_>>());
        let script = script.call("locate", &[&self.command().program]);
        script.code(&format!("[ $? = 0 ] || exit {NO_PROGRAM}")).enter(&self.place.folder)
    }

    /// Inspects the agent's files on the host. Also returns the part of the host's environment that the
    /// launch terms depend on.
    async fn inspect(
        &self,
        script: Script,
        conversation: &str,
    ) -> Result<(Inspection, Environment), Refusal> {
        let script = script.code(r#"printf '%s\0' "$(id -u)" "$IS_SANDBOX""#);
        let script = inspect::ask(self.agent.protocol, script, conversation);
        let output = self.host.run(self.place, script, Vec::new()).await?;
        let name = &self.host.name;
        if output.code == Some(NO_PROGRAM) {
            return Err(ErrorCode::StartFailed.because(format!(
                "start failed: {name} has no `{}`; install it there, or set command under [hosts.{name:?}] in config.toml",
                self.command().program
            )));
        }
        let mut fields = fields(&output.stdout);
        let read = || {
            let mut text = || str::from_utf8(fields.next()?).ok();
            let user = Some(text()?.parse().ok()?);
            let env = Environment([("IS_SANDBOX".into(), text()?.into())].into());
            Some((Inspection { user, ..inspect::answer(self.agent.protocol, fields)? }, env))
        };
        let found = if output.succeeded() { read() } else { None };
        found.ok_or_else(|| {
            ErrorCode::StartFailed.because(format!("start failed on {name}: {}", output.stderr))
        })
    }
}

pub async fn is_trusted(planner: &Planner, place: &Place) -> bool {
    let home = planner.config.home.clone();
    let address = place.address();
    off_thread(move || trust::covers(&home, &address)).await
}

pub async fn folder_trust(
    planner: &Planner,
    place: &Place,
    host: &Host,
    name: Option<&str>,
) -> Result<Trust, Refusal> {
    let settings = planner.config.settings();
    let agent = bare_agent(&settings.for_a_host(), name.unwrap_or(settings.default_agent()))?;
    let remote = RemoteAgent { place, host, agent };
    let guarded = remote.inspect(remote.enter_folder()?, "").await?.0.guarded;
    Ok(Trust { trusted: is_trusted(planner, place).await, guarded, path: place.folder.clone() })
}

/// Removes the credentials that are not sent to the host, so that a relaunch never waits for a key that the
/// host would not get.
pub fn drop_unsent_keys(place: &mut Place, variables: AccountVariables) {
    if let Some(Host { settings, .. }) = &place.host {
        let is_key = |name: &str| variables.credentials.contains(&name);
        place.env.0.retain(|name, _| settings.send_env.contains(name) || !is_key(name));
    }
}
