//! Launches Claude inside its VS Code extension. The extension runs in a Node script, the extension host, which is
//! built into canopy's binary.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::{fs, io};

use canopy_common::{off_thread, storage_refusal};
use canopy_config::home::Home;
use canopy_config::settings::{Agent, Settings};
use canopy_journal::holder::{BRIDGE, BRIDGE_LAUNCH};
use canopy_session::fold::Session;
use canopy_shim::private;
use canopy_wire::choices::Protocol;
use canopy_wire::environment::Environment;
use canopy_wire::{ErrorCode, Refusal};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use uuid::Uuid;
use xxhash_rust::xxh3::xxh3_64;

use crate::launch::program::{Found, agent, find_program};
use crate::launch::{Plan, Planner};

const HOW_TO_GET: &str = "install Claude Code in VS Code or Cursor, or download its .vsix from Open VSX or the Marketplace and run `canopy extension install FILE.vsix`";

/// Node and the extension host's script, set up for one agent. All methods of this type block.
pub struct ExtensionHost {
    agent: Agent,
    node: Found,
    env: Environment,
    script: PathBuf,
    /// The folder that holds the adopted versions of the extension and their state.
    store: PathBuf,
    /// The extension folder that the settings name, if any, which is used as it is.
    named: Option<PathBuf>,
}

#[derive(Deserialize)]
pub struct Version {
    pub version: String,
    pub folder: PathBuf,
}

#[derive(Deserialize)]
pub struct Rejected {
    pub version: String,
    pub reason: String,
}

#[derive(Deserialize)]
pub struct Choice {
    chosen: Option<Version>,
    /// The rejected versions that are newer than the chosen one.
    pub rejected: Vec<Rejected>,
    /// Older versions that sessions still run.
    pub running: Vec<String>,
}

impl Choice {
    pub fn chosen(&self) -> Result<&Version, Refusal> {
        self.chosen.as_ref().ok_or_else(|| {
            let cause = self.rejected.first().map_or_else(
                || "the Claude Code extension is not installed".into(),
                Rejected::to_string,
            );
            ErrorCode::StartFailed.because(format!("{cause}; {HOW_TO_GET}"))
        })
    }
}

impl std::fmt::Display for Rejected {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "version {} of the extension is not used: {}", self.version, self.reason)
    }
}

impl ExtensionHost {
    pub fn new(
        (home, settings): (&Home, &Settings),
        source: &[u8],
        name: &str,
        env: Environment,
    ) -> Result<Self, Refusal> {
        let agent = agent(settings, name)?;
        if agent.protocol != Protocol::Vscode {
            let message = format!("the agent `{name}` runs no extension; `vscode` does");
            return Err(ErrorCode::UnknownAgent.because(message));
        }
        let env = env.with(&agent.env);
        let node = find_program(home, name, &agent, &env)?;
        let beside_settings = home.config_file().with_file_name("");
        let named = agent.extension.as_ref().map(|it| beside_settings.join(env.expand_home(it)));
        let store = home.extensions();
        let script = unpack(source, &store).map_err(storage_refusal)?;
        Ok(Self { env: env.with(&node.needs), agent, node, script, store, named })
    }

    /// Builds the command that runs the extension host in one of the roles that `shim/vscode/src/main.ts` lists.
    pub fn command(&self, role: &str) -> Command {
        let mut command = Command::new(&self.node.path);
        command.args(&self.agent.command.args).arg(&self.script).arg(role);
        command.env_clear().envs(&self.env.0).current_dir("/").stdin(Stdio::null());
        command
    }

    /// Returns the extension version that a launch would run. A new version is first tested and adopted.
    pub fn choose(&self) -> Result<Choice, Refusal> {
        answer(self.command("choose").arg(&self.store).args(&self.named))
    }

    pub fn install(&self, vsix: &Path) -> Result<Version, Refusal> {
        answer(self.command("install").arg(&self.store).arg(vsix))
    }
}

