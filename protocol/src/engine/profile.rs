//! What is known of an engine before it runs.

use crate::environment::AccountVariables;
use crate::settings::nearest;
use crate::wire::{ErrorCode, Refusal};

/// The mode in which an agent asks for nothing.
pub const BYPASS_MODE: &str = "bypassPermissions";

/// The mode that a session falls back to when it may not bypass.
pub const DEFAULT_MODE: &str = "default";

/// Whether `mode` is any known agent's name for asking nothing. All such modes have the same guard.
pub fn is_bypass(mode: &str) -> bool {
    matches!(mode, BYPASS_MODE | "yolo") || mode.ends_with("full-access")
}

pub struct Profile {
    /// Empty where only the running agent knows them; so too `efforts`.
    pub modes: &'static [&'static str],
    pub efforts: &'static [&'static str],
    pub account: AccountVariables,
    /// A prompt can join a running turn. If not, one that asks to waits like any other.
    pub steers: bool,
    pub takes_asides: bool,
    /// The agent serves a page of its own, on [`Home::page_socket`](crate::home::Home::page_socket).
    pub has_page: bool,
    /// The agent can bypass permissions only if it was launched with leave to.
    pub bypasses_by_launch: bool,
    /// Refuses arguments that would take the agent out of canopy's hands, and takes out those that
    /// ask for a mode, which it returns.
    pub vet_args: fn(&mut Vec<String>) -> Result<Option<String>, Refusal>,
    /// The next step for someone whose agent's program cannot be found.
    pub how_to_install: &'static str,
    /// Proves that a new version of the program runs. Without one, running agents are not moved to it.
    pub version_flag: Option<&'static str>,
    /// The arguments that have the program say, as JSON, whether it is signed in.
    pub login_status: Option<&'static [&'static str]>,
}

impl Profile {
    pub fn mode(&self, mode: &str) -> Result<(), Refusal> {
        one_of("permission mode", mode, self.modes)
            .map_err(|why| ErrorCode::InvalidPermissionMode.because(why))
    }

    pub fn effort(&self, effort: &str) -> Result<(), Refusal> {
        one_of("effort", effort, self.efforts).map_err(|why| ErrorCode::InvalidParams.because(why))
    }
}

fn one_of(what: &str, value: &str, known: &[&str]) -> Result<(), String> {
    if known.is_empty() || known.contains(&value) {
        return Ok(());
    }
    let hint = nearest(value, known.iter().copied())
        .map_or(String::new(), |it| format!(" (did you mean `{it}`?)"));
    Err(format!("unknown {what} `{value}`{hint}; use one of {}", known.join(", ")))
}

/// Orders modes by how much they allow unasked. `None` for a mode that canopy does not know.
pub fn permissiveness(mode: &str) -> Option<usize> {
    let levels: [&[&str]; 5] =
        [&["plan"], &[DEFAULT_MODE, "dontAsk"], &["acceptEdits"], &["auto"], &[BYPASS_MODE]];
    levels.iter().position(|level| level.contains(&mode))
}
