//! Launches Claude's own terminal interface. The agent is then a terminal host, and Claude is that host's child.

use std::fs;
use std::path::Path;
use std::sync::Arc;

use canopy_common::{off_thread, storage_refusal};
use canopy_journal::terminal::{HOST, Hosting, Role};
use canopy_session::engine::claude::terminal::hook_settings;
use canopy_session::fold::Session;
use canopy_session::launch::TerminalOptions;
use canopy_shim::private;
use canopy_wire::choices::Protocol;
use canopy_wire::environment::Environment;
use canopy_wire::{ErrorCode, Refusal, TerminalSize, json};
use serde_json::{Map, Value, json};

use super::files::config_folder;
use crate::launch::{Plan, Planner};

pub use canopy_session::engine::claude::terminal::{take_conversation_args, take_prompt};

const SETTINGS_FLAG: &str = "--settings";

/// The variables by which programs tell what a terminal can do.
const TERMINAL_VARIABLES: &[&str] = &[
    "COLORFGBG",
    "COLORTERM",
    "FORCE_COLOR",
    "ITERM_SESSION_ID",
    "KITTY_WINDOW_ID",
    "LC_TERMINAL",
    "NO_COLOR",
    "STY",
    "TERM",
    "TERMINAL_EMULATOR",
    "TERMINFO",
    "TERM_PROGRAM",
    "TERM_PROGRAM_VERSION",
    "TMUX",
    "TMUX_PANE",
    "VTE_VERSION",
];

/// Returns the values of [`TERMINAL_VARIABLES`] for a client whose environment is `env`. A client
/// that has no `TERM` is assumed to be the web console.
pub fn terminal_variables(env: Option<&Environment>) -> Vec<(String, Option<String>)> {
    let value = |name: &str| match (env.filter(|env| env.get("TERM").is_some()), name) {
        (Some(env), _) => env.get(name).map(Into::into),
        (None, "TERM") => Some("xterm-256color".into()),
        (None, "COLORTERM") => Some("truecolor".into()),
        (None, _) => None,
    };
    TERMINAL_VARIABLES.iter().map(|name| (name.to_string(), value(name))).collect()
}

/// Builds the options for running Claude in a client's terminal. Flags that choose a conversation, such as
/// `--continue`, move from `args` into the options, because only the first launch may have them.
pub fn options(
    protocol: Protocol,
    ssh_host: Option<&str>,
    size: TerminalSize,
    env: Option<&Environment>,
    args: &mut Vec<String>,
) -> Result<TerminalOptions, Refusal> {
    if !protocol.runs_claude() || ssh_host.is_some() {
        return Err(ErrorCode::Unsupported.because(
            "only a session of Claude on this machine opens in Claude's own interface; `canopy attach SESSION` joins any session",
        ));
    }
    if take_prompt(args).is_some() {
        return Err(ErrorCode::InvalidParams.because(
            "the agent's arguments hold a prompt, which every launch would run again; send it as a message",
        ));
    }
    let conversation_args = take_conversation_args(args);
    Ok(TerminalOptions {
        size,
        variables: terminal_variables(env),
        args: Vec::new(),
        conversation_args,
    })
}

