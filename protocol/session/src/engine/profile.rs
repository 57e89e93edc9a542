//! What is known of an engine before it runs.

use canopy_wire::environment::AccountVariables;
use canopy_wire::names::one_of;
use canopy_wire::{ErrorCode, Refusal};

pub struct Profile {
    /// The permission modes. This list, like `efforts`, is empty if only the running agent knows the values.
    pub modes: &'static [&'static str],
    pub efforts: &'static [&'static str],
    pub account: AccountVariables,
    pub takes_side_queries: bool,
    /// Whether the agent exits on the line for `Input::Quit`. Any other agent is ended by a signal.
    pub exits_when_asked: bool,
    /// Whether the agent serves a web page, on a socket of its own.
    pub has_page: bool,
    /// Whether the agent can bypass permissions only if it was launched with that option enabled.
    pub bypasses_by_launch: bool,
    /// Whether the agent stops by itself once it has spent the allowance of its launch.
    pub keeps_to_allowance: bool,
    /// Refuses arguments that would take the agent out of canopy's control. Removes the arguments that select
    /// a permission mode, and returns that mode.
    pub vet_args: fn(&mut Vec<String>) -> Result<Option<String>, Refusal>,
    /// The next step for someone whose agent's program cannot be found.
    pub how_to_install: &'static str,
    /// The flag that is used to check that a new version of the program runs. If there is none, running
    /// agents are not moved to a new version.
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
