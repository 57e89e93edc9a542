//! `[hosts.NAME]`, the settings of an SSH host.

use std::time::Duration;

use canopy_wire::environment::Environment;
use serde::Deserialize;

use super::{CommandLine, duration};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Host {
    /// The command to run on the host instead of the agent's, which names a program on this machine.
    pub command: Option<CommandLine>,
    #[serde(deserialize_with = "super::shell_syntax::variables")]
    pub env: Environment,
    /// The names of the session's variables that may be sent to the host.
    pub send_env: Vec<String>,
    #[serde(deserialize_with = "duration::above_zero")]
    pub lost_after: Duration,
    /// How long an agent on the host keeps running without a link to this machine, before it is ended.
    #[serde(deserialize_with = "duration::above_zero")]
    pub abandon_after: Duration,
}

impl Default for Host {
    fn default() -> Self {
        Self {
            command: None,
            env: Environment::default(),
            send_env: Vec::new(),
            lost_after: Duration::from_secs(45),
            abandon_after: Duration::from_hours(7 * 24),
        }
    }
}
