//! Reads what Claude Code's own files say about a folder and a conversation. The files are never changed.

use std::collections::HashMap;
use std::fs::File;
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use canopy_session::launch::Rules;
use canopy_wire::choices::BYPASS_MODE;
use canopy_wire::environment::Environment;
use icu_normalizer::ComposingNormalizerBorrowed;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::launch::inspect::{Inspection, Transcript};
use crate::launch::trust::{equivalent_folders, git_root};

pub const CONFIG_VARIABLE: &str = "CLAUDE_CONFIG_DIR";

/// The files that Claude loads from the working folder and from each parent, up to the repository's root.
pub(super) const PROJECT_FILES: &[&str] = &[
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".claude/commands",
    ".claude/skills",
    ".claude/agents",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct SettingsFile {
    skip_dangerous_mode_permission_prompt: bool,
    permissions: Permissions,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Permissions {
    default_mode: String,
    #[serde(flatten)]
    rules: Rules,
}

impl SettingsFile {
    pub fn bypasses_by_default(&self) -> bool {
        self.permissions.default_mode == BYPASS_MODE
    }

    /// Merges a folder's permission rules with those of its `local` settings files, which can only restrict.
    pub fn rules_with(self, local: impl IntoIterator<Item = Self>) -> Rules {
        let mut rules = self.permissions.rules;
        for Self { permissions, .. } in local {
            rules.ask.extend(permissions.rules.ask);
            rules.deny.extend(permissions.rules.deny);
        }
        rules
    }
}

/// The part of `.claude.json` that canopy reads. That file also holds the login, so no other field is taken.
#[derive(Default, Deserialize)]
#[serde(default)]
struct StateFile {
    projects: HashMap<PathBuf, Project>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Project {
    has_trust_dialog_accepted: bool,
}

fn user_home(env: &Environment) -> PathBuf {
    env.get("HOME").map(PathBuf::from).or_else(std::env::home_dir).unwrap_or_default()
}

pub fn config_folder(cwd: &Path, env: &Environment) -> PathBuf {
    env.get(CONFIG_VARIABLE).map_or_else(|| user_home(env).join(".claude"), |it| cwd.join(it))
}

/// Returns the value of [`CONFIG_VARIABLE`] that makes Claude use `folder`, and find the login that
/// the user has there.
///
/// On a Mac that login is in the keychain, under a name that Claude makes from the variable's exact text. So the
/// user's own spelling is kept, and the variable is left unset for the folder that Claude uses without it.
pub fn config_variable(folder: &Path, env: &Environment) -> Option<String> {
    match env.get(CONFIG_VARIABLE) {
        Some(own) if Path::new(own) == folder => Some(own.into()),
        _ if folder == user_home(env).join(".claude") => None,
        _ => Some(folder.display().to_string()),
    }
}

/// Returns the name under which Claude records `folder`. On a Mac, Claude normalizes the name to
/// Unicode NFC.
fn recorded_name(folder: &Path) -> PathBuf {
    match folder.to_str() {
        Some(name) if canopy_mac::is_mac() => {
            ComposingNormalizerBorrowed::new_nfc().normalize(name).into_owned().into()
        }
        Some(_) | None => folder.into(),
    }
}

pub(super) fn state_file(cwd: &Path, env: &Environment) -> PathBuf {
    env.get(CONFIG_VARIABLE).map_or_else(|| user_home(env), |it| cwd.join(it)).join(".claude.json")
}

pub fn inspect(cwd: &Path, env: &Environment, conversation: Option<&str>) -> Inspection {
    let home = user_home(env);
    let config = config_folder(cwd, env);
    let state: StateFile = read(&state_file(cwd, env));
    let settings: SettingsFile = read(&config.join("settings.json"));

    let equivalent_folders = equivalent_folders(cwd);
    let mut granting = cwd
        .ancestors()
        .chain(equivalent_folders.iter().flat_map(|equivalent| equivalent.ancestors()));
    let bypasses_by_default = settings.bypasses_by_default();
    let local = [Some(cwd), git_root(cwd).filter(|root| *root != cwd)].into_iter().flatten();
    let local = local.map(|folder| read(&folder.join(".claude/settings.local.json")));
    Inspection {
        transcript: conversation.map_or(Transcript::Absent, |id| transcript(&config, id)),
        trusted: granting.any(|folder| {
            state
                .projects
                .get(&recorded_name(folder))
                .is_some_and(|it| it.has_trust_dialog_accepted)
        }),
        guarded: guarded(cwd, &home),
        rules: read::<SettingsFile>(&cwd.join(".claude/settings.json")).rules_with(local),
        opted_in_to_bypass: bypasses_by_default || settings.skip_dangerous_mode_permission_prompt,
        bypasses_by_default,
        user: None,
    }
}

/// Parses a JSON file. A missing or malformed file yields the default value, which grants nothing.
pub(super) fn read<T: DeserializeOwned + Default>(path: &Path) -> T {
    // Read only regular files, because a hostile folder could put a pipe or a device at this path.
    if !path.is_file() {
        return T::default();
    }
    parse(&std::fs::read(path).unwrap_or_default())
}

pub(super) fn parse<T: DeserializeOwned + Default>(content: &[u8]) -> T {
    let content = String::from_utf8_lossy(content);
    serde_json::from_str(content.trim_start_matches('\u{feff}')).unwrap_or_default()
}

/// Lists the files that Claude would load in `cwd` but skips while the folder is untrusted.
fn guarded(cwd: &Path, home: &Path) -> Vec<PathBuf> {
    let top = git_root(cwd).unwrap_or(cwd);
    let in_project =
        cwd.ancestors().take_while(|folder| folder.starts_with(top) && *folder != home);
    let project_files =
        in_project.flat_map(|folder| PROJECT_FILES.iter().map(|name| folder.join(name)));
    let servers = cwd.ancestors().map(|folder| folder.join(".mcp.json"));
    let instructions = cwd.ancestors().skip(1).map(|folder| folder.join("CLAUDE.md"));
    project_files.chain(servers).chain(instructions).filter(|path| path.exists()).collect()
}

/// Looks for the conversation's transcript in every project folder, because a project folder's name is a
/// lossy encoding of the working folder.
fn transcript(config: &Path, conversation: &str) -> Transcript {
    let projects = config.join("projects").read_dir().into_iter().flatten().flatten();
    let files = projects.filter_map(|project| {
        File::open(project.path().join(format!("{conversation}.jsonl"))).ok()
    });
    match files.map(has_messages).max() {
        Some(true) => Transcript::Resumable,
        Some(false) => Transcript::Empty,
        None => Transcript::Absent,
    }
}

fn has_messages(transcript: File) -> bool {
    const ENOUGH: u64 = 4 << 20;
    let mut beginning = BufReader::new(transcript.take(ENOUGH));
    let mut lines = beginning.by_ref().split(b'\n').map_while(Result::ok);
    lines.any(|line| memchr::memmem::find(&line, br#""type":"user""#).is_some())
        || beginning.get_ref().limit() == 0
}
