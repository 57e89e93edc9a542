//! What is known of an engine before it runs.

use canopy_wire::environment::AccountVariables;
use canopy_wire::names::one_of;
use canopy_wire::{ErrorCode, Refusal};

pub struct Profile {
    /// Empty where only the running agent knows them; so too `efforts`.
    pub modes: &'static [&'static str],
    pub efforts: &'static [&'static str],
    pub account: AccountVariables,
    /// A prompt can join a running turn. If not, one that asks to waits like any other.
    pub steers: bool,
    pub takes_side_queries: bool,
    /// The agent serves a web page, on a socket of its own.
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