fn answer<T: DeserializeOwned>(host: &mut Command) -> Result<T, Refusal> {
    let failed = |cause: String| ErrorCode::StartFailed.because(cause);
    let output = host.output().map_err(|error| failed(format!("cannot run Node: {error}")))?;
    serde_json::from_slice(&output.stdout).map_err(|_| {
        failed(match String::from_utf8_lossy(&output.stderr).trim() {
            "" => format!("Node gave no answer ({}); see that `node` runs", output.status),
            said => said.into(),
        })
    })
}

/// Writes the extension host's script to disk and returns its path. Each build's script has its own
/// folder, because an older script may still be running.
fn unpack(source: &[u8], store: &Path) -> io::Result<PathBuf> {
    let folder = store.join(format!("shim-{:016x}", xxh3_64(source)));
    let script = folder.join("shim.cjs");
    if !script.is_file() {
        // Use a unique temporary name, because several launches may get here at once.
        let draft = folder.join(Uuid::new_v4().to_string());
        private::create_folder(&folder)?;
        private::replace(&draft, source)?;
        fs::rename(draft, &script)?;
    }
    Ok(script)
}

/// Returns the agent to use where no extension runs: on an SSH host, or in Claude's own terminal interface.
pub fn bare_agent(settings: &Settings, name: &str) -> Result<Agent, Refusal> {
    let named = agent(settings, name)?;
    if named.protocol != Protocol::Vscode {
        return Ok(named);
    }
    Ok(Agent { env: named.env, ..agent(settings, settings.claude_agent())? })
}

/// If the session uses the extension, changes a plan that starts Claude directly into one in which the
/// extension starts that Claude.
pub async fn wrap(planner: &Planner, session: Arc<Session>, plan: Plan) -> Result<Plan, Refusal> {
    if session.origin().protocol != Protocol::Vscode {
        return Ok(plan);
    }
    let home = planner.config.home.clone();
    let settings = planner.config.settings();
    let source = planner.extension_host;
    let helper = planner.holder_program().await?;
    off_thread(move || {
        let Plan { mut launch, mut spawn, .. } = plan;
        let origin = session.origin();
        let host =
            ExtensionHost::new((&home, &settings), source, &origin.agent, spawn.env.clone())?;
        let choice = host.choose()?;
        launch.notices.extend(choice.rejected.iter().map(Rejected::to_string));

        // The extension starts its Claude itself, so on an SSH host that Claude is reached through the bridge.
        if let Some(remote) = spawn.remote.take() {
            spawn.overrides.push((BRIDGE_LAUNCH.into(), Some(json!(remote).to_string())));
            spawn.args.insert(0, BRIDGE.into());
            spawn.program = helper;
        }
        let node_args = &host.agent.command.args;
        let (link, folder, args) = match origin.host {
            // For an SSH session, give the extension a placeholder folder. The extension reads its folder,
            // and a local folder with the same path is not the session's.
            Some(_) => (Some(&spawn.program), &host.store.join("elsewhere"), &spawn.args[..]),
            None => {
                (None, &origin.cwd, spawn.args.strip_prefix(&node_args[..]).unwrap_or(&spawn.args))
            }
        };
        let text = |path: &Path| path.to_string_lossy().into_owned();
        let terms = json!({
            "extension": text(&choice.chosen()?.folder),
            "state": text(&host.store.join("state")),
            "socket": text(&home.page_socket(origin.key)),
            "folder": text(folder),
            "link": link.map(|program| text(program)),
            "args": args,
            "conversation": launch.conversation,
            "resume": launch.resume,
            "mode": launch.choices.mode,
            "trusted": launch.trusted,
            "offersBypass": launch.offers_bypass,
        });
        let role = [text(&host.script), "run".into(), terms.to_string()];
        spawn.program = host.node.path;
        spawn.args = [&node_args[..], &role].concat();
        Ok(Plan { launch, spawn, ..plan })
    })
    .await
}