/// Changes a plan that starts Claude directly into one in which a terminal host starts it, with canopy's hooks.
pub async fn wrap(
    planner: &Planner,
    session: Arc<Session>,
    size: TerminalSize,
    mut plan: Plan,
) -> Result<Plan, Refusal> {
    let home = planner.config.home.clone();
    let host = planner.terminal_host_program().await?;
    let canopy = canopy_client::invoked_path().map_err(storage_refusal)?;
    off_thread(move || {
        let key = session.origin().key;
        let spawn = &mut plan.spawn;
        let socket = home.terminal_socket(key);
        let sources = take_settings(&mut spawn.args);
        let mut settings = Value::Object(Map::new());
        for source in &sources {
            merge(&mut settings, read_settings(source, &spawn.cwd)?);
        }
        merge(&mut settings, hook_settings(&host, &socket));
        merge(&mut settings, snapshot_hooks(&canopy, &home.session(key), session.folder()));
        // If any settings came from a file, pass the merged settings in a file too. They may hold
        // secrets, and every user can read a program's arguments.
        let settings = if sources.iter().all(|source| is_inline(source)) {
            settings.to_string()
        } else {
            let file = home.session(key).join("terminal-settings.json");
            // A new session has no folder to write the file to yet. Its launch is planned again
            // once the folder exists.
            if home.session(key).is_dir() {
                private::replace(&file, &json::to_vec(&settings)).map_err(storage_refusal)?;
            }
            file.to_string_lossy().into()
        };

        let status_folder = config_folder(&spawn.cwd, &spawn.environment()).join("sessions");
        let hosting = Hosting { socket, size, role: Role::Claude { status_folder } };
        let claude = std::mem::replace(&mut spawn.program, host).to_string_lossy().into();
        spawn.args.splice(..0, [HOST.into(), json::to_value(&hosting).to_string(), claude]);
        spawn.args.extend([SETTINGS_FLAG.into(), settings]);
        Ok(plan)
    })
    .await
}

/// Returns the settings that make Claude take a snapshot before and after each turn, with no need
/// for a daemon. The hooks run canopy by its installed path, which stays valid across upgrades.
fn snapshot_hooks(canopy: &Path, session_folder: &Path, folder: &Path) -> Value {
    // Discard the hook's output and exit status. Claude would pass the output to the model, and
    // show a failure in its interface.
    let silenced = r#""$0" "$@" </dev/null >/dev/null 2>&1; exit 0"#;
    let [canopy, session_folder, folder] =
        [canopy, session_folder, folder].map(Path::to_string_lossy);
    let args = json!(["-c", silenced, canopy, canopy_snapshots::HOOK, session_folder, folder]);
    let hook = json!([{"hooks": [{"type": "command", "command": "/bin/sh", "args": args, "timeout": 10}]}]);
    json!({"hooks": {"UserPromptSubmit": hook, "Stop": hook}})
}

/// Removes each `--settings` from `args`, and returns their values. They must be merged into one,
/// because Claude reads only the last such flag.
fn take_settings(args: &mut Vec<String>) -> Vec<String> {
    let mut given = std::mem::take(args).into_iter();
    let mut values = Vec::new();
    while let Some(arg) = given.next() {
        match arg.split_once('=') {
            Some((SETTINGS_FLAG, value)) => values.push(value.into()),
            _ if arg == SETTINGS_FLAG => values.extend(given.next()),
            _ => args.push(arg),
        }
    }
    values
}

fn is_inline(source: &str) -> bool {
    source.trim_start().starts_with('{')
}

fn read_settings(source: &str, cwd: &Path) -> Result<Value, Refusal> {
    let name = if is_inline(source) { "the JSON" } else { source };
    let refuse = |cause: String| {
        ErrorCode::InvalidParams.because(format!(
            "cannot read {name} after {SETTINGS_FLAG}: {cause}; it must be a JSON object, or a file with one"
        ))
    };
    let text = if is_inline(source) {
        source.into()
    } else {
        fs::read_to_string(cwd.join(source)).map_err(|error| refuse(error.to_string()))?
    };
    let parsed = json::parse(text.trim_start_matches('\u{feff}').as_bytes());
    parsed.map(Value::Object).map_err(|error| refuse(error.to_string()))
}

/// Merges `more` into `base` as Claude merges its settings files: objects are merged by key, and
/// lists are concatenated.
fn merge(base: &mut Value, more: Value) {
    match (base, more) {
        (Value::Object(base), Value::Object(more)) => {
            more.into_iter()
                .for_each(|(key, value)| merge(base.entry(key).or_insert(Value::Null), value));
        }
        (Value::Array(base), Value::Array(more)) => base.extend(more),
        (base, more) => *base = more,
    }
}
