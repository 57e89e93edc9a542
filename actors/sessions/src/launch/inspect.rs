//! Inspects an agent's own files. This is the part of an engine that needs the disk.

use std::path::{Path, PathBuf};

use canopy_session::launch::Rules;
use canopy_wire::choices::Protocol;
use canopy_wire::environment::Environment;
use canopy_workspace::ssh::Script;

use super::claude;

#[derive(Default)]
pub struct Inspection {
    pub transcript: Transcript,
    /// Whether the user has trusted the folder in the agent's own interface.
    pub trusted: bool,
    /// The project's files that the agent loads only if the folder is trusted.
    pub guarded: Vec<PathBuf>,
    pub rules: Rules,
    pub opted_in_to_bypass: bool,
    pub bypasses_by_default: bool,
    /// The id of the user that the agent runs as, if that is not the daemon's user.
    pub user: Option<u32>,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Transcript {
    #[default]
    Absent,
    /// The transcript exists, so the conversation's id is taken, but it holds nothing to resume.
    Empty,
    Resumable,
    /// Only the agent can tell whether it has a transcript, once it runs.
    Unknown,
}

pub fn inspect(
    protocol: Protocol,
    cwd: &Path,
    env: &Environment,
    conversation: Option<&str>,
) -> Inspection {
    match protocol {
        Protocol::Claude | Protocol::Vscode => claude::files::inspect(cwd, env, conversation),
        Protocol::Acp => Inspection::of_nothing(),
    }
}

/// Adds the checks of [`inspect()`] to a script for an SSH host. [`answer`] parses the script's output.
pub fn ask(protocol: Protocol, script: Script, conversation: &str) -> Script {
    match protocol {
        Protocol::Claude | Protocol::Vscode => claude::remote::ask(script, conversation),
        Protocol::Acp => script,
    }
}

pub fn answer<'a>(
    protocol: Protocol,
    fields: impl Iterator<Item = &'a [u8]>,
) -> Option<Inspection> {
    match protocol {
        Protocol::Claude | Protocol::Vscode => claude::remote::answer(fields),
        Protocol::Acp => Some(Inspection::of_nothing()),
    }
}

impl Inspection {
    /// The result for an agent whose files canopy does not know.
    fn of_nothing() -> Self {
        Self { transcript: Transcript::Unknown, ..Self::default() }
    }
}
